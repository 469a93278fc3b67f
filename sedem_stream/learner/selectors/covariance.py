"""The noise that every component's decoder shares: their pooled covariance."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import IN_PLACE

# Residuals are added this many at a time, since a thin product is bound by memory, not arithmetic.
BATCH = 256
# The scatter is symmetric: only the panels of this height that reach its diagonal are updated.
PANEL = 256
# Features have unit variance overall. This floor holds when each label has one distinct sample.
LEAST_VARIANCE = 1e-3
# The ridge grows with the features per sample: by the first of these multiples of that ratio when
# samples are plenty, and by the second when they are few. Both were chosen on validation rows.
RIDGE_SLOPES = (0.1, 1.0)


def whiten(rows: Tensor, factor: Tensor | None) -> Tensor:
    """`rows` in coordinates where the covariance with Cholesky `factor` is the identity."""
    if factor is None:
        return rows
    # A triangular solve reads half of what a product with the inverse would.
    return torch.linalg.solve_triangular(factor, rows.T, upper=False).T.contiguous()


@dataclass
class PooledCovariance:
    scatter: Tensor = field(metadata=IN_PLACE)
    count: int = 0
    waiting: list[Tensor] = field(default_factory=list)

    @classmethod
    def blank(cls, width: int, device: torch.device) -> Self:
        return cls(torch.zeros(width, width, device=device))

    def add(self, residuals: Tensor) -> None:
        self.count += len(residuals)
        self.waiting.append(residuals)
        if sum(map(len, self.waiting)) >= BATCH:
            self.flush()

    def flush(self) -> None:
        if not self.waiting:
            return
        rows, self.waiting = torch.cat(self.waiting), []
        for start in range(0, len(self.scatter), PANEL):
            end = start + PANEL
            self.scatter[start:end, :end].addmm_(rows[:, start:end].T, rows[:, :end])

    def factor(self, ridge: float) -> Tensor:
        """The lower Cholesky factor, under a ridge that is larger while samples are few."""
        self.flush()
        covariance = self.scatter / self.count
        variances = covariance.diagonal()
        ratio = len(covariance) / self.count
        share = ridge + ratio * float(np.clip(ratio, *RIDGE_SLOPES))
        variances += max(share, LEAST_VARIANCE) * variances.mean().clamp(min=LEAST_VARIANCE)
        # The factorisation reads one triangle, and in this order it transposes nothing.
        return torch.linalg.cholesky(covariance.T, upper=True).T.contiguous()
