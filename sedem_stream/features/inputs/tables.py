"""The layout of a table's plain columns, whose cells hold a number, a category or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import NO_CATEGORY, Array, Table
from sedem_client.dates import date_columns
from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.inputs.declared import unread_in
from sedem_stream.features.inputs.layout import LARGEST_VALUE, Layout, TensorSpec
from sedem_stream.features.inputs.spelling import Spelling
from sedem_stream.features.inputs.user_columns import UserColumns
from sedem_stream.features.stems.encoder import FieldEncoder
from sedem_stream.features.stems.fourier import fit_fourier
from sedem_stream.features.stems.hashing import canonical_names, category_fingerprint
from sedem_stream.features.stems.scaling import CATEGORY, NUMBER
from sedem_stream.notation.column_names import labelling_columns
from sedem_stream.settings import Settings


@dataclass(frozen=True)
class TableLayout(Layout):
    """Rows of named columns, which may come in any order and may have gaps."""

    columns: tuple[str, ...] = ()
    """New columns are appended, so each keeps its position."""
    array_columns: tuple[str, ...] = ()
    """The columns that a bare array stands for, if the model began with a frame of numbers."""
    spelling: Spelling | None = None
    """It is None in a model of format 2, which knows categories exactly as they were written."""
    unread: tuple[str, ...] = ()
    """The columns that tell when a row was labelled. Their cells are read as missing."""
    accepted_kinds: ClassVar[tuple[str, ...]] = ("table", "frame", "vectors")
    bytes_per_value: ClassVar[int] = 8
    kind = "row"

    @classmethod
    def of(cls, field: Table | Array, settings: Settings, device: torch.device) -> "TableLayout":
        if not field.columns:
            raise InvalidInput("the batch is empty: its rows have no columns")
        columns = _append_columns((), field.columns, settings)
        array_columns = field.columns if isinstance(field, Array) else ()
        return cls(columns, array_columns, Spelling())

    def __str__(self) -> str:
        return f"table rows of {len(self.columns)} columns"

    @property
    def values_per_row(self) -> int:
        return 2 * len(self.columns)

    def specs(self, name: str) -> list[TensorSpec]:
        return [TensorSpec(column, "FP64") for column in self.columns]

    def admit(self, field: Table | Array, settings: Settings, *, may_grow: bool) -> "TableLayout":
        table = self._as_table(field)
        if self._known.issuperset(table.columns):
            return self
        new = [name for name in table.columns if name not in self._known]
        if not may_grow:
            row = _is_filled(table, new[0]).argmax()
            raise InvalidInput(f"row {row} has the unknown column {new[0]!r}")
        return replace(self, columns=_append_columns(self.columns, new, settings))

    def kind_of(self, column: str, *, has_numbers: bool) -> str:
        """Say what a column holds, for Status."""
        if self.spelling is not None:
            return self.spelling.kind_of(column)
        return "number" if has_numbers else "category"

    def having_seen(self, field: Table | Array, told: UserColumns) -> "TableLayout":
        """Return the layout that knows from `field` which columns hold numbers, and which codes."""
        if self.spelling is None:
            return self
        spelling = self.spelling.having_seen(self._as_table(field), told)
        unread = _labelling_columns(self.columns, told)
        if spelling is self.spelling and unread == self.unread:
            return self
        return replace(self, spelling=spelling, unread=unread)

    def read(self, field: Table | Array, settings: Settings, first_row: int) -> Tensor:
        """Return float64 `[rows, columns, 2]`: each cell's number and its category's fingerprint.

        Whichever of the two a cell lacks is NaN.
        """
        table = self._as_table(field)
        if self.spelling is not None:
            table = table.without(self.unread + unread_in(settings))
            table = self.spelling.normalise(table)
        require_float32(table, first_row)
        positions = _positions_among(self.columns, table.columns)
        cells = np.full((len(table), len(self.columns), 2), np.nan)
        cells[:, positions, NUMBER] = table.numbers
        if table.categories:
            cells[:, positions, CATEGORY] = self._fingerprints(table)
        return torch.from_numpy(cells)

    def fit_encoder(
        self, values: Tensor, settings: Settings, muted: Tensor | None = None
    ) -> FieldEncoder:
        return fit_fourier(values, self.columns, settings, muted)

    def _as_table(self, field: Table | Array) -> Table:
        if isinstance(field, Array):
            columns = field.columns or self.array_columns
            if len(columns) != field.values.shape[1]:
                raise InvalidInput(f"the model takes {self}: send each by its name, not {field}")
            return Table.of_numbers(columns, field.values)
        if self._known.issuperset(field.columns):
            return field
        return field.without([name for name in field.columns if self._is_blank_date(field, name)])

    def _is_blank_date(self, table: Table, column: str) -> bool:
        """Recognise a column of dates that came with none, and so was not split into its parts."""
        is_date = column not in self._known and date_columns(column)[0] in self._known
        return is_date and not _is_filled(table, column).any()

    def _fingerprints(self, table: Table) -> Floats:
        """Hash each cell's category together with its column's name. Other cells get NaN."""
        has_category = table.codes != NO_CATEGORY
        names = [self._canonical_names[column] for column in table.columns]
        # A column and a category make one integer, so that no cell needs a Python object.
        pairs = has_category.nonzero()[1] * len(table.categories) + table.codes[has_category]
        distinct = np.unique(pairs)
        by_pair = np.empty(len(distinct))
        for index, pair in enumerate(distinct.tolist()):
            column, code = divmod(pair, len(table.categories))
            by_pair[index] = category_fingerprint(names[column], table.categories[code])
        fingerprints = np.full(table.codes.shape, np.nan)
        fingerprints[has_category] = by_pair[distinct.searchsorted(pairs)]
        return fingerprints

    @cached_property
    def _known(self) -> frozenset[str]:
        return frozenset(self.columns)

    @cached_property
    def _canonical_names(self) -> dict[str, str]:
        return dict(zip(self.columns, canonical_names(self.columns), strict=True))


def require_short_names(columns: Sequence[str], settings: Settings) -> None:
    longest = max(map(len, columns))
    if longest > settings.max_label_length:
        raise LimitExceeded(
            f"a column's name has {longest} characters; the limit is {settings.max_label_length}"
        )


def require_float32(table: Table, first_row: int) -> None:
    """Refuse the first number that is too large for float32, and name its row and column."""
    is_too_large = np.abs(table.numbers) > np.float64(LARGEST_VALUE)
    if np.count_nonzero(is_too_large):
        row, column = np.argwhere(is_too_large)[0]
        raise InvalidInput(
            f"row {first_row + row} has a number in column {table.columns[column]!r} "
            "that float32 cannot hold"
        )


def filled_columns(table: Table) -> list[str]:
    """List the columns that have a number or a category in any row."""
    is_filled = ~np.isnan(table.numbers) | (table.codes != NO_CATEGORY)
    return [table.columns[index] for index in np.flatnonzero(is_filled.any(0)).tolist()]


def _is_filled(table: Table, column: str) -> Mask:
    index = table.columns.index(column)
    return ~np.isnan(table.numbers[:, index]) | (table.codes[:, index] != NO_CATEGORY)


def _append_columns(
    known: tuple[str, ...], new: Sequence[str], settings: Settings
) -> tuple[str, ...]:
    """Append the new columns in sorted order, so that the caller's order makes no difference."""
    width = len(known) + len(new)
    if width > settings.max_vector_width:
        raise LimitExceeded(
            f"the table would have {width} columns; the limit is {settings.max_vector_width}"
        )
    require_short_names(new, settings)
    return (*known, *sorted(new, key=lambda name: (name.casefold(), name)))


@lru_cache(maxsize=64)
def _positions_among(known: tuple[str, ...], given: tuple[str, ...]) -> Ints:
    positions = {name: position for position, name in enumerate(known)}
    return np.array([positions[name] for name in given], np.int64)


@lru_cache(maxsize=64)
def _labelling_columns(columns: tuple[str, ...], told: UserColumns) -> tuple[str, ...]:
    """Find the columns that tell when a row was labelled, unless the user has asked for them."""
    # The parts of a date, such as `labelled_at (hour)`, are judged by the date's name.
    sent_names = {column: column.rpartition(" (")[0] or column for column in columns}
    labelling = {
        name
        for name in labelling_columns(sent_names.values())
        if not told.includes(name, "category", "number", "date")
    }
    return tuple(column for column in columns if sent_names[column] in labelling)
