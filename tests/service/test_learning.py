"""Learning and predicting over gRPC."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from PIL import Image

from sedem_client import Client
from sedem_client.encoding import encode_samples
from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream import Sedem
from tests.streams import SMALL, accuracy, blobs, in_batches, refused


def test_the_daemon_learns_what_the_library_learns(client):
    local = Sedem(device="cpu", **SMALL)
    for task in ([0, 1], [2, 3], [4, 5]):
        x, labels = blobs(task, 300)
        client.learn_stream(in_batches(x, labels, 7))
        local.learn(x, labels)
    x, labels = blobs(range(6), 60, seed=1)
    remote, expected = client.predict(x, top_k=3), local.predict(x, top_k=3)

    assert remote.labels == labels
    assert len(set(remote.experts)) > 1
    if client.status().device == "cpu":
        assert remote.top_labels == expected.top_labels
        assert np.allclose(remote.top_probabilities, expected.top_probabilities, atol=1e-4)
        assert np.allclose(remote.novelty, expected.novelty, atol=1e-4)
        assert client.status().experts == local.status().experts


def test_no_rows_then_one_row_then_one_class(client):
    x, labels = blobs(["only"], 5)
    with refused("NOT_FOUND", "first labelled batch"):
        client.predict(x)
    client.create_model()
    with refused("FAILED_PRECONDITION", "no label"):
        client.predict(x)
    client.learn(x[:1], labels[:1])
    assert client.predict(x).labels == labels


def test_the_default_model_is_described_as_empty_before_its_first_batch(daemon, client):
    with Client(daemon.address) as default:
        assert (default.status().samples_seen, default.status().labels) == (0, {})
    with refused("NOT_FOUND"):
        client.status()


def test_an_acknowledged_label_can_be_predicted_at_once(taught):
    x, labels = blobs(["bird"], 3)
    assert taught.learn(x, labels).samples_seen == 103
    assert taught.predict(x).labels == labels


def test_a_number_and_its_text_are_one_label(client):
    client.learn(blobs([7], 4)[0], [7, "7", "007", 0])
    assert client.status().labels == {7: 2, "007": 1, 0: 1}


@pytest.mark.parametrize("dtype", ["u1", "i2", ">i4", "u8", "f2", ">f4", "f8", "?"])
def test_any_real_dtype_travels(client, dtype):
    x = np.asfortranarray(np.repeat(np.eye(2, 5), 4, axis=0).astype(dtype))
    client.learn(x, np.repeat([3, 4], 4))
    assert client.predict(x[::4].astype(float)).labels == [3, 4]


def test_photos_of_any_size(client):
    def photo(vertical, side, kind):
        stripes = np.tile(np.arange(side) * 8 // side % 2 * 255, (side, 1)).astype(np.uint8)
        Image.fromarray(stripes if vertical else stripes.T).save(file := io.BytesIO(), kind)
        return file.getvalue()

    client.learn([photo(v, side, "PNG") for side in (40, 64) for v in (1, 0)], ["|", "-"] * 2)
    assert client.predict([photo(0, 90, "JPEG"), photo(1, 50, "JPEG")]).labels == ["-", "|"]


def test_table_rows_with_absent_late_and_unknown_columns(client):
    rows = [{"size": 1.0, "colour": "red"}, {"colour": "blue", "size": np.int64(9)}] * 20
    client.learn(rows, ["a", "b"] * 20)
    assert client.predict([{"size": 1, "colour": None}, {"colour": "blue"}]).labels == ["a", "b"]
    with refused("INVALID_ARGUMENT", "unknown column 'weight'"):
        client.predict([{"weight": 2}])
    assert client.learn([{"size": 1, "weight": 2}], ["a"]).new_columns == ("weight",)


def test_the_unknown_flag_follows_the_false_alarm_rate(client):
    client.learn(*blobs(["cat", "dog", "fox"], 3000))
    familiar = blobs(["cat", "dog", "fox"], 1000, seed=1)[0]
    strict, lax = (client.predict(familiar, false_alarm_rate=rate) for rate in (0.02, 0.4))
    assert strict.unknown.mean() < 0.1 < 0.2 < lax.unknown.mean() < 0.6
    assert client.predict(blobs(["whale"], 50)[0]).unknown.mean() > 0.9


def test_forget_removes_a_label_which_can_be_learned_again(taught):
    x, labels = blobs(["dog"], 40, seed=1)
    taught.forget("dog")
    assert set(taught.predict(x).labels) == set(taught.status().labels) == {"cat"}
    with refused("NOT_FOUND", "'dog'"):
        taught.forget("dog")
    taught.learn(x, labels)
    assert accuracy(taught, *blobs(["cat", "dog"], 20, seed=2)) == 1


def test_rename_and_merge(taught):
    x, _ = blobs(["cat", "dog"], 2, seed=1)
    taught.rename("cat", 5)
    assert taught.predict(x).labels == [5, "dog"]
    taught.rename("dog", "5")
    assert (taught.predict(x).labels, taught.status().labels) == ([5, 5], {5: 100})


def test_a_prediction_stream_answers_in_order(taught, stub):
    x, labels = blobs(["cat", "dog", "dog"], 200, seed=1)
    batches = (pb.PredictRequest(model=taught.model, samples=encode_samples(r[None])) for r in x)
    replies = stub.PredictStream(pb.PredictStreamRequest(batch=batch) for batch in batches)
    assert [reply.answers.predictions[0].label.text for reply in replies] == labels


def test_four_writers_and_four_readers_on_a_model_that_does_not_exist_yet(client):
    def write(seed):
        batches = in_batches(*blobs([seed, "shared"], 300, seed), 10)
        receipts = [client.learn(*batch) for batch in batches[:10]]
        client.learn_stream(batches[10:], on_receipt=receipts.append)
        return [receipt.samples_seen for receipt in receipts]

    def read(seed):
        first.result()
        return [len(client.predict(blobs(["shared"], n, seed)[0]).labels) for n in range(1, 31)]

    with ThreadPoolExecutor(9) as pool:
        writers = [pool.submit(write, seed) for seed in range(4)]
        first = pool.submit(client.learn, *blobs(["shared"], 10))
        assert list(pool.map(read, range(4))) == [list(range(1, 31))] * 4
    counts = [first.result().samples_seen] + [n for writer in writers for n in writer.result()]
    assert sorted(counts) == list(range(10, 1211, 10))
    assert client.status().labels == {0: 150, 1: 150, 2: 150, 3: 150, "shared": 610}


def test_health_and_reflection(channel):
    request = health_pb2.HealthCheckRequest(service="sedem.v1.SedemService")
    reply = health_pb2_grpc.HealthStub(channel).Check(request)
    assert reply.status == reply.SERVING
    described = ProtoReflectionDescriptorDatabase(channel)
    assert "sedem.v1.SedemService" in described.get_services()
    file = described.FindFileContainingSymbol("sedem.v1.SedemService")
    assert "Learn" in [method.name for method in file.service[0].method]
