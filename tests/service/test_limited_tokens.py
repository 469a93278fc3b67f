"""A token that is limited to some models, on every RPC and route; and tokens that change."""

import queue
import threading

import grpc
import pytest
import requests
from google.protobuf.message_factory import GetMessageClass
from open_inference.grpc import protocol as oip

from sedem_client import Client
from sedem_client.encoding import encode_samples
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.v1.sedem_pb2_grpc import SedemServiceStub
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.service.http.app import ROUTES
from tests.conftest import HTTP
from tests.http.calling import Api, begun
from tests.reliability.fleet import eventually
from tests.streams import SMALL_OPTIONS, blobs, refused

OWNER, LIMITED = "owner-token", "acme-token"
TOKENS = f"{OWNER}\n{LIMITED} models=acme-*\nreader read-only\n"
# Two models that the token does not cover, and a name that no model has.
OTHER, UNNAMED, ABSENT = "rival-tickets", "", "rival-missing"
# Every label, id, checkpoint and source of theirs has this word.
SECRET = "rival"
METHODS = [
    method
    for file in (pb.DESCRIPTOR, oip.DESCRIPTOR)
    for service in file.services_by_name.values()
    for method in service.methods
]
X = blobs(["cat"], 1)[0]


@pytest.fixture(scope="module")
def token_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("secrets") / "tokens"
    path.write_text(TOKENS)
    return path


@pytest.fixture(scope="module")
def shared(token_file):
    options = "--token-file", token_file, "--publish", token_file.with_name("published")
    with DaemonProcess(*options, *HTTP, *SMALL_OPTIONS) as daemon:
        for model, word in ((OTHER, SECRET), ("default", SECRET), ("acme-kept", "acme")):
            with Client(daemon.address, model, OWNER) as client:
                x, labels = blobs([f"{word}-a", f"{word}-b"], 20)
                client.learn(x, labels, ids=[f"{word}-{n}" for n in range(20)], source=word)
                client.predict(X, ids=[f"{word}-waiting"])
                client.create_checkpoint(word)
        yield daemon
        assert not daemon.events("call failed")


@pytest.fixture
def channel(shared):
    with grpc.insecure_channel(shared.address) as channel:
        yield channel


@pytest.fixture
def acme(shared):
    """A client of a model that the token covers, which has been taught."""
    with Client(shared.address, "acme-tickets", LIMITED, retry_for=0) as client:
        client.learn(*blobs(["cat", "dog"], 20))
        yield client


@pytest.fixture
def others_unchanged(shared):
    def state():
        with Client(shared.address, OTHER, OWNER) as owner:
            models = [each for each in owner.list_models() if not each.name.startswith("acme-")]
            counts = [(each.name, each.samples_seen, each.samples_held) for each in models]
            return counts, owner.list_checkpoints(), owner.status().labels

    before = state()
    yield
    assert state() == before


def bearer(token):
    return [("authorization", f"Bearer {token}")]


def name_model(message, model):
    """Put the name in every field that could hold it, and return whether there is one."""
    fields = message.DESCRIPTOR.fields_by_name
    if "batch" in fields:
        return name_model(message.batch, model)
    named = [name for name in ("model", "model_name", "name") if name in fields]
    for name in named:
        setattr(message, name, model if name == named[0] else "rival")
    return bool(named)


def call(channel, method, model):
    """Return all that the caller is sent, as text, and whether the request names a model."""
    request = GetMessageClass(method.input_type)()
    names_model = name_model(request, model)
    path = f"/{method.containing_service.full_name}/{method.name}"
    replies = channel.stream_stream(path)(
        iter([request.SerializeToString()]), metadata=bearer(LIMITED)
    )
    try:
        return f"OK {list(replies)}", names_model
    except grpc.RpcError as error:
        return f"{error.code().name} {error.details()}", names_model


def fetch(api, route, model):
    path = route.path.format_map(dict.fromkeys(["name", "id"], "saved") | {"model": model})
    body = {"name": model} if route.verb == "POST" else None
    reply = api.request(route.verb, path, json=body)
    names_model = "{model}" in route.path or route.method == "CreateModel"
    return f"{reply.status_code} {reply.text}", names_model


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_no_rpc_shows_or_changes_another_model(channel, acme, others_unchanged, method):
    other, names_model = call(channel, method, OTHER)
    if names_model:
        assert other == f"PERMISSION_DENIED the token does not cover a model named {OTHER!r}"
        assert call(channel, method, ABSENT)[0] == other.replace(OTHER, ABSENT)
        assert call(channel, method, UNNAMED)[0] == other.replace(OTHER, "default")
    own, _ = call(channel, method, acme.model)
    assert not own.startswith("PERMISSION_DENIED")
    assert f"{SECRET}-" not in own


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: f"{route.verb} {route.path}")
def test_no_route_shows_or_changes_another_model(shared, acme, others_unchanged, route):
    with Api(shared, token=LIMITED) as api:
        other, names_model = fetch(api, route, OTHER)
        if names_model:
            assert other.startswith("403 ")
            assert other.count(SECRET) == 1
            assert fetch(api, route, ABSENT)[0] == other.replace(OTHER, ABSENT)
        own, _ = fetch(api, route, acme.model)
    assert not own.startswith("403 ")
    assert SECRET not in own


def test_open_inference_needs_a_token_and_a_read_only_one_will_do(channel):
    def codes(**options):
        for method in oip.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods_by_name:
            call = channel.unary_unary(f"/inference.GRPCInferenceService/{method}")
            yield call.future(b"", **options).code().name

    assert set(codes()) == {"UNAUTHENTICATED"}
    assert set(codes(metadata=bearer("reader"))) == {"OK", "INVALID_ARGUMENT"}


def test_a_caller_learns_what_its_token_covers_and_lists_only_that(shared, acme):
    with Api(shared, token=OWNER) as owner, Api(shared, token=LIMITED) as api:
        eventually(lambda: all(m["snapshot_version"] for m in owner.read("/v1/models")["models"]))
        assert [each.read("/v1/server")["models"] for each in (owner, api)] == [None, ["acme-*"]]
        listed = [(m["name"], m["snapshot_version"]) for m in api.read("/v1/models")["models"]]
    assert listed == [("acme-kept", None), ("acme-tickets", None)]
    assert [(each.name, each.snapshot_version) for each in acme.list_models()] == listed


def test_the_metrics_name_models_only_to_a_token_that_covers_all(shared):
    def scrape(token):
        return requests.get(shared.metrics_url, headers=dict(bearer(token)), timeout=60).text

    for token in ("", LIMITED):
        assert "model=" not in scrape(token)
        assert "sedem_model_series_withheld 1" in scrape(token)
    assert f'model="{OTHER}"' in scrape(OWNER)


def test_an_import_goes_only_to_the_model_of_its_first_message(shared, acme, channel, tmp_path):
    with Client(shared.address, "acme-kept", LIMITED) as client:
        client.export_checkpoint("acme", file := tmp_path / "file")
    first = pb.ImportCheckpointRequest(model=acme.model, name="imported")
    second = pb.ImportCheckpointRequest(model=OTHER, name="other", chunk=file.read_bytes())
    SedemServiceStub(channel).ImportCheckpoint(iter([first, second]), metadata=bearer(LIMITED))
    assert "imported" in [each.name for each in acme.list_checkpoints()]
    with Client(shared.address, OTHER, OWNER) as owner:
        assert [each.name for each in owner.list_checkpoints()] == [SECRET]


def query(model):
    request = pb.PredictStreamRequest()
    request.batch.model = model
    encode_samples(X, request.batch.samples)
    return request


def test_a_stream_cannot_turn_to_another_model(acme, channel):
    queries = iter([query(acme.model), query(OTHER)])
    replies = SedemServiceStub(channel).PredictStream(queries, metadata=bearer(LIMITED))
    assert next(replies).answers.predictions
    with pytest.raises(grpc.RpcError, match="does not cover"):
        next(replies)


@pytest.fixture
def guest(shared, token_file):
    """A token that is added while the daemon runs."""

    def is_admitted():
        with Api(shared, token="guest") as api:
            return api.get("/v1/server").ok

    token_file.write_text(f"{TOKENS}guest\n")
    eventually(is_admitted)
    yield "guest"
    token_file.write_text(TOKENS)
    eventually(lambda: not is_admitted())


@pytest.mark.parametrize(
    ("line", "code"), [("", "UNAUTHENTICATED"), ("guest models=b", "PERMISSION_DENIED")]
)
def test_idle_streams_end_when_their_token_no_longer_allows_them(
    shared, acme, channel, token_file, guest, line, code
):
    stub, ended = SedemServiceStub(channel), threading.Event()

    def idle_after(request):
        yield request
        ended.wait(60)

    spared_queries = queue.SimpleQueue()
    spared = stub.PredictStream(iter(spared_queries.get, None), metadata=bearer(LIMITED))
    predicting = stub.PredictStream(idle_after(query(acme.model)), metadata=bearer(guest))
    upload = idle_after(pb.ImportCheckpointRequest(model=acme.model, name="slow"))
    importing = stub.ImportCheckpoint.future(upload, metadata=bearer(guest))
    assert next(predicting).answers.predictions
    token_file.write_text(TOKENS + line)
    assert [predicting.code().name, importing.code().name] == [code] * 2
    ended.set()

    spared_queries.put(query(acme.model))
    spared_queries.put(None)
    assert len(list(spared)) == 1
    with Client(shared.address, acme.model, guest) as client, refused(code):
        client.status()


def test_an_upload_over_http_is_refused_once_its_token_is_revoked(shared, token_file, guest):
    path = "/v1/models/acme-kept/checkpoints/slow"
    with (
        begun(shared, "PUT", path, 2, dict(bearer(guest))) as upload,
        Api(shared, token=guest) as api,
    ):
        upload.send(b"a")
        token_file.write_text(TOKENS)
        eventually(lambda: api.get("/v1/server").status_code == 401)
        upload.send(b"b")
        assert upload.getresponse().status == 401
