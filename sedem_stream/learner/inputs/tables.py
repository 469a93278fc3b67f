"""Rows with named columns that hold numbers, category strings or nothing."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import NO_CATEGORY, Table
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner.inputs.layout import LARGEST_VALUE, TensorSpec
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.stems.encoder import FieldEncoder
from sedem_stream.learner.stems.fourier import fit_fourier
from sedem_stream.learner.stems.hashing import fingerprint, identities
from sedem_stream.learner.stems.scaling import CATEGORY, NUMBER


@dataclass(frozen=True)
class TableLayout:
    columns: tuple[str, ...] = ()
    """Only ever appended to, so a column keeps its place."""
    kinds: ClassVar[tuple[str, ...]] = ("table",)

    @classmethod
    def of(cls, field: Table, settings: Settings) -> "TableLayout":
        if not field.columns:
            raise InvalidInput("the batch is empty: its rows have no columns")
        return cls().admit(field, settings, may_grow=True)

    def __str__(self) -> str:
        return f"table rows of {len(self.columns)} columns"

    @property
    def values_per_row(self) -> int:
        return 2 * len(self.columns)

    def specs(self, name: str) -> list[TensorSpec]:
        return [TensorSpec(column, "FP64") for column in self.columns]

    def admit(self, field: Table, settings: Settings, *, may_grow: bool) -> "TableLayout":
        if not (new := [name for name in field.columns if name not in self._places]):
            return self
        if not may_grow:
            place = field.columns.index(new[0])
            holds = ~np.isnan(field.numbers[:, place]) | (field.codes[:, place] != NO_CATEGORY)
            raise InvalidInput(f"row {holds.argmax()} has the unknown column {new[0]!r}")
        if (width := len(self.columns) + len(new)) > settings.max_vector_width:
            raise LimitExceeded(
                f"the table would have {width} columns; the limit is {settings.max_vector_width}"
            )
        if len(longest := max(new, key=len)) > settings.max_label_length:
            raise LimitExceeded(
                f"a column's name has {len(longest)} characters; "
                f"the limit is {settings.max_label_length}"
            )
        return TableLayout((*self.columns, *sorted(new, key=lambda name: (name.casefold(), name))))

    def read(self, field: Table, settings: Settings, first_row: int) -> Tensor:
        """float64 `[rows, columns, 2]`: each cell's number and category fingerprint, or NaN."""
        if (too_large := np.abs(field.numbers) > LARGEST_VALUE).any():
            row, column = np.argwhere(too_large)[0]
            raise InvalidInput(
                f"row {first_row + row} has a number in column {field.columns[column]!r} "
                "that float32 cannot hold"
            )
        places = np.array([self._places[name] for name in field.columns], np.int64)
        cells = np.full((len(field), len(self.columns), 2), np.nan)
        cells[:, places, NUMBER] = field.numbers
        if count := len(field.categories):
            rows, columns = np.nonzero(field.codes != NO_CATEGORY)
            keys = places[columns] * count + field.codes[rows, columns]
            distinct, which = np.unique(keys, return_inverse=True)
            fingerprints = [
                fingerprint(self._identities[key // count], field.categories[key % count])
                for key in distinct.tolist()
            ]
            cells[rows, places[columns], CATEGORY] = np.take(fingerprints, which)
        return torch.from_numpy(cells)

    def fit_encoder(self, values: Tensor, settings: Settings) -> FieldEncoder:
        return fit_fourier(values, self.columns, settings)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.columns)}

    @cached_property
    def _identities(self) -> list[str]:
        return identities(self.columns)
