"""Lays out a summary as a table, which is also valid Markdown."""

from rich import box
from rich.table import Table
from rich.text import Text

from sedem_stream.bench.figures import FIGURES
from sedem_stream.bench.results import Spread, Summary

# With more contenders than this, the table reads better with one row for each.
MAX_CONTENDER_COLUMNS = 6


def tabulate(summary: Summary) -> Table:
    """Make a table in which each cell is the mean over the seeds ± their standard deviation."""
    rows = [["", *summary]]
    for name, figure in FIGURES.items():
        cells = [_cell(spreads.get(name), figure.decimals) for spreads in summary.values()]
        if any(cells):
            rows.append([figure.title, *cells])
    if len(summary) > MAX_CONTENDER_COLUMNS:
        rows = _transposed(rows)

    table = Table(box=box.MARKDOWN)
    for number, heading in enumerate(rows[0]):
        table.add_column(Text(heading), justify="right" if number else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    return table


def _cell(spread: Spread | None, decimals: int) -> str:
    if spread is None:
        return ""
    mean = f"{spread.mean:.{decimals}f}"
    return mean if spread.deviation is None else f"{mean} ± {spread.deviation:.{decimals}f}"


def _transposed(rows: list[list[str]]) -> list[list[str]]:
    return [list(map(str.strip, column)) for column in zip(*rows, strict=True)]
