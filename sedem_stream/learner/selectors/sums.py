"""Components' running sums. Nothing in them fades, which is why a label is never forgotten.

Each component has its own tensors, and the arithmetic is done for many components at once.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, Self, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Ids, take, to_device, to_host_later
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.selectors.covariance import whiten

# With this many times the sketch's rows, finding every direction costs more than it is worth.
MANY_ROWS = 1.25

# They copy, since a view would keep the other components' rows alive. torch types them wrongly.
_unbind = cast(Callable[[Tensor], list[Tensor]], torch.unbind_copy)
_split = cast(Callable[[Tensor, list[int]], list[Tensor]], torch.split_with_sizes_copy)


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
    whitened: list[Tensor] = field(default_factory=list)
    """The latest of `waiting`, as far as they are known under the factor in force."""

    @classmethod
    def blank(cls, width: int, device: torch.device) -> Self:
        mean = torch.zeros(width, dtype=torch.float64, device=device)
        return cls(mean, torch.zeros(0, width, device=device))

    @property
    def backlog(self) -> int:
        return self.count - self.folded

    @property
    def height(self) -> int:
        """The rows that a fold reads."""
        return self.sketch.shape[0] + self.backlog

    def remove(self, rows: Tensor) -> None:
        """From the count and the mean."""
        self.count, self.folded = self.count - len(rows), self.folded - len(rows)
        self.mean = self.mean + (self.mean - rows).sum(0) / self.count


class Directions(NamedTuple):
    """The principal directions of some components' whitened residuals, longest first."""

    places: Ids
    """Of the components, among those that were folded."""
    lengths: Floats
    """`[components, directions]`."""
    longest: Tensor
    """`[components, at most half of a sketch's size, width]`."""


def add(
    sums: list[Sums], groups: Groups, rows: Tensor, whitened: Tensor, whitened_means: Tensor
) -> Tensor:
    """Count each group's `rows` in its sums, whose means so far are also given in whitened form.

    Returns residuals whose scatter is exactly what the total gains (Chan et al., 1979).
    """
    places, device = groups.places, rows.device
    counts, sizes = np.array([each.count for each in sums])[:, None], groups.sizes[:, None]
    averaging = to_device(((np.c_[: len(sums)] == places) / sizes).astype(np.float32), device)
    old_shares = to_device(counts / (counts + sizes), device)

    def residuals_and_shifts(rows: Tensor, means: Tensor) -> tuple[Tensor, Tensor]:
        rows = take(rows, groups.members)
        shifts = (centres := averaging @ rows) - means
        return rows.sub_(take((centres - old_shares.sqrt() * shifts).float(), places)), shifts

    means = torch.stack([each.mean for each in sums])
    residuals, shifts = residuals_and_shifts(rows, means)
    # Whitening is linear, so this spares a fold most of its solve.
    whitened, _ = residuals_and_shifts(whitened, whitened_means)
    new_means = _unbind(means.addcmul_(1 - old_shares, shifts))
    parts = (_split(each, groups.sizes.tolist()) for each in (residuals, whitened))
    for each, mean, plain, white in zip(sums, new_means, *parts, strict=True):
        each.mean, each.count = mean, each.count + plain.shape[0]
        each.waiting.append(plain)
        each.whitened.append(white)
    return residuals


def fold(sums: list[Sums], factor: Tensor | None, size: int) -> list[Directions]:
    """Fold each one's waiting rows into a sketch of `size` rows at most, with one wait in all."""
    alike = Groups.by(np.array([each.height for each in sums]))
    ordered = [sums[place] for place in alike.members.tolist()]
    rows = torch.cat([part for each in ordered for part in (each.sketch, *each.waiting)])

    def stacks(values: Tensor) -> list[Tensor]:
        """`[components, height, width]`, for each height."""
        parts = zip(values.split((alike.keys * alike.sizes).tolist()), alike.sizes, strict=True)
        return [part.unflatten(0, (count, -1)) for part, count in parts]

    plain, whitened = stacks(rows), stacks(_whitened(ordered, factor))
    grams, found = [to_host_later(stack @ stack.mT) for stack in whitened], []
    for (height, places), stack, white, gram in zip(alike, plain, whitened, grams, strict=True):
        squares, mixes = _principal_mixes(torch.from_numpy(gram()), size)
        mixes = to_device(mixes, rows.device)
        sketches = _unbind(mixes @ stack if height > size else stack)
        for place, sketch in zip(places.tolist(), sketches, strict=True):
            each = sums[place]
            each.sketch, each.waiting, each.whitened, each.folded = sketch, [], [], each.count
        lengths = squares.clamp(min=0).sqrt().numpy()
        found.append(Directions(places, lengths, mixes[:, : size // 2] @ white))
    return found


def _whitened(sums: list[Sums], factor: Tensor | None) -> Tensor:
    """Each one's sketch and waiting rows."""
    lacking = [[each.sketch, *each.waiting[: -len(each.whitened) or None]] for each in sums]
    sizes = [sum(part.shape[0] for part in parts) for parts in lacking]
    solved = whiten(torch.cat(list(chain(*lacking))), factor).split(sizes)
    whole = ([own, *each.whitened] for own, each in zip(solved, sums, strict=True))
    return torch.cat(list(chain(*whole)))


def _principal_mixes(grams: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """The largest eigenvalues of each of `grams`, descending, and their eigenvectors as rows."""
    basis, height = None, grams.shape[1]
    if height > MANY_ROWS * size:
        # Subspace iteration (Halko et al., 2011), from a start to which every row contributes.
        # They do so unequally, since a batch's residuals may add up to nothing.
        parts = F.pad(grams, (0, -height % size)).unflatten(2, (-1, size))
        start = torch.linspace(1, 0.5, parts.shape[2]) @ parts
        basis = torch.linalg.qr(grams @ start).Q
        grams = basis.mT @ grams @ basis
    # float32 eigensolvers can fail to converge on the repeated rows that real streams hold.
    values, vectors = (
        part[..., -size:].flip(-1).float() for part in torch.linalg.eigh(grams.double())
    )
    vectors = vectors if basis is None else basis @ vectors
    # A rounding error can flip the solver's signs, and the next start depends on them.
    return values, vectors.where(vectors.pow(3).sum(1, keepdim=True) >= 0, -vectors).mT
