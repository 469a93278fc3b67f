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
from tests.features.inputs.test_mixed import listings
from tests.reliability import crashes, malformed
from tests.reliability.fleet import eventually
from tests.reliability.workload import MIXED_OPTIONS, metric
from tests.streams import SMALL_OPTIONS, accuracy, answers, blobs, refused
from tests.texts import tickets

LABELS = [10, 11, 3, "cat", "7", "1000000", "naïve"]
SECRET = "Mrs Quibblesworth owes 4242 crowns"

# Runs `sedem serve` with each list of options in turn, so that torch is imported only once.
STARTS = """
import json, sys
from sedem_stream.cli import main

for options in json.loads(sys.argv[1]):
    try:
        main(["serve", *options])
    except SystemExit as stop:
        print(stop.code)
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lifecycle")


@pytest.fixture(scope="module")
def restartable(folder):
    places = "--data-dir", folder / "data", "--publish", folder / "published"
    with DaemonProcess(*places, *MIXED_OPTIONS, *SMALL_OPTIONS) as daemon:
        yield daemon


@pytest.fixture
def own(restartable):
    """A daemon with no model, which a test may stop or kill if it starts it again."""
    options = list(restartable.options)
    yield restartable
    restartable.options = options
    with Client(restartable.address) as client:
        for model in client.list_models():
            client.model = model.name
            client.delete_model()


def files_holding(text, *folders):
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return [file.name for file in files if text.encode() in file.read_bytes()]


def test_kills_under_load_lose_and_repeat_nothing():
    report = crashes.run(2, 0, *SMALL_OPTIONS)
    assert report.passed, report


def test_generated_malformed_requests(own):
    report = malformed.run(own.address, requests=600)
    assert not own.events("call failed")
    assert report.passed, report
    assert report.codes.total() == 600


def test_every_kind_of_write_and_input_survives_a_kill_and_a_bad_model_stops_no_other(own, folder):
    frame = tickets(50)
    streams = {"texts": (frame.text, frame.label), "with-gaps": listings(20, gaps=0.2)}

    def state_of(model):
        with Client(own.address, model) as client:
            return answers(client, streams[model][0]), client.status().inputs

    for model, (inputs, labels) in streams.items():
        with Client(own.address, model) as client:
            client.learn(inputs[:1], labels[:1])
            client.learn(inputs[1:], labels[1:])
    states = {model: state_of(model) for model in streams}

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
        for file in (folder / "data/models/ruined").glob("log.sqlite*"):
            file.write_bytes(b"not a database" * 100)
        own.options += ["--set", "buffer_capacity=7"]
        own.start()

        assert (client.status(), client.predict(x).confidences.tolist()) == before
        assert {model: state_of(model) for model in streams} == states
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


def test_a_deleted_text_leaves_no_trace_and_a_kill_loses_no_edit(own, folder):
    data, published = folder / "data", folder / "published"
    ids = [f"t{row}" for row in range(80)]
    texts = [f"my {thing} number {n} is broken" for n in range(40) for thing in ("card", "phone")]
    with Client(own.address) as client:
        client.learn([SECRET, *texts], ["card"] + ["card", "phone"] * 40, ids=["mrs.q", *ids])
        client.predict([SECRET + " still", texts[0]], ids=["mrs.q.again", "other"])
        own.stop()
        own.start()
        eventually(lambda: files_holding("mrs.q", published))
        assert {"log.sqlite"} <= set(files_holding(SECRET, data))
        (data / "models/default/foreign.safetensors").write_text(SECRET)

        assert client.delete(["mrs.q", "mrs.q.again"]).edited == 2
        assert files_holding("Quibblesworth", data, published) == []
        assert files_holding("mrs.q", data, published) == []
        client.relabel(ids[:1], ["phone"])
        own.kill()
        own.start()
        assert client.samples(ids=ids[:1])[0].label == "phone"
        assert client.feedback(["other", "mrs.q.again"], ["card"] * 2).expired_ids == (
            "mrs.q.again",
        )
        client.delete(ids[1:2])
        assert not own.events("publishing failed")


def test_sigterm_drains_saves_and_exits_0(own, folder):
    first_line = json.loads(own.output().splitlines()[0])
    assert first_line["data_dir"] == str(folder / "data")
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


def test_what_stops_a_start_is_one_line(daemon, data_dir, tmp_path):
    options_by_cause = {
        f"cannot listen on {daemon.address}": ["--listen", daemon.address],
        "already in use": ["--metrics-listen", daemon.metrics_address],
        "in use by another daemon": ["--data-dir", data_dir],
        "cuda:99 is missing": ["--device", "cuda:99"],
    }
    free = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--data-dir", tmp_path]
    starts = json.dumps([[*free, *options] for options in options_by_cause.values()], default=str)
    command = [sys.executable, "-c", STARTS, starts]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert result.stdout.split() == ["1"] * len(options_by_cause)
    for cause, line in zip(options_by_cause, result.stderr.splitlines(), strict=True):
        assert cause in line
