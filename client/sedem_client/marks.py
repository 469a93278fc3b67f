"""The marks by which `sedem learn` knows the rows that a model has taken from files."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A mark is the digests of a row's id, input and label. The id's is 0 if the row has none.
MARK = np.dtype([("id", "<i8"), ("input", "<i8"), ("label", "<i8")])
NUMBER = np.dtype("<i8")
# A mark has one of these in place of its sample's number, if it has no sample or that is erased.
UNNUMBERED = -1
ERASED = -2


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
    """The marks of one write. If it has been taken back, only its erased rows are listed."""

    file: str
    source: str
    marks: NDArray[np.void]
    numbers: NDArray[np.int64]
    """The number of each row's sample. If it was sent under an automatic id, it is that id's."""


@dataclass(frozen=True)
class MarkedWrites:
    """All that a model knows of the files that it has been taught."""

    writes: list[MarkedWrite]
    """The oldest comes first."""
    file_producers: dict[str, int]
    """Release 0.1.0 kept these instead: producers named after files, each with its sequence."""
