"""Texts, which become vectors as soon as they are read."""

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

# So many of a first batch's texts have a say in which encoder reads them.
JUDGED_TEXTS = 1024


@dataclass(frozen=True)
class TextLayout(Layout):
    stem: SentenceStem | NgramStem
    reads_whole: bool = False
    """Whether it reads all of a text, without markup. Otherwise it reads the start, as it is."""
    accepted_kinds: ClassVar[tuple[str, ...]] = ("texts",)
    bytes_per_value: ClassVar[int] = 4
    kind = "text"

    @classmethod
    def of(cls, field: Texts, settings: Settings, device: torch.device) -> Self:
        """`field` holds the model's first texts."""
        name = settings.text_stem
        reads_whole = settings.preprocessing == "full"
        if name == NO_TEXT:
            raise InvalidInput(f"the model's text stem is {NO_TEXT!r}, so it takes no texts")
        if name == NGRAMS:
            return cls(NgramStem(settings.ngram_features), reads_whole)
        if name == AUTO:
            first = _checked(field[:JUDGED_TEXTS], 0, reads_whole) if reads_whole else []
            name = languages.encoder_for([text for text in first if text])
        stem = SentenceStem.of(name, device)
        return cls(stem if reads_whole else replace(stem, prompt=""), reads_whole)

    def __str__(self) -> str:
        return "texts"

    @property
    def stem_key(self) -> str:
        return f"{self.stem.key}, whole" if self.stem.key and self.reads_whole else self.stem.key

    @property
    def values_per_row(self) -> int:
        return self.stem.width

    def specs(self, name: str) -> list[TensorSpec]:
        return [TensorSpec(name, "BYTES")]

    def read(self, field: Texts, settings: Settings, first_row: int) -> Tensor:
        """float32 `[rows, width]`."""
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
        texts = _checked(field, first_row, self.reads_whole)
        if not self.reads_whole:
            return self.stem(texts, repeatably=repeatably)
        windows = [self._windows(text) for text in texts]
        features = self.stem([w.text for each in windows for w in each], repeatably=repeatably)
        if len(features) == len(texts):
            return features
        by_text = features.split([len(each) for each in windows])
        return torch.stack([_pooled(*each) for each in zip(by_text, windows, strict=True)])

    def _windows(self, text: str) -> list[Passage]:
        """Cut a text into parts that the stem reads to their ends."""
        return [
            Passage(window, passage.weight * len(window) / max(len(passage.text), 1))
            for passage in passages(text)
            for window in self.stem.windows(passage.text)
        ]


def _pooled(features: Tensor, windows: list[Passage]) -> Tensor:
    """Average a text's windows, at the length that a stem gives each of them."""
    if len(windows) == 1:
        return features[0]
    weights = torch.tensor([[window.weight] for window in windows], dtype=features.dtype)
    return F.normalize((weights * features).sum(0), dim=0) * features.shape[1] ** 0.5


def _checked(field: Texts, first_row: int, reads_whole: bool) -> list[str]:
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
