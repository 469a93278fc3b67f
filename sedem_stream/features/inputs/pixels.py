"""Shrinking an image of any size and bit depth, in little more memory than decoding it takes."""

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
"""An image's channels, height and width."""
Crop = Callable[[slice, slice], NDArray[Any]]
"""Returns the given rows and columns of some images, as `[images, channels, height, width]`."""

FORMATS = ["JPEG", "PNG"]
WHITE = 255.0
BLACK = 0.0
# An image that spans fewer levels over white, an eighth of them, may show better over black.
FAINT_LEVELS = 32
# A JPEG that is decoded at half of each side or less may have this many times the limit's pixels.
DRAFT_ALLOWANCE = 4
# A side of twice this or more is first averaged down to about this, which no stem can tell.
REDUCED_SIDE = 1024
# While an image is averaged down, this many of its pixels are held as floats at a time.
TILE_PIXELS = 1 << 20

# A few kilobytes can decode to 256 MB. So from four million pixels up, a process decodes one photo
# at a time in each class of sizes. A class is the bit length of the number of pixels.
_DECODING_LOCKS = {bits: threading.Lock() for bits in range(23, 64)}


def from_file(
    file: bytes, shape: Shape, subject: str, max_pixels: int, keeps_contrast: bool = True
) -> Tensor:
    """Decode a JPEG or PNG file into upright uint8 `[1, *shape]`. A refusal names `subject`."""
    try:
        stream = io.BytesIO(file)
        image = open_image(stream, FORMATS)
        full_pixels = image.width * image.height
        # A JPEG can be decoded straight to a fraction of its size, many times faster.
        draft_side = 2 * max(shape)
        image.draft(None, (draft_side, draft_side))
        # A progressive one is held in memory at its full size all the same.
        held_pixels = full_pixels if image.info.get("progressive") else image.width * image.height
        allowance = DRAFT_ALLOWANCE if held_pixels < full_pixels else 1
        require_pixels(full_pixels, subject, allowance * max_pixels)

        lock = _DECODING_LOCKS.get(held_pixels.bit_length(), nullcontext())
        with lock, closing(image):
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
    """Measure an image by its header. Return 0 for a file that `from_file` will refuse."""
    try:
        return max(open_image(io.BytesIO(file), FORMATS).size)
    except Exception:
        return 0


def from_array(array: NDArray[Any], shape: Shape, keeps_contrast: bool) -> Tensor:
    """Convert `[images, channels, height, width]` into uint8 `[images, *shape]`."""
    if array.dtype == np.uint8 and array.shape[1:] == shape:
        return torch.from_numpy(array.copy())
    height, width = array.shape[2:]

    def crop(rows: slice, columns: slice) -> NDArray[Any]:
        return array[:, :, rows, columns]

    return _to_shape(crop, height, width, shape, keeps_contrast)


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

    return _to_shape(crop, image.height, image.width, shape, keeps_contrast)


def _to_shape(crop: Crop, height: int, width: int, shape: Shape, keeps_contrast: bool) -> Tensor:
    """Remove the images' transparency, and bring them to uint8 `[images, *shape]`."""
    channels = shape[0]

    def laid_over(background: float | None) -> Tensor:
        return resize(_reduce(crop, height, width, background), shape[1:])

    pixels = laid_over(WHITE)
    if keeps_contrast and _has_alpha(_corner(crop)):
        # A white drawing vanishes over white. One whose alpha is 0 throughout vanishes over black
        # too, and shows only when its alpha is ignored.
        for background in (BLACK, None):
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


def _reduce(crop: Crop, height: int, width: int, background: float | None) -> Tensor:
    """Return opaque float images. Large ones are averaged over blocks of pixels, tile by tile."""
    block_height = max(height // REDUCED_SIDE, 1)
    block_width = max(width // REDUCED_SIDE, 1)
    if block_height == block_width == 1:
        return _opaque(crop(slice(0, height), slice(0, width)), background)

    reduced_height = math.ceil(height / block_height)
    reduced_width = math.ceil(width / block_width)
    blocks_per_tile = math.ceil(TILE_PIXELS / (block_height * block_width))
    tile_width = block_width * min(reduced_width, blocks_per_tile)
    tile_height = block_height * math.ceil(TILE_PIXELS / (block_height * tile_width))

    def reduce_tile(top: int, left: int) -> Tensor:
        bottom = min(top + tile_height, height)
        right = min(left + tile_width, width)
        pixels = _opaque(crop(slice(top, bottom), slice(left, right)), background)
        block = (min(block_height, bottom - top), min(block_width, right - left))
        return F.avg_pool2d(pixels, block, ceil_mode=True)

    # It is filled in place: small results kept between large temporaries would fragment the heap.
    images, channels = _opaque(_corner(crop), background).shape[:2]
    reduced = torch.empty(images, channels, reduced_height, reduced_width, dtype=torch.float32)
    for top, left in product(range(0, height, tile_height), range(0, width, tile_width)):
        rows = slice(top // block_height, (top + tile_height) // block_height)
        columns = slice(left // block_width, (left + tile_width) // block_width)
        reduced[:, :, rows, columns] = reduce_tile(top, left)
    return reduced


def _opaque(array: NDArray[Any], background: float | None) -> Tensor:
    """Lay the images over a background, as floats on 0..255. With None, ignore their alpha."""
    pixels = torch.from_numpy(array.astype(np.float32, order="C"))
    if array.dtype.kind in "fb":
        pixels *= 255
    if not _has_alpha(array):
        return pixels
    colours = pixels[:, :-1]
    if background is None:
        return colours
    opacity = pixels[:, -1:] / 255
    return background - (background - colours) * opacity


def _corner(crop: Crop) -> NDArray[Any]:
    """Return each image's first pixel, which is enough to count the images and their channels."""
    return crop(slice(0, 1), slice(0, 1))


def _has_alpha(array: NDArray[Any]) -> bool:
    return array.shape[1] in (2, 4)
