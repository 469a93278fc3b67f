"""Users' files and pipes, as streams of batches."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest import texts
from sedem_stream.ingest.archives import Archive
from sedem_stream.ingest.compression import OPENERS, check_compressed
from sedem_stream.ingest.folders import Folder
from sedem_stream.ingest.photos import has_photo_suffix
from sedem_stream.ingest.source import (
    FORMATS_READ,
    OTHER_ARCHIVES,
    OTHER_SPREADSHEETS,
    ReadOptions,
    Source,
    SourceBatch,
)
from sedem_stream.ingest.tables import parquet
from sedem_stream.ingest.tables.fasttext import is_fasttext
from sedem_stream.ingest.tables.lines import Lines
from sedem_stream.ingest.tables.records import Records, records_in
from sedem_stream.ingest.tables.table import Table
from sedem_stream.ingest.tables.workbooks import WORKBOOK_SUFFIXES, Workbook

__all__ = [
    "ReadOptions",
    "Source",
    "SourceBatch",
    "Table",
    "open_source",
    "table_records",
]

_PARQUET, _WORKBOOKS = parquet.SUFFIXES, WORKBOOK_SUFFIXES
_TEXT = (".csv", ".tsv", ".jsonl", ".ndjson", ".json")


@contextmanager
def open_source(path: Path, options: ReadOptions) -> Iterator[Source]:
    """`-` is standard input."""
    suffix = path.suffix.lower()
    if str(path) == "-":
        yield _piped("standard input", cast(io.BufferedIOBase, sys.stdin.buffer), options)
    elif path.is_dir() and parquet.parts_in(path):
        yield Table(str(path), parquet.Parquet(path), options, folders=(path, path.parent, Path()))
    elif path.is_dir() or has_photo_suffix(path) or _is_one_text(path, options):
        _refuse_column_options(path, options)
        yield Folder(path, options)
    elif not path.is_file():
        with path.open("rb") as pipe:
            yield _piped(str(path), pipe, options)
    elif suffix == ".npz":
        if options.purpose == "feedback":
            raise InvalidInput(f"{path} has no ids; give a table of ids and labels")
        _refuse_column_options(path, options)
        yield Archive(path, options)
    else:
        yield _table(path, options)


def table_records(path: Path, options: ReadOptions) -> Records:
    suffix = path.suffix.lower()
    if suffix in _PARQUET:
        return parquet.Parquet(path)
    if suffix in _WORKBOOKS:
        return Workbook(str(path), path, options.note)
    if _inner_suffix(path) in OTHER_SPREADSHEETS:
        raise InvalidInput(f"{path} is another kind of spreadsheet; save it as .xlsx")
    if _inner_suffix(path) in OTHER_ARCHIVES or (
        suffix in OPENERS and _inner_suffix(path) in (*_PARQUET, *_WORKBOOKS, ".npz")
    ):
        raise InvalidInput(f"{path} is an archive; unpack it")
    if suffix in OPENERS:
        check_compressed(path)
    return records_in(Lines(str(path), path), options)


def _table(path: Path, options: ReadOptions) -> Table:
    """Any file may hold a table. If one with an unknown name does not, that is the likely cause."""
    try:
        return Table(
            str(path), table_records(path, options), options, folders=(path.parent, Path())
        )
    except InvalidInput as error:
        suffix = _inner_suffix(path)
        if suffix in (*_TEXT, *_PARQUET, *_WORKBOOKS) or FORMATS_READ in str(error):
            raise
        raise InvalidInput(
            f"{path} is not a table that can be read ({error}). {FORMATS_READ}"
        ) from None


def _is_one_text(path: Path, options: ReadOptions) -> bool:
    """Unless it is a spreadsheet's "Text (tab delimited)", or a column of it is named."""
    is_asked = options.model_takes == "text" and options.purpose == "predict"
    if not is_asked or options.given("text") or path.suffix.lower() not in texts.SUFFIXES:
        return False
    if not path.is_file():
        return False
    lines = Lines(str(path), path)
    return not is_fasttext(lines) and "\t" not in "".join(lines.opening[:1]).strip()


def _inner_suffix(path: Path) -> str:
    """The `.csv` of `parts.csv.gz`."""
    return (path.with_suffix("") if path.suffix.lower() in OPENERS else path).suffix.lower()


def _refuse_column_options(path: Path, options: ReadOptions) -> None:
    if options.multi_label and options.is_new_model:
        raise InvalidInput(f"{path} has one label for each sample; list several in a table")
    for flag in ("id", "ignore", "mixed", "text", "photo", "category", "number", "date"):
        if options.given(flag):
            raise InvalidInput(f"{path} is not a table, so --{flag} does not apply")


def _piped(name: str, pipe: io.BufferedIOBase, options: ReadOptions) -> Table:
    lines = Lines(name, pipe)
    return Table(name, records_in(lines, options), options, lines, folders=(Path(),))
