"""A summary as a table, which is also valid Markdown."""

from rich import box
from rich.table import Table
from rich.text import Text

from sedem_stream.bench.figures import TITLES
from sedem_stream.bench.results import Spread, Summary

# Beyond this, contenders read better as rows than as columns.
MOST_CONTENDER_COLUMNS = 6


def tabulate(summary: Summary) -> Table:
    """Each cell is the mean over seeds ± their standard deviation."""
    figures = [name for name in TITLES if any(name in own for own in summary.values())]
    rows = [["", *summary]] + [
        [TITLES[name][0], *(_cell(own.get(name), TITLES[name][1]) for own in summary.values())]
        for name in figures
    ]
    if len(summary) > MOST_CONTENDER_COLUMNS:
        rows = [[cell.strip() for cell in column] for column in zip(*rows, strict=True)]
    table = Table(box=box.MARKDOWN)
    for place, heading in enumerate(rows[0]):
        table.add_column(Text(heading), justify="right" if place else "left", overflow="fold")
    for row in rows[1:]:
        table.add_row(*map(Text, row))
    return table


def _cell(spread: Spread | None, decimals: int) -> str:
    if spread is None:
        return ""
    mean = f"{spread.mean:.{decimals}f}"
    return mean if spread.deviation is None else f"{mean} ± {spread.deviation:.{decimals}f}"
