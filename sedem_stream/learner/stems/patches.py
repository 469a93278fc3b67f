"""An image stem with no pretraining: two layers of filters, learned from the first images."""

from dataclasses import dataclass
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.state import pack, stored, unpack
from sedem_stream.learner.stems.filters import FilterBank, FilterPlan
from sedem_stream.learner.stems.pooling import Pooling, Projection

SIDE_RANGE = (16, 32)
# Random images join the stream's own, so that even blank ones yield filters that can see.
RANDOM_IMAGES = 4
# Keeps the square root from magnifying rounding errors near zero.
ROOT_OFFSET = 1e-3
# Cells a side of the map between the layers.
MAP_SIDE = 7
# Beside the first layer's features. The selector's ridge shrinks the lighter ones more.
PARTS_WEIGHT = 0.5
COLOUR_WEIGHT = 1 / 255


@stored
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
        edge_map = self.edges(pixels, self.to_map)
        part_inputs = self.to_parts(_root(edge_map)).movedim(3, 1)
        blocks = (
            _root(self.edge_grid(edge_map)),
            _root(self.parts(part_inputs, self.part_grid)) * PARTS_WEIGHT,
            self.colour_grid.down @ pixels @ self.colour_grid.across.T * COLOUR_WEIGHT,
        )
        return torch.cat([block.flatten(1) for block in blocks], 1)


@dataclass(frozen=True)
class PatchRecipe:
    edges: FilterPlan
    parts: FilterPlan
    part_inputs: int
    edge_cells: int = 3
    part_cells: int = 2

    def working_size(self, native: tuple[int, int] | None) -> tuple[int, int]:
        low, high = SIDE_RANGE
        height, width = native or (high, high)
        return min(max(height, low), high), min(max(width, low), high)

    def fit(self, pixels: Tensor, generator: torch.Generator) -> PatchStem:
        """Fitted on the CPU, so that a seed gives the same stem on every device."""
        images = _with_random_images(pixels.cpu(), generator)
        edges = FilterBank.fit(images, self.edges, generator)
        to_map = Pooling.over([side - self.edges.side + 1 for side in pixels.shape[2:]], MAP_SIDE)
        edge_map = _root(edges(images, to_map))
        to_parts = Projection.fit(edge_map, self.part_inputs)
        parts = FilterBank.fit(to_parts(edge_map).movedim(3, 1), self.parts, generator)
        edge_grid = Pooling.over([MAP_SIDE] * 2, self.edge_cells)
        part_grid = Pooling.over([MAP_SIDE - self.parts.side + 1] * 2, self.part_cells)
        colour_grid = Pooling.over(pixels.shape[2:], self.edge_cells)
        stem = PatchStem(edges, to_map, edge_grid, to_parts, parts, part_grid, colour_grid)
        return cast(PatchStem, unpack(*pack(stem), pixels.device))


def _root(energies: Tensor) -> Tensor:
    """Evens out skewed energies, to suit a Gaussian selector."""
    return (energies + ROOT_OFFSET).sqrt_()


def _with_random_images(pixels: Tensor, generator: torch.Generator) -> Tensor:
    """Appends noise that is smooth at several scales, with the images' own contrast."""
    channels, *size = pixels.shape[1:]
    grains = [
        torch.randn(RANDOM_IMAGES, channels, side, side, generator=generator) for side in (4, 8, 16)
    ]
    noise = torch.stack([F.interpolate(grain, size, mode="bilinear") for grain in grains]).mean(0)
    contrast = pixels.std((2, 3)).mean().clamp(min=4)
    return torch.cat([pixels, noise * contrast])


RECIPES = {
    "patches": PatchRecipe(
        edges=FilterPlan(96, 5, True, contrast_floor=0.05, whitening_ridge=0.07, threshold=0.5),
        parts=FilterPlan(160, 2, False, contrast_floor=0.1, whitening_ridge=1.0, threshold=0.0),
        part_inputs=32,
    ),
    "pyramid": PatchRecipe(
        edges=FilterPlan(256, 5, True, contrast_floor=0.05, whitening_ridge=0.07, threshold=0.5),
        parts=FilterPlan(320, 2, False, contrast_floor=0.1, whitening_ridge=1.0, threshold=0.0),
        part_inputs=48,
    ),
}
