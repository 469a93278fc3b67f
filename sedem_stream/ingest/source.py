"""What every kind of file becomes: batches, each sample with its name and perhaps its label."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import numpy as np

from sedem_client.targets import Label as Label
from sedem_client.targets import Target

Record = tuple[int, dict[str, Any]]
"""A line's number, and its raw cells under their columns' names."""

Note = Callable[[str], object]
"""Hears of everything that is decided or left out."""

LABEL_NAMES = ("label", "class", "target")
FORMATS_READ = (
    "The formats read are CSV, TSV and JSON Lines, also gzipped; Excel's .xlsx; Parquet; .npz; "
    "fastText's lines; and folders of photos or text files"
)
# These are refused by their suffixes, with advice.
OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
OTHER_ARCHIVES = (".zip", ".zst", ".7z", ".rar", ".tar", ".tgz")
BATCH_PHOTOS, BATCH_BYTES = 64, 8 << 20
# Only these survive a round trip through int, so the labels "007" and "+7" stay text.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(frozen=True)
class ReadOptions:
    """Why a file is read, what its user says of it, and what the model already takes."""

    purpose: Literal["learn", "predict", "evaluate", "feedback"]
    label: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    mixed: tuple[str, ...] = ()
    """Columns in which text among the numbers or dates is meant."""
    text: tuple[str, ...] = ()
    photo: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    number: tuple[str, ...] = ()
    date: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    """Columns that only followed the order of labelling in an earlier file."""
    multi_label: bool = False
    label_separator: str | None = None
    """Each of its characters separates two labels in a cell."""
    decimal: str | None = None
    date_order: str | None = None
    usual_decimal: str | None = None
    """The model's, for a file that leaves it open."""
    usual_date_order: str | None = None
    remembered: frozenset[str] = frozenset()
    """The options above that come from the model and not from the user, each as `option=column`."""
    keep: bool = False
    """The inputs are to wait for feedback."""
    is_sparse: bool = False
    """Columns come and go, as in a few messages of a topic."""
    is_new_model: bool = False
    """It is yet to learn its first sample, so the file decides whether it is multi-label."""
    model_labels: frozenset[str] = frozenset()
    model_columns: tuple[str, ...] = ()
    model_inputs: Mapping[str, str] = field(default_factory=dict)
    """As in `Status.inputs`."""
    note: Note = lambda note: None

    def given(self, option: str) -> list[str]:
        """The columns that the user has named in an option, and that the table must have."""
        value = getattr(self, option)
        names = value if isinstance(value, tuple) else [] if value is None else [value]
        return [name for name in names if f"{option}={name}" not in self.remembered]

    @property
    def needs_labels(self) -> bool:
        return self.purpose != "predict"

    @property
    def needs_names(self) -> bool:
        return self.keep or self.purpose in ("learn", "feedback")

    @property
    def model_takes(self) -> str | None:
        """`rows`, `text`, `photo`, `vector` and so on; None before its first batch."""
        return "rows" if self.model_columns else next(iter(self.model_inputs.values()), None)


class SourceSample(NamedTuple):
    x: Any
    id: Any
    """What its user knows it by: a path, an id or a row's number."""
    label: Target | None
    place: str
    """Where to find it, for an error's message."""
    name: str
    """Its id in the model, or empty."""
    position: int = 0
    """Its number in its source, from 0."""


@dataclass(frozen=True)
class SourceBatch:
    """Samples, column by column."""

    x: Any
    ids: list[Any]
    labels: list[Target | None]
    places: list[str]
    names: list[str]
    positions: list[int]

    @classmethod
    def of(cls, samples: Iterable[SourceSample]) -> "SourceBatch":
        x, *columns = map(list, zip(*samples, strict=True))
        return cls(np.array(x) if isinstance(x[0], list) else x, *columns)

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Sequence[int]) -> "SourceBatch":
        def of(column: Any) -> Any:
            return (
                column[list(rows)] if isinstance(column, np.ndarray) else [column[n] for n in rows]
            )

        columns = map(of, (self.ids, self.labels, self.places, self.names, self.positions))
        return SourceBatch(of(self.x), *columns)

    def unnamed(self) -> "SourceBatch":
        return replace(self, names=[""] * len(self))

    def without_repeats(self) -> Iterator["SourceBatch"]:
        """Cut before each name that comes again, since a request may not hold one twice."""
        start, seen = 0, set[str]()
        for row, name in enumerate(self.names):
            if name and name in seen:
                yield self.take(range(start, row))
                start, seen = row, set()
            seen.add(name)
        yield self.take(range(start, len(self))) if start else self


class MarkedRow(NamedTuple):
    """A sample's position, and digests of its id, its input and its label."""

    position: int
    id: int
    input: int
    label: int


class Source(ABC):
    id_heading = "row"
    total: int | None = None
    """Samples in all; None for a pipe."""
    has_labels = False
    text_columns: Sequence[str] = ()
    reading: tuple[str, ...] = ()
    """What the model is to remember of how the latest batch was read."""
    is_numbered = False
    """Its ids count from the start, so another file's may well be the same."""
    has_new_columns = False
    """It has inputs that the model has no column for."""

    @abstractmethod
    def batches(self) -> Iterator[SourceBatch]:
        """In the order of the input."""

    @abstractmethod
    def marks(self) -> Iterator[MarkedRow]:
        """Mark each labelled sample, at far less cost than reading it. A pipe has no marks."""

    @abstractmethod
    def batches_at(self, positions: Collection[int]) -> Iterator[SourceBatch]:
        """Read some of the marked samples, in the order in which they are to be learned."""

    @abstractmethod
    def taught_by_0_1(self, producers: Mapping[str, int], among: Collection[int]) -> Iterable[int]:
        """Return the positions that release 0.1.0 has sent. Only those `among` these matter."""


def label_of(cell: Any) -> Label | None:
    """A plain integer as one, and anything else as written."""
    if isinstance(cell, float) and (cell.is_integer() or math.isnan(cell)):
        # pandas stores integers as floats as soon as one is missing.
        cell = None if math.isnan(cell) else int(cell)
    text = "" if cell is None else str(cell).strip()
    return int(text) if _INTEGER.fullmatch(text) else text or None


def in_batches(
    samples: Iterable[SourceSample], most: int, size_of: Callable[[Any], int] = len
) -> Iterator[SourceBatch]:
    """Of `most` samples, or of fewer where they are large."""
    batch, size = [], 0
    for sample in samples:
        batch.append(sample)
        if len(batch) == most or (size := size + size_of(sample.x)) > BATCH_BYTES:
            yield SourceBatch.of(batch)
            batch, size = [], 0
    if batch:
        yield SourceBatch.of(batch)


def located(message: str, batch: SourceBatch) -> str:
    """The daemon names a row of a batch, and the user chose no batches."""

    def place(match: re.Match[str]) -> str:
        return batch.places[row] if (row := int(match[1])) < len(batch.places) else match[0]

    # A label or a column in quotation marks may itself be called `row 1`.
    return re.sub(r"""(?<!['"])\brow (\d{1,9})\b""", place, message, count=1)


def listing(names: Iterable[object], most: int = 8) -> str:
    texts = [str(name)[:40] for name in names]
    shown = texts if len(texts) <= most else [*texts[: most - 2], "...", texts[-1]]
    return ", ".join(shown)
