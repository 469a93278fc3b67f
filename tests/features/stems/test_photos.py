"""Photos as people have them, through every image stem."""

import io
from functools import cache

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.learner.teaching import reloaded, small_learner, teach

SIDES = ["left", "top", "right", "bottom"]


def photo(side, rng):
    """Of any size, and dark on one side."""
    height, width = rng.integers(20, 300, 2)
    dark = np.rot90(np.tile([255, 0], (2, 1)), -SIDES.index(side)).astype(np.uint8)
    shade = np.asarray(Image.fromarray(dark).resize((width, height), Image.Resampling.NEAREST))
    pixels = 230 - 0.8 * shade[..., None] + rng.normal(0, 8, (height, width, 3))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def encoded(image, kind="JPEG", **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def with_alpha(image):
    """Black throughout, so that only its transparency draws the picture."""
    black = Image.new("RGB", image.size)
    black.putalpha(image.convert("L").point(lambda value: 255 - value))
    return encoded(black, "PNG")


def taken_sideways(image):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return encoded(image.transpose(Image.Transpose.ROTATE_90), exif=exif)


FORMS = {
    "grey": lambda image: encoded(image.convert("L")),
    "palette": lambda image: encoded(image.convert("P"), "PNG"),
    "cmyk": lambda image: encoded(image.convert("CMYK")),
    "large": lambda image: encoded(image.resize((1600, 900))),
    "alpha": with_alpha,
    "exif": taken_sideways,
}


@cache
def training_photos():
    rng = np.random.default_rng(0)
    labels = SIDES * 6
    return [encoded(photo(side, rng)) for side in labels], labels


@cache
def query_photos(form):
    rng = np.random.default_rng(1)
    return [FORMS[form](photo(side, rng)) for side in SIDES]


@pytest.fixture(scope="module", params=["patches", "mirrored", "pixels", "pretrained"])
def snapshot(request, backbone):
    stem = backbone if request.param == "pretrained" else request.param
    learner = small_learner(stem=stem, warmup=8)
    teach(learner, *training_photos())
    return reloaded(learner).snapshot()


@pytest.mark.parametrize("form", FORMS)
def test_a_photo_is_recognised_in_any_form(snapshot, form):
    assert list(snapshot.predict(query_photos(form)).labels) == SIDES
