"""Daemons that are stopped, killed and starved of disk."""

import json
import queue
import resource
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import grpc
import pytest

from sedem_client import Client
from sedem_client.v1.sedem_pb2_grpc import SedemServiceStub
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.service.daemon import GRACE_SECONDS
from tests.reliability import crashes
from tests.reliability.fleet import eventually
from tests.reliability.workload import metric
from tests.streams import SMALL_OPTIONS, accuracy, blobs, refused

LABELS = [10, 11, 3, "cat", "7", "1000000", "naïve"]


@pytest.fixture
def own(tmp_path):
    with DaemonProcess("--data-dir", tmp_path, *SMALL_OPTIONS) as daemon:
        yield daemon


def test_kills_under_load_lose_and_repeat_nothing():
    report = crashes.run(2, 0, *SMALL_OPTIONS)
    assert report.passed, report


def test_every_kind_of_write_survives_a_kill_and_a_bad_model_stops_no_other(own, tmp_path):
    x, _ = blobs(LABELS, 21, seed=1)
    with Client(own.address) as client, Client(own.address, "ruined") as ruined:
        ruined.learn(*blobs([1], 5))
        client.learn(*blobs([*LABELS, "gone", "old"], 180))
        client.create_checkpoint("good")
        client.learn(*blobs(["undone"], 20))
        client.rollback("good")
        client.forget("gone")
        client.rename("old", "new")
        client.predict(x[:2], ids=["labelled", "waiting"])
        client.feedback(["labelled"], [10])
        before = client.status(), client.predict(x).confidences.tolist()

        own.kill()
        for file in (tmp_path / "models" / "ruined").glob("log.sqlite*"):
            file.write_bytes(b"not a database" * 100)
        own.options += ["--set", "buffer_capacity=7"]
        own.start()

        assert (client.status(), client.predict(x).confidences.tolist()) == before
        assert list(client.status().labels) == [*LABELS, "new"]
        receipt = client.feedback(["labelled", "waiting"], [10, 11])
        assert (receipt.expired_ids, receipt.edited + receipt.repeated) == ((), 1)

        assert "damaged" in client.list_models()[1].error
        assert metric(own.metrics_url, "sedem_model_up", model="ruined") == 0
        with refused("DATA_LOSS", "damaged"):
            ruined.predict(x)
        ruined.delete_model()
        ruined.learn(*blobs([1], 5))
        assert (ruined.status().buffer_capacity, client.status().buffer_capacity) == (7, 64)


def test_sigterm_drains_saves_and_exits_0(own, tmp_path):
    first_line = json.loads(own.output().splitlines()[0])
    assert first_line["data_dir"] == str(tmp_path)
    receipts, silence = [], queue.SimpleQueue()
    with (
        Client(own.address, retry_for=0) as client,
        grpc.insecure_channel(own.address) as channel,
        ThreadPoolExecutor(1) as pool,
    ):
        idle = SedemServiceStub(channel).PredictStream(iter(silence.get, None))
        batches = repeat(blobs([1, 2], 10))
        stream = pool.submit(client.learn_stream, batches, on_receipt=receipts.append)
        while len(receipts) < 10 and not stream.done():
            time.sleep(0.01)
        began = time.monotonic()
        assert own.stop() == 0
        assert time.monotonic() - began < GRACE_SECONDS, "it waited for the idle stream"
        assert idle.code() == stream.exception().code == grpc.StatusCode.UNAVAILABLE
        silence.put(None)

    own.start()
    (loaded,) = eventually(lambda: own.events("model loaded"))
    assert loaded["replayed"] == 0
    assert loaded["samples"] >= 10 * len(receipts) >= 100


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_refuses_writes_and_keeps_serving(own):
    def limit_files(size):
        resource.prlimit(own.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    x, labels = blobs(["cat", "dog"], 100)
    with Client(own.address, retry_for=0) as client:
        client.learn(x, labels)
        client.create_checkpoint("earlier")
        before = client.status()

        limit_files(1000)
        for write in (
            lambda: client.learn(*blobs(["bird"], 50)),
            lambda: client.learn_stream([blobs(["bird"], 5)] * 5),
            lambda: client.forget("cat"),
            lambda: client.create_checkpoint("later"),
            lambda: client.predict(x[:1], ids=["a"]),
        ):
            with refused("RESOURCE_EXHAUSTED", "disk"):
                write()
            assert (client.status(), accuracy(client, x, labels)) == (before, 1)
        assert [info.name for info in client.list_checkpoints()] == ["earlier"]

        limit_files(resource.RLIM_INFINITY)
        assert client.learn(*blobs(["fox"], 10)).samples_seen == 110
        assert list(client.status().labels) == ["cat", "dog", "fox"]
        client.rollback("earlier")
        assert client.status() == before


@pytest.mark.parametrize("taken", ["port", "metrics port", "folder", "device"])
def test_what_stops_a_start_is_one_line(daemon, data_dir, tmp_path, taken):
    options, cause = {
        "port": (["--listen", daemon.address], f"cannot listen on {daemon.address}"),
        "metrics port": (["--metrics-listen", daemon.metrics_address], "already in use"),
        "folder": (["--data-dir", data_dir], "in use by another daemon"),
        "device": (["--device", "cuda:99"], "cuda:99 is missing"),
    }[taken]
    free = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--data-dir", tmp_path]
    command = [sys.executable, "-m", "sedem_stream", "serve", *free, *options]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert cause in line
