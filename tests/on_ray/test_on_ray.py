"""A writer, an S3 server, and two replicas on a real local Ray. The tests share all four."""

import tempfile
import threading
from ipaddress import ip_address
from pathlib import Path

import grpc
import psutil
import pytest
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from open_inference.grpc import protocol as oip
from open_inference.grpc.service import GRPCInferenceServiceStub

from sedem_client import Client
from sedem_client.connection import channel_options
from sedem_client.encoding import encode_samples
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.v1.sedem_pb2_grpc import SedemServiceStub
from sedem_stream.bench.launcher import DaemonProcess
from tests.client.proxy import RefusingProxy
from tests.reliability.fleet import by_replica, eventually, processes_of, version_at
from tests.reliability.replicas import REPLICA, seconds_until_served, steady_load, times_loaded
from tests.streams import SMALL_OPTIONS, WIDTH, accuracy, answers, blobs, refused

# Long beside the work of a publication, so that a busy machine does not decide the outcome.
INTERVAL = 4
TOKEN = [("authorization", "Bearer reader")]
QUERIES = blobs(["cat", "dog", "eel"], 30, seed=5)[0]


@pytest.fixture(scope="module")
def writer(bucket):
    publishing = "--publish", f"{bucket}/ray", "--publish-interval", INTERVAL
    with DaemonProcess(*publishing, *SMALL_OPTIONS) as process:
        yield process


@pytest.fixture(scope="module")
def writing(writer):
    with Client(writer.address) as client:
        client.learn(*blobs(["cat", "dog"], 200))
        yield client


@pytest.fixture(scope="module")
def web_proxy():
    with RefusingProxy() as proxy:
        yield proxy


@pytest.fixture(scope="module")
def fleet(bucket, writing, web_proxy):
    # Ray's socket paths would not fit under pytest's folder.
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        web_proxy.put_in_environment(patch)
        patch.setenv("RAY_TMPDIR", folder)
        patch.setenv("RAY_metrics_report_interval_ms", "1000")
        (tokens := Path(folder, "tokens")).write_text("reader read-only\nowner\n")
        options = "--ray", "--replicas", 2, "--token-file", tokens, "--max-message-mib", 1
        with DaemonProcess("--follow", f"{bucket}/ray", *options) as process:
            eventually(lambda: len(times_loaded(process, "default", 200)) == 2)
            yield process
            started = processes_of(process)
            assert process.stop() == 0
            eventually(lambda: not any(map(is_alive, started)))


@pytest.fixture
def reading(fleet):
    with Client(fleet.address, token="reader") as client:
        yield client


@pytest.fixture
def channel(fleet):
    with grpc.insecure_channel(fleet.address, channel_options(fleet.address)) as channel:
        yield channel


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_both_replicas_answer_as_the_writer_does(fleet, writing, reading):
    reading.wait_until_ready()
    expected, version = answers(writing, QUERIES), version_at(writing)

    def both_have_answered():
        assert answers(reading, QUERIES) == expected
        counts = by_replica(fleet, "sedem_predictions_total", "default").values()
        return len(counts) == 2 and all(counts)

    eventually(both_have_answered, pause=0.1)
    assert version_at(reading) == version
    assert set(by_replica(fleet, "sedem_snapshot_version", "default").values()) == {version}


def test_a_new_class_is_served_within_two_intervals(fleet, writing, reading):
    assert seconds_until_served(fleet, writing, *blobs(["eel"], 3)) <= 2 * INTERVAL
    assert accuracy(reading, *blobs(["eel"], 10, seed=1)) == 1


def test_refusals_keep_their_codes_and_their_words(fleet, reading):
    with Client(fleet.address) as stranger, refused("UNAUTHENTICATED", "^this daemon needs"):
        stranger.predict(QUERIES)
    with refused("PERMISSION_DENIED", "read-only"):
        reading.predict(QUERIES[:1], ids=["a"])
    with refused("INVALID_ARGUMENT", f"width {WIDTH}, not of width 1"):
        reading.predict([[1.0]])
    with Client(fleet.address, "other", "owner") as owner:
        with refused("NOT_FOUND", "no model named 'other'"):
            owner.status()
        with refused("FAILED_PRECONDITION", "read-only replica; send Learn "):
            owner.learn(*blobs(["cat"], 1))
        with refused("FAILED_PRECONDITION", "read-only replica; send LearnStream"):
            owner.learn_stream([blobs(["cat"], 1)])


@pytest.mark.parametrize(
    ("message", "code"),
    [(b"\xff", "INVALID_ARGUMENT"), (bytes(2 << 20), "RESOURCE_EXHAUSTED")],
    ids=["malformed", "large"],
)
def test_a_bad_message_is_not_taken_for_a_replicas_death(channel, message, code):
    with pytest.raises(grpc.RpcError) as caught:
        channel.unary_unary("/sedem.v1.SedemService/Predict")(message, metadata=TOKEN)
    assert caught.value.code().name == code


def test_a_stream_is_answered_up_to_its_first_refusal(channel):
    good, bad = pb.PredictStreamRequest(), pb.PredictStreamRequest()
    encode_samples(blobs(["dog"], 1)[0], good.batch.samples)
    replies = SedemServiceStub(channel).PredictStream(iter([good, good, bad]), metadata=TOKEN)
    assert [next(replies).answers.predictions[0].label.text for _ in range(2)] == ["dog"] * 2
    with pytest.raises(grpc.RpcError) as caught:
        next(replies)
    assert caught.value.code().name == "INVALID_ARGUMENT"


def test_open_inference_and_reflection_are_served_too(channel):
    tensor = {"name": "input", "datatype": "FP32", "shape": [1, WIDTH]}
    row = blobs(["dog"], 1)[0].tobytes()
    request = oip.ModelInferRequest(inputs=[tensor], raw_input_contents=[row])
    reply = GRPCInferenceServiceStub(channel).ModelInfer(request, metadata=TOKEN)
    assert reply.raw_output_contents[0] == b"\3\0\0\0dog"
    assert "sedem.v1.SedemService" in ProtoReflectionDescriptorDatabase(channel).get_services()


def test_every_port_is_on_loopback_and_no_dashboard_runs(fleet):
    sockets = [each for process in processes_of(fleet) for each in process.net_connections()]
    hosts = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    assert hosts
    assert all(ip_address(host.removeprefix("::ffff:")).is_loopback for host in hosts)
    assert not processes_of(fleet, "dashboard.py")


def test_nothing_is_sent_to_the_environments_proxy(fleet, web_proxy):
    assert web_proxy.targets == []


def test_the_writer_has_loaded_no_ray_and_the_proxy_no_torch(writer, fleet):
    def has_loaded(process, library):
        return any(library in region.path for region in process.memory_maps())

    (core,), (proxy,) = processes_of(writer), processes_of(fleet, "ray::ProxyActor")
    assert [has_loaded(each, "libtorch") for each in (core, proxy)] == [True, False]
    assert [has_loaded(each, "_raylet") for each in (core, proxy)] == [False, True]


def test_a_change_of_the_token_file_reaches_the_replicas(fleet, channel):
    def code():
        guest = [("authorization", "Bearer guest")]
        return SedemServiceStub(channel).Status.future(pb.StatusRequest(), metadata=guest).code()

    assert code().name == "UNAUTHENTICATED"
    tokens = Path(fleet.options[fleet.options.index("--token-file") + 1])
    tokens.write_text("reader read-only\nguest models=acme-*\n")
    eventually(lambda: code().name == "PERMISSION_DENIED")


def test_a_replicas_death_is_unavailable_which_a_client_retries(fleet, reading, channel):
    """Last, since it leaves the fleet a replica short."""
    request, killed = pb.PredictStreamRequest(), threading.Event()
    encode_samples(QUERIES, request.batch.samples)

    def requests():
        yield request
        killed.wait()

    # Open streams are calls that are sure to be in progress, on both replicas.
    streams = [
        SedemServiceStub(channel).PredictStream(requests(), metadata=TOKEN) for _ in range(16)
    ]
    try:
        assert all(next(stream).answers.predictions for stream in streams)
        with steady_load(reading, QUERIES) as outcomes:
            eventually(lambda: outcomes["OK"] > 20)
            processes_of(fleet, REPLICA)[0].kill()
            before = outcomes["OK"]
            eventually(lambda: outcomes["OK"] > before + 50)
    finally:
        killed.set()
    assert outcomes.keys() == {"OK"}
    assert {stream.code().name for stream in streams} == {"OK", "UNAVAILABLE"}
