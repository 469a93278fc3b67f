"""Formatting for a terminal, in which users' text is always shown literally."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

# The width that a table may take in a file or a pipe. No row is expected to be this long.
FILE_WIDTH_CHARACTERS = 1000


def plain(value: object) -> Text:
    """Return a value as text in which neither rich's markup nor control codes take effect."""
    return Text("".join(map(_printable, str(value))))


def _printable(character: str) -> str:
    return character if character.isprintable() else ascii(character)[1:-1]


def table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        result.add_column(header, overflow="fold")
    for row in rows:
        result.add_row(*map(plain, row))
    return result


def print_unwrapped(table: Table) -> None:
    """Print a table. In a file or a pipe, each row stays on one line."""
    width = None if Console().is_terminal else FILE_WIDTH_CHARACTERS
    Console(width=width).print(table)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def sample_count(count: int) -> str:
    """Write a number of samples, as in "1 sample" or "2,000 samples"."""
    return "1 sample" if count == 1 else f"{count:,} samples"


def some(values: Iterable[object], most: int = 12) -> str:
    """List the first few values, and say how many more there are."""
    texts = [str(value) for value in values]
    listed = ", ".join(texts[:most])
    if len(texts) > most:
        return f"{listed} and {len(texts) - most} more"
    return listed
