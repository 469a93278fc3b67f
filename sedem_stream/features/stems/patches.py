"""An image stem with no pretraining: two layers of filters, learned from the first images."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import copied_to
from sedem_stream.features.stems.filters import FilterBank, FilterPlan
from sedem_stream.features.stems.pooling import Pooling, Projection

# Smaller images are enlarged, so that two layers of patches fit in them.
SIDE_RANGE = (16, 32)
# Random images join the stream's own, so that even blank ones yield filters that can see.
RANDOM_IMAGES = 4
LEAST_CONTRAST = 4.0
# Cells a side of the map between the layers, of the grids over it, and of the second layer's grid.
MAP_CELLS, EDGE_CELLS, PART_CELLS = 7, 3, 2

# Stored models depend on the values below.
# Keeps the square root from magnifying rounding errors near zero.
ROOT_OFFSET = 1e-3
# These bring each block to about the spread of the first layer's features.
PARTS_WEIGHT = 0.5
COLOUR_WEIGHT = 1 / 255
# Shares no factor with a filter count, so that each cell keeps the differences of other filters.
DIFFERENCE_STRIDE = 5


@dataclass(frozen=True)
class PatchStem:
    """Edges, parts made of edges, and colours, each pooled over a coarse grid."""

    edges: FilterBank
    to_map: Pooling
    edge_grid: Pooling
    to_parts: Projection
    parts: FilterBank
    part_grid: Pooling
    colour_grid: Pooling

    def __call__(self, pixels: Tensor) -> Tensor:
        """Features `[rows, width]` of images `[rows, channels, height, width]`."""
        edge_map = self.edges(pixels, self.to_map)
        part_inputs = self.to_parts(_root(edge_map)).movedim(3, 1)
        blocks = (
            _root(self.edge_grid(edge_map)),
            _root(self.parts(part_inputs, self.part_grid)) * PARTS_WEIGHT,
            self.colour_grid.down @ pixels @ self.colour_grid.across.T * COLOUR_WEIGHT,
        )
        return torch.cat([block.flatten(1) for block in blocks], 1)


@dataclass(frozen=True)
class MirroredStem:
    """Sums the features of an image and its mirror image, so that one sample teaches both.

    Some of their differences follow the sums, for labels such as b and d.
    """

    stem: PatchStem

    def __call__(self, pixels: Tensor) -> Tensor:
        plain, mirrored = self.stem(torch.cat([pixels, pixels.flip(3)])).chunk(2)
        return torch.cat([plain + mirrored, (plain - mirrored)[:, ::DIFFERENCE_STRIDE]], 1)


@dataclass(frozen=True)
class PatchRecipe:
    edges: FilterPlan
    parts: FilterPlan
    part_inputs: int
    """Principal components of the first layer that the second reads."""
    mirrored: bool = False

    def working_size(self, native: tuple[int, int] | None) -> tuple[int, int]:
        low, high = SIDE_RANGE
        height, width = native or (high, high)
        return min(max(height, low), high), min(max(width, low), high)

    def fit(self, pixels: Tensor, generator: torch.Generator) -> PatchStem | MirroredStem:
        """Fitted on the CPU, so that a seed gives the same stem on every device."""
        images = _with_random_images(pixels.cpu(), generator)
        edges = FilterBank.fit(images, self.edges, generator)
        to_map = Pooling.over([side - self.edges.side + 1 for side in pixels.shape[2:]], MAP_CELLS)
        edge_map = _root(edges(images, to_map))
        to_parts = Projection.fit(edge_map, self.part_inputs)
        parts = FilterBank.fit(to_parts(edge_map).movedim(3, 1), self.parts, generator)
        edge_grid = Pooling.over([MAP_CELLS] * 2, EDGE_CELLS)
        part_grid = Pooling.over([MAP_CELLS - self.parts.side + 1] * 2, PART_CELLS)
        colour_grid = Pooling.over(pixels.shape[2:], EDGE_CELLS)
        stem = PatchStem(edges, to_map, edge_grid, to_parts, parts, part_grid, colour_grid)
        stem = copied_to(pixels.device, stem)
        return MirroredStem(stem) if self.mirrored else stem


def _root(energies: Tensor) -> Tensor:
    """Evens out skewed energies, to suit a Gaussian selector."""
    return (energies + ROOT_OFFSET).sqrt_()


def _with_random_images(pixels: Tensor, generator: torch.Generator) -> Tensor:
    """The images that are not blank, then smooth noise of about their contrast."""
    channels, *size = pixels.shape[1:]
    grains = [
        torch.randn(RANDOM_IMAGES, channels, side, side, generator=generator) for side in (4, 8, 16)
    ]
    noise = torch.stack([F.interpolate(grain, size, mode="bilinear") for grain in grains]).mean(0)
    contrasts = pixels.std((2, 3)).mean(1)
    return torch.cat([pixels[contrasts > 0], noise * contrasts.mean().clamp(min=LEAST_CONTRAST)])


_EDGES = FilterPlan(
    count=96, side=5, centred=True, contrast_floor=0.05, whitening_ridge=0.07, threshold=0.5
)
_PARTS = FilterPlan(
    count=160, side=2, centred=False, contrast_floor=0.1, whitening_ridge=1.0, threshold=0.0
)
RECIPES = {
    "patches": PatchRecipe(_EDGES, _PARTS, part_inputs=32),
    "mirrored": PatchRecipe(
        replace(_EDGES, count=144, side=4),
        replace(_PARTS, count=352),
        part_inputs=48,
        mirrored=True,
    ),
}
