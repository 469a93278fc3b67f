"""The interface that every kind of file is read through, and the batches that it yields."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from sedem_client.targets import Label, Target

# A batch ends at this many samples, or at this many bytes of texts and photos. A stream has 16 MiB
# in flight, which must be several batches for the daemon to encode some ahead of their turn.
BATCH_ROWS = 256
BATCH_FILES = 64
BATCH_BYTES = 2 << 20

# Only these survive a round trip through int, so the labels "007" and "+7" stay text.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
# A label or a column in quotation marks may itself be called `row 1`.
_ROW_IN_MESSAGE = re.compile(r"""(?<!['"])\brow (\d{1,9})\b""")


class SourceSample(NamedTuple):
    x: Any
    id: Any
    """What the user knows the sample by: a path, an id or a row's number."""
    label: Target | None
    place: str
    """Where the sample is, in words, for an error's message."""
    name: str
    """The id under which the model keeps the sample, or an empty string."""
    position: int = 0
    """The sample's index in its source, from 0."""


@dataclass(frozen=True)
class SourceBatch:
    """Samples, with a list for each field of `SourceSample`."""

    x: Any
    ids: list[Any]
    labels: list[Target | None]
    places: list[str]
    names: list[str]
    positions: list[int]

    @classmethod
    def of(cls, samples: Iterable[SourceSample]) -> "SourceBatch":
        inputs, *other_fields = map(list, zip(*samples, strict=True))
        are_vectors = isinstance(inputs[0], list)
        return cls(np.array(inputs) if are_vectors else inputs, *other_fields)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Sequence[int]) -> "SourceBatch":
        def selected(values: Any) -> Any:
            if isinstance(values, np.ndarray):
                return values[list(rows)]
            return [values[row] for row in rows]

        fields = (self.x, self.ids, self.labels, self.places, self.names, self.positions)
        return SourceBatch(*map(selected, fields))

    def unnamed(self) -> "SourceBatch":
        return replace(self, names=[""] * len(self))

    def split_at_repeated_names(self) -> Iterator["SourceBatch"]:
        """Yield parts in which no name comes twice, since a request may not repeat an id."""
        start = 0
        seen = set[str]()
        for row, name in enumerate(self.names):
            if name and name in seen:
                yield self.take(range(start, row))
                start = row
                seen.clear()
            seen.add(name)
        yield self.take(range(start, len(self))) if start else self


class MarkedRow(NamedTuple):
    """A sample's position, and its mark: the digests of its id, its input and its label."""

    position: int
    id: int
    input: int
    label: int


class Source(ABC):
    """A file, a folder or a pipe of samples."""

    id_heading = "row"
    """The heading of the column that shows `SourceSample.id` in an output."""
    total: int | None = None
    """The number of samples, or None for a pipe."""
    has_labels = False
    text_columns: Sequence[str] = ()
    reading: tuple[str, ...] = ()
    """The entries that the model is to remember of how the latest batch was read."""
    ids_look_like_row_numbers = False
    """Whether the ids count from 0 or 1, so that another file may well have the same."""
    has_new_columns = False
    """Whether there are inputs that the model has no column for."""

    @abstractmethod
    def batches(self) -> Iterator[SourceBatch]:
        """Read all the samples, in the order of the input."""

    @abstractmethod
    def marks(self) -> Iterator[MarkedRow]:
        """Mark each labelled sample, at far less cost than reading it. A pipe has no marks."""

    def marks_without_new_columns(self) -> Iterator[MarkedRow]:
        """Mark each labelled sample as it was before it gained the columns that the model lacks."""
        return self.marks()

    @abstractmethod
    def batches_at(self, positions: Collection[int]) -> Iterator[SourceBatch]:
        """Read some of the marked samples, in the order in which they are to be learned."""

    def taught_by_0_1(self, producers: Mapping[str, int], among: Collection[int]) -> Iterable[int]:
        """Return the positions that release 0.1.0 has taught. Only those `among` these matter."""
        return ()


def label_of(cell: Any) -> Label | None:
    """Read a cell as a label: a plain integer as an int, a gap as None, and the rest as text."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return None
    if isinstance(cell, float) and cell.is_integer():
        # pandas stores integers as floats as soon as one is missing.
        cell = int(cell)
    text = str(cell).strip()
    if _INTEGER.fullmatch(text):
        return int(text)
    return text or None


def in_batches(
    samples: Iterable[SourceSample], most_samples: int, size_of: Callable[[Any], int] = len
) -> Iterator[SourceBatch]:
    """Group samples into batches. A batch ends early once its inputs pass `BATCH_BYTES`."""
    batch = []
    size = 0
    for sample in samples:
        batch.append(sample)
        size += size_of(sample.x)
        if len(batch) == most_samples or size > BATCH_BYTES:
            yield SourceBatch.of(batch)
            batch = []
            size = 0
    if batch:
        yield SourceBatch.of(batch)


def located(message: str, batch: SourceBatch) -> str:
    """Replace the `row 3` of a daemon's refusal by that row's place in the user's file."""

    def place(match: re.Match[str]) -> str:
        row = int(match[1])
        return batch.places[row] if row < len(batch.places) else match[0]

    return _ROW_IN_MESSAGE.sub(place, message, count=1)
