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

# These two are judgements, which bound the time of a fit.
MAX_PATCHES_PER_FILTER = 128
CLUSTERING_ROUNDS = 10
# A CPU computes this many responses at a time, so that they stay in its last-level cache.
CPU_CHUNK_VALUES = 1_250_000
# Up to this many images, setting up a convolution on a CPU takes longer than running it.
MAX_IMAGES_BY_PRODUCT = 2


@dataclass(frozen=True)
class FilterPlan:
    """How to learn a `FilterBank`. Its numbers are relative, so they suit inputs of any scale."""

    count: int
    side: int
    centred: bool
    """Whether a patch's own mean is ignored, as brightness should be."""
    contrast_floor: float
    """Patches with less than this share of the mean energy are not raised to full contrast."""
    whitening_ridge: float
    """The whitening's regulariser, as a share of the patches' mean variance."""
    threshold: float
    """What a response must pass to be nonzero, in standard deviations."""


@dataclass(frozen=True)
class FilterBank:
    """Filters that are applied to each patch once it is scaled to unit contrast.

    A patch's energy is its squared norm, and its gain is the factor that scales it.
    """

    weights: Tensor
    """They are `[side, side, channels, count]`, with the centring and whitening folded in."""
    bias: Tensor
    centred: bool
    energy_floor: float

    @classmethod
    def fit(cls, maps: Tensor, plan: FilterPlan, generator: torch.Generator) -> Self:
        """Learn from `[rows, channels, height, width]`, which must not be flat throughout."""
        patches, energy_floor = _sample_patches(maps, plan, generator)
        mean = patches.mean(0)
        patches -= mean

        variances, axes = torch.linalg.eigh(patches.T.cov())
        whitening = axes * (variances + plan.whitening_ridge * variances.mean()).rsqrt()
        weights = whitening @ _cluster_directions(patches @ whitening, plan.count).T
        if plan.centred:
            weights -= weights.mean(0)
        weights /= (patches @ weights).std()
        bias = -(mean @ weights) - plan.threshold
        weights = weights.view(plan.side, plan.side, maps.shape[1], plan.count)
        return cls(weights, bias, plan.centred, energy_floor)

    def __call__(self, maps: Tensor, pooling: Pooling) -> Tensor:
        """Return the rectified and pooled responses, as `[rows, cells, cells, count]`."""
        if self.centred:
            # The filters ignore brightness, and without it the sums lose less to rounding.
            maps = maps - maps.mean((1, 2, 3), keepdim=True)
        if maps.shape[0] <= MAX_IMAGES_BY_PRODUCT and maps.is_cpu:
            return pooling(self._responses_by_product(maps))

        gains = self._energies(maps).add_(self.energy_floor).rsqrt_()[..., None]
        maps = maps.to(memory_format=torch.channels_last)
        filters = self.weights.permute(3, 2, 0, 1).to(memory_format=torch.channels_last)
        responses_per_image = gains[0].numel() * len(filters)
        chunk = chunk_size(max(CPU_CHUNK_VALUES // responses_per_image, 1), maps.device)
        pooled = []
        for chunk_maps, chunk_gains in zip(maps.split(chunk), gains.split(chunk), strict=True):
            responses = F.conv2d(chunk_maps, filters).movedim(1, 3)
            torch.addcmul(self.bias, responses, chunk_gains, out=responses)
            pooled.append(pooling(responses.relu_()))
        return torch.cat(pooled)

    def _responses_by_product(self, maps: Tensor) -> Tensor:
        """Compute the responses by one product with copied patches, in half as many operations."""
        side, _, _, count = self.weights.shape
        rows, _, height, width = maps.shape
        down = height - side + 1
        across = width - side + 1
        # Each column of `patches` is one patch, with its values in the order of the weights.
        windows = maps.unfold(2, down, 1).unfold(3, across, 1).permute(2, 3, 1, 0, 4, 5)
        patches = windows.reshape(-1, rows * down * across)
        deviations = patches - patches.mean(0) if self.centred else patches
        gains = deviations.square().sum(0).add_(self.energy_floor).rsqrt_()
        responses = torch.addmm(self.bias, (patches * gains).T, self.weights.view(-1, count))
        return responses.relu_().view(rows, down, across, count)

    def _energies(self, maps: Tensor) -> Tensor:
        """Return the energy of the patch at each position, as `[rows, down, across]`."""
        side, _, channels, _ = self.weights.shape

        def patch_sums(values: Tensor) -> Tensor:
            return values.sum(1).unfold(1, side, 1).sum(3).unfold(2, side, 1).sum(3)

        energies = patch_sums(maps.square())
        if self.centred:
            of_means = patch_sums(maps).square_() / (side * side * channels)
            energies.sub_(of_means).clamp_(min=0)
        return energies


def _sample_patches(
    maps: Tensor, plan: FilterPlan, generator: torch.Generator
) -> tuple[Tensor, float]:
    """Draw flattened patches at unit contrast, and return them with the energy floor."""
    windows = maps.unfold(2, plan.side, 1).unfold(3, plan.side, 1).movedim(1, 5)
    positions = windows.shape[:3]
    wanted = min(MAX_PATCHES_PER_FILTER * plan.count, 2 * positions.numel())
    wanted = max(wanted, plan.count)
    indices = [torch.randint(size, (2 * wanted,), generator=generator) for size in positions]
    patches = windows[*indices].flatten(1)
    if plan.centred:
        patches -= patches.mean(1, keepdim=True)

    energies = patches.square().sum(1)
    energy_floor = plan.contrast_floor * float(energies.mean())
    patches *= (energies + energy_floor).rsqrt()[:, None]
    # They are drawn by contrast, or a plain background would claim most of the filters.
    chosen = patches.norm(dim=1).multinomial(wanted, replacement=True, generator=generator)
    return patches[chosen], energy_floor


def _cluster_directions(points: Tensor, count: int) -> Tensor:
    """Run spherical k-means from the first points, and return `[count, width]` unit vectors."""
    directions = F.normalize(points[:count])
    for _ in range(CLUSTERING_ROUNDS):
        similarities, nearest = (points @ directions.T).max(1)
        # Adding to the old direction keeps a cluster that won no point where it was.
        directions = F.normalize(directions.index_add(0, nearest, points * similarities[:, None]))
    return directions
