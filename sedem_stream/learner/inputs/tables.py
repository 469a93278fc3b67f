"""Rows with named columns that hold numbers, category strings or nothing."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner.inputs.arrays import LARGEST_VALUE, require_batch_size
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import stored

NUMBER, CATEGORY = 0, 1


def fingerprint(*names: str) -> float:
    """A 48-bit hash, which a float64 holds exactly. With it, categories need no dictionary."""
    digest = hashlib.blake2b(ascii(names).encode(), digest_size=6).digest()
    return float(int.from_bytes(digest))


def identities(columns: Sequence[str]) -> list[str]:
    """The names to hash. Letter case changes no model, unless it alone tells two columns apart."""
    firsts: dict[str, str] = {}
    return [
        name.casefold() if firsts.setdefault(name.casefold(), name) == name else f"{name}\0"
        for name in columns
    ]


def with_missing_columns(cells: Tensor, columns: int) -> Tensor:
    return F.pad(cells, (0, 0, 0, columns - cells.shape[1]), value=math.nan)


@stored
@dataclass(frozen=True)
class TableLayout:
    columns: tuple[str, ...] = ()
    """Only ever appended to, so a column keeps its place."""

    def __str__(self) -> str:
        return f"table rows of {len(self.columns)} columns"

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.columns)}

    @cached_property
    def _identities(self) -> list[str]:
        return identities(self.columns)

    def including(self, rows: Sequence[object], settings: Settings) -> "TableLayout":
        """This layout, with any column that `rows` bring for the first time."""
        names = {name for row in rows if isinstance(row, Mapping) for name in row}
        new = (name for name in names - self._places.keys() if isinstance(name, str))
        added = sorted(new, key=lambda name: (name.casefold(), name))
        if not added:
            return self
        width = len(self.columns) + len(added)
        if width > settings.max_vector_width:
            raise LimitExceeded(
                f"the table would have {width} columns; the limit is {settings.max_vector_width}"
            )
        if len(longest := max(added, key=len)) > settings.max_label_length:
            raise LimitExceeded(
                f"a column's name has {len(longest)} characters; "
                f"the limit is {settings.max_label_length}"
            )
        return TableLayout((*self.columns, *map(str, added)))

    def read(self, rows: Sequence[object], settings: Settings) -> Tensor:
        """float64 `[rows, columns, 2]`: each cell's number and category fingerprint, or NaN."""
        require_batch_size(len(rows) * len(self.columns) * 2, settings)
        cells = np.full((len(rows), len(self.columns), 2), np.nan)
        for index, row in enumerate(rows):
            if not isinstance(row, Mapping):
                raise InvalidInput(f"row {index} is a {type(row).__name__} among table rows")
            for name, value in row.items():
                if not isinstance(name, str):
                    raise InvalidInput(f"row {index} has a column name that is not text: {name!r}")
                if name not in self._places:
                    raise InvalidInput(f"row {index} has the unknown column {name!r}")
                place = self._places[name]
                cells[index, place] = _read_cell(value, name, self._identities[place], index)
        if not self.columns:
            raise InvalidInput("the batch is empty: its rows have no columns")
        return torch.from_numpy(cells)


def _read_cell(value: object, column: str, identity: str, row: int) -> tuple[float, float]:
    if value is None:
        return math.nan, math.nan
    if isinstance(value, str):
        return math.nan, fingerprint(identity, str(value)) if value else math.nan
    if not isinstance(value, float | int | Real | np.bool_):
        raise InvalidInput(
            f"row {row} has a {type(value).__name__} in column {column!r}; "
            "cells are numbers, strings or None"
        )
    try:
        number = float(value)
    except OverflowError:
        number = math.inf
    if abs(number) > LARGEST_VALUE:
        raise InvalidInput(f"row {row} has a number in column {column!r} that float32 cannot hold")
    return number, math.nan
