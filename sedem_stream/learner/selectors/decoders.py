"""The default selector's decoders, and their ELBO.

Each component is a VAE with a linear decoder: u ~ N(0, I) and h | u ~ N(mean + A u, covariance).
Its best encoder is linear too and the bound is tight (Tipping and Bishop, 1999; Lucas et al.,
2019), so in whitened coordinates, with r = h - mean, the ELBO less its constant is

    (|B r|² - |r|² - log det(I + A'A)) / 2

where B, the loadings, are A's directions, each scaled by sqrt(1 - 1 / its variance).
"""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.expert import Activations
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.selectors.centres import Centres
from sedem_stream.learner.selectors.covariance import whiten
from sedem_stream.learner.state import stored

# Components whose loadings share a matrix. A change copies one block; snapshots share the rest.
BLOCK = 16


@dataclass(frozen=True)
class Shape:
    """One component's own directions, `[rank, width]` and orthogonal, and their variances."""

    directions: Tensor
    variances: Tensor


@stored
@dataclass(frozen=True)
class Block:
    loadings: Tensor
    owners: Tensor
    """The component of each row of `loadings`."""
    log_variances: Tensor
    offsets: Tensor
    """Each loading's product with its component's mean."""

    def centred_on(self, means: Tensor, touched: list[int]) -> Self:
        products = self.loadings @ means[touched].T
        own = self.owners[:, None] == self.owners.new_tensor(touched)
        return replace(self, offsets=(products * own).sum(1).where(own.any(1), self.offsets))


@stored
@dataclass(frozen=True)
class Decoders:
    centres: Centres
    factor: Tensor | None = None
    blocks: dict[int, Block] = field(default_factory=dict)

    def score(self, samples: Activations, roster: Roster) -> Scores:
        whitened = whiten(samples.features, self.factor)
        closeness, recency = self.centres.closeness(whitened)
        gains = whitened.new_zeros(len(self.centres.counts), len(whitened))
        for block in self.blocks.values():
            projected = torch.addmm(block.offsets[:, None], block.loadings, whitened.T, beta=-1)
            gains.index_add_(0, block.owners, projected.square_() - block.log_variances[:, None])
        elbos = (closeness + gains.T / 2).masked_fill_(self._vacant, -math.inf)
        return Scores(elbos, recency, whitened)

    def novelty(self, label_elbos: Tensor) -> Tensor:
        """A strange sample is about as far from the second-best label as from the best."""
        best = -label_elbos.topk(min(2, label_elbos.shape[1])).values
        nearest = best[:, 0].clamp(min=1)
        rival = best[:, 1].clamp(min=1) if best.shape[1] > 1 else self.lone_rival(nearest)
        return nearest / rival

    def lone_rival(self, magnitudes: Tensor) -> Tensor:
        """Stands in for a second label while there is none: one unit further on each axis."""
        return magnitudes + self.centres.means.shape[1] / 2

    def unwhiten(self, rows: Tensor) -> Tensor:
        return rows if self.factor is None else rows @ self.factor.T

    def including(self, whitened: Tensor, components: Tensor) -> Self:
        centres, blocks = self.centres.including(whitened, components), dict(self.blocks)
        for index, touched in _by_block(components.unique().tolist()).items():
            if index in blocks:
                blocks[index] = blocks[index].centred_on(centres.means, touched)
        return replace(self, centres=centres, blocks=blocks)

    def reshaped(self, shapes: dict[int, Shape | None]) -> Self:
        """Give these components new directions, or none."""
        blocks = dict(self.blocks)
        for index, touched in _by_block(sorted(shapes)).items():
            parts = [self._block_of(c, shape) for c in touched if (shape := shapes[c])]
            if old := blocks.pop(index, None):
                kept = ~torch.isin(old.owners, old.owners.new_tensor(touched))
                parts.append([part[kept] for part in vars(old).values()])
            if parts:
                blocks[index] = Block(*map(torch.cat, zip(*parts, strict=True)))
        return replace(self, blocks=blocks)

    def _block_of(self, component: int, shape: Shape) -> list[Tensor]:
        loadings = F.normalize(shape.directions) * (1 - 1 / shape.variances).sqrt()[:, None]
        owners = torch.full_like(shape.variances, component, dtype=torch.int64)
        return [loadings, owners, shape.variances.log(), loadings @ self.centres.means[component]]

    @cached_property
    def _vacant(self) -> Tensor:
        return self.centres.counts == 0


def _by_block(components: list[int]) -> dict[int, list[int]]:
    return {index: list(group) for index, group in groupby(components, lambda c: c // BLOCK)}
