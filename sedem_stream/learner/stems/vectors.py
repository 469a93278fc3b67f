"""Stems for vectors and tables: robust scaling, then Fourier features unless they are wide."""

import hashlib
import math
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.inputs.tables import CATEGORY, NUMBER, fingerprint, identities
from sedem_stream.learner.state import stored

# A column's scale is settled by this many departures from its centre.
DEPARTURES = 256
# The largest departures are left out of the scale, so that outliers and long tails do not set it.
TRIMMED = 0.1
# The trimmed mean departure of a normal column is 0.66 of its standard deviation.
DEPARTURE_TO_DEVIATION = 1.5
# Scaled values are linear up to about here and logarithmic beyond, which tames skewed columns.
LINEAR_RANGE = 4.0
# Frequencies range over these multiples of the base one, so that no single length scale must suit.
BANDS = (0.7, 2.8)
# A wide vector is shortened to this root mean square, so that one wild row cannot skew the sums.
LONGEST_ROW = 8.0


@stored
@dataclass(frozen=True)
class ColumnScales:
    """Each column's median, and its typical departure from it. NaN stands for not seen yet.

    A column that has never varied reads as zero, and gets its scale once it does.
    """

    centres: Tensor
    departures: Tensor
    """`[DEPARTURES, columns]`, the first ones seen."""
    scales: Tensor = field(init=False)

    def __post_init__(self) -> None:
        bound = self.departures.nanquantile(1 - TRIMMED, dim=0, interpolation="lower")
        typical = self.departures.where(self.departures <= bound, math.nan).nanmean(0)
        object.__setattr__(self, "scales", DEPARTURE_TO_DEVIATION * typical)

    @classmethod
    def fit(cls, numbers: Tensor) -> Self:
        blank = numbers.new_full((DEPARTURES + 1, numbers.shape[1]), math.nan)
        return cls(blank[0].clone(), blank[1:].clone()).adapted(numbers)

    def adapted(self, numbers: Tensor) -> Self:
        centres = self.centres.where(~self.centres.isnan(), numbers.nanmedian(0).values)
        fresh = (numbers - centres).abs()
        wanted = (fresh > 0) & self.departures[-1].isnan()
        if not wanted.any() and centres.isnan().equal(self.centres.isnan()):
            return self
        stacked = torch.cat([self.departures, fresh.where(wanted, math.nan)])
        seen_first = stacked.isnan().argsort(dim=0, stable=True)[:DEPARTURES]
        return replace(self, centres=centres, departures=stacked.gather(0, seen_first))

    def unreadable(self, numbers: Tensor) -> Tensor:
        """The rows in which a column varies that has no scale yet."""
        return ((numbers != self.centres) & ~numbers.isnan() & self.scales.isnan()).any(1)

    def widened(self, columns: int) -> Self:
        padding = (0, columns - len(self.centres))
        return replace(
            self,
            centres=F.pad(self.centres, padding, value=math.nan),
            departures=F.pad(self.departures, padding, value=math.nan),
        )


@stored
@dataclass(frozen=True)
class FourierStem:
    """Random Fourier features (Rahimi and Recht, 2007) of vectors or table cells.

    Every column and category draws its frequencies from a hash of its name. One that first appears
    late therefore leaves the features of earlier rows as they were.
    """

    columns: tuple[str, ...]
    scaling: ColumnScales
    length_scale: float
    frequencies: int
    seed: int

    @classmethod
    def fit(cls, cells: Tensor, columns: tuple[str, ...], features: int, seed: int) -> Self:
        present = ~cells.isnan().reshape(len(cells), len(columns), -1).all(2).all(0)
        length_scale = math.sqrt(max(int(present.sum()), 1))
        return cls(
            columns, ColumnScales.fit(_numbers(cells)), length_scale, -(-features // 2), seed
        )

    def adapted(self, cells: Tensor) -> Self:
        scaling = self.scaling.adapted(_numbers(cells))
        return self if scaling is self.scaling else replace(self, scaling=scaling)

    def unreadable(self, cells: Tensor) -> Tensor:
        return self.scaling.unreadable(_numbers(cells))

    def widened(self, columns: tuple[str, ...]) -> Self:
        return replace(self, columns=columns, scaling=self.scaling.widened(len(columns)))

    def __call__(self, cells: Tensor) -> Tensor:
        scaled = ((_numbers(cells) - self.scaling.centres) / self.scaling.scales).nan_to_num()
        phases = (LINEAR_RANGE * (scaled / LINEAR_RANGE).asinh()).float() @ self._column_draws
        if cells.ndim == 3:
            rows, columns = (~cells[..., CATEGORY].isnan()).nonzero(as_tuple=True)
            if len(rows):
                categories, which = cells[rows, columns, CATEGORY].unique(return_inverse=True)
                holds = phases.new_zeros(len(cells), len(categories))
                holds[rows, which] = 1
                phases += holds @ self._draws(categories.tolist())
        phases *= self._bandwidths
        return torch.cat([phases.cos(), phases.sin()], 1)

    @cached_property
    def _bandwidths(self) -> Tensor:
        bands = torch.from_numpy(np.geomspace(*BANDS, self.frequencies) / self.length_scale)
        return bands.float().to(self.scaling.centres.device)

    @cached_property
    def _column_draws(self) -> Tensor:
        return self._draws([fingerprint(name) for name in identities(self.columns)])

    def _draws(self, keys: list[float]) -> Tensor:
        draws = [_normal_draws(int(key), self.seed, self.frequencies) for key in keys]
        return torch.stack(draws).to(self.scaling.centres.device)


@stored
@dataclass(frozen=True)
class WideStem:
    """Wide vectors, such as embeddings, as they are: centred, with oversized columns shrunk."""

    centres: Tensor
    scales: Tensor

    @classmethod
    def fit(cls, vectors: Tensor) -> Self:
        scaling = ColumnScales.fit(vectors)
        usual = scaling.scales.nanmedian().nan_to_num(1.0)
        return cls(scaling.centres, scaling.scales.fmax(usual))

    def __call__(self, vectors: Tensor) -> Tensor:
        scaled = ((vectors - self.centres) / self.scales).clamp(-1e100, 1e100)
        length = scaled.square().mean(1, keepdim=True).sqrt()
        return (scaled / (length / LONGEST_ROW).clamp(min=1)).float()


def _numbers(cells: Tensor) -> Tensor:
    return cells[..., NUMBER] if cells.ndim == 3 else cells


@lru_cache(maxsize=8192)
def _normal_draws(key: int, seed: int, count: int) -> Tensor:
    """Standard normal values that `key` fixes for good, as no library's generator promises to."""
    stream = hashlib.shake_128(f"{seed}:{key}".encode()).digest(4 * count)
    uniform = (np.frombuffer(stream, "<u4") + 0.5) / 2**32
    normal: Tensor = torch.special.ndtri(torch.from_numpy(uniform))
    return normal.float()
