"""Robust scaling of columns. Unlike a stem, a scaler goes on adapting after the warm-up.

It works on the host, because cells arrive there and their values decide what happens next.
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
from sedem_stream.device import CPU, Floats, Ints, Mask, to_device

Cells = TypeVar("Cells", Tensor, Floats)

# A table's cells are `[rows, columns, 2]`, and these index the last axis. A vector's cells are
# `[rows, columns]`.
NUMBER = 0
CATEGORY = 1

# Stored models depend on the values below.
# A column's scale is settled once it has shown this many nonzero deviations from its centre.
KEPT_DEVIATIONS = 256
# This share of the largest deviations is left out, so that outliers do not set the scale.
TRIMMED_SHARE = 0.1
# The trimmed mean absolute deviation of a normal column is 0.66 of its standard deviation.
TO_STANDARD_DEVIATION = 1.5
# Scaled values are linear up to about here and logarithmic beyond, which tames skewed columns.
LINEAR_RANGE = 4.0
# No number that float32 holds overflows float64 when it is divided by this.
MIN_SCALE = 1e-260


class ScaledCells(NamedTuple):
    """A scaler's output, which is the Fourier stem's input."""

    columns: tuple[str, ...]
    numbers: Tensor
    """float32 `[rows, columns]` on the model's device, with zero where a cell has no number."""
    categories: Floats | None
    """A table's fingerprints as `[rows, columns]`, with NaN where a cell has no category."""


@dataclass(frozen=True)
class ColumnScaler:
    """Each column's median, and its typical deviation from that. NaN stands for not yet seen.

    A column that has never varied reads as zero, and gets its scale once it does vary. A muted
    column has an infinite scale, and so always reads as zero.
    """

    columns: tuple[str, ...]
    centres: Tensor
    deviations: Tensor
    """Each column's first nonzero deviations, as `[KEPT_DEVIATIONS, columns]`."""
    scales: Tensor = field(init=False)

    def __post_init__(self) -> None:
        # A restored model's tensors all arrive on its device.
        object.__setattr__(self, "centres", self.centres.cpu())
        object.__setattr__(self, "deviations", self.deviations.cpu())
        bound = self.deviations.nanquantile(1 - TRIMMED_SHARE, dim=0, interpolation="lower")
        trimmed = self.deviations.where(self.deviations <= bound, math.nan)
        object.__setattr__(self, "scales", TO_STANDARD_DEVIATION * trimmed.nanmean(0))

    @classmethod
    def fit(cls, cells: Tensor, columns: tuple[str, ...] = (), muted: Tensor | None = None) -> Self:
        cells = cells.cpu()
        centres = cells.new_full((cells.shape[1],), math.nan)
        deviations = cells.new_full((KEPT_DEVIATIONS, cells.shape[1]), math.nan)
        if muted is not None:
            deviations.masked_fill_(muted, math.inf)
        return cls(columns, centres, deviations).adapted(cells)

    @property
    def numeric_columns(self) -> list[str]:
        """The columns in which the scaler has seen a number."""
        return list(compress(self.columns, (~self.centres.isnan()).tolist()))

    @cached_property
    def muted(self) -> Ints:
        """The indices of the columns that always read as zero."""
        return np.flatnonzero(np.isinf(self.scales.numpy()))

    def __call__(self, cells: Tensor, device: torch.device = CPU) -> ScaledCells:
        values = cells.numpy()
        numbers = to_device(self.scaled(numbers_in(values)), device)
        categories = values[..., CATEGORY] if values.ndim == 3 else None
        return ScaledCells(self.columns, numbers, categories)

    def scaled(self, numbers: Floats) -> Floats:
        """Scale `[rows, columns]` into float32. For one row, NumPy costs a third of torch."""
        scaled = (numbers - self._centres) / self._divisors
        scaled[np.isnan(scaled)] = 0
        return (LINEAR_RANGE * np.arcsinh(scaled)).astype(np.float32)

    def adapted(self, cells: Tensor) -> Self:
        """Return the scaler whose unsettled columns have also taken their scale from `cells`."""
        if not self._deviates_in(cells, self._unsettled).any():
            return self
        numbers = numbers_in(cells)
        centres = self.centres.where(~self.centres.isnan(), numbers.nanmedian(0).values)
        fresh = (numbers - centres).abs()
        is_wanted = (fresh > 0) & self.deviations[-1].isnan()
        stacked = torch.cat([self.deviations, fresh.where(is_wanted, math.nan)])
        # A stable sort moves each column's NaNs to its end, and keeps the rest in order.
        earliest = stacked.isnan().argsort(dim=0, stable=True)[:KEPT_DEVIATIONS]
        return replace(self, centres=centres, deviations=stacked.gather(0, earliest))

    def unreadable(self, cells: Tensor) -> Mask:
        """Mark the rows that vary in a column that has no scale yet, and so reads as zero."""
        return self._deviates_in(cells, self._unscaled)

    def widened(self, columns: tuple[str, ...]) -> Self:
        """Return the scaler for `columns`, which are its own followed by new ones."""
        padding = (0, len(columns) - len(self.centres))
        centres = F.pad(self.centres, padding, value=math.nan)
        deviations = F.pad(self.deviations, padding, value=math.nan)
        return replace(self, columns=columns, centres=centres, deviations=deviations)

    def _deviates_in(self, cells: Tensor, columns: Ints) -> Mask:
        """Mark the rows that have, in any of these columns, a number that is not its centre."""
        if not len(columns):
            return np.zeros(cells.shape[0], bool)
        numbers = numbers_in(cells.numpy()).take(columns, 1)
        deviates = (numbers != self._centres[columns]) & ~np.isnan(numbers)
        return np.asarray(deviates.any(1))

    @cached_property
    def _centres(self) -> Floats:
        return self.centres.numpy()

    @cached_property
    def _divisors(self) -> Floats:
        return LINEAR_RANGE * np.maximum(self.scales.numpy(), MIN_SCALE)

    @cached_property
    def _unscaled(self) -> Ints:
        """The indices of the columns that have no scale yet."""
        return np.flatnonzero(np.isnan(self.scales.numpy()))

    @cached_property
    def _unsettled(self) -> Ints:
        """The indices of the columns that lack a centre, or have room for more deviations."""
        has_room = np.isnan(self.deviations.numpy()[-1])
        return np.flatnonzero(has_room | np.isnan(self._centres))


def with_missing_columns(cells: Tensor, columns: int) -> Tensor:
    """Pad a table's cells with empty columns, up to `columns` in all."""
    return F.pad(cells, (0, 0, 0, columns - cells.shape[1]), value=math.nan)


def numbers_in(cells: Cells) -> Cells:
    """Return the `[rows, columns]` numbers of a table's or a vector's cells."""
    return cells[..., NUMBER] if cells.ndim == 3 else cells
