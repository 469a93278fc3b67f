"""From an image of any size and depth to a small one, in little more memory than it takes."""

import io
import math
import threading
from collections.abc import Callable
from contextlib import closing, nullcontext
from itertools import product
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from sedem_stream.errors import InvalidInput, LimitExceeded, Refusal
from sedem_stream.features.stems.images import resize
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.reading.images import decoded, open_image, upright

Shape = tuple[int, int, int]
Crop = Callable[[slice, slice], NDArray[Any]]
"""Some rows and columns of some images, as `[images, channels, height, width]`."""

FORMATS = ["JPEG", "PNG"]
WHITE, BLACK = 255.0, 0.0
# An image that spans fewer levels over white, an eighth of them, may show better over black.
FAINT_LEVELS = 32
# A JPEG that is decoded at half of each side or less may have this many times the limit's pixels.
DRAFT_ALLOWANCE = 4
# A side of twice this or more is first averaged down to about this, which no stem can tell.
REDUCED_SIDE = 1024
# Pixels of one image that are floats at a time while it is reduced.
TILE_PIXELS = 1 << 20
# A few kilobytes can decode to 256 MB. So from four million pixels up, a process decodes one photo
# at a time of each size, to within a factor of two.
_DECODING = {bits: threading.Lock() for bits in range(23, 64)}


def from_file(
    file: bytes, shape: Shape, subject: str, max_pixels: int, keeps_contrast: bool = True
) -> Tensor:
    """uint8 `[1, *shape]`, upright, from a JPEG or PNG file."""
    try:
        stream = io.BytesIO(file)
        image = open_image(stream, FORMATS)
        whole = image.width * image.height
        # JPEG can decode straight to a fraction of its size, many times faster.
        image.draft(None, (2 * max(shape),) * 2)
        held = whole if image.info.get("progressive") else image.width * image.height
        require_pixels(whole, subject, max_pixels * (DRAFT_ALLOWANCE if held < whole else 1))
        with _DECODING.get(held.bit_length(), nullcontext()), closing(image):
            stop_if_abandoned()
            pixels = decoded(image, stream) if keeps_contrast else upright(image)
            return _from_image(pixels, shape, keeps_contrast)
    except (Refusal, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise LimitExceeded(f"{subject} has too many pixels to decode") from None
    except Exception:  # Pillow reports damaged files with many types of exception.
        raise InvalidInput(f"{subject} is not a readable JPEG or PNG image") from None


def longer_side(file: bytes) -> int:
    """Measure an image by its header. It is 0 for a file that `from_file` will refuse."""
    try:
        return max(open_image(io.BytesIO(file), FORMATS).size)
    except Exception:
        return 0


def from_array(array: NDArray[Any], shape: Shape, keeps_contrast: bool) -> Tensor:
    """uint8 `[images, *shape]`, from `[images, channels, height, width]`."""
    if array.dtype == np.uint8 and array.shape[1:] == shape:
        return torch.from_numpy(array.copy())
    height, width = array.shape[2:]

    def crop(rows: slice, columns: slice) -> NDArray[Any]:
        return array[:, :, rows, columns]

    return _fit(crop, height, width, shape, keeps_contrast)


def require_pixels(pixels: int, subject: str, max_pixels: int) -> None:
    if pixels > max_pixels:
        raise LimitExceeded(f"{subject} has {pixels} pixels; the limit is {max_pixels}")


def _from_image(image: Image.Image, shape: Shape, keeps_contrast: bool) -> Tensor:
    mode = "RGBA" if image.has_transparency_data else "RGB"

    def crop(rows: slice, columns: slice) -> NDArray[Any]:
        tile = image.crop((columns.start, rows.start, columns.stop, rows.stop))
        if tile.mode == "I;16":
            return np.asarray(tile)[None, None] >> 8
        return np.asarray(tile.convert(mode)).transpose(2, 0, 1)[None]

    return _fit(crop, image.height, image.width, shape, keeps_contrast)


def _fit(crop: Crop, height: int, width: int, shape: Shape, keeps_contrast: bool) -> Tensor:
    channels, *size = shape

    def laid_over(background: float | None) -> Tensor:
        return resize(_reduced(crop, height, width, background), (size[0], size[1]))

    pixels = laid_over(WHITE)
    has_alpha = crop(slice(0, 1), slice(0, 1)).shape[1] in (2, 4)
    # A white drawing vanishes over white, and one whose alpha is 0 throughout over any background.
    for background in (BLACK, None) if keeps_contrast and has_alpha else ():
        contrast = _contrast(pixels)
        if contrast.min() >= FAINT_LEVELS:
            break
        other = laid_over(background)
        is_better = (contrast < FAINT_LEVELS) & (_contrast(other) > 2 * contrast + 1)
        pixels = torch.where(is_better[:, None, None, None], other, pixels)
    if pixels.shape[1] != channels:
        pixels = pixels.mean(1, keepdim=True).expand(-1, channels, -1, -1)
    return pixels.round().clamp(0, 255).to(torch.uint8)


def _contrast(pixels: Tensor) -> Tensor:
    """Return the levels that each image spans, in the channel where it spans most."""
    return (pixels.amax((2, 3)) - pixels.amin((2, 3))).amax(1)


def _reduced(crop: Crop, height: int, width: int, background: float | None) -> Tensor:
    down, across = (max(side // REDUCED_SIDE, 1) for side in (height, width))
    if down == across == 1:
        return _opaque(crop(slice(0, height), slice(0, width)), background)
    tile_width = across * min(math.ceil(width / across), math.ceil(TILE_PIXELS / (down * across)))
    tile_height = down * math.ceil(TILE_PIXELS / (down * tile_width))

    def tile(top: int, left: int) -> Tensor:
        bottom, right = min(top + tile_height, height), min(left + tile_width, width)
        pixels = _opaque(crop(slice(top, bottom), slice(left, right)), background)
        cell = min(down, bottom - top), min(across, right - left)
        return F.avg_pool2d(pixels, cell, ceil_mode=True)

    # Filled in place: small results kept between large temporaries would fragment the heap.
    images, channels = _opaque(crop(slice(0, 1), slice(0, 1)), background).shape[:2]
    reduced = torch.empty(
        images, channels, math.ceil(height / down), math.ceil(width / across), dtype=torch.float32
    )
    for top, left in product(range(0, height, tile_height), range(0, width, tile_width)):
        rows = slice(top // down, (top + tile_height) // down)
        reduced[:, :, rows, left // across : (left + tile_width) // across] = tile(top, left)
    return reduced


def _opaque(array: NDArray[Any], background: float | None) -> Tensor:
    """Floats on 0..255. Transparent parts show the background, or with None their own colours."""
    pixels = torch.from_numpy(array.astype(np.float32, order="C"))
    if array.dtype.kind in "fb":
        pixels *= 255
    if pixels.shape[1] not in (2, 4):
        return pixels
    if background is None:
        return pixels[:, :-1]
    return background - (background - pixels[:, :-1]) * (pixels[:, -1:] / 255)
