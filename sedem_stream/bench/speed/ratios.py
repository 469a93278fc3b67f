"""A measured ratio, and a table of them."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from rich import box
from rich.table import Table


@dataclass(frozen=True)
class Ratio:
    what: str
    against: str
    unit: str
    ours: float
    reference: float
    at_most: float | None = None
    at_least: float | None = None
    """One of these two is its target, if it has any."""

    @property
    def value(self) -> float:
        return self.ours / self.reference

    @property
    def verdict(self) -> str:
        """State the target, and whether it is met."""
        if self.at_most is not None:
            return f"≤ {self.at_most:g}, {'met' if self.value <= self.at_most else 'missed'}"
        if self.at_least is not None:
            return f"≥ {self.at_least:g}, {'met' if self.value >= self.at_least else 'missed'}"
        return ""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def tabulate(ratios: Iterable[Ratio]) -> Table:
    headings = "Measured", "Against", "Unit", "Ours", "Reference", "Ratio", "Target"
    table = Table(*headings, box=box.MARKDOWN)
    for ratio in ratios:
        figures = (ratio.ours, ratio.reference, ratio.value)
        cells = (f"{figure:,.0f}" if figure >= 100 else f"{figure:.2f}" for figure in figures)
        table.add_row(ratio.what, ratio.against, ratio.unit, *cells, ratio.verdict)
    return table
