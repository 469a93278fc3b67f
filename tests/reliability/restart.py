"""Learn a split data set, then time a restart after a kill and another after a clean stop.

python -m tests.reliability.restart [--data cifar100] [--per-task 5]
"""

import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.usage import peak_megabytes
from sedem_stream.datasets import as_batch, batches, load, split_order
from tests.reliability.fleet import eventually
from tests.reliability.workload import folder_bytes

BATCH_ROWS = 10
QUERY_ROWS = 1000
PROBE_SECONDS = 0.1
# A restart passes within this share of the learning time, with this share of answers unchanged.
LONGEST_RESTART_SHARE = 0.1
LEAST_AGREEMENT = 0.999


class TimedRestart(NamedTuple):
    seconds: float
    replayed_entries: int
    agreement: float
    """The share of the answers that are as they were before."""


def time_learning(client: Client, stream: Iterator[Any], probe: Any) -> float:
    """Learn a stream while `probe` is predicted again and again, and return the seconds taken."""
    began = time.perf_counter()
    client.learn(*next(stream))
    with _predicting(client, probe) as latencies:
        client.learn_stream(stream)
    seconds = time.perf_counter() - began
    if latencies:
        median_ms, longest_ms = 1000 * np.quantile(latencies, [0.5, 1])
        click.echo(f"predictions meanwhile: median {median_ms:.0f} ms, longest {longest_ms:.0f} ms")
    return seconds


def time_restart(
    daemon: DaemonProcess, end: Callable[[], object], client: Client, queries: Any
) -> TimedRestart:
    """End a daemon, and time its next start until the client's model is loaded."""
    answers = client.predict(queries).labels
    end()
    began = time.perf_counter()
    daemon.start()

    def loading_of_model() -> list[dict[str, Any]]:
        return [each for each in daemon.events("model loaded") if each["model"] == client.model]

    (loaded,) = eventually(loading_of_model)
    seconds = time.perf_counter() - began
    agreement = np.mean(np.equal(client.predict(queries).labels, answers))
    return TimedRestart(seconds, loaded["replayed"], float(agreement))


@contextmanager
def _predicting(client: Client, sample: Any) -> Iterator[list[float]]:
    """Time one prediction after another while the block runs."""
    latencies = list[float]()
    done = threading.Event()

    def probe() -> None:
        while not done.wait(PROBE_SECONDS):
            began = time.perf_counter()
            client.predict(sample)
            latencies.append(time.perf_counter() - began)

    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe)
        try:
            yield latencies
        finally:
            done.set()
        probing.result()


@click.command()
@click.option("--data", default="cifar100")
@click.option("--per-task", default=5, help="The labels that the stream has at a time.")
def main(data: str, per_task: int) -> None:
    dataset = load(data)
    order = split_order(dataset.y_train, per_task)
    stream = batches(dataset.x_train[order], dataset.y_train[order], BATCH_ROWS)
    queries = as_batch(dataset.x_test[:QUERY_ROWS])
    with (
        tempfile.TemporaryDirectory() as folder,
        DaemonProcess("--data-dir", folder) as daemon,
        Client(daemon.address) as client,
    ):
        learning_seconds = time_learning(client, stream, queries[:1])
        click.echo(f"learned in {learning_seconds:.1f} s, peak {peak_megabytes(daemon.pid):.0f} MB")
        passed = True
        for name, end in (("kill -9", daemon.kill), ("SIGTERM", daemon.stop)):
            restart = time_restart(daemon, end, client, queries)
            share = restart.seconds / learning_seconds
            passed &= share < LONGEST_RESTART_SHARE and restart.agreement >= LEAST_AGREEMENT
            click.echo(
                f"after {name}: ready in {restart.seconds:.1f} s ({share:.1%}), with "
                f"{restart.replayed_entries} entries replayed; "
                f"{restart.agreement:.1%} of answers as before"
            )
        click.echo(f"on disk: {folder_bytes(Path(folder)) / 1e6:.0f} MB")
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
