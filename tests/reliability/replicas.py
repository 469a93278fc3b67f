"""A writer and two replicas on a local Ray: do they agree, keep up, and outlive two kills?

python -m tests.reliability.replicas [--store folder|s3] [--data segments] [--interval 5]

`--store s3` needs `make s3-server`.
"""

import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

import click
import numpy as np

from sedem_client import Client, Prediction, SedemError
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.datasets import as_batch, batches, load, split_order
from tests.reliability.fleet import (
    by_replica,
    caught_up,
    eventually,
    processes_of,
    s3_bucket,
    version_at,
)

REPLICA = "ray::ServeReplica"
CALLERS = 4
QUERY_ROWS = 50
# So many labels are held back, and taught one at a time once the replicas serve the others.
LATE_LABELS = 3
SECONDS_AFTER_A_KILL = 10.0


@contextmanager
def steady_load(client: Client, x: Any) -> Iterator[Counter[str]]:
    """Predict from several threads while the block runs, and count the outcomes by status code."""
    outcomes = Counter[str]()
    lock = threading.Lock()
    done = threading.Event()

    def call() -> None:
        while not done.is_set():
            try:
                client.predict(x)
                outcome = "OK"
            except SedemError as error:
                outcome = error.code.name
            with lock:
                outcomes[outcome] += 1

    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(call) for _ in range(CALLERS)]
        try:
            yield outcomes
        finally:
            done.set()
    for caller in callers:
        caller.result()


def times_loaded(fleet: DaemonProcess, model: str, samples: int) -> list[str]:
    """Return the time at which each replica began to serve a model of so many samples."""
    lines = fleet.events("snapshot loaded")
    return [e["timestamp"] for e in lines if (e["model"], e["samples"]) == (model, samples)]


def seconds_until_served(fleet: DaemonProcess, writing: Client, x: Any, labels: Any) -> float:
    """Teach a batch, and time from its acknowledgement until both replicas serve it."""
    samples = writing.learn(x, labels).samples_seen
    began = time.monotonic()
    eventually(lambda: len(times_loaded(fleet, writing.model, samples)) >= 2, pause=0.05)
    return time.monotonic() - began


def _are_same(first: Prediction, second: Prediction) -> bool:
    return all(map(np.array_equal, vars(first).values(), vars(second).values()))


def _agree(fleet: DaemonProcess, writing: Client, reading: Client, x: Any) -> bool:
    """Say whether both replicas answer, and exactly as the writer does."""
    samples = writing.status().samples_seen

    def have_both_loaded() -> bool:
        reading.status()  # A replica loads a model when it is first asked about it.
        return len(times_loaded(fleet, "default", samples)) >= 2

    eventually(have_both_loaded)
    parts = [as_batch(x[at : at + QUERY_ROWS]) for at in range(0, len(x), QUERY_ROWS)]
    same = 0
    for part in parts:
        same += _are_same(writing.predict(part, top_k=3), reading.predict(part, top_k=3))

    def answered() -> list[float] | None:
        counts = list(by_replica(fleet, "sedem_predictions_total", "default").values())
        return counts if sum(counts) == len(x) else None

    shares = eventually(answered, pause=1)
    click.echo(
        f"version {version_at(writing)} at the writer, {version_at(reading)} at the replicas: "
        f"{same} of {len(parts)} batches ({len(x)} samples) equal in every field; "
        f"the replicas answered {' and '.join(f'{share:.0f}' for share in shares)}"
    )
    return same == len(parts) and len(shares) == 2 and min(shares) > 0


def _outlive(
    fleet: DaemonProcess, writer: DaemonProcess, writing: Client, reading: Client, batch: Any
) -> bool:
    """Kill a replica and then the writer, and say whether every retried call was answered."""
    x = batch[0][:1]
    with (
        Client(fleet.address, retry_for=0) as impatient,
        steady_load(reading, x) as outcomes,
        steady_load(impatient, x) as unretried,
    ):
        time.sleep(SECONDS_AFTER_A_KILL / 2)
        before_first_kill = outcomes["OK"]
        began = time.monotonic()
        processes_of(fleet, REPLICA)[0].kill()
        time.sleep(SECONDS_AFTER_A_KILL)
        before_second_kill = outcomes["OK"]
        writer.kill()
        time.sleep(SECONDS_AFTER_A_KILL)
        eventually(lambda: len(fleet.events("replica ready")) == 3, pause=0.5)
        click.echo(f"the killed replica had been replaced {time.monotonic() - began:.0f} s later")
    failed = outcomes.total() - outcomes["OK"]
    click.echo(
        f"a client that retries: {failed} of {outcomes.total()} calls failed; "
        f"{before_first_kill} came before the replica's kill and "
        f"{outcomes['OK'] - before_second_kill} after the writer's. "
        f"One that does not: {dict(unretried)}"
    )
    writer.start()
    writing.learn(*batch)
    eventually(lambda: caught_up(writing, reading), pause=0.5)
    click.echo(f"the restarted writer's next batch is served, as version {version_at(reading)}")
    return not failed and outcomes["OK"] > before_second_kill > before_first_kill


@click.command()
@click.option("--store", type=click.Choice(["folder", "s3"]), default="folder")
@click.option("--data", default="segments")
@click.option("--samples", default=10_000, help="The most to teach.")
@click.option("--interval", default=5.0)
def main(store: str, data: str, samples: int, interval: float) -> None:
    # With equal thread counts, the writer and the replicas round alike.
    os.environ["OMP_NUM_THREADS"] = "1"
    dataset = load(data)
    dataset = dataset.thinned(min(1, samples / len(dataset.y_train)))
    x = dataset.x_train
    y = dataset.y_train
    late = np.unique(y)[-LATE_LABELS:]
    early = np.array([row for row in split_order(y, 2) if y[row] not in late])
    with ExitStack() as stack:
        enter = stack.enter_context
        folder = enter(tempfile.TemporaryDirectory())
        url = enter(s3_bucket()) if store == "s3" else f"{folder}/published"
        publishing = "--publish", url, "--publish-interval", interval
        writer = enter(DaemonProcess("--data-dir", f"{folder}/data", *publishing))
        fleet = enter(DaemonProcess("--follow", url, "--ray", "--replicas", 2))
        writing = enter(Client(writer.address))
        reading = enter(Client(fleet.address))
        writing.learn_stream(batches(x[early], y[early], 64))
        passed = _agree(fleet, writing, reading, dataset.x_test[:2000])

        for label in late.tolist():
            taught = x[y == label][:64]
            seconds = seconds_until_served(fleet, writing, as_batch(taught), [label] * len(taught))
            unseen = as_batch(dataset.x_test[dataset.y_test == label][:200])
            recall = np.mean(np.equal(reading.predict(unseen).labels, label))
            line = writer.events("published")[-1]
            click.echo(
                f"label {label}: served after {seconds / interval:.2f} intervals, with recall "
                f"{recall:.0%}; {line['uploaded_bytes']:,} of {line['snapshot_bytes']:,} bytes "
                "uploaded"
            )
            passed &= seconds <= 2 * interval and recall > 0
        passed &= _outlive(fleet, writer, writing, reading, next(batches(x[early], y[early], 8)))
    raise SystemExit(not passed)


if __name__ == "__main__":
    main()
