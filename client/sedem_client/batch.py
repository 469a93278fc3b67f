"""A batch of samples, as named fields that each hold one part of every sample.

Callers' values and requests become a `Batch` once. It is queued, logged and read by the stems as it
is. A new kind of input is a further kind of `Field`.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

INPUT = "input"
"""The name of the field that a caller sends. Any others are `Embeddings` of it."""
NO_CATEGORY = -1
# About what Python spends on a string or a bytes object, beyond its contents.
_OBJECT_BYTES = 64
# More than one pixel's channels, and no more than a model takes as a vector by default.
_FLAT_WIDTHS = range(5, 4097)


class MalformedBatch(ValueError):
    """The values are no batch of any kind."""


class Text(str):
    """In a row, a string that is free text for certain. Of a plain one, the model decides."""

    __slots__ = ()


Content = str | bytes | NDArray[np.float32]
"""A cell that needs a stem of its own: a text, a photo or an embedding."""


class Field(Protocol):
    """What one stem reads of each sample. Its text says what it holds, for messages."""

    @property
    def kind(self) -> str: ...

    @property
    def form(self) -> Hashable:
        """Fields of equal form can be joined."""

    @property
    def nbytes(self) -> int: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice) -> Self: ...

    def take(self, rows: Sequence[int]) -> Self: ...

    def row(self, row: int) -> Any:
        """As a caller would send it."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self: ...


@dataclass(frozen=True)
class Array:
    """Vectors or images."""

    values: NDArray[Any]
    columns: tuple[str, ...] = ()
    """If the vectors are the rows of a data frame."""

    def __post_init__(self) -> None:
        require_shape(shape := self.values.shape)
        if self.columns and not shape[1:] == (len(self.columns),) == (len(set(self.columns)),):
            raise MalformedBatch("a tensor's columns must be distinct, one for each of [N, D]'s D")

    @property
    def kind(self) -> str:
        if len(row := self.values.shape[1:]) == 1:
            return "frame" if self.columns else "vectors"
        # Such as a network's pooled features, `[N, 256, 1, 1]`.
        is_flat = math.prod(row) == max(row) and max(row) in _FLAT_WIDTHS
        return "flat images" if is_flat else "images"

    @property
    def form(self) -> Hashable:
        return self.values.dtype.str, self.values.shape[1:], self.columns

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def __str__(self) -> str:
        shape = list(self.values.shape[1:])
        return f"vectors of width {shape[0]}" if len(shape) == 1 else f"images of shape {shape}"

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Array":
        return Array(self.values[rows], self.columns)

    def take(self, rows: Sequence[int]) -> "Array":
        return Array(self.values[list(rows)], self.columns)

    def row(self, row: int) -> Any:
        if self.columns:
            return Table.of_numbers(self.columns, self.values).row(row)
        return self.values[row].copy()

    @classmethod
    def joined(cls, parts: Sequence["Array"]) -> "Array":
        return Array(np.concatenate([part.values for part in parts]), parts[0].columns)


@dataclass(frozen=True)
class Photos:
    """Encoded images, of any sizes."""

    files: list[bytes]
    kind = form = "photos"

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.files)) + _OBJECT_BYTES * len(self.files)

    def __str__(self) -> str:
        return "encoded images"

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, rows: slice) -> "Photos":
        return Photos(self.files[rows])

    def take(self, rows: Sequence[int]) -> "Photos":
        return Photos([self.files[row] for row in rows])

    def row(self, row: int) -> bytes:
        return self.files[row]

    @classmethod
    def joined(cls, parts: Sequence["Photos"]) -> "Photos":
        return Photos([file for part in parts for file in part.files])


@dataclass(frozen=True)
class Texts:
    texts: list[str]
    kind = form = "texts"

    @property
    def nbytes(self) -> int:
        return sum(map(_size_of, self.texts))

    def __str__(self) -> str:
        return "texts"

    def __len__(self) -> int:
        return len(self.texts)

    def __getitem__(self, rows: slice) -> "Texts":
        return Texts(self.texts[rows])

    def take(self, rows: Sequence[int]) -> "Texts":
        return Texts([self.texts[row] for row in rows])

    def row(self, row: int) -> str:
        return self.texts[row]

    @classmethod
    def joined(cls, parts: Sequence["Texts"]) -> "Texts":
        return Texts([text for part in parts for text in part.texts])


@dataclass(frozen=True)
class Embeddings:
    """What a pretrained stem made of the samples, so that it need not run on them again.

    A model adds them to a batch. No caller can send them.
    """

    stem: str
    """Identifies the weights, and the size at which they read."""
    values: NDArray[np.float32]
    """`[rows, width]`; NaN for a row that lacks what the stem reads."""
    kind = "embeddings"

    @property
    def form(self) -> Hashable:
        return self.stem

    @property
    def nbytes(self) -> int:
        return self.values.nbytes

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Embeddings":
        return Embeddings(self.stem, self.values[rows])

    def take(self, rows: Sequence[int]) -> "Embeddings":
        return Embeddings(self.stem, self.values[list(rows)])

    def row(self, row: int) -> NDArray[np.float32]:
        return np.array(self.values[row])

    @classmethod
    def joined(cls, parts: Sequence["Embeddings"]) -> "Embeddings":
        return Embeddings(parts[0].stem, np.concatenate([part.values for part in parts]))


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
    """By the place of each column that has any: every row's text, photo or embedding."""
    kind = form = "table"

    @classmethod
    def blank(cls, rows: int, columns: Sequence[str]) -> "Table":
        shape = rows, len(columns)
        numbers, codes = np.full(shape, np.nan), np.full(shape, NO_CATEGORY, np.int32)
        return Table(tuple(columns), numbers, codes, ())

    @classmethod
    def of_numbers(cls, columns: Sequence[str], numbers: NDArray[Any]) -> "Table":
        """It shares `numbers`, which may have any real dtype."""
        codes = np.broadcast_to(np.int32(NO_CATEGORY), numbers.shape)
        return Table(tuple(columns), numbers, codes, ())

    def without(self, columns: Collection[str]) -> "Table":
        if not columns:
            return self
        kept = [place for place, name in enumerate(self.columns) if name not in columns]
        names = tuple(self.columns[place] for place in kept)
        contents = {new: self.contents[old] for new, old in enumerate(kept) if old in self.contents}
        return Table(names, self.numbers[:, kept], self.codes[:, kept], self.categories, contents)

    def column(self, name: str) -> list[float | Content | None]:
        """Its cells, which are all None if the table lacks it."""
        if name not in self.columns:
            return [None] * len(self)
        place = self.columns.index(name)
        return [self._cell(row, place) for row in range(len(self))]

    @property
    def nbytes(self) -> int:
        contents = (cell for cells in self.contents.values() for cell in cells if cell is not None)
        objects = sum(map(_size_of, (*self.columns, *self.categories, *contents)))
        return self.numbers.nbytes + self.codes.nbytes + objects

    def __str__(self) -> str:
        return "table rows"

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, rows: slice) -> "Table":
        return self if len(places := range(len(self))[rows]) == len(self) else self.take(places)

    def take(self, rows: Sequence[int]) -> "Table":
        """With the categories of these rows alone."""
        codes = self.codes[rows := list(rows)]
        holds = codes != NO_CATEGORY
        used, codes[holds] = np.unique(codes[holds], return_inverse=True)
        categories = tuple(self.categories[code] for code in used.tolist())
        taken = {place: [cells[row] for row in rows] for place, cells in self.contents.items()}
        contents = {p: cells for p, cells in taken.items() if any(c is not None for c in cells)}
        return Table(self.columns, self.numbers[rows], codes, categories, contents)

    def row(self, row: int) -> dict[str, float | Content | None]:
        return {name: self._cell(row, place) for place, name in enumerate(self.columns)}

    @classmethod
    def joined(cls, parts: Sequence["Table"]) -> "Table":
        """A column that a part lacks is missing in its rows."""
        places = _numbered([name for part in parts for name in part.columns])
        codes = _numbered([category for part in parts for category in part.categories])
        whole, end = Table.blank(sum(map(len, parts)), list(places)), 0
        contents = defaultdict[int, list[Content | None]](lambda: [None] * len(whole))
        for part in parts:
            cells = slice(end, end := end + len(part)), [places[name] for name in part.columns]
            recoding = np.array([*(codes[category] for category in part.categories), NO_CATEGORY])
            whole.numbers[cells], whole.codes[cells] = part.numbers, recoding[part.codes]
            for place, held in part.contents.items():
                contents[cells[1][place]][cells[0]] = held
        return Table(whole.columns, whole.numbers, whole.codes, tuple(codes), dict(contents))

    def _cell(self, row: int, place: int) -> float | Content | None:
        if place in self.contents and (content := self.contents[place][row]) is not None:
            return Text(content) if isinstance(content, str) else content
        if (code := int(self.codes[row, place])) != NO_CATEGORY:
            return self.categories[code]
        return None if math.isnan(number := float(self.numbers[row, place])) else number


@dataclass(frozen=True)
class Batch:
    """It has at least one field, and its fields have one length, which is not zero."""

    fields: dict[str, Field]
    reading: tuple[str, ...] = ()
    """How its file was read, as entries such as `id=ticket`. A model remembers the latest."""
    late_columns: tuple[str, ...] = ()
    """Columns that a model may skip, since a rebuild is to take them up. No caller sends these."""

    @classmethod
    def of(cls, field: Field) -> "Batch":
        return Batch({INPUT: field})

    @property
    def sent(self) -> "Batch":
        """Without any embeddings."""
        if len(self.fields) == 1 and INPUT in self.fields:
            return self
        sent = {
            name: each for name, each in self.fields.items() if not isinstance(each, Embeddings)
        }
        return replace(self, fields=sent)

    @property
    def form(self) -> Hashable:
        """Batches of equal form can be joined."""
        return tuple((name, field.form) for name, field in self.fields.items())

    @property
    def nbytes(self) -> int:
        """Roughly what it takes in memory."""
        return sum(field.nbytes for field in self.fields.values())

    def __str__(self) -> str:
        return " and ".join(map(str, self.sent.fields.values()))

    def __len__(self) -> int:
        return len(next(iter(self.fields.values())))

    def __getitem__(self, rows: slice) -> "Batch":
        return replace(self, fields={name: field[rows] for name, field in self.fields.items()})

    def take(self, rows: Sequence[int]) -> "Batch":
        """A copy of some rows, which holds nothing of the others."""
        return replace(self, fields={name: field.take(rows) for name, field in self.fields.items()})

    def row(self, row: int) -> Any:
        """One sample, as a caller would send it."""
        return self.fields[INPUT].row(row)

    @classmethod
    def joined(cls, parts: Sequence["Batch"]) -> "Batch":
        fields = {
            name: first.joined([part.fields[name] for part in parts])
            for name, first in parts[0].fields.items()
        }
        reading = next((part.reading for part in reversed(parts) if part.reading), ())
        late_columns = {column for part in parts for column in part.late_columns}
        return Batch(fields, reading, tuple(sorted(late_columns)))


def require_shape(shape: Sequence[int]) -> None:
    if not 2 <= len(shape) <= 4 or 0 in shape:
        problem = "is empty" if 0 in shape else "has the wrong number of axes"
        raise MalformedBatch(
            f"the batch {problem}: its shape is {list(shape[:8])}; send [N, D] vectors, or "
            "[N, H, W], [N, H, W, C] or [N, C, H, W] images"
        )


def _size_of(value: Content) -> int:
    return _OBJECT_BYTES + (value.nbytes if isinstance(value, np.ndarray) else len(value))


def _numbered(names: list[str]) -> dict[str, int]:
    return {name: number for number, name in enumerate(dict.fromkeys(names))}
