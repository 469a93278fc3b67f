"""Robust scaling of columns: the one stage before a stem that goes on following the stream.

It works on the host. Cells are few and come from there, and their values decide what happens next.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import NamedTuple, Self, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import CPU, Floats, Ids, Mask, to_device

Cells = TypeVar("Cells", Tensor, Floats)

# A table's cells are `[rows, columns, 2]`, and a vector's `[rows, columns]`.
NUMBER, CATEGORY = 0, 1
# A column's scale is settled by this many deviations from its centre.
DEVIATIONS = 256
# The largest deviations are left out of the scale, so that outliers and long tails do not set it.
TRIMMED = 0.1
# The trimmed mean absolute deviation of a normal column is 0.66 of its standard deviation.
TO_STANDARD_DEVIATION = 1.5
# Scaled values are linear up to about here and logarithmic beyond, which tames skewed columns.
LINEAR_RANGE = 4.0
# No number that float32 holds overflows float64 when it is divided by this.
LEAST_SCALE = 1e-260


class ScaledCells(NamedTuple):
    columns: tuple[str, ...]
    numbers: Tensor
    """float32 `[rows, columns]`, on the device that was asked for; zero where a cell holds none."""
    categories: Floats | None
    """A table's fingerprints, `[rows, columns]`; NaN where a cell holds none."""


@dataclass(frozen=True)
class ColumnScaler:
    """Each column's median, and its typical deviation from it. NaN stands for not seen yet.

    A column that has never varied reads as zero, and gets its scale once it does. A muted one has
    an infinite scale, and so always reads as zero.
    """

    columns: tuple[str, ...]
    centres: Tensor
    deviations: Tensor
    """`[DEVIATIONS, columns]`, the first ones seen."""
    scales: Tensor = field(init=False)

    def __post_init__(self) -> None:
        # A restored model's tensors all arrive on its device.
        object.__setattr__(self, "centres", self.centres.cpu())
        object.__setattr__(self, "deviations", self.deviations.cpu())
        bound = self.deviations.nanquantile(1 - TRIMMED, dim=0, interpolation="lower")
        typical = self.deviations.where(self.deviations <= bound, math.nan).nanmean(0)
        object.__setattr__(self, "scales", TO_STANDARD_DEVIATION * typical)

    @classmethod
    def fit(cls, cells: Tensor, columns: tuple[str, ...] = (), muted: Tensor | None = None) -> Self:
        cells = cells.cpu()
        blank = cells.new_full((DEVIATIONS + 1, cells.shape[1]), math.nan)
        if muted is not None:
            blank[1:].masked_fill_(muted, math.inf)
        return cls(columns, blank[0].clone(), blank[1:].clone()).adapted(cells)

    @property
    def numeric_columns(self) -> list[str]:
        """Those in which it has seen a number."""
        return list(compress(self.columns, (~self.centres.isnan()).tolist()))

    def __call__(self, cells: Tensor, device: torch.device = CPU) -> ScaledCells:
        values = cells.numpy()
        numbers = to_device(self.scaled(numbers_in(values)), device)
        categories = values[..., CATEGORY] if values.ndim == 3 else None
        return ScaledCells(self.columns, numbers, categories)

    def scaled(self, numbers: Floats) -> Floats:
        """Scale `[rows, columns]` into float32, in NumPy, which costs one row a third as much."""
        centres, units = self._centres_and_units
        scaled = (numbers - centres) / units
        scaled[np.isnan(scaled)] = 0
        return (LINEAR_RANGE * np.arcsinh(scaled)).astype(np.float32)

    def adapted(self, cells: Tensor) -> Self:
        """Let the columns whose scale is not settled yet take it from `cells`."""
        numbers = numbers_in(cells)
        centres = self.centres.where(~self.centres.isnan(), numbers.nanmedian(0).values)
        fresh = (numbers - centres).abs()
        wanted = (fresh > 0) & self.deviations[-1].isnan()
        if not wanted.any() and centres.isnan().equal(self.centres.isnan()):
            return self
        stacked = torch.cat([self.deviations, fresh.where(wanted, math.nan)])
        seen_first = stacked.isnan().argsort(dim=0, stable=True)[:DEVIATIONS]
        return replace(self, centres=centres, deviations=stacked.gather(0, seen_first))

    def unreadable(self, cells: Tensor) -> Mask:
        """The rows in which a column varies that has no scale yet."""
        columns, centres = self._unscaled
        if not len(columns):
            return np.zeros(cells.shape[0], bool)
        numbers = numbers_in(cells.numpy()).take(columns, 1)
        return np.asarray(((numbers != centres) & ~np.isnan(numbers)).any(1))

    def widened(self, columns: tuple[str, ...]) -> Self:
        padding = (0, len(columns) - len(self.centres))
        centres, deviations = (
            F.pad(each, padding, value=math.nan) for each in (self.centres, self.deviations)
        )
        return replace(self, columns=columns, centres=centres, deviations=deviations)

    @cached_property
    def muted(self) -> Ids:
        """List the columns that always read as zero."""
        return np.flatnonzero(np.isinf(self.scales.numpy()))

    @cached_property
    def _centres_and_units(self) -> tuple[Floats, Floats]:
        return self.centres.numpy(), LINEAR_RANGE * np.maximum(self.scales.numpy(), LEAST_SCALE)

    @cached_property
    def _unscaled(self) -> tuple[Ids, Floats]:
        """List the columns that have no scale yet, and their centres."""
        columns = np.flatnonzero(np.isnan(self.scales.numpy()))
        return columns, self.centres.numpy()[columns]


def with_missing_columns(cells: Tensor, columns: int) -> Tensor:
    return F.pad(cells, (0, 0, 0, columns - cells.shape[1]), value=math.nan)


def numbers_in(cells: Cells) -> Cells:
    return cells[..., NUMBER] if cells.ndim == 3 else cells
