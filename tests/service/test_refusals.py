"""Bad input is refused whole, with its cause, and changes nothing."""

import io

import grpc
import numpy as np
import pytest
from PIL import Image

from sedem_client import Client
from sedem_client.encoding import encode_samples
from sedem_client.v1 import sedem_pb2 as pb
from tests.streams import WIDTH, accuracy, blobs, refused


def holding(value):
    x = blobs(["cat"], 3)[0].astype(float)
    x[2, 1] = value
    return x


@pytest.mark.parametrize(
    ("x", "labels", "cause"),
    [
        (holding(np.nan), [1, 2, 3], "row 2 holds NaN"),
        (holding(np.inf), [1, 2, 3], "row 2 holds inf"),
        (np.zeros((3, WIDTH + 1)), [1, 2, 3], f"width {WIDTH}, not of width {WIDTH + 1}"),
        (np.zeros((3, 8, 8)), [1, 2, 3], "takes vectors .* not images"),
        (np.zeros(3), [1, 2, 3], r"shape is \[3\]"),
        (np.zeros((0, WIDTH)), [], "empty"),
        ([], [], "empty"),
        (5, [1], "single number"),
        ([[1.0], [1.0, 2.0]], [1, 2], "rectangular"),
        (np.zeros((1, WIDTH), complex), [1], "complex128"),
        ([["a"] * WIDTH], [1], "real numbers"),
        (holding(0), [1, 2], "3 rows but 2 labels"),
        (holding(0), "cat", "one for each row"),
        (holding(0), [1, 2.5, 3], "row 1 is a float"),
        (holding(0), [1, 2, ""], "row 2 is empty"),
        (holding(0), [1, 2**63, 3], "64 bits"),
        (holding(0), [1, 2, "\ud800"], "Unicode"),
        ([{"a": 1}, b"png"], [1, 2], "row 1 is a bytes"),
        ([{"a": [[1]]}], [1], "list in column 'a'"),
        ([{3: 1}], [1], "not text"),
    ],
)
def test_a_bad_batch(taught, x, labels, cause):
    before = taught.status()
    with refused("INVALID_ARGUMENT", cause):
        taught.learn(x, labels)
    assert taught.status() == before


def test_a_refused_first_batch_creates_no_model(client, data_dir):
    with refused("INVALID_ARGUMENT"):
        client.learn(holding(np.nan), [1, 2, 3])
    assert client.model not in [model.name for model in client.list_models()]
    assert not (data_dir / "models" / client.model).exists()


def test_limits_on_width_and_on_decoded_pixels(client):
    with refused("RESOURCE_EXHAUSTED", "width 5000; the limit is 4096"):
        client.learn(np.zeros((1, 5000)), [1])
    Image.new("1", (9000, 9000)).save(small_file := io.BytesIO(), "PNG")
    with refused("RESOURCE_EXHAUSTED", "row 0 has 81000000 pixels"):
        client.learn([small_file.getvalue()], [1])


def test_one_enormous_value_is_contained(taught):
    taught.learn(holding(1e20), ["cat"] * 3)
    taught.learn(*blobs(["cat", "dog"], 100, seed=1))
    assert accuracy(taught, *blobs(["cat", "dog"], 100, seed=2)) == 1


@pytest.mark.parametrize("name", ["../escape", "a/b", "..", ".hidden", "a\0", "x" * 65, "a\n"])
def test_names_cannot_leave_the_data_folder(daemon, taught, data_dir, name):
    before = set(data_dir.parent.rglob("*escape*"))
    with Client(daemon.address, name) as client, refused("INVALID_ARGUMENT", "letters, digits"):
        client.learn(*blobs([1], 1))
    with refused("INVALID_ARGUMENT", "letters, digits"):
        taught.create_checkpoint(name)
    assert set(data_dir.parent.rglob("*escape*")) == before


def test_a_stream_keeps_to_one_model(taught, stub):
    samples = encode_samples(blobs(["cat"], 1)[0])
    request = pb.LearnRequest(model=taught.model, samples=samples, labels=[{"text": "cat"}])
    other = pb.LearnRequest(model="other", samples=request.samples, labels=request.labels)
    replies = stub.LearnStream(pb.LearnStreamRequest(batch=each) for each in (request, other))
    assert next(replies).receipt.samples_seen == 101
    with pytest.raises(grpc.RpcError, match="one model"):
        next(replies)
