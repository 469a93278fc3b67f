"""Components' own directions, stacked so that one product scores many components."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.learner.device import Floats, Ids, to_device


@dataclass(frozen=True)
class Shape:
    loadings: Tensor
    """`[rank, width]`: orthogonal directions, each of length sqrt(1 - 1 / its variance)."""
    penalty: float
    """The sum of the logs of those variances."""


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

    @classmethod
    def of(cls, shapes: dict[int, Shape], means: Tensor) -> Self:
        loadings = [shape.loadings for shape in shapes.values()]
        ranks = np.array([len(each) for each in loadings])
        members = np.eye(len(ranks), dtype=np.float32).repeat(ranks, 0)
        return cls(
            np.array(list(shapes)),
            ranks,
            np.array([shape.penalty for shape in shapes.values()]),
            torch.cat(loadings),
            torch.cat([shape.loadings @ means[component] for component, shape in shapes.items()]),
            to_device(members, means.device),
        )

    @property
    def shapes(self) -> dict[int, Shape]:
        shapes = map(Shape, self.loadings.split(self.ranks.tolist()), self.penalties.tolist())
        return dict(zip(self.components.tolist(), shapes, strict=True))

    def explained(self, whitened: Tensor) -> Tensor:
        """`[rows, components]`: how much of a squared residual each one's loadings explain."""
        projected = torch.addmm(self.offsets, whitened, self.loadings.T, beta=-1)
        return projected.square_() @ self.members

    def centred_on(self, means: Tensor, moved: set[int]) -> Self:
        offsets, end = self.offsets.clone(), 0
        for component, rank in zip(self.components.tolist(), self.ranks.tolist(), strict=True):
            rows = slice(end, end := end + rank)
            if component in moved:
                torch.mv(self.loadings[rows], means[component], out=offsets[rows])
        return replace(self, offsets=offsets)
