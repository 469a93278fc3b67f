"""A daemon behind mutual TLS and tokens, with every limit set low."""

import queue
from contextlib import ExitStack

import grpc
import numpy as np
import pytest
import trustme
from click.testing import CliRunner

from sedem_client import TLS, Client
from sedem_client.connection import credentials
from sedem_client.encoding import encode_samples
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.v1.sedem_pb2_grpc import SedemServiceStub
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.cli import main
from tests.streams import SMALL_OPTIONS, blobs, refused

FULL, READ_ONLY = "full-3f9a1c", "reader-77b2e0"
METHODS = list(pb.DESCRIPTOR.services_by_name["SedemService"].methods_by_name)
READS = {"Predict", "PredictStream", "Status", "ListModels", "ListCheckpoints"}
READS |= {"ListSamples", "ListSuspects", "ListForReview", "ListOffsets", "ListSources"}
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
LIMITS = """
max-message-mib = 1
max-batch-rows = 1024
max-models = 1
max-streams = 2
max-checkpoints = 1
max-import-mib = 1
max-waiting-inputs = 3
[settings]
max_labels = 3
max_label_length = 10
"""


def identity(authority, folder, name):
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
    certificate.private_key_pem.write_to_path(folder / f"{name}.key")
    return TLS(folder / "ca.pem", folder / f"{name}.pem", folder / f"{name}.key")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("secrets")


@pytest.fixture(scope="module")
def tls(folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    identity(authority, folder, "server")
    return identity(authority, folder, "client")


@pytest.fixture(scope="module")
def guarded(folder, tls):
    (folder / "tokens").write_text(f"{FULL}\n{READ_ONLY} read-only\n")
    (folder / "limits.toml").write_text(LIMITS)
    options = ["--token-file", folder / "tokens", "--config", folder / "limits.toml"]
    options += ["--tls-cert", folder / "server.pem", "--tls-key", folder / "server.key"]
    with DaemonProcess(*options, "--tls-client-ca", tls.ca, *SMALL_OPTIONS) as daemon:
        with Client(daemon.address, token=FULL, tls=tls) as client:
            client.learn(*blobs(["cat", "dog"], 50))
        yield daemon
        assert FULL not in daemon.output()
        assert READ_ONLY not in daemon.output()


@pytest.fixture
def owner(guarded, tls):
    with Client(guarded.address, token=FULL, tls=tls, retry_for=0) as client:
        yield client


@pytest.fixture
def secure_channel(guarded, tls):
    with grpc.secure_channel(guarded.address, credentials(tls)) as channel:
        yield channel


def code_of(channel, path, header=None):
    metadata = [("authorization", header)] if header else []
    call = channel.stream_stream(path)(iter([b""]), metadata=metadata)
    try:
        list(call)
    except grpc.RpcError as error:
        return error.code().name
    return "OK"


@pytest.mark.parametrize("header", [None, "Bearer wrong", f"Bearer {FULL[:-1]}", FULL, "Bearer "])
def test_every_call_but_health_needs_a_token(secure_channel, header):
    paths = [REFLECTION, *(f"/sedem.v1.SedemService/{method}" for method in METHODS)]
    assert {code_of(secure_channel, path, header) for path in paths} == {"UNAUTHENTICATED"}
    assert code_of(secure_channel, "/grpc.health.v1.Health/Check", header) == "OK"


def test_a_read_only_token_reads_and_no_more(guarded, tls, secure_channel):
    header = f"Bearer {READ_ONLY}"
    codes = {m: code_of(secure_channel, f"/sedem.v1.SedemService/{m}", header) for m in METHODS}
    assert {method for method, code in codes.items() if code != "PERMISSION_DENIED"} == READS
    x, labels = blobs(["cat"], 1)
    with Client(guarded.address, token=READ_ONLY, tls=tls) as reader:
        assert reader.predict(x).labels == labels
        with refused("PERMISSION_DENIED", "read-only"):
            reader.predict(x, ids=["kept"])


def test_a_caller_without_the_right_certificate_cannot_connect(guarded, tls, folder):
    for attempt in (None, TLS(tls.ca), identity(trustme.CA(), folder, "stranger")):
        client = Client(guarded.address, token=FULL, tls=attempt, retry_for=0)
        with client, refused("UNAVAILABLE"):
            client.status()


def test_commands_take_the_token_and_tls_options(guarded, tls, folder):
    options = ["status", "--address", guarded.address, "--tls-ca", str(tls.ca)]
    options += ["--client-cert", str(tls.certificate), "--client-key", str(tls.key)]
    run = CliRunner().invoke
    assert "needs a token" in run(main, options).stderr
    assert "cat" in run(main, options, env={"SEDEM_TOKEN": READ_ONLY}).stdout
    assert "cat" in run(main, [*options, "--token-file", str(folder / "tokens")]).stdout


def test_limits_on_a_batch(owner):
    before = owner.status()
    with refused("RESOURCE_EXHAUSTED", "larger than max"):
        owner.learn(np.zeros((100, 2000)), [1] * 100)
    with refused("RESOURCE_EXHAUSTED", "batch 0.*larger than max"):
        owner.learn_stream([(np.zeros((100, 2000)), [1] * 100)])
    with refused("RESOURCE_EXHAUSTED", "1025 rows; the limit is 1024"):
        owner.learn(*blobs(["cat"], 1025))
    with refused("RESOURCE_EXHAUSTED", "'owl' of row 1 is past the limit of 3 labels"):
        owner.learn(*blobs(["fox", "owl"], 2))
    with refused("INVALID_ARGUMENT", "the limit is 10"):
        owner.learn(*blobs(["x" * 11], 1))
    assert owner.status() == before


def test_limits_on_checkpoints_and_models(owner, tmp_path):
    (tmp_path / "large").write_bytes(bytes(3 << 19))
    with refused("RESOURCE_EXHAUSTED", "limit of 1 MiB"):
        owner.import_checkpoint("large", tmp_path / "large")
    owner.create_checkpoint("one")
    with refused("RESOURCE_EXHAUSTED", "delete one first"):
        owner.create_checkpoint("two")
    owner.model = "second"
    with refused("RESOURCE_EXHAUSTED", "limit of 1 models"):
        owner.learn(*blobs(["cat"], 1))


def test_a_read_only_token_sees_no_stored_input(owner, secure_channel):
    stub, metadata = SedemServiceStub(secure_channel), [("authorization", f"Bearer {READ_ONLY}")]
    assert stub.ListSamples(pb.ListSamplesRequest(), metadata=metadata).samples[0].id
    for name in ("ListSamples", "ListSuspects", "ListForReview"):
        with pytest.raises(grpc.RpcError, match="the token is read-only"):
            getattr(stub, name)(getattr(pb, f"{name}Request")(inputs=True), metadata=metadata)


def test_the_oldest_waiting_inputs_are_pushed_out(owner):
    x, labels = blobs(["cat"], 5)
    owner.predict(x, ids=list("abcde"))
    assert owner.feedback(list("abcde"), labels).expired_ids == ("a", "b")


def test_streams_are_limited_and_idle_ones_block_no_call(owner, secure_channel, tmp_path):
    stub, metadata = SedemServiceStub(secure_channel), [("authorization", f"Bearer {FULL}")]
    samples = encode_samples(blobs(["cat"], 1)[0])

    def open_stream(stack):
        requests = queue.SimpleQueue()
        requests.put(pb.PredictStreamRequest(batch=pb.PredictRequest(samples=samples)))
        replies = stub.PredictStream(iter(requests.get, None), metadata=metadata)
        next(replies)
        stack.callback(list, replies)
        stack.callback(requests.put, None)

    with ExitStack() as stack:
        open_stream(stack)
        open_stream(stack)
        with pytest.raises(grpc.RpcError, match="limit of 2 open streams"):
            open_stream(stack)
        assert owner.predict(blobs(["cat"], 1)[0]).labels == ["cat"]
        with refused("NOT_FOUND", "no checkpoint"):
            owner.export_checkpoint("absent", tmp_path / "file")
    with ExitStack() as stack:
        open_stream(stack)
