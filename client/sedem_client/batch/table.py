"""The field that holds table rows."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

NO_CATEGORY = -1
# About what Python spends on a string or a bytes object, beyond its contents.
OBJECT_BYTES = 64


class Text(str):
    """A string in a table row that is free text for certain.

    Of a plain string, the model decides from its column whether it is a text or a category.

    Example:
        >>> row = {"country": "Peru", "subject": Text("Refund")}
    """

    __slots__ = ()


Content = str | bytes | NDArray[np.float32]
"""A cell that needs a stem of its own: a text, a photo or an embedding."""


@dataclass(frozen=True)
class Table:
    """Rows with named columns. They are one field, since the model decides how to read each column.

    A cell with no number, no category and no content is missing.
    """

    columns: tuple[str, ...]
    numbers: NDArray[np.float64]
    """`[rows, columns]`; NaN where a cell holds no number."""
    codes: NDArray[np.int32]
    """`[rows, columns]`: each cell's place in `categories`, or NO_CATEGORY."""
    categories: tuple[str, ...]
    contents: dict[int, list[Content | None]] = field(default_factory=dict)
    """Every row's text, photo or embedding, by the place of each column that has any."""
    kind = form = "table"

    @classmethod
    def blank(cls, rows: int, columns: Sequence[str]) -> "Table":
        """Make a table in which every cell is missing."""
        shape = rows, len(columns)
        numbers = np.full(shape, np.nan)
        codes = np.full(shape, NO_CATEGORY, np.int32)
        return Table(tuple(columns), numbers, codes, ())

    @classmethod
    def of_numbers(cls, columns: Sequence[str], numbers: NDArray[Any]) -> "Table":
        """Make a table that shares `numbers`, which may have any real dtype."""
        codes = np.broadcast_to(np.int32(NO_CATEGORY), numbers.shape)
        return Table(tuple(columns), numbers, codes, ())

    @classmethod
    def joined(cls, parts: Sequence["Table"]) -> "Table":
        """Concatenate tables. A column that a part lacks is missing in that part's rows."""
        column_places = _numbered(name for part in parts for name in part.columns)
        columns = tuple(column_places)
        aligned = [part._with_columns(columns, column_places) for part in parts]
        numbers = np.concatenate([part.numbers for part in aligned], dtype=np.float64)
        codes, categories = _joined_codes(aligned)
        contents = defaultdict[int, list[Content | None]](lambda: [None] * len(numbers))
        start = 0
        for part in aligned:
            end = start + len(part)
            for place, cells in part.contents.items():
                contents[place][start:end] = cells
            start = end
        return Table(columns, numbers, codes, categories, dict(contents))

    @property
    def nbytes(self) -> int:
        strings = *self.columns, *self.categories
        size = self.numbers.nbytes + self.codes.nbytes
        size += sum(map(len, strings)) + OBJECT_BYTES * len(strings)
        for cells in self.contents.values():
            size += sum(_size_of(cell) for cell in cells if cell is not None)
        return size

    def __str__(self) -> str:
        return "table rows"

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> "Table":
        places = range(len(self))[rows]
        return self if len(places) == len(self) else self.take(places)

    def take(self, rows: Sequence[int]) -> "Table":
        """Return a copy of some rows, with only the categories that those rows use."""
        rows = list(rows)
        codes = self.codes[rows]
        has_category = codes != NO_CATEGORY
        used, new_codes = np.unique(codes[has_category], return_inverse=True)
        codes[has_category] = new_codes
        categories = tuple(self.categories[code] for code in used.tolist())
        contents = {}
        for place, cells in self.contents.items():
            taken = [cells[row] for row in rows]
            if any(cell is not None for cell in taken):
                contents[place] = taken
        return Table(self.columns, self.numbers[rows], codes, categories, contents)

    def without(self, columns: Collection[str]) -> "Table":
        """Return the table less these columns."""
        if not columns:
            return self
        kept = [place for place, name in enumerate(self.columns) if name not in columns]
        names = tuple(self.columns[place] for place in kept)
        contents = {new: self.contents[old] for new, old in enumerate(kept) if old in self.contents}
        return Table(names, self.numbers[:, kept], self.codes[:, kept], self.categories, contents)

    def row(self, row: int) -> dict[str, float | Content | None]:
        return {name: self._cell(row, place) for place, name in enumerate(self.columns)}

    def column(self, name: str) -> list[float | Content | None]:
        """Return a column's cells, which are all None if the table lacks it."""
        if name not in self.columns:
            return [None] * len(self)
        place = self.columns.index(name)
        return [self._cell(row, place) for row in range(len(self))]

    def _cell(self, row: int, place: int) -> float | Content | None:
        content = self.contents[place][row] if place in self.contents else None
        if content is not None:
            return Text(content) if isinstance(content, str) else content
        code = int(self.codes[row, place])
        if code != NO_CATEGORY:
            return self.categories[code]
        number = float(self.numbers[row, place])
        return None if math.isnan(number) else number

    def _with_columns(self, columns: tuple[str, ...], column_places: dict[str, int]) -> "Table":
        """Lay the table out in `columns`, which include its own."""
        if columns == self.columns:
            return self
        places = [column_places[name] for name in self.columns]
        wider = Table.blank(len(self), columns)
        wider.numbers[:, places] = self.numbers
        wider.codes[:, places] = self.codes
        contents = {places[place]: cells for place, cells in self.contents.items()}
        return Table(columns, wider.numbers, wider.codes, self.categories, contents)


def _joined_codes(parts: list[Table]) -> tuple[NDArray[np.int32], tuple[str, ...]]:
    """Concatenate the codes of tables with equal columns, over one list of categories."""
    new_codes = _numbered(category for part in parts for category in part.categories)
    # The parts' lookup tables lie end to end, so that one indexing recodes every row. Each begins
    # with an entry for NO_CATEGORY, which is -1.
    lookup: list[int] = []
    offsets = []
    for part in parts:
        lookup.append(NO_CATEGORY)
        offsets.append(len(lookup))
        lookup.extend(new_codes[category] for category in part.categories)
    row_offsets = np.repeat(offsets, [len(part) for part in parts])
    old_codes = np.concatenate([part.codes for part in parts])
    codes = np.array(lookup, np.int32)[old_codes + row_offsets[:, None]]
    return codes, tuple(new_codes)


def _size_of(value: Content) -> int:
    return OBJECT_BYTES + (value.nbytes if isinstance(value, np.ndarray) else len(value))


def _numbered(names: Iterable[str]) -> dict[str, int]:
    """Number the distinct names in the order in which they first come."""
    return {name: number for number, name in enumerate(dict.fromkeys(names))}
