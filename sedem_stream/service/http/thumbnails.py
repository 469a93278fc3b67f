"""Small JPEG files of stored photos and images, so that a page of them is light."""

import io
from typing import Any

from numpy.typing import NDArray
from PIL import ExifTags, Image

from sedem_client.batch import Array, Photos
from sedem_stream.errors import Refusal
from sedem_stream.features.inputs.images import MAX_CHANNELS, ImageLayout
from sedem_stream.settings import Settings

# The orientations that swap a photo's height and width.
_SIDEWAYS = (5, 6, 7, 8)


def thumbnail(picture: bytes | NDArray[Any], side: int) -> bytes:
    """Read as a model reads it: upright, opaque and in bounded memory. Empty if it cannot be."""
    field = Photos([picture]) if isinstance(picture, bytes) else Array(picture[None])
    try:
        height, width = _size(picture)
        scale = min(1, side / max(height, width))
        shape = 3, max(1, round(height * scale)), max(1, round(width * scale))
        pixels = ImageLayout(shape, None).read(field, Settings(), 0)[0]
    except (
        Refusal,
        OSError,
    ):  # Such as a row's missing photo. One must not keep its page from showing.
        return b""
    Image.fromarray(pixels.permute(1, 2, 0).numpy()).save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


def _size(picture: bytes | NDArray[Any]) -> tuple[int, ...]:
    if not isinstance(picture, bytes):
        has_channels_first = picture.ndim == 3 and picture.shape[2] > MAX_CHANNELS
        return picture.shape[1:] if has_channels_first else picture.shape[:2]
    with Image.open(io.BytesIO(picture), formats=["JPEG", "PNG"]) as image:
        # A PNG's own method would decode the image, to look for tags after it.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        return image.size if orientation in _SIDEWAYS else image.size[::-1]
