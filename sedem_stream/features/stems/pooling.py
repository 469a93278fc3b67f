"""Linear ways to shrink feature maps: over positions, and over channels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

# This is a pooling window's standard deviation. Windows that overlap tolerate small shifts.
WINDOW_DEVIATION_CELLS = 0.42
# A smaller weight is made zero, since its products would be subnormal, and so slow.
MIN_WEIGHT = 1e-5
# An axis with a smaller share of the mean variance is not magnified any further.
MIN_RELATIVE_VARIANCE = 1e-3


@dataclass(frozen=True)
class Pooling:
    """Gaussian-weighted means over a square grid of cells."""

    down: Tensor
    """The `[cells, height]` weights of the rows."""
    across: Tensor
    """The `[cells, width]` weights of the columns."""

    @classmethod
    def over(cls, size: Sequence[int], cells: int) -> Self:
        """Make the pooling of maps of this height and width into `cells` by `cells`."""
        height, width = size
        return cls(_window_weights(height, cells), _window_weights(width, cells))

    def __call__(self, maps: Tensor) -> Tensor:
        """Pool `[rows, height, width, channels]` into `[rows, cells, cells, channels]`."""
        rows, _, width, channels = maps.shape
        pooled_down = self.down @ maps.flatten(2)
        return self.across @ pooled_down.view(rows, -1, width, channels)


@dataclass(frozen=True)
class Projection:
    """A projection onto the channels' principal axes, which half whitens them."""

    axes: Tensor
    offset: Tensor

    @classmethod
    def fit(cls, maps: Tensor, width: int) -> Self:
        """Keep the `width` axes of greatest variance in maps that have their channels last."""
        cells = maps.flatten(0, 2)
        variances, axes = torch.linalg.eigh(cells.T.cov())
        relative_variances = variances[-width:] / variances[-width:].mean()
        axes = axes[:, -width:] * relative_variances.clamp(min=MIN_RELATIVE_VARIANCE) ** -0.25
        return cls(axes.contiguous(), cells.mean(0) @ axes)

    def __call__(self, maps: Tensor) -> Tensor:
        return maps @ self.axes - self.offset


def _window_weights(length: int, cells: int) -> Tensor:
    positions = (torch.arange(length) + 0.5) * cells / length
    distances = (positions - torch.arange(cells)[:, None] - 0.5) / WINDOW_DEVIATION_CELLS
    weights = (-0.5 * distances.square()).softmax(1)
    return F.threshold(weights, MIN_WEIGHT, 0.0)
