"""Users' files and pipes, as streams of batches."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from sedem_stream.datasets.files.archives import Archive
from sedem_stream.datasets.files.lines import Lines
from sedem_stream.datasets.files.photos import SUFFIXES, Photos
from sedem_stream.datasets.files.records import Parquet, Records, records_in
from sedem_stream.datasets.files.source import Batch, Reading, Source
from sedem_stream.datasets.files.tables import Table
from sedem_stream.errors import InvalidInput

__all__ = ["Batch", "Photos", "Reading", "Source", "Table", "open_source", "table_records"]

_SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}
_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}


@contextmanager
def open_source(path: Path, reading: Reading) -> Iterator[Source]:
    """`-` is standard input."""
    suffix = path.suffix.lower()
    if str(path) == "-":
        yield _piped("standard input", cast(io.BufferedIOBase, sys.stdin.buffer), reading)
    elif path.is_dir() or suffix in SUFFIXES:
        _refuse_column_options(path, reading)
        yield Photos(path, reading)
    elif not path.is_file():
        with path.open("rb") as pipe:
            yield _piped(str(path), pipe, reading)
    elif suffix == ".npz":
        _refuse_column_options(path, reading)
        yield Archive(path, reading)
    else:
        yield Table(str(path), table_records(path, reading), reading)


def table_records(path: Path, reading: Reading) -> Records:
    suffix = path.suffix.lower()
    if suffix in _SPREADSHEETS:
        raise InvalidInput(f"{path} is a spreadsheet; save it as CSV UTF-8")
    if suffix in _COMPRESSED:
        raise InvalidInput(f"{path} is compressed; unpack it, or pipe its text in and give -")
    if suffix in (".parquet", ".pq"):
        return Parquet(path)
    return records_in(Lines(str(path), path), reading.tell)


def _refuse_column_options(path: Path, reading: Reading) -> None:
    if reading.id or reading.ignore or reading.mixed:
        raise InvalidInput(f"{path} is not a table, so --id, --ignore and --mixed do not apply")


def _piped(name: str, pipe: io.BufferedIOBase, reading: Reading) -> Table:
    lines = Lines(name, pipe)
    return Table(name, records_in(lines, reading.tell), reading, lines)
