"""Learn a split data set, then time a restart after a kill and another after a clean stop.

python -m tests.reliability.restart [--data cifar100] [--per-task 5]
"""

import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.usage import peak_megabytes
from sedem_stream.datasets import as_batch, batches, load, split_order
from tests.reliability.fleet import eventually
from tests.reliability.workload import folder_bytes

PROBE_SECONDS = 0.1
# A restart passes within this share of the learning time, with this share of answers unchanged.
LONGEST_RESTART, LEAST_AGREEMENT = 0.1, 0.999


@contextmanager
def _predicting(client: Client, sample: Any) -> Iterator[list[float]]:
    """Time one prediction after another while the block runs."""
    seconds, done = list[float](), threading.Event()

    def probe() -> None:
        while not done.wait(PROBE_SECONDS):
            began = time.perf_counter()
            client.predict(sample)
            seconds.append(time.perf_counter() - began)

    with ThreadPoolExecutor(1) as pool:
        probing = pool.submit(probe)
        try:
            yield seconds
        finally:
            done.set()
        probing.result()


@click.command()
@click.option("--data", default="cifar100")
@click.option("--per-task", default=5)
def main(data: str, per_task: int) -> None:
    dataset = load(data)
    order = split_order(dataset.y_train, per_task)
    stream = batches(dataset.x_train[order], dataset.y_train[order], 10)
    queries = as_batch(dataset.x_test[:1000])
    with (
        tempfile.TemporaryDirectory() as folder,
        DaemonProcess("--data-dir", folder) as daemon,
        Client(daemon.address) as client,
    ):
        began = time.perf_counter()
        client.learn(*next(stream))
        with _predicting(client, queries[:1]) as latencies:
            client.learn_stream(stream)
        learning = time.perf_counter() - began
        answers, saves = client.predict(queries).labels, daemon.events("checkpoint")
        median, longest = 1000 * np.quantile(latencies, [0.5, 1])
        click.echo(f"learning: {learning:.1f} s, peak {peak_megabytes(daemon.pid):.0f} MB resident")
        click.echo(f"checkpoints, in seconds: {[save['seconds'] for save in saves]}")
        click.echo(
            f"{len(latencies)} predictions: median {median:.0f} ms, longest {longest:.0f} ms"
        )

        passed = True
        for name, end in (("kill -9", daemon.kill), ("SIGTERM", daemon.stop)):
            end()
            began = time.perf_counter()
            daemon.start()
            (loaded,) = eventually(lambda: daemon.events("model loaded"))
            seconds = time.perf_counter() - began
            share = seconds / learning
            agreement = np.mean(np.equal(client.predict(queries).labels, answers))
            passed &= bool(share < LONGEST_RESTART and agreement >= LEAST_AGREEMENT)
            click.echo(
                f"after {name}: ready in {seconds:.1f} s ({share:.1%}), of which loading "
                f"{loaded['seconds']} s with {loaded['replayed']} entries replayed; "
                f"{agreement:.1%} of answers as before"
            )
        click.echo(f"on disk: {folder_bytes(Path(folder)) / 1e6:.0f} MB")
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
