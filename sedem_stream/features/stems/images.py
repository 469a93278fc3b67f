"""How a name selects an image stem, and the size at which that stem reads images."""

from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.features.stems import Stem
from sedem_stream.features.stems.patches import RECIPES
from sedem_stream.features.stems.pretrained import Pretrained
from sedem_stream.settings import AUTO, AUTO_ACCURATE, Settings

Size = tuple[int, int]

# Images encoded at a time, on a CPU and on a GPU: it bounds a stem's working memory.
CHUNK, GPU_CHUNK = 64, 256


class ImageRecipe(Protocol):
    """How to make a stem of float images `[rows, channels, *working size]` on 0..255."""

    def working_size(self, native: Size | None) -> Size:
        """The size at which the stem reads images of size `native`, or of any size for None."""

    def fit(self, pixels: Tensor, generator: torch.Generator) -> Stem[Tensor]:
        """A stem for the stream that begins with `pixels`."""


@dataclass(frozen=True)
class Resized:
    """An image stem, behind the step that brings images to its working size."""

    stem: Stem[Tensor]
    size: Size

    def __call__(self, pixels: Tensor) -> Tensor:
        rows = pixels.shape[0]
        if rows > (chunk := CHUNK if pixels.is_cpu else GPU_CHUNK):
            return torch.cat([self(part) for part in pixels.split(chunk)])
        if not pixels.is_cpu:
            pixels = F.pad(pixels, (0, 0, 0, 0, 0, 0, 0, padded_size(rows) - rows))
        return self.stem(resize(pixels.float(), self.size))[:rows]


@dataclass(frozen=True)
class Pixels:
    """No stem at all, as in the paper: experts read the pixels. It is its own recipe."""

    def working_size(self, native: Size | None) -> Size:
        largest = 32  # CIFAR's, for which the paper's networks were sized.
        height, width = native or (largest, largest)
        return min(height, largest), min(width, largest)

    def fit(self, pixels: Tensor, generator: torch.Generator) -> "Pixels":
        return Pixels()

    def __call__(self, pixels: Tensor) -> Tensor:
        return pixels / 255


@dataclass(frozen=True)
class PixelsAt(Pixels):
    """The recipe for `pixels` at a resolution that is set."""

    side: int

    def working_size(self, native: Size | None) -> Size:
        return self.side, self.side


BUILT_IN: dict[str, ImageRecipe] = {**RECIPES, "pixels": Pixels()}
# What each automatic stem is for small images, and for photos.
AUTOMATIC = {AUTO: ("patches", "resnet18"), AUTO_ACCURATE: ("mirrored", "facebook/dinov2-small")}
# An image with a longer side is a photo: `patches` would lose over three quarters of its pixels.
SMALL_SIDE = 64


def find_recipe(settings: Settings, *, is_photo: bool = False) -> ImageRecipe:
    """`is_photo` matters to the automatic stems alone."""
    name = settings.stem
    if name in AUTOMATIC:
        name = AUTOMATIC[name][is_photo and settings.preprocessing == "full"]
    if name == "pixels" and settings.resolution:
        return PixelsAt(settings.resolution)
    return BUILT_IN.get(name) or Pretrained(name, settings.resolution)


def padded_size(rows: int) -> int:
    """A power of two, so that a GPU's stem meets a few shapes only, as CUDA graphs need."""
    return 1 << (rows - 1).bit_length()


def resize(pixels: Tensor, size: Size) -> Tensor:
    if pixels.shape[2:] == size:
        return pixels
    return F.interpolate(pixels, size, mode="bilinear", antialias=True)
