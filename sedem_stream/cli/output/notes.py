"""Notes and progress bars. They go to standard error, so that results can be piped."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from sedem_stream.cli.output.display import plain
from sedem_stream.ingest import Source


def note(text: str) -> None:
    click.echo(f"Note: {plain(text)}", err=True)


@contextmanager
def progress(title: str, source: Source, *, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Show a bar if standard error is a terminal, and yield the function that advances it."""
    console = Console(stderr=True)
    with Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not (shown and console.is_terminal),
    ) as bar:
        task = bar.add_task(title, total=source.total)
        yield functools.partial(bar.advance, task)
