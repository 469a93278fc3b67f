"""How a name selects an image stem, and the size at which that stem reads images."""

from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.features.stems import Stem
from sedem_stream.features.stems.patches import RECIPES
from sedem_stream.features.stems.pretrained import PretrainedRecipe
from sedem_stream.settings import AUTO, AUTO_ACCURATE, Settings

Size = tuple[int, int]
"""An image's height and width."""

# This many images are encoded at a time, which bounds a stem's working memory.
CPU_CHUNK_IMAGES = 64
GPU_CHUNK_IMAGES = 256
# The paper's networks were sized for CIFAR's images.
CIFAR_SIDE = 32


class ImageRecipe(Protocol):
    """How to make a stem for float images `[rows, channels, *working size]` on 0..255."""

    def working_size(self, native: Size | None) -> Size:
        """Return the size at which the stem reads images of size `native`, or None for any size."""

    def fit(self, pixels: Tensor, generator: torch.Generator) -> Stem[Tensor]:
        """Make the stem for a stream that begins with `pixels`."""


@dataclass(frozen=True)
class Resized:
    """An image stem, behind the step that brings images to its working size."""

    stem: Stem[Tensor]
    size: Size

    def __call__(self, pixels: Tensor) -> Tensor:
        rows = pixels.shape[0]
        chunk = CPU_CHUNK_IMAGES if pixels.is_cpu else GPU_CHUNK_IMAGES
        if rows > chunk:
            return torch.cat([self(part) for part in pixels.split(chunk)])
        if not pixels.is_cpu:
            blank_images = padded_size(rows) - rows
            pixels = F.pad(pixels, (0, 0, 0, 0, 0, 0, 0, blank_images))
        return self.stem(resize(pixels.float(), self.size))[:rows]


@dataclass(frozen=True)
class Pixels:
    """The stem that only scales pixels to 0..1, so that experts read them as in the paper."""

    def __call__(self, pixels: Tensor) -> Tensor:
        return pixels / 255


@dataclass(frozen=True)
class PixelsRecipe:
    resolution: int = 0
    """The side at which every image is read. With 0, an image is only shrunk to CIFAR's size."""

    def working_size(self, native: Size | None) -> Size:
        if self.resolution:
            return self.resolution, self.resolution
        height, width = native or (CIFAR_SIDE, CIFAR_SIDE)
        return min(height, CIFAR_SIDE), min(width, CIFAR_SIDE)

    def fit(self, pixels: Tensor, generator: torch.Generator) -> Pixels:
        return Pixels()


PIXELS = "pixels"
BUILT_IN = (*RECIPES, PIXELS)
# Each automatic name stands for one stem on small images, and for another on photos.
AUTOMATIC = {AUTO: ("patches", "resnet18"), AUTO_ACCURATE: ("mirrored", "facebook/dinov2-small")}


def find_recipe(settings: Settings, *, is_photo: bool = False) -> ImageRecipe:
    """Return the recipe for the settings' stem. `is_photo` matters only to an automatic name."""
    name = settings.stem
    if name in AUTOMATIC:
        for_small_images, for_photos = AUTOMATIC[name]
        name = for_photos if is_photo and settings.preprocessing == "full" else for_small_images
    if name == PIXELS:
        return PixelsRecipe(settings.resolution)
    if name in RECIPES:
        return RECIPES[name]
    return PretrainedRecipe(name, settings.resolution)


def padded_size(rows: int) -> int:
    """Round up to a power of two, so that a GPU plans its convolutions for only a few shapes."""
    return 1 << (rows - 1).bit_length()


def resize(pixels: Tensor, size: Size) -> Tensor:
    if pixels.shape[2:] == size:
        return pixels
    return F.interpolate(pixels, size, mode="bilinear", antialias=True)
