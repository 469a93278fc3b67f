"""The layouts of images, which come as arrays or as JPEG and PNG files."""

import math
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sedem_client.batch import Array, Photos
from sedem_stream.device import CPU, to_device
from sedem_stream.errors import InvalidInput
from sedem_stream.features.inputs.layout import Layout, TensorSpec, require_range
from sedem_stream.features.inputs.pixels import (
    Shape,
    from_array,
    from_file,
    longer_side,
    require_pixels,
)
from sedem_stream.features.stems.encoder import FieldEncoder, Unchanged
from sedem_stream.features.stems.images import CPU_CHUNK_IMAGES, Resized, find_recipe, resize
from sedem_stream.features.stems.pretrained import PretrainedRecipe, PretrainedStem
from sedem_stream.settings import Settings

# An image is grey, grey with alpha, colour, or colour with alpha.
MAX_CHANNELS = 4
# An image with a longer side is a photo: `patches` would lose over three quarters of its pixels.
MAX_SMALL_SIDE = 64
# This many values are converted to float at a time, so that a large batch needs little memory.
CHUNK_VALUES = 1 << 20
# Float images that were resampled overshoot 0..1 a little.
FLOAT_OVERSHOOT = 0.01


@dataclass(frozen=True)
class ImageLayout(Layout):
    """Images that are read as pixels of one size, for a stem that is fitted on the first ones."""

    shape: Shape
    """The channels, height and width that are kept. They are at most the stem's working size."""
    native: Shape | None
    """The shape that arrays must have. It is None if the model began with files of any size."""
    _: KW_ONLY
    keeps_contrast: bool = False
    """Whether a dim 16-bit image is stretched, and a light one with alpha is laid over black."""
    accepted_kinds: ClassVar[tuple[str, ...]] = ("images", "flat images", "photos")
    bytes_per_value: ClassVar[int] = 1

    @classmethod
    def of(
        cls, field: Array | Photos, settings: Settings, device: torch.device = CPU
    ) -> "ImageLayout":
        """Make the layout from a model's first images. A column of gaps gives none."""
        recipe = find_recipe(settings, is_photo=_begins_with_photo(field))
        if isinstance(field, Photos):
            native = None
            size = recipe.working_size(None)
            shape = (3, *size)
        else:
            channels, height, width = _channels_first(field).shape[1:]
            native = (channels, height, width)
            size = recipe.working_size((height, width))
            colour_channels = 3 if channels >= 3 else 1
            shape = (colour_channels, min(height, size[0]), min(width, size[1]))
        keeps_contrast = settings.preprocessing == "full"
        if isinstance(recipe, PretrainedRecipe):
            stem = recipe.stem(device)
            return PretrainedLayout(shape, native, stem, size, keeps_contrast=keeps_contrast)
        return ImageLayout(shape, native, keeps_contrast=keeps_contrast)

    def __str__(self) -> str:
        return f"images of {_describe(self.native)}" if self.native else "images of any size"

    @property
    def kind(self) -> str:
        return "image" if self.native else "photo"

    @property
    def row_shape(self) -> tuple[int, ...]:
        """The shape of what `read` makes of one image."""
        return self.shape

    @property
    def values_per_row(self) -> int:
        return math.prod(self.shape)

    def specs(self, name: str) -> list[TensorSpec]:
        if self.native is None:
            return [TensorSpec(name, "BYTES")]
        channels, height, width = self.native
        return [TensorSpec(name, "UINT8", (height, width, channels))]

    def admit(self, field: Array | Photos, settings: Settings, *, may_grow: bool) -> Self:
        if isinstance(field, Array):
            shape = _channels_first(field).shape[1:]
            if self.native not in (None, shape):
                raise InvalidInput(f"the model takes {self}, not of {_describe(shape)}")
            require_pixels(math.prod(shape[1:]), "each image", settings.max_image_pixels)
        return self

    def read(self, field: Array | Photos, settings: Settings, first_row: int) -> Tensor:
        """Return the pixels, as uint8 `[rows, *shape]`."""
        if isinstance(field, Photos):
            max_pixels = settings.max_image_pixels
            images = [
                from_file(file, self.shape, f"row {row}", max_pixels, self.keeps_contrast)
                for row, file in enumerate(field.files, first_row)
            ]
            return torch.cat(images)
        array = _channels_first(field)
        _require_pixel_values(array, first_row)
        parts = [from_array(chunk, self.shape, self.keeps_contrast) for chunk in _chunks(array)]
        return torch.cat(parts)

    def fit_encoder(self, values: Tensor, settings: Settings) -> FieldEncoder:
        recipe = find_recipe(settings)
        size = recipe.working_size(self.native[1:] if self.native else None)
        generator = torch.Generator().manual_seed(settings.seed)
        stem = recipe.fit(resize(values.float(), size), generator)
        return FieldEncoder.fit(Resized(stem, size), values)


@dataclass(frozen=True)
class PretrainedLayout(ImageLayout):
    """Images that become a pretrained stem's features as soon as they are read."""

    stem: PretrainedStem
    size: tuple[int, int]
    """The height and width at which the stem reads images."""

    def __post_init__(self) -> None:
        # The network is converted as the model opens, so that no query has to wait for that.
        self.stem.prepare((self.shape[0], *self.size))

    @property
    def stem_key(self) -> str:
        key = f"{self.stem.key}, {_describe(self.shape)} at {self.size}"
        return f"{key}, in contrast" if self.keeps_contrast else key

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (self.stem.width,)

    def read(self, field: Array | Photos, settings: Settings, first_row: int) -> Tensor:
        """Return the stem's features, as float32 `[rows, width]`."""
        return self._features(field, settings, first_row, repeatably=False)

    def embed(self, field: Array | Photos, settings: Settings, first_row: int) -> Tensor:
        return self._features(field, settings, first_row, repeatably=True)

    def fit_encoder(self, values: Tensor, settings: Settings) -> FieldEncoder:
        return FieldEncoder.fit(Unchanged(), values)

    def _features(
        self, field: Array | Photos, settings: Settings, first_row: int, repeatably: bool
    ) -> Tensor:
        parts = []
        for start in range(0, len(field), CPU_CHUNK_IMAGES):
            chunk = field[start : start + CPU_CHUNK_IMAGES]
            pixels = super().read(chunk, settings, first_row + start)
            pixels = to_device(pixels, self.stem.digest.device).float()
            features = self.stem(resize(pixels, self.size), repeatably=repeatably)
            parts.append(features.cpu())
        return torch.cat(parts)


def _begins_with_photo(field: Array | Photos) -> bool:
    """Judge by the first image alone, so that the choice is the same in batches of any size."""
    if isinstance(field, Array):
        sides = _channels_first(field).shape[2:]
        # A strip, such as a row of sensors over time, is no photo however long it is.
        return max(sides) > MAX_SMALL_SIDE and min(sides) > MAX_SMALL_SIDE // 2
    return not field.files or longer_side(field.files[0]) > MAX_SMALL_SIDE


def _require_pixel_values(array: NDArray[Any], first_row: int) -> None:
    rule = "pixels are integers from 0 to 255, or floats from 0 to 1"
    if array.dtype.kind == "f":
        require_range(array, -FLOAT_OVERSHOOT, 1 + FLOAT_OVERSHOOT, rule, first_row)
    elif array.dtype != np.uint8:
        require_range(array, 0, 255, rule, first_row)


def _chunks(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    rows = max(1, min(CHUNK_VALUES // array[0].size, CPU_CHUNK_IMAGES))
    for start in range(0, len(array), rows):
        yield array[start : start + rows]


def _channels_first(field: Array) -> NDArray[Any]:
    """View the images as `[images, channels, height, width]`."""
    array = field.values
    if array.ndim == 3:
        return array[:, None]
    if array.shape[3] <= MAX_CHANNELS:
        return array.transpose(0, 3, 1, 2)
    if array.shape[1] <= MAX_CHANNELS:
        return array
    raise InvalidInput(f"{field} have no axis of 1 to {MAX_CHANNELS} channels")


def _describe(shape: tuple[int, ...]) -> str:
    channels, height, width = shape
    plural = "s" if channels > 1 else ""
    return f"{height}x{width} with {channels} channel{plural}"
