"""A real writer and a real replica."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from open_inference.grpc import protocol as oip
from open_inference.grpc.service import GRPCInferenceServiceStub

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from tests.features.conftest import backbone, save_backbone  # noqa: F401
from tests.learner.teaching import pictures
from tests.reliability.fleet import caught_up, eventually, version_at
from tests.reliability.workload import metric
from tests.streams import SMALL_OPTIONS, accuracy, answers, blobs, refused

QUERIES = blobs(["cat", "dog", "eel"], 30, seed=5)[0]


def is_serving(daemon):
    with grpc.insecure_channel(daemon.address) as channel:
        status = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest()).status
        is_ready = GRPCInferenceServiceStub(channel).ServerReady(oip.ServerReadyRequest()).ready
    assert is_ready == (status == health_pb2.HealthCheckResponse.SERVING)
    return is_ready


@pytest.fixture
def taught_pair(pair):
    pair[0].learn(*blobs(["cat", "dog"], 100))
    eventually(lambda: caught_up(*pair))
    return pair


def test_it_follows_learning_a_rollback_and_a_deletion(taught_pair):
    writing, reading = taught_pair
    before, first = answers(writing, QUERIES), version_at(reading)
    assert answers(reading, QUERIES) == before
    writing.create_checkpoint("early")

    writing.learn(*blobs(["eel"], 3))
    eventually(lambda: caught_up(writing, reading))
    assert accuracy(reading, *blobs(["eel"], 10, seed=1)) == 1
    assert answers(reading, QUERIES) == answers(writing, QUERIES) != before

    writing.rollback("early")
    eventually(lambda: caught_up(writing, reading))
    assert answers(reading, QUERIES) == before
    assert version_at(reading) > first

    writing.delete_model()
    eventually(lambda: version_at(reading) is None)
    with refused("NOT_FOUND", "has published no model"):
        reading.predict(QUERIES)


def test_no_call_is_dropped_while_snapshots_are_swapped(taught_pair):
    writing, reading = taught_pair
    done, (x, labels) = threading.Event(), blobs(["cat", "dog"], 4, seed=2)

    def ask():
        while not done.is_set():
            assert reading.predict(x).labels == labels

    with ThreadPoolExecutor(3) as pool:
        askers = [pool.submit(ask) for _ in range(3)]
        try:
            for seed in range(6):
                writing.learn(*blobs(["cat", "dog"], 40, seed))
                eventually(lambda: caught_up(writing, reading))
        finally:
            done.set()
    for asker in askers:
        asker.result()


def test_what_is_the_writers_is_refused_with_the_reason(taught_pair, tmp_path):
    _, reading = taught_pair
    (file := tmp_path / "file").write_bytes(b"")
    for call in (
        lambda: reading.learn(*blobs(["cat"], 1)),
        lambda: reading.learn_stream([blobs(["cat"], 1)]),
        lambda: reading.predict(QUERIES[:1], ids=["a"]),
        lambda: reading.feedback(["a"], ["cat"]),
        lambda: reading.forget("cat"),
        lambda: reading.rollback("early"),
        lambda: reading.export_checkpoint("early", file),
        lambda: reading.import_checkpoint("early", file),
        reading.delete_model,
    ):
        with refused("FAILED_PRECONDITION", "read-only replica.*the model's writer"):
            call()


def test_the_log_and_the_metrics_give_versions_bytes_and_lag(taught_pair, writer, replica):
    model, version = taught_pair[0].model, version_at(taught_pair[1])
    lines = [line for line in writer.events("published") if line["model"] == model]
    assert lines[-1]["version"] == version
    uploads = [line["uploaded_bytes"] for line in lines]
    assert metric(writer.metrics_url, "sedem_published_bytes_total", model=model) == sum(uploads)
    for daemon in (writer, replica):
        assert metric(daemon.metrics_url, "sedem_snapshot_version", model=model) == version
    assert metric(replica.metrics_url, "sedem_replica_lag_seconds", model=model) > 0


def test_a_writers_whole_life_as_its_replica_sees_it(tmp_path, backbone):  # noqa: F811
    """The interval is so long that only a milestone, or stopping, makes the writer publish."""
    url = tmp_path / "store/published"
    options = "--data-dir", tmp_path / "data", "--publish", url, "--publish-interval", 3600
    writer = DaemonProcess(*options, "--stem", backbone, *SMALL_OPTIONS)
    replica = DaemonProcess("--follow", url).start(until="waiting for a snapshot")
    try:
        reading = Client(replica.address, retry_for=0)
        assert not is_serving(replica)
        with refused("UNAVAILABLE", "no snapshot yet"):
            reading.wait_until_ready(0)
        with refused("UNAVAILABLE", "no snapshot yet"):
            reading.predict(QUERIES)

        with writer, Client(writer.address) as writing:
            writing.learn(*blobs(["cat", "dog"], 200))
            writing.learn(*blobs(["eel"], 200))
            assert writer.events("expansion")
            eventually(lambda: caught_up(writing, reading))
            assert is_serving(replica)
            expected = answers(writing, QUERIES)

            # The store fails for a while.
            url.parent.rename(tmp_path / "away")
            url.parent.touch()
            writing.rename("eel", "elk")
            eventually(lambda: metric(writer.metrics_url, "sedem_publish_failures_total"))
            eventually(lambda: "store failed" in str(replica.events("following failed")))
            assert answers(reading, QUERIES) == expected
            url.parent.unlink()
            (tmp_path / "away").rename(url.parent)

            # Then it hangs, since reading a pipe blocks until its writer closes it.
            os.mkfifo(pipe := tmp_path / "pipe")
            with pipe.open("r+b", buffering=0):
                (index := tmp_path / "index").hardlink_to(url / "published.json")
                pipe.rename(url / "published.json")
                publications = len(writer.events("published"))
                writing.forget("elk")
                assert writing.learn(*blobs(["cat"], 10)).samples_seen == 410
                assert answers(reading, QUERIES) == expected
                assert len(writer.events("published")) == publications
                index.rename(url / "published.json")
            eventually(lambda: caught_up(writing, reading))

            writing.model = reading.model = "photos"
            images, labels = pictures([0, 1], 8)
            writing.learn(images, labels)
            expected = answers(writing, images)
        eventually(lambda: version_at(reading))
        assert answers(reading, images) == expected
        lag = metric(replica.metrics_url, "sedem_replica_lag_seconds", model="photos")
        assert metric(replica.metrics_url, "sedem_replica_lag_seconds", model="photos") > lag
    finally:
        assert replica.stop() == 0
