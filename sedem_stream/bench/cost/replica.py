"""What a prediction costs a replica. Every serving process is counted, and the callers are not."""

import asyncio
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from tempfile import TemporaryDirectory

import numpy as np

from sedem_client import AsyncClient, Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.measurement import Measurement
from sedem_stream.bench.rig import BATCH_SIZE, Rig, in_label_order
from sedem_stream.bench.usage import cpu_seconds, peak_megabytes, process_tree
from sedem_stream.datasets import Dataset, Inputs, batches

MAX_LEARNED_SAMPLES = 10_000
# Each load is the samples in a call, the concurrent callers, and the calls that are timed.
LOADS = ((1, 32, 2000), (64, 4, 200))


def measure(rig: Rig, datasets: Sequence[Dataset], *, on_ray: bool) -> Iterator[Measurement]:
    """Teach a writer a model for each data set, stop it, and query a replica of it."""
    datasets = [data.with_named_columns() if data.is_table else data for data in datasets]
    with TemporaryDirectory(prefix="sedem-published-") as published:
        with rig.daemon("--publish", published, "--publish-interval", 1) as writer:
            models = []
            for data in datasets:
                client = writer.new_client()
                models.append(client.model)
                megabytes = _teach_and_publish(writer, client, data)
                yield Measurement(f"The snapshot of {data.name}", "MB", megabytes)

        ray_options = ["--ray", "--replicas", "1"] if on_ray else []
        with DaemonProcess("--follow", published, "--device", rig.device, *ray_options) as replica:
            for model, data in zip(models, datasets, strict=True):
                yield from _measure_loads(rig, replica, model, data)
            if not on_ray:
                yield Measurement("The replica", "peak MB", peak_megabytes(replica.pid))


def _teach_and_publish(writer: DaemonProcess, client: Client, data: Dataset) -> float:
    """Teach a model, wait until all of it is published, and return its snapshot's megabytes."""
    data = data.thinned(min(1, MAX_LEARNED_SAMPLES / len(data.y_train)))
    client.learn_stream(batches(*in_label_order(data), BATCH_SIZE))
    event = writer.wait_for_event("published", model=client.model, samples=len(data.y_train))
    return float(event["snapshot_bytes"]) / 1e6


def _measure_loads(
    rig: Rig, replica: DaemonProcess, model: str, data: Dataset
) -> Iterator[Measurement]:
    for batch_size, callers, calls in LOADS:
        test_batches = cycle(x for x, _ in batches(data.x_test, data.y_test, batch_size))
        queries = list(islice(test_batches, rig.scaled(calls, callers)))
        asyncio.run(_send(replica.address, model, queries[:callers], callers))  # This warms it up.
        pids = process_tree(replica.pid)
        before = np.array([cpu_seconds(pid) for pid in pids])
        asyncio.run(_send(replica.address, model, queries, callers))
        after = np.array([cpu_seconds(pid) for pid in pids])
        # A helper process of Ray's that has ended meanwhile has no figure.
        seconds = np.nansum(after - before)
        what = f"Predicting {data.name}, {batch_size} a call"
        yield Measurement(what, "CPU ms a sample", 1000 * seconds / sum(map(len, queries)))


async def _send(address: str, model: str, queries: Sequence[Inputs], callers: int) -> None:
    async with AsyncClient(address, model) as client:

        async def caller(first: int) -> None:
            for query in queries[first::callers]:
                await client.predict(query)

        await asyncio.gather(*map(caller, range(callers)))
