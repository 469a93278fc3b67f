"""A photo of any format and size, as one that the daemon takes."""

import io
import warnings
from pathlib import Path

from PIL import Image
from pillow_heif import register_heif_opener

from sedem_stream.errors import InvalidInput
from sedem_stream.upright import upright

SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp"),
    *(".gif", ".tif", ".tiff", ".heic", ".heif"),
)
FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "HEIF"]
# A photo past these, or in another format, is sent as a PNG of this side: no stem works on more.
MOST_PIXELS, MOST_BYTES, SHRUNK_SIDE = 64_000_000, 32 << 20, 1024

register_heif_opener()


def has_photo_suffix(path: Path | str) -> bool:
    return str(path).rstrip()[-5:].lower().endswith(SUFFIXES)


def is_photo(data: bytes) -> bool:
    """By its first bytes alone."""
    Image.init()
    return any((accepts := Image.OPEN[name][1]) and accepts(data[:16]) for name in FORMATS)


def read_photo(file: Path | bytes) -> bytes:
    """A JPEG or PNG that is known to decode, so that one bad file cannot fail a whole batch."""
    try:
        return _sendable(file)
    except InvalidInput:
        raise
    except Exception as error:  # Pillow reports damaged files with many types of exception.
        raise InvalidInput(getattr(error, "strerror", None) or "not a readable image") from None


def _sendable(file: Path | bytes) -> bytes:
    size = len(file) if isinstance(file, bytes) else file.stat().st_size
    origin = io.BytesIO(file) if isinstance(file, bytes) else file
    with warnings.catch_warnings(action="ignore"), Image.open(origin, formats=FORMATS) as image:
        if image.mode in ("F", "I"):
            # Pillow would clip them, mostly to all black or all white.
            raise InvalidInput("its pixels have no fixed range; save it with 8 or 16 bits")
        fits = image.width * image.height <= MOST_PIXELS and size <= MOST_BYTES
        if fits and image.format in ("JPEG", "MPO", "PNG"):
            image.draft(None, (1, 1))
            image.load()
            return file if isinstance(file, bytes) else file.read_bytes()
        image.draft(None, (SHRUNK_SIDE, SHRUNK_SIDE))
        turned = upright(image)
        if not turned.mode.startswith("I;16"):
            turned = turned.convert("RGBA" if turned.has_transparency_data else "RGB")
            turned.thumbnail((SHRUNK_SIDE, SHRUNK_SIDE))
        turned.save(png := io.BytesIO(), "PNG", compress_level=1)
        return png.getvalue()
