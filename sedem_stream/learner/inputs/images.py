"""Images, as arrays or as JPEG and PNG files, brought to one size."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from sedem_client.batch import Array, Photos
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner.inputs.layout import TensorSpec, require_range
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.stems.encoder import FieldEncoder
from sedem_stream.learner.stems.images import Resized, find_recipe, resize

Shape = tuple[int, int, int]

# Grey, grey with alpha, colour, colour with alpha.
MAX_CHANNELS = 4
# Values converted to float at a time, so that a large batch needs little extra memory.
CHUNK_VALUES = 1 << 20
# Float images that were resampled overshoot 0..1 a little.
FLOAT_SLACK = 0.01


@dataclass(frozen=True)
class ImageLayout:
    shape: Shape
    """Channels, height and width as kept: at most the stem's working size."""
    native: Shape | None
    """What arrays must measure. None if the model began with files, which come in any size."""
    kinds: ClassVar[tuple[str, ...]] = ("images", "photos")
    columns = ()

    @classmethod
    def of(cls, field: Array | Photos, settings: Settings) -> Self:
        recipe = find_recipe(settings.stem)
        if isinstance(field, Photos):
            return cls((3, *recipe.working_size(None)), None)
        channels, height, width = _channels_first(field).shape[1:]
        rows, columns = recipe.working_size((height, width))
        shape = (3 if channels >= 3 else 1, min(height, rows), min(width, columns))
        return cls(shape, (channels, height, width))

    def __str__(self) -> str:
        return f"images of {_describe(self.native)}" if self.native else "images of any size"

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
            _require_pixels(math.prod(shape[1:]), "each image", settings)
        return self

    def read(self, field: Array | Photos, settings: Settings, first_row: int) -> Tensor:
        """uint8 `[rows, *shape]`."""
        if isinstance(field, Photos):
            files = enumerate(field.files, first_row)
            parts = (self._decode(file, f"row {row}", settings) for row, file in files)
            return torch.cat(list(map(self._fit, parts)))
        return torch.cat(list(map(self._fit, _checked_chunks(_channels_first(field), first_row))))

    def fit_encoder(self, values: Tensor, settings: Settings) -> FieldEncoder:
        recipe = find_recipe(settings.stem)
        size = recipe.working_size(self.native[1:] if self.native else None)
        generator = torch.Generator().manual_seed(settings.seed)
        stem = Resized(recipe.fit(resize(values.float(), size), generator), size)
        return FieldEncoder.fit(stem, values)

    def _decode(self, file: bytes, subject: str, settings: Settings) -> NDArray[Any]:
        """One upright image, `[1, channels, height, width]`."""
        try:
            image: Image.Image = Image.open(io.BytesIO(file), formats=["JPEG", "PNG"])
            _require_pixels(image.width * image.height, subject, settings)
            # JPEG can decode straight to a fraction of its size, many times faster.
            image.draft(None, (2 * max(self.shape),) * 2)
            image = ImageOps.exif_transpose(image)
            if image.mode == "I;16":
                deep: NDArray[np.uint16] = np.asarray(image)
                return deep[None, None] >> 8
            image = image.convert("RGBA" if image.has_transparency_data else "RGB")
        except LimitExceeded:
            raise
        except Image.DecompressionBombError:
            raise LimitExceeded(f"{subject} has too many pixels to decode") from None
        except Exception:  # Pillow reports damaged files with many types of exception.
            raise InvalidInput(f"{subject} is not a readable JPEG or PNG image") from None
        return np.asarray(image).transpose(2, 0, 1)[None]

    def _fit(self, array: NDArray[Any]) -> Tensor:
        if array.dtype == np.uint8 and array.shape[1:] == self.shape:
            return torch.from_numpy(array.copy())
        channels, height, width = self.shape
        pixels = torch.from_numpy(array.astype(np.float32, order="C"))
        if array.dtype.kind in "fb":
            pixels *= 255
        if pixels.shape[1] in (2, 4):
            # Transparent parts show white, as in a viewer, whatever colour hides under them.
            pixels = 255 - (255 - pixels[:, :-1]) * (pixels[:, -1:] / 255)
        pixels = resize(pixels, (height, width))
        if pixels.shape[1] != channels:
            pixels = pixels.mean(1, keepdim=True).expand(-1, channels, -1, -1)
        return pixels.round().clamp(0, 255).to(torch.uint8)


def _checked_chunks(array: NDArray[Any], first_row: int) -> Iterator[NDArray[Any]]:
    if array.dtype != np.uint8:
        low, high = (-FLOAT_SLACK, 1 + FLOAT_SLACK) if array.dtype.kind == "f" else (0, 255)
        rule = "pixels are integers from 0 to 255, or floats from 0 to 1"
        require_range(array, low, high, rule, first_row)
    rows = max(1, CHUNK_VALUES // array[0].size)
    return (array[at : at + rows] for at in range(0, len(array), rows))


def _channels_first(field: Array) -> NDArray[Any]:
    array = field.values
    if array.ndim == 3:
        return array[:, None]
    if array.shape[3] <= MAX_CHANNELS:
        return array.transpose(0, 3, 1, 2)
    if array.shape[1] <= MAX_CHANNELS:
        return array
    raise InvalidInput(f"{field} have no axis of 1 to {MAX_CHANNELS} channels")


def _require_pixels(pixels: int, subject: str, settings: Settings) -> None:
    if pixels > settings.max_image_pixels:
        raise LimitExceeded(
            f"{subject} has {pixels} pixels; the limit is {settings.max_image_pixels}"
        )


def _describe(shape: tuple[int, ...]) -> str:
    channels, height, width = shape
    return f"{height}x{width} with {channels} channel{'s' if channels > 1 else ''}"
