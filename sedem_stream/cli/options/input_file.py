"""The argument PATH, and the options that say how its table is read.

A file is read for one `purpose`, which is the name of the command: `learn`, `predict`, `evaluate`
or `feedback`.
"""

import functools
import io
import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click

from sedem_client import Status
from sedem_stream.cli.options.common import Command, Decorator, add_options
from sedem_stream.cli.output.notes import note
from sedem_stream.ingest import ReadOptions, Source, open_source
from sedem_stream.ingest.remembered import for_model
from sedem_stream.ingest.tables.dates import ORDERS

FORMATS_HELP = """PATH is a folder of photos or text files with one folder in it for each label; a
CSV, TSV or JSON Lines file, which may be gzipped; an .xlsx, Parquet, fastText or .npz file; a
folder of Parquet files; or - for CSV, TSV, JSON Lines or fastText on standard input."""
TOPICS_HELP = "It may also be a Kafka topic: see `sedem learn kafka:// --help`."

_DECIMAL_MARKS = {"point": ".", "comma": ","}
_READING_FLAGS = (
    "label",
    "id",
    "mixed",
    "label_separator",
    "multi_label",
    "category",
    "number",
    "date",
    "text",
    "photo",
    "ignore",
    "decimal_mark",
    "date_order",
)


@dataclass(frozen=True)
class InputFile:
    """PATH with the flags for reading it. How it is read also depends on the model."""

    path: Path
    purpose: str
    flags: dict[str, Any]
    note: Callable[[str], object]

    @property
    def is_standard_input(self) -> bool:
        return str(self.path) == "-"

    @property
    def is_pipe(self) -> bool:
        return self.is_standard_input or not (self.path.is_file() or self.path.is_dir())

    @property
    def name(self) -> str:
        """The file's name without its folders, so that it is the same on another machine."""
        if self.is_standard_input:
            return "standard input"
        name = self.path.name or self.path.resolve().name
        return os.fsencode(name).decode(errors="replace")

    def open(self, status: Status | None) -> AbstractContextManager[Source]:
        """Open the file for the model that has this status, or for a new model if it is None."""
        options = read_options(self.purpose, status, self.flags)
        return open_source(self.path, replace(options, note=self.note))


def with_file(purpose: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command PATH and the options for reading it, as the keyword argument `file`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.argument("path", type=click.Path(exists=True, allow_dash=True, path_type=Path))
        @reading_options(purpose)
        @functools.wraps(command)
        def run_with_file(path: Path, **options: Any) -> None:
            if isinstance(sys.stdout, io.TextIOWrapper):
                # The output is UTF-8 in any locale, and a file's name may be invalid Unicode.
                sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
            flags = pop_reading_flags(options)
            # A pipe is checked again for each batch, and a comparison reads its file twice.
            note_once = functools.cache(note)
            command(file=InputFile(path, purpose, flags, note_once), **options)

        return run_with_file

    return decorate


def reading_options(purpose: str) -> Callable[[Command], Command]:
    """Give a command the options that say how a table is read."""
    options = [
        _column_option(
            "--label",
            "Take the labels from this column. The default is label, class or target.",
        ),
        _column_option(
            "--id", "Name the rows by this column, which is not learned. The default is id."
        ),
        _column_option(
            "--mixed",
            "Accept this column's odd cells as written: words among numbers or dates, "
            "or labels such as NA and a#b.",
            multiple=True,
        ),
        click.option(
            "--label-separator",
            metavar="CHARACTERS",
            help="Split a row's labels at any of these characters. This implies --multi-label.",
        ),
    ]
    if purpose == "learn":
        help = "Make a model whose samples have any number of labels."
        options.append(click.option("--multi-label", is_flag=True, help=help))
    # A file of feedback has only ids and labels.
    if purpose != "feedback":
        options += _input_column_options()
    return functools.partial(add_options, options=options)


def pop_reading_flags(options: dict[str, Any]) -> dict[str, Any]:
    """Take the values of `reading_options` out of a command's options, and return them.

    `--keep` also affects how a file is read. It is copied, since the command needs it too.
    """
    flags = {name: options.pop(name) for name in _READING_FLAGS if name in options}
    flags["keep"] = options.get("keep", False)
    return flags


def read_options(purpose: Any, status: Status | None, flags: dict[str, Any]) -> ReadOptions:
    """Combine the result of `pop_reading_flags` with what the model takes and remembers."""
    fields = dict(flags)
    decimal = _DECIMAL_MARKS.get(fields.pop("decimal_mark", None))
    return for_model(ReadOptions(purpose, decimal=decimal, **fields), status)


def _input_column_options() -> list[Decorator]:
    return [
        _column_option("--category", "Read a column as categories, such as codes.", multiple=True),
        _column_option("--number", "Read a column as numbers, without any unit.", multiple=True),
        _column_option("--date", "Read a column as dates.", multiple=True),
        _column_option("--text", "Read a column as free text.", multiple=True),
        _column_option("--photo", "Read a column as the paths of photos.", multiple=True),
        _column_option("--ignore", "Leave a column out.", multiple=True),
        click.option(
            "--decimal-mark",
            type=click.Choice(list(_DECIMAL_MARKS)),
            help="Use this decimal mark for numbers that could be read in two ways, such as 1,234.",
        ),
        click.option(
            "--date-order",
            type=click.Choice(ORDERS),
            help="Use this order of day, month and year for dates such as 01/02/2024.",
        ),
    ]


def _column_option(flag: str, help: str, multiple: bool = False) -> Decorator:
    return click.option(flag, metavar="COLUMN", help=help, multiple=multiple)
