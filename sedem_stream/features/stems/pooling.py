"""Linear ways to shrink feature maps: over places, and over channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

# A pooling window's standard deviation, in cells. Overlapping windows tolerate small shifts.
POOLING_BLUR = 0.42


@dataclass(frozen=True)
class Pooling:
    """Gaussian-weighted means over a square grid of cells."""

    down: Tensor
    across: Tensor

    @classmethod
    def over(cls, size: Sequence[int], cells: int) -> Self:
        def weights(length: int) -> Tensor:
            places = (torch.arange(length) + 0.5) * cells / length
            distances = (places - torch.arange(cells)[:, None] - 0.5) / POOLING_BLUR
            # Tiny weights would make subnormal products, which are slow.
            return F.threshold((-0.5 * distances.square()).softmax(1), 1e-5, 0.0)

        return cls(*map(weights, size))

    def __call__(self, maps: Tensor) -> Tensor:
        """`[rows, height, width, channels]` to `[rows, cells, cells, channels]`."""
        rows, _, width, channels = maps.shape
        return self.across @ (self.down @ maps.flatten(2)).view(rows, -1, width, channels)


@dataclass(frozen=True)
class Projection:
    """Onto the channels' principal axes, half whitened."""

    axes: Tensor
    offset: Tensor

    @classmethod
    def fit(cls, maps: Tensor, width: int) -> Self:
        cells = maps.flatten(0, 2)
        variances, axes = torch.linalg.eigh(cells.T.cov())
        variances = variances[-width:] / variances[-width:].mean()
        axes = axes[:, -width:] * variances.clamp(min=1e-3) ** -0.25
        return cls(axes.contiguous(), cells.mean(0) @ axes)

    def __call__(self, maps: Tensor) -> Tensor:
        return maps @ self.axes - self.offset
