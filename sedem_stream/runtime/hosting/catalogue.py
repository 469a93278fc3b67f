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
    """The defaults of a new model, and the stems that a caller may choose."""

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
        """Return the settings of a new model. An empty name leaves the operator's choice."""
        overrides = dict(self.overrides)
        if stem:
            overrides["stem"] = self.require_stem(stem)
        if text_stem:
            overrides["text_stem"] = self.require_stem(text_stem)
        if prior:
            overrides["prior"] = prior
        if multi_label:
            overrides["multi_label"] = True
        return preset(preset_name or self.preset, **overrides)

    def require_stem(self, stem: str) -> str:
        """Return a stem's name, or refuse it unless it is on the daemon's list.

        A name can mean a download or a folder, so a caller may not choose freely.
        """
        stems = {ENGLISH, MULTILINGUAL, NGRAMS, NO_TEXT, *self.extra_stems}
        for settings in (*PRESETS.values(), self.settings()):
            stems.update((settings.stem, settings.text_stem))
        for choices in AUTOMATIC.values():
            stems.update(choices)
        if stem not in stems:
            raise InvalidInput(
                f"stem {stem[:80]!r} is not on this daemon's list, which is: "
                f"{', '.join(sorted(stems))}; the operator adds one with --allow-stem"
            )
        return stem
