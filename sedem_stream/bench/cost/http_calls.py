"""What calls over HTTP cost: a prediction, beside the same one over gRPC, and a search by words."""

import base64
import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlencode

import numpy as np

from sedem_stream.bench import generated
from sedem_stream.bench.measurement import Measurement
from sedem_stream.bench.rig import Rig
from sedem_stream.bench.scratch_daemon import ScratchDaemon
from sedem_stream.datasets import Inputs, Samples, as_batch
from sedem_stream.errors import InvalidInput

LEARNED_ROWS = 1024
ROWS_PER_CALL = 64
TURNS = 5
# A daemon's CPU time is counted too coarsely to time single calls.
CALLS_PER_TURN = 20

SEARCHED_TEXTS = 100_000
SEARCH_REPEATS = 5


class JsonCaller:
    """Calls a daemon's HTTP API on one connection, with the standard library alone."""

    def __init__(self, address: str) -> None:
        self._connection = HTTPConnection(address)

    def close(self) -> None:
        self._connection.close()

    def get(self, path: str) -> Any:
        self._connection.request("GET", path)
        return self._reply()

    def post(self, path: str, body: object) -> Any:
        headers = {"content-type": "application/json"}
        self._connection.request("POST", path, json.dumps(body).encode(), headers)
        return self._reply()

    def _reply(self) -> Any:
        response = self._connection.getresponse()
        reply = json.load(response)
        if response.status != 200:
            raise InvalidInput(f"the daemon refused a call: {reply['error']}")
        return reply


def measure_batches(rig: Rig) -> Iterator[Measurement]:
    """Count the CPU time of the caller and the daemon together, from a caller's own values."""
    rows, labels = generated.table(rig.scaled(LEARNED_ROWS, ROWS_PER_CALL))
    vectors = generated.Embeddings(generated.TABLE_LABELS).of(labels)
    # Each kind of input comes with the function that turns a batch of it into JSON values.
    kinds: list[tuple[str, Samples, Callable[[Any], Any]]] = [
        ("rows", rows, list),
        ("texts, as n-grams", generated.texts(labels), list),
        ("embeddings, as `$float32`", vectors, _as_float32_objects),
        ("embeddings, as lists", vectors, np.ndarray.tolist),
    ]
    with _start(rig) as (daemon, caller):
        for name, x, to_json in kinds:
            client = daemon.new_client()
            client.learn(as_batch(x), labels)
            # Neither side is to pay for the fit or the checkpoint.
            client.status()
            daemon.wait_until_idle()
            batch = as_batch(x[:ROWS_PER_CALL])
            over_http = partial(_predict_over_http, caller, client.model, to_json, batch)
            over_grpc = partial(client.predict, batch)
            http_ms, grpc_ms = _time_in_turns(rig, daemon, over_http, over_grpc)
            what = f"Predicting {ROWS_PER_CALL} {name}, over HTTP"
            yield Measurement(what, "CPU ms", http_ms, "gRPC", grpc_ms)


def measure_search(rig: Rig) -> Iterator[Measurement]:
    """Time the worst cases: a page for a word that no text has, and a count of all the texts."""
    labels = np.arange(rig.scaled(SEARCHED_TEXTS, ROWS_PER_CALL)) % generated.TABLE_LABELS
    searches = [
        ("A page, for a word in none", "samples", "absent"),
        ("A count, for a word in all", "samples/count", "topic"),
    ]
    with _start(rig) as (daemon, caller):
        client = daemon.new_client()
        client.learn_stream(generated.batches_with_ids(generated.texts(labels), labels))
        daemon.wait_until_idle()
        for what, route, word in searches:
            path = f"/v1/models/{client.model}/{route}?{urlencode({'contains': word})}"
            search = partial(caller.get, path)
            seconds = sum(daemon.cpu_seconds_for(search) for _ in range(SEARCH_REPEATS))
            yield Measurement(f"{what} of {len(labels):,} texts", "CPU s", seconds / SEARCH_REPEATS)


@contextmanager
def _start(rig: Rig) -> Iterator[tuple[ScratchDaemon, JsonCaller]]:
    with (
        rig.daemon("--http-listen", "127.0.0.1:0", "--text-stem", "ngrams") as daemon,
        closing(JsonCaller(str(daemon.http_address))) as caller,
    ):
        yield daemon, caller


def _as_float32_objects(vectors: Samples) -> list[dict[str, str]]:
    return [{"$float32": base64.b64encode(vector).decode()} for vector in vectors]


def _predict_over_http(
    caller: JsonCaller, model: str, to_json: Callable[[Any], Any], batch: Inputs
) -> None:
    caller.post(f"/v1/models/{model}/predict", {"inputs": to_json(batch)})


def _time_in_turns(rig: Rig, daemon: ScratchDaemon, *calls: Callable[[], object]) -> list[float]:
    """Return the CPU milliseconds that each call takes this process and the daemon together."""
    repeats = rig.scaled(CALLS_PER_TURN)
    seconds = [0.0] * len(calls)
    for _ in range(TURNS):
        for number, call in enumerate(calls):
            start = time.process_time() + daemon.cpu_seconds()
            for _ in range(repeats):
                call()
            seconds[number] += time.process_time() + daemon.cpu_seconds() - start
    return [1000 * total / (TURNS * repeats) for total in seconds]
