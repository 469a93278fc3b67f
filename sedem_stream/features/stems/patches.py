"""An image stem with no pretraining: two layers of filters, learned from the first images."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import copied_to
from sedem_stream.features.stems.filters import FilterBank, FilterPlan
from sedem_stream.features.stems.pooling import Pooling, Projection

# Smaller images are enlarged, so that two layers of patches fit in them. Larger ones are shrunk.
MIN_SIDE = 16
MAX_SIDE = 32
# Random images join the stream's own, so that even blank ones yield useful filters.
RANDOM_IMAGES = 4
MIN_RANDOM_CONTRAST = 4.0
# These count the cells along a side of each pooling grid. The map is the second layer's input.
MAP_CELLS = 7
EDGE_CELLS = 3
PART_CELLS = 2

# Stored models depend on the values below.
# This keeps the square root from magnifying rounding errors near zero.
ROOT_OFFSET = 1e-3
# These bring each block to about the spread of the first layer's features.
PARTS_WEIGHT = 0.5
COLOUR_WEIGHT = 1 / 255
# It shares no factor with a filter count, so that each cell keeps the differences of other filters.
DIFFERENCE_STRIDE = 5


@dataclass(frozen=True)
class PatchStem:
    """Three blocks of features, each pooled over a coarse grid.

    The first layer's filters find edges, and the second layer's find parts that are made of edges.
    The third block is the mean colours.
    """

    edges: FilterBank
    to_map: Pooling
    edge_grid: Pooling
    to_parts: Projection
    parts: FilterBank
    part_grid: Pooling
    colour_grid: Pooling

    def __call__(self, pixels: Tensor) -> Tensor:
        """Encode images `[rows, channels, height, width]` as features `[rows, width]`."""
        edge_map = self.edges(pixels, self.to_map)
        edges = _root(self.edge_grid(edge_map))
        part_inputs = self.to_parts(_root(edge_map)).movedim(3, 1)
        parts = _root(self.parts(part_inputs, self.part_grid)) * PARTS_WEIGHT
        colours = self.colour_grid.down @ pixels @ self.colour_grid.across.T * COLOUR_WEIGHT
        return torch.cat([edges.flatten(1), parts.flatten(1), colours.flatten(1)], 1)


@dataclass(frozen=True)
class MirroredStem:
    """Sums the features of an image and its mirror image, so that one sample teaches both.

    A fifth of their differences are appended, to tell apart labels such as b and d.
    """

    stem: PatchStem

    def __call__(self, pixels: Tensor) -> Tensor:
        plain, mirrored = self.stem(torch.cat([pixels, pixels.flip(3)])).chunk(2)
        differences = (plain - mirrored)[:, ::DIFFERENCE_STRIDE]
        return torch.cat([plain + mirrored, differences], 1)


@dataclass(frozen=True)
class PatchRecipe:
    """The sizes of a patch stem, and how to fit one."""

    edges: FilterPlan
    parts: FilterPlan
    part_inputs: int
    """How many of the first layer's principal components the second layer reads."""
    mirrored: bool = False

    def working_size(self, native: tuple[int, int] | None) -> tuple[int, int]:
        height, width = native or (MAX_SIDE, MAX_SIDE)
        return min(max(height, MIN_SIDE), MAX_SIDE), min(max(width, MIN_SIDE), MAX_SIDE)

    def fit(self, pixels: Tensor, generator: torch.Generator) -> PatchStem | MirroredStem:
        """Fit the stem on the CPU, so that a seed gives the same one on every device."""
        images = _with_random_images(pixels.cpu(), generator)
        size = pixels.shape[2:]

        edges = FilterBank.fit(images, self.edges, generator)
        to_map = Pooling.over([side - self.edges.side + 1 for side in size], MAP_CELLS)
        edge_grid = Pooling.over([MAP_CELLS, MAP_CELLS], EDGE_CELLS)

        edge_map = _root(edges(images, to_map))
        to_parts = Projection.fit(edge_map, self.part_inputs)
        parts = FilterBank.fit(to_parts(edge_map).movedim(3, 1), self.parts, generator)
        part_side = MAP_CELLS - self.parts.side + 1
        part_grid = Pooling.over([part_side, part_side], PART_CELLS)

        colour_grid = Pooling.over(size, EDGE_CELLS)
        stem = PatchStem(edges, to_map, edge_grid, to_parts, parts, part_grid, colour_grid)
        stem = copied_to(pixels.device, stem)
        return MirroredStem(stem) if self.mirrored else stem


def _root(responses: Tensor) -> Tensor:
    """Take square roots, which make skewed responses suit a Gaussian selector."""
    return (responses + ROOT_OFFSET).sqrt_()


def _with_random_images(pixels: Tensor, generator: torch.Generator) -> Tensor:
    """Return the images that are not blank, followed by smooth noise of about their contrast."""
    channels, *size = pixels.shape[1:]
    octaves = []
    for side in (4, 8, 16):
        coarse = torch.randn(RANDOM_IMAGES, channels, side, side, generator=generator)
        octaves.append(F.interpolate(coarse, size, mode="bilinear"))
    contrasts = pixels.std((2, 3)).mean(1)
    noise = torch.stack(octaves).mean(0) * contrasts.mean().clamp(min=MIN_RANDOM_CONTRAST)
    return torch.cat([pixels[contrasts > 0], noise])


# The design was chosen by its accuracy on validation images.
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
