"""What the operator allows a new model to be made of."""

from dataclasses import dataclass, field
from typing import Any

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems.images import AUTOMATIC
from sedem_stream.features.stems.languages import ENGLISH, MULTILINGUAL
from sedem_stream.learner import PRESETS, Settings, preset
from sedem_stream.settings import NGRAMS, NO_TEXT


@dataclass(frozen=True)
class Catalogue:
    preset: str = "default"
    overrides: dict[str, Any] = field(default_factory=dict)
    """Settings that replace any preset's."""
    extra_stems: tuple[str, ...] = ()
    history: int = 2 << 30
    """The bytes of its stream that a new model keeps."""

    def settings(
        self,
        preset_name: str = "",
        stem: str = "",
        prior: str = "",
        text_stem: str = "",
        multi_label: bool = False,
    ) -> Settings:
        stems = {"stem": stem, "text_stem": text_stem}
        chosen: dict[str, Any] = {
            setting: self.require_stem(name) for setting, name in stems.items() if name
        }
        chosen |= {"prior": prior} if prior else {}
        chosen |= {"multi_label": True} if multi_label else {}
        return preset(preset_name or self.preset, **(self.overrides | chosen))

    def require_stem(self, stem: str) -> str:
        """A stem's name can mean a download or a folder, so a caller may only pick from a list."""
        offered = *PRESETS.values(), self.settings()
        stems = {name for each in offered for name in (each.stem, each.text_stem)}
        stems |= {name for choices in AUTOMATIC.values() for name in choices}
        stems |= {ENGLISH, MULTILINGUAL, NGRAMS, NO_TEXT, *self.extra_stems}
        if stem not in stems:
            raise InvalidInput(
                f"stem {stem[:80]!r} is not on this daemon's list, which is: "
                f"{', '.join(sorted(stems))}; the operator adds one with --allow-stem"
            )
        return stem
