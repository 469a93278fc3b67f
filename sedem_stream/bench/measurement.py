"""One result of `sedem bench speed` or `sedem bench cost`, and a table of them."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rich import box
from rich.table import Table
from rich.text import Text


@dataclass(frozen=True)
class Measurement:
    what: str
    unit: str
    ours: float
    against: str = ""
    """What the reference is, if there is one."""
    reference: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    """One of these two may set a target. It is for the ratio, if there is a reference."""

    @property
    def ratio(self) -> float | None:
        return self.ours / self.reference if self.reference else None

    @property
    def verdict(self) -> str:
        """State the target, and whether it is met."""
        value = self.ours if self.reference is None else self.ratio
        if value is None:
            return ""
        if self.at_most is not None:
            return f"≤ {self.at_most:g}, {'met' if value <= self.at_most else 'missed'}"
        if self.at_least is not None:
            return f"≥ {self.at_least:g}, {'met' if value >= self.at_least else 'missed'}"
        return ""


def wall_seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def tabulate(measurements: Iterable[Measurement]) -> Table:
    headings = "Measured", "Against", "Unit", "Ours", "Reference", "Ratio", "Target"
    table = Table(*headings, box=box.MARKDOWN)
    for each in measurements:
        figures = map(_format, (each.ours, each.reference, each.ratio))
        table.add_row(*map(Text, (each.what, each.against, each.unit, *figures, each.verdict)))
    return table


def _format(figure: float | None) -> str:
    if figure is None:
        return ""
    return f"{figure:,.0f}" if figure >= 100 else f"{figure:.3g}"
