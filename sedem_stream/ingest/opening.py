"""Choosing the reader for a path, by its kind and its suffix."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest import texts
from sedem_stream.ingest.compression import OPENERS, check_compressed
from sedem_stream.ingest.folders import FolderSource
from sedem_stream.ingest.formats import (
    FORMATS_READ,
    PARQUET_SUFFIXES,
    TEXT_TABLE_SUFFIXES,
    WORKBOOK_SUFFIXES,
    refuse_unsupported,
)
from sedem_stream.ingest.npz import NpzSource
from sedem_stream.ingest.options import KIND_OPTIONS, ReadOptions
from sedem_stream.ingest.photos import has_photo_suffix
from sedem_stream.ingest.source import Source
from sedem_stream.ingest.tables.fasttext import is_fasttext
from sedem_stream.ingest.tables.lines import Lines
from sedem_stream.ingest.tables.parquet import Parquet, parquet_files_in
from sedem_stream.ingest.tables.records import Records, records_in
from sedem_stream.ingest.tables.table import TableSource
from sedem_stream.ingest.tables.workbooks import Workbook

_WORKING_DIRECTORY = Path()


@contextmanager
def open_source(path: Path, options: ReadOptions) -> Iterator[Source]:
    """Open a file, a folder or a named pipe. The path `-` stands for standard input."""
    if str(path) == "-":
        yield _piped_table("standard input", cast(io.BufferedIOBase, sys.stdin.buffer), options)
    elif path.is_dir() and parquet_files_in(path):
        photo_folders = (path, path.parent, _WORKING_DIRECTORY)
        yield TableSource(str(path), Parquet(path), options, photo_folders=photo_folders)
    elif path.is_dir() or has_photo_suffix(path) or _is_one_text(path, options):
        _refuse_column_options(path, options)
        yield FolderSource(path, options)
    elif not path.is_file():
        with path.open("rb") as pipe:
            yield _piped_table(str(path), pipe, options)
    elif path.suffix.lower() == ".npz":
        if options.purpose == "feedback":
            raise InvalidInput(f"{path} has no ids; give a table of ids and labels")
        _refuse_column_options(path, options)
        yield NpzSource(path, options)
    else:
        yield _file_table(path, options)


def table_records(path: Path, options: ReadOptions) -> Records:
    """Open the raw rows of a table's file."""
    suffix = path.suffix.lower()
    if suffix in PARQUET_SUFFIXES:
        return Parquet(path)
    if suffix in WORKBOOK_SUFFIXES:
        return Workbook(str(path), path, options.note)

    inner_suffix = _inner_suffix(path)
    refuse_unsupported(path, inner_suffix)
    if suffix in OPENERS:
        if inner_suffix in (*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES, ".npz"):
            raise InvalidInput(f"{path} is an archive; unpack it")
        check_compressed(path)
    return records_in(Lines(str(path), path), options)


def _file_table(path: Path, options: ReadOptions) -> TableSource:
    """Read a file of any name as a table. If one of an unknown suffix fails, list the formats."""
    try:
        records = table_records(path, options)
        return TableSource(
            str(path), records, options, photo_folders=(path.parent, _WORKING_DIRECTORY)
        )
    except InvalidInput as error:
        table_suffixes = (*TEXT_TABLE_SUFFIXES, *PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES)
        if _inner_suffix(path) in table_suffixes or FORMATS_READ in str(error):
            raise
        raise InvalidInput(
            f"{path} is not a table that can be read ({error}). {FORMATS_READ}"
        ) from None


def _piped_table(name: str, pipe: io.BufferedIOBase, options: ReadOptions) -> TableSource:
    lines = Lines(name, pipe)
    records = records_in(lines, options)
    return TableSource(name, records, options, pipe=lines, photo_folders=(_WORKING_DIRECTORY,))


def _is_one_text(path: Path, options: ReadOptions) -> bool:
    """Say whether a file is a single text to predict, and not a table saved as `.txt`."""
    if options.model_takes != "text" or options.purpose != "predict" or options.given("text"):
        return False
    if path.suffix.lower() not in texts.SUFFIXES or not path.is_file():
        return False
    lines = Lines(str(path), path)
    first_line = lines.opening[0] if lines.opening else ""
    is_tab_delimited = "\t" in first_line.strip()
    return not is_tab_delimited and not is_fasttext(lines)


def _inner_suffix(path: Path) -> str:
    """Return the suffix under any compression, such as the `.csv` of `parts.csv.gz`."""
    if path.suffix.lower() in OPENERS:
        path = path.with_suffix("")
    return path.suffix.lower()


def _refuse_column_options(path: Path, options: ReadOptions) -> None:
    if options.multi_label and options.is_new_model:
        raise InvalidInput(f"{path} has one label for each sample; list several in a table")
    for flag in ("id", "ignore", "mixed", *KIND_OPTIONS):
        if options.given(flag):
            raise InvalidInput(f"{path} is not a table, so --{flag} does not apply")
