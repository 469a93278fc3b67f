"""Rows with named columns that hold numbers, category strings or nothing."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import filterfalse
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import NO_CATEGORY, Array, Table
from sedem_client.dates import date_columns
from sedem_stream.caching import cached_property
from sedem_stream.device import Ids, Mask
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.inputs.declared import unread_in
from sedem_stream.features.inputs.layout import LARGEST_VALUE, Layout, TensorSpec
from sedem_stream.features.inputs.spelling import Spelling
from sedem_stream.features.inputs.told import ToldColumns
from sedem_stream.features.stems.encoder import FieldEncoder
from sedem_stream.features.stems.fourier import fit_fourier
from sedem_stream.features.stems.hashing import category_fingerprint, identities
from sedem_stream.features.stems.scaling import CATEGORY, NUMBER
from sedem_stream.notation.column_names import labelling_columns
from sedem_stream.settings import Settings


@dataclass(frozen=True)
class TableLayout(Layout):
    columns: tuple[str, ...] = ()
    """Only ever appended to, so a column keeps its place."""
    array_columns: tuple[str, ...] = ()
    """If the model began with a frame of numbers, its columns: what an array's stand for."""
    spelling: Spelling | None = None
    """None in a model of format 2, which knows its categories exactly as they were written."""
    unread: tuple[str, ...] = ()
    """The columns that tell when a row was labelled. Their cells are read as missing."""
    kinds: ClassVar[tuple[str, ...]] = ("table", "frame", "vectors")
    bytes_per_value: ClassVar[int] = 8
    kind = "row"

    @classmethod
    def of(cls, field: Table | Array, settings: Settings, device: torch.device) -> "TableLayout":
        if not field.columns:
            raise InvalidInput("the batch is empty: its rows have no columns")
        layout = cls((), field.columns if isinstance(field, Array) else (), Spelling())
        return layout.admit(field, settings, may_grow=True)

    def __str__(self) -> str:
        return f"table rows of {len(self.columns)} columns"

    @property
    def values_per_row(self) -> int:
        return 2 * len(self.columns)

    def specs(self, name: str) -> list[TensorSpec]:
        return [TensorSpec(column, "FP64") for column in self.columns]

    def admit(self, field: Table | Array, settings: Settings, *, may_grow: bool) -> "TableLayout":
        field = self._as_table(field)
        if not (new := list(filterfalse(self._places.__contains__, field.columns))):
            return self
        if not may_grow:
            row = _filled(field, new[0]).argmax()
            raise InvalidInput(f"row {row} has the unknown column {new[0]!r}")
        if (width := len(self.columns) + len(new)) > settings.max_vector_width:
            raise LimitExceeded(
                f"the table would have {width} columns; the limit is {settings.max_vector_width}"
            )
        require_short_names(new, settings)
        added = sorted(new, key=lambda name: (name.casefold(), name))
        return replace(self, columns=(*self.columns, *added))

    def kind_of(self, column: str, *, has_numbers: bool) -> str:
        """What Status says that a column holds."""
        if self.spelling is not None:
            return self.spelling.kind_of(column)
        return "number" if has_numbers else "category"

    def having_seen(self, field: Table | Array, told: ToldColumns) -> "TableLayout":
        """Return the layout that knows from `field` which columns hold numbers, and which codes."""
        if self.spelling is None:
            return self
        spelling = self.spelling.having_seen(self._as_table(field), told)
        unread = _labelling_columns(self.columns, told)
        if spelling is self.spelling and unread == self.unread:
            return self
        return replace(self, spelling=spelling, unread=unread)

    def read(self, field: Table | Array, settings: Settings, first_row: int) -> Tensor:
        """float64 `[rows, columns, 2]`: each cell's number and category fingerprint, or NaN."""
        field = self._as_table(field)
        if self.spelling is not None:
            field = self.spelling.unified(field.without(self.unread + unread_in(settings)))
        require_float32(field, first_row)
        places = _places_among(self.columns, field.columns)
        cells = np.full((len(field), len(self.columns), 2), np.nan)
        cells[:, places, NUMBER] = field.numbers
        if count := len(field.categories):
            rows, columns = (field.codes != NO_CATEGORY).nonzero()
            codes, columns, names = field.codes[rows, columns], places[columns], self._identities
            keys = (columns * count + codes).tolist()
            fingerprints = {
                key: category_fingerprint(names[key // count], field.categories[key % count])
                for key in set(keys)
            }
            cells[rows, columns, CATEGORY] = list(map(fingerprints.__getitem__, keys))
        return torch.from_numpy(cells)

    def fit_encoder(
        self, values: Tensor, settings: Settings, muted: Tensor | None = None
    ) -> FieldEncoder:
        return fit_fourier(values, self.columns, settings, muted)

    def _as_table(self, field: Table | Array) -> Table:
        if isinstance(field, Array):
            if len(columns := field.columns or self.array_columns) != field.values.shape[1]:
                raise InvalidInput(f"the model takes {self}: send each by its name, not {field}")
            return Table.of_numbers(columns, field.values)
        # With no date in it, nothing told the sender that a column is one of dates.
        unknown = filterfalse(self._places.__contains__, field.columns)
        undated = [name for name in unknown if date_columns(name)[0] in self._places]
        return field.without([name for name in undated if not _filled(field, name).any()])

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.columns)}

    @cached_property
    def _identities(self) -> list[str]:
        return identities(self.columns)


@lru_cache(maxsize=64)
def _places_among(known: tuple[str, ...], given: tuple[str, ...]) -> Ids:
    places = {name: place for place, name in enumerate(known)}
    return np.array([places[name] for name in given], np.int64)


@lru_cache(maxsize=64)
def _labelling_columns(columns: tuple[str, ...], told: ToldColumns) -> tuple[str, ...]:
    """The parts of a date, such as `labelled_at (hour)`, go with the date."""
    sources = {name: name.rpartition(" (")[0] or name for name in columns}
    found = {
        name
        for name in labelling_columns(sources.values())
        if not told.includes(name, "category", "number", "date")
    }
    return tuple(name for name, source in sources.items() if source in found)


def require_short_names(columns: list[str], settings: Settings) -> None:
    if (longest := max(map(len, columns))) > settings.max_label_length:
        raise LimitExceeded(
            f"a column's name has {longest} characters; the limit is {settings.max_label_length}"
        )


def require_float32(table: Table, first_row: int) -> None:
    if np.count_nonzero(too_large := np.abs(table.numbers) > np.float64(LARGEST_VALUE)):
        row, column = np.argwhere(too_large)[0]
        raise InvalidInput(
            f"row {first_row + row} has a number in column {table.columns[column]!r} "
            "that float32 cannot hold"
        )


def filled_columns(table: Table) -> list[str]:
    """Those with a number or a category in any row."""
    is_filled = (~np.isnan(table.numbers) | (table.codes != NO_CATEGORY)).any(0)
    return [table.columns[place] for place in np.flatnonzero(is_filled).tolist()]


def _filled(table: Table, column: str) -> Mask:
    place = table.columns.index(column)
    return ~np.isnan(table.numbers[:, place]) | (table.codes[:, place] != NO_CATEGORY)
