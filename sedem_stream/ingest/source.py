"""What every kind of file becomes: batches, each sample with its name and perhaps its label."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

Label = int | str
Record = tuple[int, dict[str, Any]]
"""A line's number, and its raw cells under their columns' names."""

LABEL_NAMES = ("label", "class", "target")
FORMATS_READ = (
    "The formats read are CSV, TSV and JSON Lines, also gzipped; Excel's .xlsx; Parquet; .npz; "
    "and folders of photos"
)


@dataclass(frozen=True)
class ReadOptions:
    """Why a file is read, what its user says of it, and what the model already takes."""

    purpose: Literal["learn", "predict", "evaluate"]
    label: str | None = None
    id: str | None = None
    ignore: tuple[str, ...] = ()
    mixed: tuple[str, ...] = ()
    """Columns in which text among the numbers or dates is meant."""
    decimal: str | None = None
    date_order: str | None = None
    model_labels: frozenset[str] = frozenset()
    model_columns: tuple[str, ...] = ()
    model_takes_vectors: bool = False
    note: Callable[[str], object] = lambda note: None
    """Hears of everything that is left out."""
    ledger: Path | None = None
    """Where `learn` notes how long a table was, to know its old rows once it has grown."""

    @property
    def needs_labels(self) -> bool:
        return self.purpose != "predict"


@dataclass(frozen=True)
class SourceBatch:
    x: Any
    ids: list[Any]
    labels: list[Label | None]
    places: list[str]
    """Where to find each sample, for an error's message."""


class Source(ABC):
    id_heading = "row"
    total: int | None = None
    """Samples in all; None for a pipe."""
    has_labels = False

    @abstractmethod
    def batches(self) -> Iterator[SourceBatch]:
        """In the order of the input."""

    @abstractmethod
    def producer_streams(self) -> Iterator[tuple[str | None, Iterable[SourceBatch]]]:
        """Streams of batches to learn, each under a producer name that its content fixes.

        The daemon skips a batch by its name and number, so a name must always stand for the
        same batches. A pipe has no name.
        """


def listing(names: Iterable[object], most: int = 8) -> str:
    texts = [str(name)[:40] for name in names]
    shown = texts if len(texts) <= most else [*texts[: most - 2], "...", texts[-1]]
    return ", ".join(shown)
