"""One component's running sums. Nothing in them fades, which is why a label is never forgotten."""

from dataclasses import dataclass, field
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.device import Floats, to_device, to_host
from sedem_stream.learner.selectors.covariance import whiten

# With this many times the sketch's rows, finding every direction costs more than it is worth.
MANY_ROWS = 1.25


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
    factored: int = 0
    """Its count when the pooled covariance was last factored."""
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

    def remove(self, rows: Tensor) -> None:
        """From the count and the mean."""
        self.count, self.folded = self.count - len(rows), self.folded - len(rows)
        self.mean = self.mean + (self.mean - rows).sum(0) / self.count

    def fold(self, factor: Tensor | None, size: int) -> tuple[Tensor, Floats]:
        """Fold the waiting rows into a sketch of `size` rows at most.

        Returns the longer half of its whitened principal directions, and every one's length.
        """
        rows = torch.cat([self.sketch, *self.waiting]) if self.waiting else self.sketch
        whitened = whiten(rows, factor)
        squares, mixes = _principal_mixes((whitened @ whitened.T).cpu(), size)
        mixes = to_device(mixes, rows.device)
        self.sketch = mixes @ rows if len(rows) > size else rows
        self.waiting, self.folded = [], self.count
        return mixes[: size // 2] @ whitened, to_host(squares.clamp(min=0).sqrt())


def _principal_mixes(gram: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues of `gram`, descending, and their eigenvectors as rows."""
    basis = None
    if len(gram) > MANY_ROWS * size:
        # Subspace iteration (Halko et al., 2011), from a start to which every row contributes.
        start = F.pad(gram, (0, -len(gram) % size)).unflatten(1, (-1, size)).sum(1)
        basis = torch.linalg.qr(gram @ start).Q
        gram = basis.T @ gram @ basis
    # float32 eigensolvers can fail to converge on the repeated rows that real streams hold.
    values, vectors = (
        part[..., -size:].flip(-1).float() for part in torch.linalg.eigh(gram.double())
    )
    vectors = vectors if basis is None else basis @ vectors
    # A rounding error can flip the solver's signs, and the next start depends on them.
    return values, vectors.where(vectors.pow(3).sum(0) >= 0, -vectors).T
