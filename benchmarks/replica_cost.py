"""What a prediction costs a replica, in CPU time, and so what 100,000 a second would take.

python -m benchmarks.replica_cost segments mnist cifar10 cifar10:resnet18 [--seconds 10]

Each argument is a data set, with a stem after a colon. Every serving process is counted,
Ray's own included; the callers are not. Run it on an idle machine.
"""

import asyncio
import math
import os
import tempfile
import time
from contextlib import suppress
from itertools import cycle, product
from typing import Any

import click
import psutil

from sedem_client import AsyncClient, Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.datasets import as_batch, batches, load, split_order
from tests.reliability.fleet import processes_of

TARGET_RATE = 100_000
# Rows in a call, and calls in flight.
LOADS = ((1, 32), (64, 4))
SERVERS = {"--follow": (), "--follow --ray": ("--ray", "--replicas", 1)}
WARM_UP_SECONDS = 2.0


def _cpu_seconds(daemon: DaemonProcess) -> float:
    total = 0.0
    for process in processes_of(daemon):
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:2])
    return total


async def _load(address: str, model: str, calls: list[Any], callers: int, seconds: float) -> int:
    """Returns the samples answered."""
    upcoming, end = cycle(calls), time.monotonic() + seconds

    async def call(client: AsyncClient) -> int:
        answered = 0
        while time.monotonic() < end:
            answered += len((await client.predict(next(upcoming))).labels)
        return answered

    async with AsyncClient(address, model) as client:
        return sum(await asyncio.gather(*(call(client) for _ in range(callers))))


def _cost(
    replica: DaemonProcess, model: str, x: Any, rows: int, callers: int, seconds: float
) -> float:
    """CPU seconds for one sample."""
    calls = [as_batch(x[at : at + rows]) for at in range(0, len(x) - rows + 1, rows)]
    asyncio.run(_load(replica.address, model, calls, callers, WARM_UP_SECONDS))
    before = _cpu_seconds(replica)
    answered = asyncio.run(_load(replica.address, model, calls, callers, seconds))
    return (_cpu_seconds(replica) - before) / answered


def _teach(writer: DaemonProcess, model: str, case: str, samples: int) -> Any:
    """Returns the samples to ask about."""
    source, _, stem = case.partition(":")
    dataset = load(source)
    # A pretrained stem is slow to teach with, and is most of a prediction's cost at any age.
    dataset = dataset.thinned(min(1, (samples / 10 if stem else samples) / len(dataset.y_train)))
    order = split_order(dataset.y_train, max(2, len(set(dataset.y_train.tolist())) // 10))
    with Client(writer.address, model) as client:
        client.create_model(stem=stem or None)
        client.learn_stream(batches(dataset.x_train[order], dataset.y_train[order], 64))
        status = client.status()
    click.echo(
        f"{case}: {status.input}, {len(status.labels)} labels, {len(status.experts)} experts"
    )
    return dataset.x_test[:2048]


@click.command()
@click.argument("cases", nargs=-1, required=True)
@click.option("--samples", default=10_000, help="The most to teach; a tenth with a stem.")
@click.option("--seconds", default=10.0, help="Of each measurement.")
def main(cases: tuple[str, ...], samples: int, seconds: float) -> None:
    os.environ["OMP_NUM_THREADS"] = "1"
    stems = [word for case in cases if ":" in case for word in ("--allow-stem", case.split(":")[1])]
    models = {f"case{number}": case for number, case in enumerate(cases)}
    with tempfile.TemporaryDirectory() as url:
        with DaemonProcess("--publish", url, *stems) as writer:
            queries = {name: _teach(writer, name, case, samples) for name, case in models.items()}
            writer.stop()  # It publishes as it stops.
            for line in {line["model"]: line for line in writer.events("published")}.values():
                megabytes = line["snapshot_bytes"] / 1e6
                click.echo(f"{models[line['model']]}: a snapshot of {megabytes:.1f} MB")
        for server, options in SERVERS.items():
            with DaemonProcess("--follow", url, *options) as replica:
                for (model, case), (rows, callers) in product(models.items(), LOADS):
                    cost = _cost(replica, model, queries[model], rows, callers, seconds)
                    click.echo(
                        f"{server:14} {case}, {rows} a call: {1000 * cost:.3f} CPU ms a sample, "
                        f"so {math.ceil(TARGET_RATE * cost)} cores for {TARGET_RATE:,} a second"
                    )
                memory = sum(each.memory_full_info().pss for each in processes_of(replica))
                click.echo(f"{server:14} {memory / 1e6:.0f} MB with all of these models")


if __name__ == "__main__":
    main()
