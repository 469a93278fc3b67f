"""Images, as arrays or as JPEG and PNG files, brought to one size."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner.inputs.arrays import require_batch_size, require_range
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import stored
from sedem_stream.learner.stems.images import find_recipe, resize

Shape = tuple[int, int, int]

# Grey, grey with alpha, colour, colour with alpha.
MAX_CHANNELS = 4
# Values converted to float at a time, so that a large batch needs little extra memory.
CHUNK_VALUES = 1 << 20
# Float images that were resampled overshoot 0..1 a little.
FLOAT_SLACK = 0.01


@stored
@dataclass(frozen=True)
class ImageLayout:
    """Both readers return uint8 `[rows, *shape]`."""

    shape: Shape
    """Channels, height and width as kept: at most the stem's working size."""
    native: Shape | None
    """What arrays must measure. None if the model began with files, which come in any size."""

    @classmethod
    def of(cls, array: NDArray[Any], settings: Settings) -> Self:
        channels, height, width = _channels_first(array).shape[1:]
        rows, columns = find_recipe(settings.stem).working_size((height, width))
        shape = (3 if channels >= 3 else 1, min(height, rows), min(width, columns))
        return cls(shape, (channels, height, width))

    @classmethod
    def for_photos(cls, settings: Settings) -> Self:
        return cls((3, *find_recipe(settings.stem).working_size(None)), None)

    def __str__(self) -> str:
        return f"images of {_describe(self.native)}" if self.native else "images of any size"

    def read(self, array: NDArray[Any], settings: Settings) -> Tensor:
        array = _channels_first(array)
        if self.native not in (None, array.shape[1:]):
            raise InvalidInput(f"the model takes {self}, not of {_describe(array.shape[1:])}")
        _require_pixels(math.prod(array.shape[2:]), "each image", settings)
        require_batch_size(len(array) * math.prod(self.shape), settings)
        if array.dtype == np.uint8 and array.shape[1:] == self.shape:
            return torch.from_numpy(array.copy())
        rule = "pixels are integers from 0 to 255, or floats from 0 to 1"
        if array.dtype.kind == "f":
            require_range(array, -FLOAT_SLACK, 1 + FLOAT_SLACK, rule)
        else:
            require_range(array, 0, 255, rule)
        rows = max(1, CHUNK_VALUES // array[0].size)
        return torch.cat([self._fit(array[at : at + rows]) for at in range(0, len(array), rows)])

    def decode(self, files: Sequence[object], settings: Settings) -> Tensor:
        require_batch_size(len(files) * math.prod(self.shape), settings)
        photos = (self._open(file, f"row {row}", settings) for row, file in enumerate(files))
        return torch.cat([self._fit(photo) for photo in photos])

    def _open(self, file: object, subject: str, settings: Settings) -> NDArray[Any]:
        """One upright image, `[1, channels, height, width]`."""
        if not isinstance(file, bytes | bytearray):
            raise InvalidInput(f"{subject} is a {type(file).__name__} among encoded images")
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


def _channels_first(array: NDArray[Any]) -> NDArray[Any]:
    if array.ndim == 3:
        return array[:, None]
    if array.shape[3] <= MAX_CHANNELS:
        return array.transpose(0, 3, 1, 2)
    if array.shape[1] <= MAX_CHANNELS:
        return array
    raise InvalidInput(
        f"images of shape {list(array.shape[1:])} have no axis of 1 to {MAX_CHANNELS} channels"
    )


def _require_pixels(pixels: int, subject: str, settings: Settings) -> None:
    if pixels > settings.max_image_pixels:
        raise LimitExceeded(
            f"{subject} has {pixels} pixels; the limit is {settings.max_image_pixels}"
        )


def _describe(shape: tuple[int, ...]) -> str:
    channels, height, width = shape
    return f"{height}x{width} with {channels} channel{'s' if channels > 1 else ''}"
