"""A daemon with tokens, mutual TLS and low limits; its start and its stop."""

import json
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
import requests
import trustme
from click.testing import CliRunner

from sedem_client import TLS
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.cli import main
from sedem_stream.service.errors import CannotStart
from sedem_stream.service.gate import READS
from sedem_stream.service.http.app import ROUTES
from sedem_stream.service.listening import Address, claim
from tests.conftest import HTTP
from tests.forking import forked_daemons
from tests.http.calling import JSON, Api, begun, ok, refusal
from tests.reliability.fleet import eventually
from tests.service.test_guards import FULL, READ_ONLY, identity
from tests.streams import SMALL_OPTIONS

BATCH = {"inputs": [[1.0, 2.0]], "labels": ["a"]}


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    folder, authority = tmp_path_factory.mktemp("secrets"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    return identity(authority, folder, "both")


@pytest.fixture(scope="module")
def guarded(tls):
    (tokens := tls.ca.with_name("tokens")).write_text(f"{FULL}\n{READ_ONLY} read-only\n")
    options = ["--token-file", tokens, "--max-message-mib", 1, "--max-batch-rows", 4]
    options += ["--tls-cert", tls.certificate, "--tls-key", tls.key, "--tls-client-ca", tls.ca]
    options += ["--http-allow-host", "sedem.example", "--data-dir", tls.ca.with_name("data")]
    with ExitStack() as stack:
        with forked_daemons():
            daemon = stack.enter_context(DaemonProcess(*options, *HTTP, *SMALL_OPTIONS))
        with Api(daemon, token=FULL, tls=tls) as api:
            api.call("learn", **BATCH)
        yield daemon
        assert_stops_cleanly(daemon)


def assert_stops_cleanly(daemon):
    assert daemon.stop() == 0
    assert FULL not in daemon.output()
    assert "graceful shutdown exceeded" not in daemon.output()
    assert not daemon.events("call failed")


def statuses(api):
    """Of a request to every route that can change nothing."""
    paths = (route.path.format(model="absent", name="a") for route in ROUTES)
    sent = (api.request(route.verb, path) for route, path in zip(ROUTES, paths, strict=True))
    return [(route, each.status_code) for route, each in zip(ROUTES, sent, strict=True)]


@pytest.mark.parametrize("token", [None, "wrong", FULL[:-1]])
def test_every_route_but_health_needs_a_token(guarded, tls, token):
    with Api(guarded, token=token, tls=tls) as api:
        open_to_all = {route.method for route, status in statuses(api) if status != 401}
        assert open_to_all == {"ServerLive", "ServerReady"}
        assert api.get("").headers["www-authenticate"] == "Bearer"


def test_a_read_only_token_has_its_rights_of_grpc_and_sees_no_stored_input(guarded, tls):
    with Api(guarded, token=READ_ONLY, tls=tls) as api:
        for route, status in statuses(api):
            is_read = f"/sedem.v1.SedemService/{route.method}".startswith(READS)
            is_read |= route.method in ("CountSamples", "PreviewFile")
            assert (status != 403) == (is_read or route.path.startswith(("/v2", "/v1/server")))
        assert api.read("/v1/server")["rights"] == "read-only"
        assert api.call("predict", inputs=BATCH["inputs"])["predictions"][0]["label"] == "a"
        listings = [api.get(f"{each}?inputs=1") for each in ("samples", "suspects", "review")]
        listings += [api.get(f"{each}?contains=a") for each in ("samples", "samples/count")]
        listings += [api.post("files/predict", files={"files": b"a"}, data={"keep": True})]
        keeping = api.send_json("predict", inputs=BATCH["inputs"], ids=["a"])
        assert {each.status_code for each in (*listings, keeping, api.get("checkpoints/a"))} == {
            403
        }


def test_a_caller_without_the_right_certificate_cannot_connect(guarded, tls, tmp_path):
    stranger = identity(trustme.CA(), tmp_path, "stranger")
    for attempt in (TLS(tls.ca), TLS(tls.ca, stranger.certificate, stranger.key)):
        with Api(guarded, token=FULL, tls=attempt) as api, pytest.raises(requests.ConnectionError):
            api.read()


def test_the_operators_limits_and_names_hold(guarded, tls):
    with Api(guarded, token=FULL, tls=tls) as api:
        for response, limit in (
            (api.post("learn", data=b" " * (2 << 20), headers=JSON), "1 MiB"),
            (api.post("learn", data=iter([b" " * (1 << 19)] * 3), headers=JSON), "1 MiB"),
            (api.post("files/learn", files={"files": b"a,label\n" + b"1,a\n" * 2**18}), "1 MiB"),
            (api.send_json("predict", inputs=[[1, 2]] * 5), "4 rows"),
            (api.send_json("delete", ids=list("abcde")), "4 rows"),
            (api.post("predict", files=[("inputs", b"a")] * 99), "4 rows"),
        ):
            assert refusal(response).startswith("413 RESOURCE_EXHAUSTED") and limit in response.text
        assert ok(api.get("", headers={"host": "sedem.example"}))["samples_seen"] == 1
        assert api.get("", headers={"host": "other.example"}).status_code == 403


def test_a_call_in_progress_outlasts_sigterm_and_its_key_a_restart(guarded, tls):
    body = json.dumps(BATCH).encode()
    headers = JSON | {"idempotency-key": "key", "authorization": f"Bearer {FULL}"}
    with Api(guarded, "other", FULL, tls) as api:
        with begun(guarded, "POST", "/v1/models/other/learn", len(body), headers, tls) as pending:
            api.read("/v1/server")
            guarded._process.terminate()
            eventually(lambda: is_closed(guarded.http_address))
            pending.send(body)
            assert json.load(pending.getresponse())["samples_seen"] == 1
        # The connection of `api` is still open, and idle.
        assert_stops_cleanly(guarded)
    with forked_daemons():
        guarded.start()
    with Api(guarded, "other", FULL, tls) as api:
        assert ok(api.post("learn", data=body, headers=headers))["duplicate"]


def is_closed(text):
    address = Address.parse(text)
    with socket.socket() as probe:
        return probe.connect_ex((address.host, address.port)) != 0


def test_a_taken_port_is_named(daemon):
    with pytest.raises(CannotStart, match="the port is in use"):
        claim(Address.parse(daemon.http_address))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--http-listen 0.0.0.0:0", "anyone who can reach 0.0.0.0:0 could change"),
        ("--http-listen 8080", "not HOST:PORT"),
        ("--http-allow-host a", "does nothing without --http-listen"),
        ("--http-listen 127.0.0.1:0 --follow a --ray", "does nothing with --ray"),
    ],
)
def test_options_that_are_refused(options, cause):
    assert cause in CliRunner().invoke(main, ["serve", "--ephemeral", *options.split()]).stderr


def test_a_daemon_that_is_not_asked_for_http_imports_none_of_it():
    code = "import sys, sedem_stream.cli.commands.serve, sedem_stream.service.daemon"
    code += "; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "sedem_stream.service.daemon" in imported
    assert not {"starlette", "uvicorn", "pydantic", "jiter"} & set(imported)
