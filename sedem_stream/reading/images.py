"""Decoding an image file upright, and reducing a deep one to 8 bits without losing its contrast."""

import sys
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, JpegImagePlugin

JPEG_SIGNATURE = b"\xff\xd8\xff"
# Pillow keeps these modes whole. Of 16-bit colour, it keeps only the high bytes.
DEEP_MODES = ("I", "F")
# A deep image that would span fewer of the 256 levels is stretched to span this many. It is half of
# them, so that an image that uses most of its range keeps its brightness.
FEWEST_LEVELS = 128
# This share of the values at each end, such as hot pixels, does not count towards the span.
OUTLIER_SHARE = 0.001
# The span is measured on about this many rows and as many columns.
SAMPLED_SIDE = 512

# The transposition that undoes each EXIF orientation.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
# For each raw mode in which Pillow unpacks the high bytes of 16-bit colour, the raw mode of the
# other byte order gives the low bytes.
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_LOW_BYTES = {
    f"{mode};16{order}": f"{mode};16{other}"
    for mode in ("RGB", "RGBA", "RGBX")
    for order, other in _OTHER_ORDER.items()
}
# Grey with alpha is read byte for byte instead, which puts its low byte in the second channel.
_GREY_ALPHA = "LA;16B"
_LOW_BYTES[_GREY_ALPHA] = "RGBA"


def open_image(file: IO[bytes], formats: list[str]) -> ImageFile.ImageFile:
    """Read an image's header alone. The caller must bound the size of a JPEG.

    Pillow refuses to open a phone's 200 megapixels, though it can decode them at an eighth of each
    side.
    """
    file.seek(0)
    is_jpeg = file.read(len(JPEG_SIGNATURE)) == JPEG_SIGNATURE
    file.seek(0)
    return JpegImagePlugin.JpegImageFile(file) if is_jpeg else Image.open(file, formats=formats)


def upright(image: Image.Image) -> Image.Image:
    """Turn an image as its EXIF orientation says.

    `ImageOps.exif_transpose` would also write the other tags again, and fails on a mistyped one.
    """
    image.load()  # Loading turns a TIFF, and drops its tag.
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def decoded(image: ImageFile.ImageFile, file: IO[bytes]) -> Image.Image:
    """Decode a newly opened image, upright and in 8 bits that keep its contrast."""
    raw_mode = _raw_mode(image.tile[0].args) if image.tile else ""
    turned = upright(image)
    if turned.mode.startswith(DEEP_MODES):
        return Image.fromarray(_in_eight_bits(np.asarray(turned)))
    if raw_mode not in _LOW_BYTES:
        return turned

    # Pillow has kept only the high bytes, so decode the file again for the low ones.
    pixels = np.array(turned)
    low_image = _open_with_raw_mode(file, str(image.format), _LOW_BYTES[raw_mode])
    low = np.asarray(upright(low_image))
    colours = pixels[..., :3].astype(np.uint16)
    colours <<= 8
    colours |= low[..., 1:2] if raw_mode == _GREY_ALPHA else low[..., :3]
    pixels[..., :3] = _in_eight_bits(colours)
    return Image.fromarray(pixels)


def _raw_mode(arguments: Any) -> str:
    """Return what Pillow calls the raw mode, from the arguments of a tile's decoder."""
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _open_with_raw_mode(file: IO[bytes], file_format: str, raw_mode: str) -> Image.Image:
    image = open_image(file, [file_format])
    for index, tile in enumerate(image.tile):
        arguments = (raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode
        image.tile[index] = tile._replace(args=arguments)
    return image


def _in_eight_bits(values: NDArray[Any]) -> NDArray[np.uint8]:
    """Map deep values linearly to 8 bits, with a gain that keeps their span visible."""
    low, high = _span(values)
    if values.dtype.itemsize > 2:
        # Floats and 32-bit integers have no range but that of their values.
        gain = 255 / (high - low or 1)
        darkest = 0.0
    else:
        gain = max(1 / 256, FEWEST_LEVELS / (high - low)) if high > low else 1 / 256
        darkest = min(low / 256, 256 - gain * (high - low))
    levels = np.empty(values.shape, np.uint8)
    # Convert a strip at a time, since all of a large image as floats would take a gigabyte.
    for top in range(0, len(values), SAMPLED_SIDE):
        strip = (values[top : top + SAMPLED_SIDE].astype(np.float64) - low) * gain + darkest
        levels[top : top + SAMPLED_SIDE] = np.nan_to_num(strip).clip(0, 255)
    return levels


def _span(values: NDArray[Any]) -> tuple[float, float]:
    """Return the lowest and the highest value in a sample of the pixels, less the outliers."""
    row_step, column_step = (max(side // SAMPLED_SIDE, 1) for side in values.shape[:2])
    sample = values[::row_step, ::column_step]
    sample = sample[np.isfinite(sample)].astype(np.float64)
    if not len(sample):
        return 0.0, 0.0
    low, high = np.quantile(sample, [OUTLIER_SHARE, 1 - OUTLIER_SHARE], method="nearest")
    if high > low:
        return float(low), float(high)
    # If the outliers are all that there is, as in a field of stars, they are the picture.
    return float(sample.min()), float(sample.max())
