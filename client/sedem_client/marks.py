"""The marks by which `sedem learn` knows the rows that a model has taken from files."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# Digests of a row's id, input and label. The id's is 0 if it has none.
MARK = np.dtype([("id", "<i8"), ("input", "<i8"), ("label", "<i8")])
NUMBER = np.dtype("<i8")
# What a mark has in place of its sample's number.
UNNUMBERED, ERASED = -1, -2


class Marks(NamedTuple):
    """What a write says of its rows. The model records them in the write's commit."""

    file: str
    """One name for all the editions of a file."""
    after: int
    """The write is refused with ABORTED unless the file has had just so many writes."""
    digests: bytes
    """A `MARK` for each row."""
    erased: bool = False
    """For `add_marks`: the rows are edits of erased ones, and are to count as erased too."""


class MarkedWrite(NamedTuple):
    """Of one that has been taken back, only the erased rows are listed."""

    file: str
    source: str
    marks: NDArray[np.void]
    numbers: NDArray[np.int64]
    """Each row's sample. If a row was sent under an automatic id, the number is that id's."""


@dataclass(frozen=True)
class MarkedWrites:
    writes: list[MarkedWrite]
    """Oldest first."""
    file_producers: dict[str, int]
    """What release 0.1.0 kept instead: producers named after files, each with its sequence."""
