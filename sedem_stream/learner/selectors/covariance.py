"""The covariance that all components share, and whitening by it."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import IN_PLACE

# Residuals are added this many at a time, since a thin product is bound by memory, not arithmetic.
FLUSH_ROWS = 256
# The scatter is symmetric, so it is updated in panels of this height that stop at its diagonal.
PANEL_ROWS = 256
# Features have unit variance overall. This floor holds when each label has one distinct sample.
MIN_VARIANCE = 1e-3
# The ridge grows with the ratio of features to samples. Its slope is that same ratio, clipped to
# this range, so it is steeper when samples are few. Both ends were chosen on validation rows.
RIDGE_SLOPE_RANGE = (0.1, 1.0)


def whiten(rows: Tensor, factor: Tensor | None) -> Tensor:
    """Map each row x to L⁻¹x, which turns the covariance LL' into the identity.

    Args:
        rows: `[samples, width]`.
        factor: L, the lower Cholesky factor, `[width, width]`. None stands for the identity.
    """
    if factor is None:
        return rows
    # A triangular solve reads half of what a product with the inverse would.
    return torch.linalg.solve_triangular(factor, rows.T, upper=False).T.contiguous()


@dataclass
class PooledCovariance:
    """The covariance of the samples about their own components' means, as in LDA.

        covariance = scatter / count + shrinkage · mean variance · I

    Attributes:
        scatter: `[width, width]`. The sum of the residuals' outer products. Only its lower
            triangle is complete.
        count: The number of residuals, including the pending ones.
        pending: The residuals that are not in `scatter` yet.
    """

    scatter: Tensor = field(metadata=IN_PLACE)
    count: int = 0
    pending: list[Tensor] = field(default_factory=list)

    @classmethod
    def blank(cls, width: int, device: torch.device) -> Self:
        return cls(torch.zeros(width, width, device=device))

    def add(self, residuals: Tensor) -> None:
        self.count += len(residuals)
        self.pending.append(residuals)
        if sum(map(len, self.pending)) >= FLUSH_ROWS:
            self.flush()

    def flush(self) -> None:
        """Add the pending residuals to the scatter."""
        if not self.pending:
            return
        rows = torch.cat(self.pending)
        self.pending = []
        for start in range(0, len(self.scatter), PANEL_ROWS):
            end = start + PANEL_ROWS
            self.scatter[start:end, :end].addmm_(rows[:, start:end].T, rows[:, :end])

    def factor(self, ridge: float) -> Tensor:
        """Compute the lower Cholesky factor. The shrinkage falls to `ridge` as samples arrive."""
        self.flush()
        covariance = self.scatter / self.count
        features_per_sample = len(covariance) / self.count
        slope = float(np.clip(features_per_sample, *RIDGE_SLOPE_RANGE))
        shrinkage = max(ridge + features_per_sample * slope, MIN_VARIANCE)
        variances = covariance.diagonal()
        variances += shrinkage * variances.mean().clamp(min=MIN_VARIANCE)
        # The factorisation reads one triangle, and in this order it transposes nothing.
        return torch.linalg.cholesky(covariance.T, upper=True).T.contiguous()
