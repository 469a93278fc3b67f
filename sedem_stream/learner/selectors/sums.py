"""One component's running sums. They only ever grow, which is why a label is never forgotten."""

from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from sedem_stream.learner.selectors.covariance import whiten
from sedem_stream.learner.state import stored


@stored
@dataclass
class Sums:
    mean: Tensor
    """float64, so that the billionth sample still moves it."""
    sketch: Tensor
    """A few rows whose scatter stands for that of all residuals folded so far."""
    count: int = 0
    waiting: list[Tensor] = field(default_factory=list)
    """Residuals that are not in the sketch yet."""
    folded: int = 0
    last_seen: int = 0

    @classmethod
    def blank(cls, width: int, device: torch.device) -> Self:
        mean = torch.zeros(width, dtype=torch.float64, device=device)
        return cls(mean, torch.zeros(0, width, device=device))

    @property
    def backlog(self) -> int:
        return self.count - self.folded

    def add(self, rows: Tensor, now: int) -> Tensor:
        """Count `rows`, and return residuals whose scatter is exactly what the total gains."""
        centre = rows.mean(0)
        shift = centre - self.mean
        old_share = self.count / (self.count + len(rows))
        residuals: Tensor = rows - (centre - old_share**0.5 * shift.float())
        self.mean = self.mean + (1 - old_share) * shift
        self.count += len(rows)
        self.waiting.append(residuals)
        self.last_seen = now
        return residuals

    def fold(self, factor: Tensor | None, size: int) -> Tensor:
        """Fold the waiting rows into a sketch of `size` rows at most, and return it whitened.

        The result's rows are orthogonal, longest first: the component's principal directions.
        """
        rows = torch.cat([self.sketch, *self.waiting])
        whitened = whiten(rows, factor)
        # float32 eigensolvers can fail to converge on the repeated rows that real streams hold.
        _, mixes = torch.linalg.eigh((whitened @ whitened.T).double())
        mixes = mixes[:, -size:].flip(1).T.float()
        self.sketch, self.waiting, self.folded = mixes @ rows, [], self.count
        principal: Tensor = mixes @ whitened
        return principal
