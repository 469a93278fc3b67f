"""What a field of a batch must offer, and the kinds of field other than tables."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from sedem_client.batch.table import OBJECT_BYTES, Table

# More than one pixel's channels, and no more than a model takes as a vector by default.
_FLAT_WIDTHS = range(5, 4097)


class MalformedBatch(ValueError):
    """The values are no batch of any kind."""


class Field(Protocol):
    """The part of every sample that one stem reads. `str` says what it holds, for messages."""

    @property
    def kind(self) -> str:
        """Name the kind of input, by which a model chooses how to read it."""

    @property
    def form(self) -> Hashable:
        """Return a key that is equal for fields that can be joined."""

    @property
    def nbytes(self) -> int:
        """Estimate the memory that the field takes."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice) -> Self: ...

    def take(self, rows: Sequence[int]) -> Self:
        """Return a copy of some rows, which holds nothing of the others."""

    def row(self, row: int) -> Any:
        """Return one row, as a caller would send it."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Concatenate fields of equal `form`."""


@dataclass(frozen=True)
class Array:
    """Vectors or images."""

    values: NDArray[Any]
    columns: tuple[str, ...] = ()
    """The columns' names, if the vectors are the rows of a data frame."""

    def __post_init__(self) -> None:
        require_shape(self.values.shape)
        if not self.columns:
            return
        width = len(self.columns)
        if self.values.shape[1:] != (width,) or len(set(self.columns)) < width:
            raise MalformedBatch("a tensor's columns must be distinct, one for each of [N, D]'s D")

    @property
    def kind(self) -> str:
        row_shape = self.values.shape[1:]
        if len(row_shape) == 1:
            return "frame" if self.columns else "vectors"
        # A flat image has one long axis, as a network's pooled features `[N, 256, 1, 1]` do.
        longest = max(row_shape)
        is_flat = math.prod(row_shape) == longest and longest in _FLAT_WIDTHS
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
        return sum(map(len, self.files)) + OBJECT_BYTES * len(self.files)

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
    """Sentences or documents, of any lengths."""

    texts: list[str]
    kind = form = "texts"

    @property
    def nbytes(self) -> int:
        return sum(map(len, self.texts)) + OBJECT_BYTES * len(self.texts)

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
    """This identifies the weights, and the input size at which they were run."""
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


def require_shape(shape: Sequence[int]) -> None:
    """Refuse a shape that is neither that of vectors nor that of images."""
    if not 2 <= len(shape) <= 4 or 0 in shape:
        problem = "is empty" if 0 in shape else "has the wrong number of axes"
        raise MalformedBatch(
            f"the batch {problem}: its shape is {list(shape[:8])}; send [N, D] vectors, or "
            "[N, H, W], [N, H, W, C] or [N, C, H, W] images"
        )
