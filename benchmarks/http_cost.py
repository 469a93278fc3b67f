"""What a batch costs over HTTP, against the same batch over gRPC.

python -m benchmarks.http_cost [--rows 64] [--calls 100]

One daemon answers both, in turns. The cost is CPU time, the daemon's and the caller's together. The
caller uses `sedem_client` on one side, and `http.client` and `json` on the other.
"""

import base64
import json
import time
from collections.abc import Callable
from functools import partial
from http.client import HTTPConnection
from typing import Any

import click
import numpy as np
from river.datasets import ImageSegments

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.usage import cpu_seconds

LEARNED = 2048
# Calls in one turn. The kernel counts a process's CPU time too coarsely for single ones.
TURN = 20


def _cases() -> tuple[dict[str, tuple[Any, Callable[[Any], Any]]], list[str]]:
    """Each case's inputs and how a caller makes them fit for JSON, and the labels."""
    rows, labels = map(list, zip(*ImageSegments().take(LEARNED), strict=True))
    texts = [" ".join(f"{name} {value:.0f}" for name, value in row.items()) for row in rows]
    narrow = np.array([list(row.values()) for row in rows], np.float32)
    wide = narrow @ np.random.default_rng(0).normal(size=(narrow.shape[1], 384)).astype(np.float32)
    return {
        "Rows of 18 columns": (rows, list),
        "Texts, as n-grams": (texts, list),
        "Vectors of 18": (narrow, np.ndarray.tolist),
        "Vectors of 384, as `$float32`": (wide, _packed),
        "Vectors of 384, as lists": (wide, np.ndarray.tolist),
    }, labels


def _packed(x: Any) -> list[dict[str, str]]:
    return [{"$float32": base64.b64encode(row).decode()} for row in x]


def _post(
    connection: HTTPConnection, path: str, inputs: Callable[[], Any], **fields: Any
) -> object:
    body = json.dumps({"inputs": inputs(), **fields}).encode()
    connection.request("POST", path, body, {"content-type": "application/json"})
    answer = json.load(reply := connection.getresponse())
    if reply.status != 200:
        raise click.ClickException(answer["error"])
    return answer


def _compared(pid: int, grpc: Callable[[], object], http: Callable[[], object], calls: int) -> str:
    spent = np.zeros((2, 2))
    for _ in range(turns := calls // TURN):
        for side, call in zip(spent, (grpc, http), strict=True):
            side -= cpu_seconds(pid), time.process_time()
            for _ in range(TURN):
                call()
            side += cpu_seconds(pid), time.process_time()
    over_grpc, over_http = 1e3 * spent.sum(1) / (turns * TURN)
    in_all, in_daemon = over_http / over_grpc, spent[1, 0] / spent[0, 0]
    return f"{over_grpc:.1f} ms | {over_http:.1f} ms | {in_all:.2f} | {in_daemon:.2f}"


@click.command(help=__doc__)
@click.option("--rows", default=64, type=click.IntRange(1, LEARNED))
@click.option("--calls", default=100, type=click.IntRange(TURN))
def main(rows: int, calls: int) -> None:
    cases, labels = _cases()
    click.echo("| Batch | Call | gRPC | HTTP | Ratio | In the daemon alone |")
    click.echo("|---|---|--:|--:|--:|--:|")
    with DaemonProcess("--http-listen", "127.0.0.1:0", "--text-stem", "ngrams") as daemon:
        for number, (name, (x, for_json)) in enumerate(cases.items()):
            with Client(daemon.address, f"m{number}") as client:
                client.learn(x, labels)
                post = partial(_post, HTTPConnection(str(daemon.http_address)))
                path, inputs = f"/v1/models/{client.model}", partial(for_json, x[:rows])
                for job, fields in (("predict", {}), ("learn", {"labels": labels[:rows]})):
                    grpc = partial(getattr(client, job), x[:rows], **fields)
                    http = partial(post, f"{path}/{job}", inputs, **fields)
                    click.echo(f"| {name} | `{job}` | {_compared(daemon.pid, grpc, http, calls)} |")


if __name__ == "__main__":
    main()
