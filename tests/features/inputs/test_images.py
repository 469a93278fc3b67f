import io
import struct

import numpy as np
import pytest
import torch
from PIL import Image

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.inputs import Schema, pixels, read_batch
from sedem_stream.features.stems.images import AUTOMATIC, resize
from sedem_stream.learner import preset
from tests.learner.teaching import pictures

X = pictures([0, 1], 3)[0]


def read(x, like=None, **overrides):
    settings = preset(**overrides)
    batch = read_batch(x, settings)
    schema = Schema.of(batch if like is None else read_batch(like, settings), settings)
    return schema.admit(batch, settings, may_grow=True).read(batch, settings)["input"]


def png(values):
    file = io.BytesIO()
    Image.fromarray(values).save(file, "PNG")
    return file.getvalue()


@pytest.mark.parametrize(
    "form",
    [X / 255, X.astype(np.int64), X.transpose(0, 3, 1, 2), X.tolist(), [png(each) for each in X]],
    ids=["floats", "int64", "channels first", "lists", "files"],
)
def test_every_form_of_an_image_reads_the_same(form):
    assert read(form, like=X).equal(read(X))


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (X.astype(float), "row 0 holds .*floats from 0 to 1"),
        (-X.astype(int), "row 0 holds -"),
        (X[:, :8], "takes images of 12x12 with 3 channels, not of 8x12"),
        (np.zeros((1, 9, 9, 9)), "no axis of 1 to 4 channels"),
        ([png(X[0]), png(X[1])[:60]], "row 1 is not a readable JPEG or PNG"),
        ([png(X[0]), 7], "row 1 is a int among encoded images"),
    ],
)
def test_a_bad_image_is_refused_by_cause(x, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(x, like=X)


def test_images_past_the_limits_are_refused():
    with pytest.raises(LimitExceeded, match="row 0 has 144 pixels; the limit is 100"):
        read([png(X[0])], max_image_pixels=100)
    with pytest.raises(LimitExceeded, match="fewer rows"):
        read(X, max_batch_values=1000)


@pytest.mark.parametrize("size", [(2500, 3100), (3, 70_001), (70_001, 3)])
def test_a_large_image_is_reduced_in_tiles_to_what_resizing_it_whole_gives(size, monkeypatch):
    down, across = np.meshgrid(*(np.linspace(0, 9, side) for side in size), indexing="ij")
    image = (128 + 100 * np.sin(down) * np.cos(across)).astype(np.uint8)
    whole = resize(torch.tensor(image).float()[None, None], (32, 32))
    floats, opaque = [], pixels._opaque
    monkeypatch.setattr(pixels, "TILE_PIXELS", 50_000)
    monkeypatch.setattr(pixels, "_opaque", lambda a, b: floats.append(a[0, 0].size) or opaque(a, b))
    for form in ([png(image)], image[None]):
        assert (read(form, like=[png(X[0])]) - whole).abs().max() < 2
    assert max(floats) < 100_000


def test_a_photo_with_a_mistyped_exif_tag_is_still_turned_upright():
    orientation, resolution_as_text = (274, 3, 1, b"\6\0\0\0"), (282, 2, 3, b"72\0\0")
    tags = b"".join(struct.pack("<HHI4s", *tag) for tag in (orientation, resolution_as_text))
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    Image.fromarray(np.rot90(X[0])).save(file := io.BytesIO(), "PNG", exif=exif)
    assert read([file.getvalue()], like=X).equal(read(X[:1]))


@pytest.mark.parametrize(
    ("shape", "as_file", "is_photo"),
    [
        ((64, 64), False, False),
        ((64, 64), True, False),
        ((8, 500), False, False),
        ((96, 96), False, True),
        ((48, 96), True, True),
    ],
)
def test_only_photos_get_a_pretrained_stem_by_default(
    monkeypatch, save_backbone, shape, as_file, is_photo
):
    monkeypatch.setitem(AUTOMATIC, "auto", ("patches", str(save_backbone("test_resnet"))))
    image = np.zeros(shape, np.uint8)
    batch = read_batch([png(image)] if as_file else image[None], preset())
    assert Schema.of(batch, preset()).embeds == is_photo
