import io

import numpy as np
import pytest
from PIL import Image

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner import preset
from sedem_stream.learner.inputs import Schema, read_batch
from tests.learner.teaching import pictures

X = pictures([0, 1], 3)[0]


def read(x, like=None, **overrides):
    settings = preset(**overrides)
    batch = read_batch(x, settings)
    schema = Schema.of(batch if like is None else read_batch(like, settings), settings)
    return schema.admit(batch, settings, may_grow=True).read(batch, settings)["input"]


def png(pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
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
