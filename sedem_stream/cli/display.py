"""Tables for a terminal, in which users' text stays text."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

FILE_WIDTH = 1000


def plain(value: object) -> Text:
    """Neither rich's markup nor the terminal's control codes take effect."""
    return Text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value)))


def table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        result.add_column(header, overflow="fold")
    for row in rows:
        result.add_row(*map(plain, row))
    return result


def print_unwrapped(table: Table) -> None:
    """Sent to a file, the table keeps one line for each row."""
    Console(width=None if Console().is_terminal else FILE_WIDTH).print(table)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def some(values: Iterable[object], most: int = 12) -> str:
    texts = [str(value) for value in values]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
