"""The layout of texts. No text stem has anything to fit, so reading a text also encodes it."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_client.batch import Texts
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.inputs.layout import Layout, TensorSpec
from sedem_stream.features.stems import languages
from sedem_stream.features.stems.ngrams import NgramStem
from sedem_stream.features.stems.sentences import SentenceStem
from sedem_stream.features.stems.sparse_ngrams import packed_ngrams
from sedem_stream.features.stems.wording import Wording
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.reading.texts import Passage, passages, readable
from sedem_stream.settings import AUTO, NGRAMS, NO_TEXT, Settings

# Only this many of a first batch's texts are looked at to choose the encoder.
JUDGED_TEXTS = 1024


@dataclass(frozen=True)
class TextLayout(Layout):
    """Texts of any length. A long one is encoded in windows, whose features are averaged."""

    stem: SentenceStem | NgramStem
    reads_whole: bool = False
    """Whether it reads all of a text, without markup. Otherwise it reads the start, as it is."""
    accepted_kinds: ClassVar[tuple[str, ...]] = ("texts",)
    bytes_per_value: ClassVar[int] = 4
    kind = "text"

    @classmethod
    def of(cls, field: Texts, settings: Settings, device: torch.device) -> Self:
        """Load the stem that the settings name, or the one that suits a model's first texts."""
        name = settings.text_stem
        reads_whole = settings.preprocessing == "full"
        if name == NO_TEXT:
            raise InvalidInput(f"the model's text stem is {NO_TEXT!r}, so it takes no texts")
        if name == NGRAMS:
            return cls(NgramStem(settings.ngram_features), reads_whole)
        if name == AUTO and reads_whole:
            first_texts = _clean(field[:JUDGED_TEXTS], 0, reads_whole)
            name = languages.encoder_for([text for text in first_texts if text])
        elif name == AUTO:
            name = languages.ENGLISH
        stem = SentenceStem.of(name, device)
        if not reads_whole:
            stem = replace(stem, prompt="")
        return cls(stem, reads_whole)

    def __str__(self) -> str:
        return "texts"

    @property
    def stem_key(self) -> str:
        key = self.stem.key
        return f"{key}, whole" if key and self.reads_whole else key

    @property
    def values_per_row(self) -> int:
        return self.stem.width

    def specs(self, name: str) -> list[TensorSpec]:
        return [TensorSpec(name, "BYTES")]

    def read(self, field: Texts, settings: Settings, first_row: int) -> Tensor:
        """Return the stem's features, as float32 `[rows, width]`."""
        return self._features(field, first_row, repeatably=False)

    def embed(self, field: Texts, settings: Settings, first_row: int) -> Tensor:
        return self._features(field, first_row, repeatably=True)

    def wording(self, field: Texts, field_index: int) -> Wording | None:
        if not self.reads_whole:
            return None
        wording = Wording.blank(len(field))
        for row, text in enumerate(map(readable, field.texts)):
            stop_if_abandoned()
            wording.ngrams[row] = packed_ngrams(text, field_index)
            wording.is_foreign[row] = self.stem.is_monolingual and languages.is_foreign(text)
        return wording

    def _features(self, field: Texts, first_row: int, *, repeatably: bool) -> Tensor:
        texts = _clean(field, first_row, self.reads_whole)
        if not self.reads_whole:
            return self.stem(texts, repeatably=repeatably)
        windows_by_text = [self._windows(text) for text in texts]
        all_windows = [window.text for windows in windows_by_text for window in windows]
        features = self.stem(all_windows, repeatably=repeatably)
        if len(all_windows) == len(texts):
            return features
        features_by_text = features.split([len(windows) for windows in windows_by_text])
        return torch.stack(list(map(_average, features_by_text, windows_by_text)))

    def _windows(self, text: str) -> list[Passage]:
        """Cut a text into windows that fit the stem, and share out its passages' weights."""
        windows = []
        for passage in passages(text):
            for window in self.stem.windows(passage.text):
                weight = passage.weight * len(window) / max(len(passage.text), 1)
                windows.append(Passage(window, weight))
        return windows


def _average(features: Tensor, windows: list[Passage]) -> Tensor:
    """Average the features of a text's windows, and restore the norm that a stem gives each."""
    if len(windows) == 1:
        return features[0]
    weights = torch.tensor([[window.weight] for window in windows], dtype=features.dtype)
    direction = F.normalize((weights * features).sum(0), dim=0)
    return direction * features.shape[1] ** 0.5


def _clean(field: Texts, first_row: int, reads_whole: bool) -> list[str]:
    """Return the texts as they are to be read, or refuse one before any is encoded."""
    texts = []
    for row, text in enumerate(field.texts, first_row):
        try:
            text.encode()
            texts.append(readable(text) if reads_whole else text)
        except UnicodeEncodeError:
            raise InvalidInput(f"row {row} holds text that is not valid Unicode") from None
        except (InvalidInput, LimitExceeded) as refusal:
            raise type(refusal)(f"row {row} holds {refusal}") from None
    return texts
