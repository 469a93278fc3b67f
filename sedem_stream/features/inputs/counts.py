"""Sparse rows with an open vocabulary, such as word counts, hashed into one vector."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import NO_CATEGORY, Array, Table
from sedem_stream.features.inputs.layout import Layout, TensorSpec
from sedem_stream.features.inputs.tables import require_float32
from sedem_stream.features.stems.ngrams import hashed, hashes
from sedem_stream.settings import Settings


@dataclass(frozen=True)
class CountsLayout(Layout):
    """It remembers no column, so it takes any number of them. A missing cell counts as zero."""

    width: int
    accepted_kinds: ClassVar[tuple[str, ...]] = ("table", "frame")
    bytes_per_value: ClassVar[int] = 4
    kind = "counts"

    @classmethod
    def of(cls, field: Table, settings: Settings, device: torch.device) -> Self:
        return cls(settings.ngram_features)

    def __str__(self) -> str:
        return "sparse rows of counts"

    @property
    def values_per_row(self) -> int:
        return self.width

    def specs(self, name: str) -> list[TensorSpec]:
        return []

    def read(self, field: Table | Array, settings: Settings, first_row: int) -> Tensor:
        """float32 `[rows, width]`. A category counts once, under its column's name and its own."""
        table = field if isinstance(field, Table) else Table.of_numbers(field.columns, field.values)
        require_float32(table, first_row)
        keys, vectors = hashes(table.columns), np.zeros((len(table), self.width), np.float32)
        for vector, numbers, codes in zip(vectors, table.numbers, table.codes, strict=True):
            counted, coded = np.flatnonzero(abs(numbers) > 0), np.flatnonzero(codes != NO_CATEGORY)
            categories = hashes(
                f"{table.columns[at]}\0{table.categories[codes[at]]}" for at in coded
            )
            # The tenth use of a word says less than the first.
            values = np.append(np.arcsinh(numbers[counted].astype(float)), np.ones(len(coded)))
            vector[:] = hashed(np.append(keys[counted], categories), values, self.width)
        return torch.from_numpy(vectors)
