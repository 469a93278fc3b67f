"""The directions along which a component varies more than the pooled covariance allows for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, take, to_device


@dataclass(frozen=True)
class Loadings:
    """The low-rank part of one component's covariance, in whitened coordinates.

    The component has variance v > 1 along each of a few orthogonal directions, and 1 along all
    others. So its precision matrix is I - B'B, where each row of B is one of those directions,
    with length sqrt(1 - 1 / v).

    Attributes:
        matrix: B, `[rank, width]`.
        log_determinant: That of the component's covariance, which is the sum of log v.
        scatters: `[rank]`. The sum of the samples' squared residuals along each direction.
        samples: How many of the component's samples the directions were found from.
    """

    matrix: Tensor
    log_determinant: float
    scatters: Floats
    samples: int


@dataclass(frozen=True)
class LoadingsBlock:
    """The `Loadings` of several components, stacked so that one product scores them all.

    Attributes:
        components: `[components]`. Their ids.
        ranks: `[components]`. How many directions each has.
        penalties: `[components]`. Their log determinants.
        loadings: `[directions, width]`. Their matrices, one after another.
        offsets: `[directions]`. Each direction's product with its component's mean.
        members: `[directions, components]`. 1 where the direction is that component's, or else 0.
        scatters: `[directions]`, as in `Loadings`.
        samples: `[components]`, as in `Loadings`.
    """

    components: Ints
    ranks: Ints
    penalties: Floats
    loadings: Tensor
    offsets: Tensor
    members: Tensor
    scatters: Floats
    samples: Ints

    @classmethod
    def of(cls, by_component: dict[int, Loadings], means: Tensor) -> Self:
        """Stack some components' loadings. `means` has a row for every component of the model."""
        components = np.array(list(by_component))
        parts = by_component.values()
        ranks = np.array([part.matrix.shape[0] for part in parts])
        loadings = torch.cat([part.matrix for part in parts])
        one_hot = np.eye(len(ranks), dtype=np.float32)
        members = to_device(one_hot.repeat(ranks, 0), means.device)
        return cls(
            components=components,
            ranks=ranks,
            penalties=np.array([part.log_determinant for part in parts]),
            loadings=loadings,
            offsets=_offsets(loadings, take(means, components), members),
            members=members,
            scatters=np.concatenate([part.scatters for part in parts]),
            samples=np.array([part.samples for part in parts]),
        )

    @cached_property
    def by_component(self) -> dict[int, Loadings]:
        """Each component's own loadings, as views of the block's."""
        matrices = self.loadings.split(self.ranks.tolist())
        scatters = np.split(self.scatters, self.ranks.cumsum()[:-1])
        parts = map(Loadings, matrices, self.penalties.tolist(), scatters, self.samples.tolist())
        return dict(zip(self.components.tolist(), parts, strict=True))

    def explained(self, whitened: Tensor) -> Tensor:
        """Compute |B (x - mean)|² for each sample x and component, as `[samples, components]`."""
        projections = torch.addmm(self.offsets, whitened, self.loadings.T, beta=-1)
        return projections.square_() @ self.members

    def centred_on(self, means: Tensor, moved: Ints) -> Self:
        """Bring the offsets up to date, after the means of the components `moved` have changed."""
        indices = np.flatnonzero((self.components[:, None] == moved).any(1))
        if not len(indices):
            return self
        # One product serves the whole span from the first that has moved to the last.
        span = slice(indices[0], indices[-1] + 1)
        rows = slice(self.ranks[: span.start].sum(), self.ranks[: span.stop].sum())
        span_means = take(means, self.components[span])
        offsets = self.offsets.clone()
        offsets[rows] = _offsets(self.loadings[rows], span_means, self.members[rows, span])
        return replace(self, offsets=offsets)


def _offsets(loadings: Tensor, means: Tensor, members: Tensor) -> Tensor:
    """Compute each direction's product with the mean of its own component."""
    return (loadings @ means.T).mul_(members).sum(1)
