import os
import uuid
from contextlib import nullcontext
from pathlib import Path

import grpc
import pytest

from sedem_client import Client
from sedem_client.v1.sedem_pb2_grpc import SedemServiceStub
from sedem_stream.bench.launcher import DaemonProcess
from tests.forking import forked_daemons
from tests.reliability.fleet import S3_SERVER, s3_bucket
from tests.streams import SMALL_OPTIONS, blobs

# Daemons run beside the tests, and torch's threads spin when they outnumber the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")

HTTP = "--http-listen", "127.0.0.1:0"

TESTS = Path(__file__).parent
# Their tests run benchmarks, load pretrained networks, or wait for other threads and programs.
SLOW_FOLDERS = ("bench", "console", "features/stems", "kafka", "on_ray", "runtime")
# These learn many long streams.
SLOW_FILES = (
    "learner/test_drift.py",
    "learner/test_device_placement.py",
    "learner/test_invariants.py",
    "learner/test_labels.py",
    "learner/test_memory.py",
    "test_cascade.py",
    "test_classifier.py",
)

# These start many daemons, and test nothing that happens before a daemon's imports have ended.
FORKING_FOLDERS = ("kafka", "reliability", "service", "store")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark what `make quick` leaves out: the slow paths, and tests that start a process."""
    for item in items:
        is_listed = any(
            item.path.is_relative_to(TESTS / each) for each in SLOW_FOLDERS + SLOW_FILES
        )
        uses_shared_daemon = {"daemon", "writer", "bucket"} & set(item.fixturenames)
        starts_its_own = {"DaemonProcess", "subprocess"} & vars(item.module).keys()
        if is_listed or uses_shared_daemon or starts_its_own:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="module", autouse=True)
def quick_starts(request):
    is_listed = request.path.relative_to(TESTS).parts[0] in FORKING_FOLDERS
    with forked_daemons() if is_listed else nullcontext():
        yield


@pytest.fixture(scope="session")
def data_dir(tmp_path_factory):
    return tmp_path_factory.mktemp("daemon")


@pytest.fixture(scope="session")
def daemon(data_dir):
    """One real daemon for all the tests that leave it running. Each takes a model of its own."""
    options = "--data-dir", data_dir
    with DaemonProcess(*options, *HTTP, *SMALL_OPTIONS) as process:
        yield process
        assert not process.events("call failed")


@pytest.fixture(scope="session")
def published(tmp_path_factory):
    return tmp_path_factory.mktemp("published")


@pytest.fixture(scope="session")
def writer(published):
    """A daemon that publishes, shared as `daemon` is."""
    options = "--publish", published, "--publish-interval", 0.5
    with DaemonProcess(*options, *HTTP, *SMALL_OPTIONS) as process:
        yield process
        assert not process.events("publishing failed")


@pytest.fixture(scope="session")
def replica(writer, published):
    with DaemonProcess("--follow", published, *HTTP) as process:
        yield process
        assert not process.events("call failed")


@pytest.fixture
def pair(writer, replica):
    """Clients of one new model, at its writer and at the replica."""
    model = f"m{uuid.uuid4().hex[:12]}"
    with (
        Client(writer.address, model, retry_for=0) as writing,
        Client(replica.address, model, retry_for=0) as reading,
    ):
        yield writing, reading


@pytest.fixture(scope="session")
def bucket():
    """The URL of a bucket on a real S3 server, which the environment now points at."""
    if not S3_SERVER.exists():
        pytest.skip("`make test` installs the S3 server")
    with s3_bucket() as url:
        yield url


@pytest.fixture
def connect(daemon):
    """Make clients, each of a model that does not exist yet."""
    clients = []

    def connect():
        clients.append(Client(daemon.address, f"m{uuid.uuid4().hex[:12]}", retry_for=0))
        return clients[-1]

    yield connect
    for client in clients:
        with client:
            if client.model in [model.name for model in client.list_models()]:
                client.delete_model()


@pytest.fixture
def client(connect):
    return connect()


@pytest.fixture
def taught(client):
    """A client whose model knows "cat" and "dog", from 100 samples."""
    client.learn(*blobs(["cat", "dog"], 100))
    return client


@pytest.fixture
def channel(daemon):
    with grpc.insecure_channel(daemon.address) as channel:
        yield channel


@pytest.fixture
def stub(channel):
    return SedemServiceStub(channel)
