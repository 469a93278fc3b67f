"""Users' files and pipes, as streams of batches."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.archives import Archive
from sedem_stream.ingest.lines import Lines
from sedem_stream.ingest.photos import SUFFIXES, Photos
from sedem_stream.ingest.records import Parquet, Records, records_in
from sedem_stream.ingest.source import ReadOptions, Source, SourceBatch
from sedem_stream.ingest.tables import Table

__all__ = [
    "Photos",
    "ReadOptions",
    "Source",
    "SourceBatch",
    "Table",
    "open_source",
    "table_records",
]

_SPREADSHEETS = {".xlsx", ".xlsm", ".xls", ".ods", ".numbers"}
_COMPRESSED = {".gz", ".bz2", ".xz", ".zst", ".zip"}


@contextmanager
def open_source(path: Path, options: ReadOptions) -> Iterator[Source]:
    """`-` is standard input."""
    suffix = path.suffix.lower()
    if str(path) == "-":
        yield _piped("standard input", cast(io.BufferedIOBase, sys.stdin.buffer), options)
    elif path.is_dir() or suffix in SUFFIXES:
        _refuse_column_options(path, options)
        yield Photos(path, options)
    elif not path.is_file():
        with path.open("rb") as pipe:
            yield _piped(str(path), pipe, options)
    elif suffix == ".npz":
        _refuse_column_options(path, options)
        yield Archive(path, options)
    else:
        yield Table(str(path), table_records(path, options), options)


def table_records(path: Path, options: ReadOptions) -> Records:
    suffix = path.suffix.lower()
    if suffix in _SPREADSHEETS:
        raise InvalidInput(f"{path} is a spreadsheet; save it as CSV UTF-8")
    if suffix in _COMPRESSED:
        raise InvalidInput(f"{path} is compressed; unpack it, or pipe its text in and give -")
    if suffix in (".parquet", ".pq"):
        return Parquet(path)
    return records_in(Lines(str(path), path), options.note)


def _refuse_column_options(path: Path, options: ReadOptions) -> None:
    if options.id or options.ignore or options.mixed:
        raise InvalidInput(f"{path} is not a table, so --id, --ignore and --mixed do not apply")


def _piped(name: str, pipe: io.BufferedIOBase, options: ReadOptions) -> Table:
    lines = Lines(name, pipe)
    return Table(name, records_in(lines, options.note), options, lines)
