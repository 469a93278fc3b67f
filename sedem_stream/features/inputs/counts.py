"""The layout of sparse rows with an open vocabulary, such as word counts."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import NO_CATEGORY, Array, Table
from sedem_stream.features.inputs.layout import Layout, TensorSpec
from sedem_stream.features.inputs.tables import require_float32
from sedem_stream.features.stems.ngrams import hashed_vector, string_hashes
from sedem_stream.settings import Settings


@dataclass(frozen=True)
class CountsLayout(Layout):
    """Hashes each row into one vector, in which a missing cell counts as zero.

    It remembers no column's name, so it takes any number of them.
    """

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
        """Return float32 `[rows, width]`. A category counts as one use of a word of its own."""
        table = field if isinstance(field, Table) else Table.of_numbers(field.columns, field.values)
        require_float32(table, first_row)
        column_keys = string_hashes(table.columns)
        vectors = np.zeros((len(table), self.width), np.float32)
        for row, (numbers, codes) in enumerate(zip(table.numbers, table.codes, strict=True)):
            is_counted = abs(numbers) > 0
            # Counts are damped, since the tenth use of a word says less than the first.
            counts = np.arcsinh(numbers[is_counted].astype(float))
            categories = [
                f"{table.columns[index]}\0{table.categories[codes[index]]}"
                for index in np.flatnonzero(codes != NO_CATEGORY)
            ]
            keys = np.append(column_keys[is_counted], string_hashes(categories))
            values = np.append(counts, np.ones(len(categories)))
            vectors[row] = hashed_vector(keys, values, self.width)
        return torch.from_numpy(vectors)
