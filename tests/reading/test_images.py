"""No conversion blanks an image, whether the daemon gets its file or the CLI converts it first."""

import io
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.inputs.pixels import from_file
from sedem_stream.ingest import photos

SQUARE = np.zeros((32, 32), bool)
SQUARE[8:24, 8:24] = True


def saved(values, kind="PNG", **options):
    file = io.BytesIO()
    Image.fromarray(values).save(file, kind, **options)
    return file.getvalue()


def deep_png(values):
    """Pillow cannot write 16 bits in several channels."""
    colour_type = {2: 4, 3: 2, 4: 6}[values.shape[2]]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)
    header = struct.pack(">IIBBBBB", 32, 32, 16, colour_type, 0, 0, 0)
    chunks = [b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def square(inside, outside, dtype):
    mask = SQUARE[..., None] if isinstance(inside, tuple) else SQUARE
    return np.where(mask, inside, outside).astype(dtype)


def with_hot_pixel():
    values = square(200, 30, np.uint16)
    values[0, 31] = 65535
    return values


def read(file, keeps_contrast=True):
    return from_file(photos.read_photo(file), (3, 32, 32), "", 1 << 26, keeps_contrast)[0].numpy()


FILES = {
    "dark": saved(square(200, 30, np.uint16)),
    "thermal": saved(square(29_300, 29_250, np.uint16)),
    "bright": saved(square(65_535, 65_500, np.uint16)),
    "hot pixel": saved(with_hot_pixel()),
    "dark colour": deep_png(square((200, 180, 160), (30, 20, 10), int)),
    "dark colour with alpha": deep_png(square((200, 180, 160, 65535), (30, 20, 10, 65535), int)),
    "dark grey with alpha": deep_png(square((200, 65535), (30, 65535), int)),
    "dark TIFF": saved(square(200, 30, ">u2"), "TIFF"),
    "floats": saved(square(0.002, -0.001, np.float32), "TIFF"),
    "integers": saved(square(900_000, 800_000, np.int32), "TIFF"),
    "white on nothing": saved(square((255, 255, 255, 255), (255, 255, 255, 0), np.uint8)),
    "white WebP": saved(square((250, 250, 250, 255), (0, 0, 0, 0), np.uint8), "WEBP"),
    "alpha left at 0": saved(square((200, 200, 200, 0), (30, 30, 30, 0), np.uint8)),
}


@pytest.mark.parametrize("name", FILES)
def test_a_light_square_stays_lighter_than_its_ground(name):
    pixels = read(FILES[name])
    assert pixels[:, SQUARE].mean() > pixels[:, ~SQUARE].mean() + 100


def test_an_image_that_uses_its_range_keeps_its_brightness():
    pixels = read(saved(square(60_000, 10_000, np.uint16)))
    assert np.unique(pixels).tolist() == [10_000 >> 8, 60_000 >> 8]


@pytest.mark.parametrize(("name", "level"), [("dark", 0), ("white on nothing", 255)])
def test_a_model_of_an_earlier_format_reads_images_as_it_always_did(name, level):
    assert (read(FILES[name], keeps_contrast=False) == level).all()


def test_a_jpeg_that_pillow_takes_for_a_bomb_is_decoded_at_a_fraction(monkeypatch):
    values = np.kron(square(200, 30, np.uint8), np.ones((32, 32), np.uint8))
    file = saved(values, "JPEG")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", values.size // 3)
    monkeypatch.setattr(photos, "MOST_PIXELS", values.size // 3)
    assert from_file(file, (3, 32, 32), "", values.size // 3)[0, 0, 16, 16] > 190
    assert photos.read_photo(file).startswith(b"\x89PNG")
    with pytest.raises(LimitExceeded, match="has 1048576 pixels"):
        from_file(file, (3, 32, 32), "", values.size // 5)
    with pytest.raises(LimitExceeded, match="has 1048576 pixels"):
        from_file(saved(values, "JPEG", progressive=True), (3, 32, 32), "", values.size // 3)


def test_heic_without_its_extra_is_refused_with_the_remedy(monkeypatch):
    file = saved(square(200, 30, np.uint8), "HEIF")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    assert photos.is_photo(file)
    with pytest.raises(InvalidInput, match=r"pip install '\.\[heic\]'"):
        photos.read_photo(file)
