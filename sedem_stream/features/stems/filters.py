"""A layer of convolution filters, learned without labels by clustering whitened patches.

Coates and Ng, "Learning Feature Representations with K-means", 2012.
"""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import chunk_size
from sedem_stream.features.stems.pooling import Pooling

# The most patches drawn for each filter to be learned.
PATCHES_PER_FILTER = 128
CLUSTERING_ROUNDS = 10
# Responses computed at a time on a CPU, so that they stay in its cache.
CPU_CHUNK_VALUES = 1_250_000
# Up to this many images, setting up a convolution on a CPU takes longer than running it.
FEW_IMAGES = 2


@dataclass(frozen=True)
class FilterPlan:
    """How to learn a `FilterBank`. Its numbers are relative, so the input's scale is free."""

    count: int
    side: int
    centred: bool
    """Whether a patch's own mean is ignored, as brightness should be."""
    contrast_floor: float
    """Patches with less than this share of the mean energy are not raised to full contrast."""
    whitening_ridge: float
    """As a share of the patches' mean variance."""
    threshold: float
    """What a response must pass, in standard deviations."""


@dataclass(frozen=True)
class FilterBank:
    weights: Tensor
    """`[side, side, channels, count]`, with the centring and whitening folded in."""
    bias: Tensor
    centred: bool
    energy_floor: float

    @classmethod
    def fit(cls, maps: Tensor, plan: FilterPlan, generator: torch.Generator) -> Self:
        """Learn from `[rows, channels, height, width]`, which must not be flat throughout."""
        windows = maps.unfold(2, plan.side, 1).unfold(3, plan.side, 1).movedim(1, 5)
        wanted = min(PATCHES_PER_FILTER * plan.count, 2 * windows.shape[:3].numel())
        wanted = max(wanted, plan.count)
        places = [torch.randint(n, (2 * wanted,), generator=generator) for n in windows.shape[:3]]
        patches = windows[*places].flatten(1)
        if plan.centred:
            patches -= patches.mean(1, keepdim=True)
        energy = patches.square().sum(1)
        floor = plan.contrast_floor * float(energy.mean())
        patches *= (energy + floor).rsqrt()[:, None]
        # Drawn by contrast, or a plain background would claim most of the filters.
        patches = patches[patches.norm(dim=1).multinomial(wanted, True, generator=generator)]

        mean = patches.mean(0)
        patches -= mean
        variances, axes = torch.linalg.eigh(patches.T.cov())
        whiten = axes * (variances + plan.whitening_ridge * variances.mean()).rsqrt()
        weights = whiten @ _cluster_directions(patches @ whiten, plan.count).T
        if plan.centred:
            weights -= weights.mean(0)
        weights /= (patches @ weights).std()
        bias = -(mean @ weights) - plan.threshold
        return cls(weights.view(*windows.shape[3:], -1), bias, plan.centred, floor)

    def __call__(self, maps: Tensor, pooling: Pooling) -> Tensor:
        """Pooled, rectified responses at unit contrast: `[rows, cells, cells, count]`."""
        if self.centred:
            # The filters ignore brightness, and without it the sums lose less to rounding.
            maps = maps - maps.mean((1, 2, 3), keepdim=True)
        if maps.shape[0] <= FEW_IMAGES and maps.is_cpu:
            return pooling(self._by_product(maps))
        gains = self._energies(maps).add_(self.energy_floor).rsqrt_()[..., None]
        maps, filters = (
            each.to(memory_format=torch.channels_last)
            for each in (maps, self.weights.permute(3, 2, 0, 1))
        )
        values = gains[0].numel() * len(filters)
        chunk, pooled = chunk_size(max(CPU_CHUNK_VALUES // values, 1), maps.device), []
        for part, own_gains in zip(maps.split(chunk), gains.split(chunk), strict=True):
            responses = F.conv2d(part, filters).movedim(1, 3)
            torch.addcmul(self.bias, responses, own_gains, out=responses)
            pooled.append(pooling(responses.relu_()))
        return torch.cat(pooled)

    def _by_product(self, maps: Tensor) -> Tensor:
        """Give the same responses by one product with the patches, in half as many operations."""
        side, _, _, count = self.weights.shape
        rows, _, height, width = maps.shape
        down, across = height - side + 1, width - side + 1
        windows = maps.unfold(2, down, 1).unfold(3, across, 1).permute(2, 3, 1, 0, 4, 5)
        patches = windows.reshape(-1, rows * down * across)
        departures = patches - patches.mean(0) if self.centred else patches
        gains = departures.square().sum(0).add_(self.energy_floor).rsqrt_()
        responses = torch.addmm(self.bias, (patches * gains).T, self.weights.view(-1, count))
        return responses.relu_().view(rows, down, across, count)

    def _energies(self, maps: Tensor) -> Tensor:
        """`[rows, down, across]`: each patch's squared length, once it is centred."""
        side, _, channels, _ = self.weights.shape

        def totals(values: Tensor) -> Tensor:
            return values.sum(1).unfold(1, side, 1).sum(3).unfold(2, side, 1).sum(3)

        energies = totals(maps.square())
        if self.centred:
            energies.sub_(totals(maps).square_() / (side * side * channels)).clamp_(min=0)
        return energies


def _cluster_directions(points: Tensor, count: int) -> Tensor:
    """Spherical k-means, started from the first points: `[count, width]` of unit length."""
    directions = F.normalize(points[:count])
    for _ in range(CLUSTERING_ROUNDS):
        likeness, nearest = (points @ directions.T).max(1)
        # Adding to the old direction keeps a cluster that won no point where it was.
        directions = F.normalize(directions.index_add(0, nearest, points * likeness[:, None]))
    return directions
