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

    @property
    def value(self) -> float:
        return self.ours / self.reference


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def tabulate(ratios: Iterable[Ratio]) -> Table:
    table = Table("Measured", "Against", "Unit", "Ours", "Reference", "Ratio", box=box.MARKDOWN)
    for ratio in ratios:
        figures = (ratio.ours, ratio.reference, ratio.value)
        cells = (f"{figure:,.0f}" if figure >= 100 else f"{figure:.2f}" for figure in figures)
        table.add_row(ratio.what, ratio.against, ratio.unit, *cells)
    return table
