"""Texts, which become vectors as soon as they are read."""

from dataclasses import dataclass
from typing import ClassVar, Self

import torch
from torch import Tensor

from sedem_client.batch import Texts
from sedem_stream.errors import InvalidInput
from sedem_stream.features.inputs.layout import Layout, TensorSpec
from sedem_stream.features.stems.ngrams import NgramStem
from sedem_stream.features.stems.sentences import SentenceStem
from sedem_stream.settings import NGRAMS, NO_TEXT, Settings


@dataclass(frozen=True)
class TextLayout(Layout):
    stem: SentenceStem | NgramStem
    kinds: ClassVar[tuple[str, ...]] = ("texts",)
    bytes_per_value: ClassVar[int] = 4
    kind = "text"

    @classmethod
    def of(cls, field: Texts, settings: Settings, device: torch.device) -> Self:
        if settings.text_stem == NO_TEXT:
            raise InvalidInput(f"the model's text stem is {NO_TEXT!r}, so it takes no texts")
        if settings.text_stem == NGRAMS:
            return cls(NgramStem(settings.ngram_features))
        return cls(SentenceStem.of(settings.text_stem, device))

    def __str__(self) -> str:
        return "texts"

    @property
    def stem_key(self) -> str:
        return self.stem.key

    @property
    def values_per_row(self) -> int:
        return self.stem.width

    def specs(self, name: str) -> list[TensorSpec]:
        return [TensorSpec(name, "BYTES")]

    def read(self, field: Texts, settings: Settings, first_row: int) -> Tensor:
        """float32 `[rows, width]`."""
        return self.stem(_checked(field, first_row))

    def embed(self, field: Texts, settings: Settings, first_row: int) -> Tensor:
        return self.stem(_checked(field, first_row), repeatably=True)


def _checked(field: Texts, first_row: int) -> list[str]:
    for row, text in enumerate(field.texts, first_row):
        try:
            text.encode()
        except UnicodeEncodeError:
            raise InvalidInput(f"row {row} holds text that is not valid Unicode") from None
    return field.texts
