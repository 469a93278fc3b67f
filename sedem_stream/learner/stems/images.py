"""What an image stem is, and how a name selects one."""

from dataclasses import dataclass
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import stored
from sedem_stream.learner.stems.patches import RECIPES
from sedem_stream.learner.stems.pretrained import Pretrained

Size = tuple[int, int]


class ImageStem(Protocol):
    def __call__(self, pixels: Tensor) -> Tensor:
        """Features `[rows, width]` of float images `[rows, channels, *working size]` on 0..255."""


class ImageRecipe(Protocol):
    def working_size(self, native: Size | None) -> Size:
        """The size at which the stem reads images of size `native`, or of any size for None."""

    def fit(self, pixels: Tensor, generator: torch.Generator) -> ImageStem:
        """A stem for the stream that begins with `pixels`."""


@stored
@dataclass(frozen=True)
class Pixels:
    """No stem at all, as in the paper: experts read the pixels. It is its own recipe."""

    def working_size(self, native: Size | None) -> Size:
        largest = 32  # CIFAR's, for which the paper's networks were sized.
        height, width = native or (largest, largest)
        return min(height, largest), min(width, largest)

    def fit(self, pixels: Tensor, generator: torch.Generator) -> ImageStem:
        return self

    def __call__(self, pixels: Tensor) -> Tensor:
        return pixels.flatten(1) / 255


def find_recipe(name: str) -> ImageRecipe:
    if name == "pixels":
        return Pixels()
    return RECIPES[name] if name in RECIPES else Pretrained(name)


def check_stem(settings: Settings, device: torch.device) -> None:
    """Load the stem's weights, if it has any, so that missing ones are refused up front."""
    if isinstance(recipe := find_recipe(settings.stem), Pretrained):
        recipe.check(device)


def resize(pixels: Tensor, size: Size) -> Tensor:
    if pixels.shape[2:] == size:
        return pixels
    return F.interpolate(pixels, size, mode="bilinear", antialias=True)
