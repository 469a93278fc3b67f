"""Small JPEG files of stored photos and images, so that a page of them is light."""

import io
from typing import Any

from numpy.typing import NDArray
from PIL import ExifTags, Image

from sedem_client.batch import Array, Photos
from sedem_stream.errors import Refusal
from sedem_stream.features.inputs.images import MAX_CHANNELS, ImageLayout
from sedem_stream.settings import Settings

JPEG_QUALITY = 85
# The EXIF orientations that swap a photo's height and width.
_SIDEWAYS = (5, 6, 7, 8)


def thumbnail(picture: bytes | NDArray[Any], side: int) -> bytes:
    """Return a JPEG of at most `side` pixels a side, or no bytes if the picture is unreadable.

    The picture is read as a model reads it: upright, opaque and in bounded memory.
    """
    field = Photos([picture]) if isinstance(picture, bytes) else Array(picture[None])
    try:
        height, width = _height_and_width(picture)
        scale = min(1, side / max(height, width))
        shape = 3, max(1, round(height * scale)), max(1, round(width * scale))
        pixels = ImageLayout(shape, None).read(field, Settings(), 0)[0]
    except (Refusal, OSError):
        # One bad picture, such as a row's missing photo, must not keep a whole page from showing.
        return b""
    file = io.BytesIO()
    image = Image.fromarray(pixels.permute(1, 2, 0).numpy())
    image.save(file, "JPEG", quality=JPEG_QUALITY)
    return file.getvalue()


def _height_and_width(picture: bytes | NDArray[Any]) -> tuple[int, ...]:
    if not isinstance(picture, bytes):
        has_channels_first = picture.ndim == 3 and picture.shape[2] > MAX_CHANNELS
        return picture.shape[1:] if has_channels_first else picture.shape[:2]
    with Image.open(io.BytesIO(picture), formats=["JPEG", "PNG"]) as image:
        # A PNG's own method would decode the image, to look for tags after it.
        orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        return image.size if orientation in _SIDEWAYS else image.size[::-1]
