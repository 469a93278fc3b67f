"""Components' own directions, stacked so that one product scores many components."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, take, to_device


@dataclass(frozen=True)
class Shape:
    loadings: Tensor
    """`[rank, width]`: orthogonal directions, each of length sqrt(1 - 1 / its variance)."""
    penalty: float
    """The sum of the logs of those variances."""
    scatters: Floats
    """The sum of its samples' squared residuals along each direction."""
    samples: int
    """How many of its component's samples the directions were found from."""


@dataclass(frozen=True)
class Block:
    components: Ids
    ranks: Ids
    penalties: Floats
    loadings: Tensor
    """Component after component."""
    offsets: Tensor
    """Each loading's product with its component's mean."""
    members: Tensor
    """`[loadings, components]`, 1 where a loading is that component's."""
    scatters: Floats
    samples: Ids

    @classmethod
    def of(cls, shapes: dict[int, Shape], means: Tensor) -> Self:
        components = np.array(list(shapes))
        ranks = np.array([shape.loadings.shape[0] for shape in shapes.values()])
        penalties = np.array([shape.penalty for shape in shapes.values()])
        loadings = torch.cat([shape.loadings for shape in shapes.values()])
        members = to_device(np.eye(len(ranks), dtype=np.float32).repeat(ranks, 0), means.device)
        offsets = _offsets(loadings, take(means, components), members)
        scatters = np.concatenate([shape.scatters for shape in shapes.values()])
        samples = np.array([shape.samples for shape in shapes.values()])
        return cls(components, ranks, penalties, loadings, offsets, members, scatters, samples)

    @cached_property
    def shapes(self) -> dict[int, Shape]:
        loadings = self.loadings.split(self.ranks.tolist())
        scatters = np.split(self.scatters, self.ranks.cumsum()[:-1])
        shapes = map(Shape, loadings, self.penalties.tolist(), scatters, self.samples.tolist())
        return dict(zip(self.components.tolist(), shapes, strict=True))

    def explained(self, whitened: Tensor) -> Tensor:
        """`[rows, components]`: how much of a squared residual each one's loadings explain."""
        projected = torch.addmm(self.offsets, whitened, self.loadings.T, beta=-1)
        return projected.square_() @ self.members

    def centred_on(self, means: Tensor, moved: Ids) -> Self:
        places = np.flatnonzero((self.components[:, None] == moved).any(1))
        if not len(places):
            return self
        # One product serves the whole span from the first that has moved to the last.
        span = slice(places[0], places[-1] + 1)
        rows = slice(self.ranks[: span.start].sum(), self.ranks[: span.stop].sum())
        offsets, own = self.offsets.clone(), take(means, self.components[span])
        offsets[rows] = _offsets(self.loadings[rows], own, self.members[rows, span])
        return replace(self, offsets=offsets)


def _offsets(loadings: Tensor, means: Tensor, members: Tensor) -> Tensor:
    return (loadings @ means.T).mul_(members).sum(1)
