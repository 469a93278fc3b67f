"""Reading a photo of any format and size as a JPEG or a PNG that the daemon takes."""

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
# A JPEG or a PNG within these limits is sent as it is.
MOST_PIXELS = 64_000_000
MOST_BYTES = 32 << 20
# Any other photo is sent as a PNG with at most this side, since no stem works on more.
SHRUNK_SIDE_PIXELS = 1024
# This is twice the largest photo that a phone takes. A progressive one needs 2 GB to decode.
MOST_JPEG_PIXELS = 400_000_000
# A HEIC file has one of these from its fifth byte on.
HEIC_BRANDS = (b"ftyphei", b"ftyphev", b"ftypmif1", b"ftypmsf1")

# HEIC is an extra, since the wheels of pillow-heif are under the GPL.
if has_extra("heic"):
    importlib.import_module("pillow_heif").register_heif_opener()
    FORMATS.append("HEIF")


def has_photo_suffix(path: Path | str) -> bool:
    return str(path).rstrip()[-5:].lower().endswith(SUFFIXES)


def is_photo(data: bytes) -> bool:
    """Say whether the first bytes are those of a photo in one of the `FORMATS`."""
    if _is_heic(data):
        return True
    Image.init()
    for name in FORMATS:
        _, accepts = Image.OPEN[name]
        if accepts and accepts(data[:16]):
            return True
    return False


def read_photo(file: Path | bytes) -> bytes:
    """Return a JPEG or a PNG that is known to decode, so that a bad file cannot fail a batch."""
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
            # Decoding at the smallest scale is enough to find damage.
            image.draft(None, (1, 1))
            image.load()
            file.seek(0)
            return file.read()
        image.draft(None, (SHRUNK_SIDE_PIXELS, SHRUNK_SIDE_PIXELS))
        return _shrunk(decoded(image, file))


def _shrunk(image: Image.Image) -> bytes:
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    # Resizing would wipe out the colours under an alpha that a careless writer left at 0.
    if image.mode == "RGBA" and not image.getchannel("A").getbbox():
        image = image.convert("RGB")
    image.thumbnail((SHRUNK_SIDE_PIXELS, SHRUNK_SIDE_PIXELS))
    png = io.BytesIO()
    image.save(png, "PNG", compress_level=1)
    return png.getvalue()
