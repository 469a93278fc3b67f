"""An image stem with no pretraining: the stream's own first patches serve as filters.

Coates, Lee and Ng, "An Analysis of Single-Layer Networks in Unsupervised Feature Learning", 2011.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.state import stored

SIDE_RANGE = (8, 32)
PATCH_SIDE = 6
GRID_SIDE = 3
CONTRAST_FLOOR = 10.0
WHITENING_RIDGE = 0.1
THRESHOLD = 0.5


@stored
@dataclass(frozen=True)
class PatchStem:
    """Rectified filter responses, pooled over a grid."""

    filters: Tensor
    bias: Tensor
    pooling: Tensor

    def __call__(self, pixels: Tensor) -> Tensor:
        """Features [N, D] of images [N, C, H, W]."""
        pooled = []
        for image in pixels.split(1):
            response = torch.addmm(self.bias, _patches(image), self.filters)
            pooled.append(self.pooling @ response.clamp(min=THRESHOLD))
            pooled.append(self.pooling @ response.neg_().clamp_(min=THRESHOLD))
        return torch.stack(pooled).view(len(pixels), -1).sub_(THRESHOLD).relu_().sqrt_()


@dataclass(frozen=True)
class PatchRecipe:
    """How to fit a `PatchStem`."""

    filters: int
    mirror: bool = False

    def working_size(self, native: tuple[int, int] | None) -> tuple[int, int]:
        """The height and width at which the stem reads images of this size."""
        low, high = SIDE_RANGE
        height, width = native or (high, high)
        return min(max(height, low), high), min(max(width, low), high)

    def fit(self, pixels: Tensor, generator: torch.Generator) -> PatchStem:
        """Fit the stem to the stream's first images."""
        patches = _patches(pixels)
        drawn = torch.multinomial(
            patches.norm(dim=1).cpu() + 1e-6, 20_000, True, generator=generator
        )
        patches = patches[drawn]
        mean = patches.mean(0)
        variances, axes = torch.linalg.eigh(patches.T.cov())
        whiten = axes * (variances + WHITENING_RIDGE).rsqrt()
        filters = whiten @ F.normalize((patches[: self.filters] - mean) @ whiten).T
        rows, columns = (
            F.adaptive_avg_pool1d(torch.eye(side - PATCH_SIDE + 1), GRID_SIDE).T.contiguous()
            for side in pixels.shape[2:]
        )
        return PatchStem(filters, -mean @ filters, torch.kron(rows, columns).to(pixels.device))


def _patches(pixels: Tensor) -> Tensor:
    """Every patch, centred and scaled to unit contrast: [N * positions, C * side * side]."""
    windows = pixels.unfold(2, PATCH_SIDE, 1).unfold(3, PATCH_SIDE, 1)
    patches = windows.permute(0, 2, 3, 1, 4, 5).flatten(3).flatten(0, 2)
    patches = patches - patches.mean(1, keepdim=True)
    return patches.mul_(patches.square().mean(1, keepdim=True).add_(CONTRAST_FLOOR).rsqrt_())


RECIPES = {"patches": PatchRecipe(filters=128), "pyramid": PatchRecipe(filters=256)}
