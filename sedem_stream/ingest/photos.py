"""A photo of any format and size, as one that the daemon takes."""

import importlib
import io
import warnings
from pathlib import Path
from typing import IO

from PIL import Image

from sedem_stream.errors import InvalidInput
from sedem_stream.extras import has_extra, require_extra
from sedem_stream.reading.images import decoded, open_image

SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp"),
    *(".gif", ".tif", ".tiff", ".heic", ".heif"),
)
FORMATS = ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF"]
# A photo past these, or in another format, is sent as a PNG of this side: no stem works on more.
MOST_PIXELS, MOST_BYTES, SHRUNK_SIDE = 64_000_000, 32 << 20, 1024
# Twice the largest photo that a phone takes. A progressive one of this size needs 2 GB to decode.
MOST_JPEG_PIXELS = 400_000_000
# A HEIC file has one of these from its fifth byte on.
HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")

# It is an extra, since its wheels are under the GPL.
if has_extra("heic"):
    importlib.import_module("pillow_heif").register_heif_opener()
    FORMATS.append("HEIF")


def has_photo_suffix(path: Path | str) -> bool:
    return str(path).rstrip()[-5:].lower().endswith(SUFFIXES)


def is_photo(data: bytes) -> bool:
    """By its first bytes alone."""
    if _is_heic(data):
        return True
    Image.init()
    return any((accepts := Image.OPEN[name][1]) and accepts(data[:16]) for name in FORMATS)


def read_photo(file: Path | bytes) -> bytes:
    """A JPEG or PNG that is known to decode, so that one bad file cannot fail a whole batch."""
    try:
        with io.BytesIO(file) if isinstance(file, bytes) else file.open("rb") as stream:
            return _sendable(stream)
    except InvalidInput:
        raise
    except Image.DecompressionBombError:
        raise InvalidInput("it has too many pixels to decode") from None
    except Exception as error:  # Pillow reports damaged files with many types of exception.
        raise InvalidInput(getattr(error, "strerror", None) or "not a readable image") from None


def _is_heic(data: bytes) -> bool:
    return data.startswith(HEIC_BRANDS, 4)


def _sendable(file: IO[bytes]) -> bytes:
    if _is_heic(file.read(16)):
        require_extra("heic", "HEIC")
    size = file.seek(0, io.SEEK_END)
    with warnings.catch_warnings(action="ignore"):
        image = open_image(file, FORMATS)
        pixels = image.width * image.height
        if pixels > MOST_JPEG_PIXELS:
            raise Image.DecompressionBombError
        if pixels <= MOST_PIXELS and size <= MOST_BYTES and image.format in ("JPEG", "PNG"):
            image.draft(None, (1, 1))
            image.load()
            file.seek(0)
            return file.read()
        image.draft(None, (SHRUNK_SIDE, SHRUNK_SIDE))
        return _shrunk(decoded(image, file))


def _shrunk(image: Image.Image) -> bytes:
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    # Resizing would wipe out the colours under an alpha that a careless writer left at 0.
    if image.mode == "RGBA" and not image.getchannel("A").getbbox():
        image = image.convert("RGB")
    image.thumbnail((SHRUNK_SIDE, SHRUNK_SIDE))
    png = io.BytesIO()
    image.save(png, "PNG", compress_level=1)
    return png.getvalue()
