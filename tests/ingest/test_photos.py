import io
import struct
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from sedem_stream.errors import InvalidInput
from sedem_stream.features.inputs.pixels import from_file
from sedem_stream.ingest.photos import read_photo
from tests.ingest.reading import read
from tests.photos import write_photos

# Orientation 6, alone and beside a resolution that is typed as text.
TURNED = struct.pack("<HHIHH", 274, 3, 1, 6, 0)
EXIF = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 1) + TURNED + bytes(4)
MISTYPED = EXIF[:14] + b"\2\0" + TURNED + struct.pack("<HHI4s", 282, 2, 3, b"72\0") + bytes(4)


@pytest.mark.parametrize(
    ("name", "exif"), [("a.HEIC", EXIF), ("a.tif", EXIF), ("a.webp", EXIF), ("a.webp", MISTYPED)]
)
def test_a_photo_of_another_format_is_sent_upright(tmp_path, name, exif):
    image = Image.new("RGB", (128, 64), "blue")
    image.paste("red", (0, 0, 64, 64))
    image.save(tmp_path / name, exif=exif)
    (data,), _, _ = read(tmp_path / name, "predict")
    sent = Image.open(io.BytesIO(data), formats=["PNG"])
    assert sent.size == (64, 128)
    assert not sent.getexif()
    assert sent.getpixel((32, 20)) == pytest.approx((255, 0, 0), abs=20)


def with_folders(root, folders):
    write_photos(root, folders.split(), 1)
    return root


@pytest.mark.parametrize(
    "folders",
    [
        "train/a train/b test",
        "train/a train/b test1 samples",
        "seg_train/a seg_test/a seg_pred",
        "train test",
        "photos/a photos/b",
    ],
)
def test_a_data_sets_parts_are_not_taken_for_labels(tmp_path, folders):
    with pytest.raises(InvalidInput, match="the labels would be"):
        read(with_folders(tmp_path, folders))


def test_the_refusal_points_at_the_training_part(tmp_path):
    with pytest.raises(InvalidInput, match=r"such as .*/train$"):
        read(with_folders(tmp_path, "test/a train/a val"))


@pytest.mark.parametrize(
    ("folders", "labels"),
    [
        ("train/steam train/diesel bus", {"train", "bus"}),
        ("train", {"train"}),
        ("valid invalid", {"valid", "invalid"}),
        ("train test_tube bus", {"train", "test_tube", "bus"}),
    ],
)
def test_a_label_may_be_called_like_a_part(tmp_path, folders, labels):
    assert set(read(with_folders(tmp_path, folders))[1]) == labels


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_blocks": 1}])
def test_a_damaged_jpeg_is_sent_only_if_the_daemon_can_decode_it(options):
    def passes(reader, *arguments):
        with suppress(InvalidInput):
            return reader(*arguments) is not None
        return False

    rng = np.random.default_rng(0)
    image = Image.fromarray(rng.integers(256, size=(40, 56, 3), dtype=np.uint8))
    image.save(file := io.BytesIO(), "JPEG", **options)
    whole, verdicts = file.getvalue(), set()
    assert read_photo(whole) == whole
    for at in range(0, len(whole), 47):
        for damage in (bytes(9), b"\xff\xc0", b"\xff\xd9", b"\xff\xda", None):
            data = whole[:at] + (damage + whole[at + len(damage) :] if damage else b"")
            verdicts.add(
                (passes(read_photo, data), passes(from_file, data, (3, 8, 8), "", 1 << 26))
            )
    assert verdicts == {(True, True), (False, False)}
