"""What `learn`, `predict` and `evaluate` share: their options, their notes and their progress."""

import functools
import io
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import grpc
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from sedem_client import Client, SedemError, Status
from sedem_stream.cli.display import plain
from sedem_stream.cli.options import Command, with_client
from sedem_stream.ingest import ReadOptions, Source, SourceBatch, open_source
from sedem_stream.ingest.dates import ORDERS

FORMATS = """PATH is a folder of photos with one folder in it for each label; a CSV, TSV or JSON
Lines file, which may be gzipped; an .xlsx, Parquet or .npz file; or - for CSV, TSV or JSON Lines on
standard input."""
_MARKS = {"point": ".", "comma": ","}


def with_source(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command PATH and the options for reading it, then a `Client` and the `Source`."""
    purpose: Any = command.__name__

    @click.argument("path", type=click.Path(exists=True, allow_dash=True, path_type=Path))
    @_column("--label", "The labels. By default the column called label, class or target.")
    @_column("--id", "Names the rows, and is not learned. By default a column called id.")
    @_column("--ignore", "Leave a column out.", multiple=True)
    @_column(
        "--mixed",
        "Take a column's odd text as written: among numbers or dates, or NA as a label.",
        multiple=True,
    )
    @click.option(
        "--decimal-mark", type=click.Choice(list(_MARKS)), help="Where the numbers leave it open."
    )
    @click.option("--date-order", type=click.Choice(ORDERS), help="For dates such as 01/02/2024.")
    @with_client
    @functools.wraps(command)
    def opened(client: Client, path: Path, decimal_mark: str | None, **options: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Whatever the locale; and a file's name need not be valid Unicode.
            sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
        status = _status(client) if purpose == "learn" else client.status()
        chosen = ReadOptions(
            purpose,
            **{
                name: options.pop(name) for name in ("label", "id", "ignore", "mixed", "date_order")
            },
            decimal=_MARKS.get(decimal_mark or ""),
            model_labels=frozenset(map(str, status.labels if status else ())),
            model_columns=status.columns if status else (),
            model_takes_vectors=bool(status and (status.input or "").startswith("vectors")),
            # A pipe is checked again for each batch, with the same findings.
            note=functools.cache(note),
            ledger=Path(click.get_app_dir("sedem"), "tables"),
        )
        with open_source(path, chosen) as source:
            command(client, source, **options)

    return opened


def note(text: str) -> None:
    click.echo(f"Note: {plain(text)}", err=True)


def located(message: str, batch: SourceBatch) -> str:
    """The daemon names a row of a batch, and the user chose no batches."""

    def place(match: re.Match[str]) -> str:
        return batch.places[row] if (row := int(match[1])) < len(batch.places) else match[0]

    # A label or a column in quotation marks may itself be called `row 1`.
    return re.sub(r"""(?<!['"])\brow (\d{1,9})\b""", place, message, count=1)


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


def _status(client: Client) -> Status | None:
    try:
        return client.status()
    except SedemError as error:
        if error.code != grpc.StatusCode.NOT_FOUND:
            raise
        return None
