"""What `learn`, `predict` and `evaluate` share: their options, their notes and their progress."""

import functools
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from sedem_client import Client, Status
from sedem_stream.cli.display import plain
from sedem_stream.cli.options import Command, with_client
from sedem_stream.ingest import ReadOptions, Source, open_source
from sedem_stream.ingest.destination import status_if_any
from sedem_stream.ingest.remembered import for_model
from sedem_stream.ingest.tables.dates import ORDERS

FORMATS = """PATH is a folder of photos or text files with one folder in it for each label; a CSV,
TSV or JSON Lines file, which may be gzipped; an .xlsx, Parquet, fastText or .npz file; a folder of
Parquet files; or - for CSV, TSV, JSON Lines or fastText on standard input."""
TOPICS = "It may also be a Kafka topic: see `sedem learn kafka:// --help`."
_MARKS = {"point": ".", "comma": ","}
_CHOICES = (
    *("label", "id", "ignore", "mixed", "text", "photo"),
    *("category", "number", "date", "date_order", "label_separator"),
)


@dataclass(frozen=True)
class InputFile:
    """PATH, with the flags for reading it. How it is read also depends on the model."""

    path: Path
    purpose: str
    flags: dict[str, Any]
    note: Callable[[str], object]

    @property
    def is_pipe(self) -> bool:
        return str(self.path) == "-" or not (self.path.is_file() or self.path.is_dir())

    def open(self, status: Status | None) -> AbstractContextManager[Source]:
        options = read_options(self.purpose, status, dict(self.flags))
        return open_source(self.path, replace(options, note=self.note))


def with_file(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command PATH and the options for reading it, as the keyword `file`."""
    purpose = command.__name__

    @click.argument("path", type=click.Path(exists=True, allow_dash=True, path_type=Path))
    @reading_options(purpose)
    @functools.wraps(command)
    def gathered(path: Path, **options: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Whatever the locale; and a file's name need not be valid Unicode.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        names = (*_CHOICES, "decimal_mark", "multi_label")
        flags = {name: options.pop(name) for name in names if name in options}
        flags["keep"] = options.get("keep", False)
        # A file that is read for two models gives most of its notes twice.
        command(file=InputFile(path, purpose, flags, functools.cache(note)), **options)

    return gathered


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command that writes a file's samples a connected `Client` and the open `Source`."""

    @with_file
    @with_client
    @functools.wraps(command)
    def opened(client: Client, file: InputFile, source_name: str | None, **options: Any) -> None:
        status = status_if_any(client) if file.purpose == "learn" else client.status()
        with file.open(status) as source:
            command(client, source, source_name=source_name or _name_of(file.path), **options)

    return opened


def _name_of(path: Path) -> str:
    """Without its folders, so that it is the same on another machine."""
    name = "standard input" if str(path) == "-" else path.name or path.resolve().name
    return os.fsencode(name).decode(errors="replace")


def reading_options(purpose: str) -> Callable[[Command], Command]:
    """The flags that say how a table is read."""
    flags = [
        _column("--label", "The labels. By default the column called label, class or target."),
        _column("--id", "Names the rows, and is not learned. By default a column called id."),
        _column(
            "--mixed",
            "Take a column's odd text as written: among numbers or dates, or NA or a#b as a label.",
            multiple=True,
        ),
        click.option(
            "--label-separator",
            metavar="CHARACTERS",
            help="What separates a row's labels. It implies --multi-label.",
        ),
    ]
    if purpose == "learn":
        help = "Make a model whose samples have any number of labels."
        flags.append(click.option("--multi-label", is_flag=True, help=help))
    of_inputs = [
        _column("--category", "Read a column as categories, such as codes.", multiple=True),
        _column("--number", "Read a column as numbers, without any unit.", multiple=True),
        _column("--date", "Read a column as dates.", multiple=True),
        _column("--text", "Read a column as free text.", multiple=True),
        _column("--photo", "Read a column as the paths of photos.", multiple=True),
        _column("--ignore", "Leave a column out.", multiple=True),
        click.option(
            "--decimal-mark",
            type=click.Choice(list(_MARKS)),
            help="Where the numbers leave it open.",
        ),
        click.option(
            "--date-order", type=click.Choice(ORDERS), help="For dates such as 01/02/2024."
        ),
    ]
    flags += [] if purpose == "feedback" else of_inputs
    return lambda command: functools.reduce(lambda to, flag: flag(to), reversed(flags), command)


def read_options(purpose: Any, status: Status | None, flags: dict[str, Any]) -> ReadOptions:
    """It takes the values of `reading_options` out of `flags`."""
    options = ReadOptions(
        purpose,
        **{name: flags.pop(name) for name in _CHOICES if name in flags},
        multi_label=flags.pop("multi_label", False),
        keep=flags.get("keep", False),
        decimal=_MARKS.get(flags.pop("decimal_mark", None)),
        # A pipe is checked again for each batch, with the same findings.
        note=functools.cache(note),
    )
    return for_model(options, status)


def note(text: str) -> None:
    click.echo(f"Note: {plain(text)}", err=True)


@contextmanager
def progress(title: str, source: Source, *, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """A bar on standard error, if that is a terminal. Yields the function that advances it."""
    console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (shown and console.is_terminal),
    ) as bar:
        yield functools.partial(bar.advance, bar.add_task(title, total=source.total))


def _column(flag: str, help: str, multiple: bool = False) -> Callable[[Command], Command]:
    return click.option(flag, metavar="COLUMN", help=help, multiple=multiple)
