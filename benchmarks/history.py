"""What a history and its rebuilds cost, through a daemon.

python -m benchmarks.history exact TEXTS.csv
python -m benchmarks.history latest
python -m benchmarks.history erase EMBEDDINGS.npz
python -m benchmarks.history cap EMBEDDINGS.npz
python -m benchmarks.history stem IMAGES.npz
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from itertools import count, islice
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd
import psutil

from sedem_client import Client
from sedem_client.sizes import parse_size
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.usage import cpu_seconds
from sedem_stream.datasets import batches, load
from sedem_stream.datasets.dataset import Dataset
from sedem_stream.learner import Settings
from sedem_stream.runtime.schedule import IDLE_SECONDS
from tests.reliability.ledger import found_in
from tests.reliability.workload import folder_bytes

BATCH = 250
# An idle daemon's chores take a few of the clock's ticks of 10 ms.
IDLE_CPU_SECONDS = 0.05


def endless(data: Dataset) -> Iterator[tuple[Any, Any, list[str]]]:
    """Random rows with a little noise, so that none comes twice, each with an id."""
    rng = np.random.default_rng(0)
    for _ in count():
        x = data.x_train[rows := rng.integers(len(data.y_train), size=BATCH)]
        x = x + 0.3 * x.std() * rng.standard_normal(x.shape, np.float32)
        yield x, data.y_train[rows], [rng.bytes(8).hex() for _ in rows]


def wait_until_idle(pid: int) -> None:
    """Wait for the fit and the checkpoint that a daemon makes once its stream has paused."""
    while True:
        began = cpu_seconds(pid)
        time.sleep(2 * IDLE_SECONDS)
        if cpu_seconds(pid) - began < IDLE_CPU_SECONDS:
            return


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("data")
@click.option("--rows", default=3000, help="To learn. A third as many others are the queries.")
@click.option("--text-stem", default=Settings.text_stem)
def exact(data: str, rows: int, text_stem: str) -> None:
    """A stream of a file's `text` and `label`, beside one with more rows that are then deleted."""
    table, rng = pd.read_csv(data).sample(frac=1, random_state=0), np.random.default_rng(0)
    texts, labels = table["text"].tolist(), table["label"].tolist()
    queries = texts[rows:][: rows // 3]
    stream = [(texts[row], labels[row], str(row)) for row in range(rows)]
    extra_ids = [rng.bytes(8).hex() for _ in range(30)]
    for number, id_ in enumerate(extra_ids):
        # Half of them among the rows that the stem is fitted on.
        place = rng.integers(len(stream) if number % 2 else 200)
        stream.insert(place, (f"{rng.choice(texts)} {id_[::-1]}", rng.choice(labels), id_))
    secrets = [*extra_ids, *(id_[::-1] for id_ in extra_ids)]
    with (
        tempfile.TemporaryDirectory() as name,
        DaemonProcess(
            *("--data-dir", f"{name}/data", "--publish", f"{name}/published"),
            *("--text-stem", text_stem),
        ) as daemon,
        Client(daemon.address, "edited") as edited,
        Client(daemon.address, "never") as never,
    ):
        for start in range(0, len(stream), 100):
            batch = stream[start : start + 100]
            without_extras = [row for row in batch if row[2] not in extra_ids]
            for client, sent in ((edited, batch), (never, without_extras)):
                x, y, ids = map(list, zip(*sent, strict=True))
                client.learn(x, y, ids=ids)
        click.echo(f"{len(found_in(Path(name), secrets))} of {len(secrets)} ids and texts on disk")
        edited.delete(extra_ids)
        click.echo(f"{len(found_in(Path(name), secrets))} are left after the delete")
        first, second = (client.predict(queries, top_k=5) for client in (edited, never))
    is_same = np.array_equal(first.top_probabilities, second.top_probabilities)
    click.echo(f"bit for bit: {is_same and first.top_labels == second.top_labels}")


@main.command()
@click.option("--rows", default=200_000)
def latest(rows: int) -> None:
    """Delete two of the latest 100 rows of a generated table, one at a time."""
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=rows)
    table = pd.DataFrame(rng.normal(size=(rows, 4)) + 2 * np.eye(4)[labels], columns=list("abcd"))
    ids = [f"row {row}" for row in range(rows)]
    parts = (slice(start, start + BATCH) for start in range(0, rows, BATCH))
    with DaemonProcess() as daemon, Client(daemon.address) as client:

        def costs_of(work: Callable[[], object]) -> tuple[float, float]:
            """Return its CPU seconds, and those with the fit that the next answer then needs."""
            began = cpu_seconds(daemon.pid)
            work()
            done = cpu_seconds(daemon.pid)
            wait_until_idle(daemon.pid)
            return done - began, cpu_seconds(daemon.pid) - began

        stream = ((table[part], labels[part], ids[part]) for part in parts)
        learning, learning_with_fit = costs_of(partial(client.learn_stream, stream))
        click.echo(f"learning: {learning:.1f} CPU s, and {learning_with_fit:.1f} with the fit")
        for age in (100, 1):
            deleting, with_fit = costs_of(partial(client.delete, [ids[-age]]))
            click.echo(
                f"deleting row {age} from the end: {deleting:.1f} CPU s "
                f"({deleting / learning:.1%}), and {with_fit:.1f} with the fit "
                f"({with_fit / learning_with_fit:.1%})"
            )


@main.command()
@click.argument("data")
@click.option("--rows", default=100_000)
def erase(data: str, rows: int) -> None:
    """Delete ten samples from all over the stream, while another client predicts."""
    stream = list(islice(endless(dataset := load(data)), rows // BATCH))
    ids = [names[0] for *_, names in stream[:: len(stream) // 10]][:10]
    with DaemonProcess() as daemon, Client(daemon.address, retry_for=0) as client:

        def now() -> Any:
            return np.array([time.perf_counter(), cpu_seconds(daemon.pid)])

        began = now()
        client.learn_stream(stream)
        learned = now()
        client.delete(ids, wait=False)
        acknowledged, answers = now(), 0
        with ThreadPoolExecutor(1) as pool:
            erasing = pool.submit(client.delete, ["none"], wait=True)
            while not erasing.done():
                answers += len(client.predict(dataset.x_test[:1]).labels)
                time.sleep(0.1)
            erasing.result()
        spans = {"learned": learned - began, "acknowledged": acknowledged - learned}
        for name, (seconds, cpu) in (spans | {"exact": now() - learned}).items():
            click.echo(f"{name} in {seconds:.2f} s, with {cpu:.2f} CPU s")
        click.echo(f"{answers} predictions meanwhile; {client.status().samples_seen} samples left")


@main.command()
@click.argument("data")
@click.option("--history", default="64MiB")
def cap(data: str, history: str) -> None:
    """Ten times the history's size, to a daemon with it and one without, in turns."""
    dataset = load(data)
    turn = parse_size(history) // (BATCH * dataset.x_train[0].nbytes) + 1
    with ExitStack() as stack:
        rigs = {}
        for size in (history, "0"):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            daemon = stack.enter_context(DaemonProcess("--data-dir", folder, "--history", size))
            rigs[size] = folder, daemon, stack.enter_context(Client(daemon.address))
        stream, spent = endless(dataset), dict.fromkeys(rigs, 0.0)
        for number in range(1, 11):
            sizes = {size: list[int]() for size in rigs}
            for _ in range(4):
                part = list(islice(stream, turn // 4 + 1))
                for size, (folder, _, client) in rigs.items():
                    began = time.perf_counter()
                    client.learn_stream(part)
                    spent[size] += time.perf_counter() - began
                    sizes[size].append(folder_bytes(folder))
            for size, (_, daemon, _) in rigs.items():
                memory = psutil.Process(daemon.pid).memory_info().rss
                click.echo(
                    f"{number}x, history {size}: disk up to {max(sizes[size]) >> 20} MiB, memory "
                    f"{memory >> 20} MiB, {spent[size]:.1f} s, {cpu_seconds(daemon.pid):.1f} CPU s"
                )
        click.echo(rigs[history][2].status().history)


@main.command()
@click.argument("data")
@click.option("--stem", "name", default="resnet18")
@click.option("--rows", default=1000, help="To learn, and to test on.")
def stem(data: str, name: str, rows: int) -> None:
    """A model that is rebuilt on a stem, beside one that began there."""
    dataset = load(data)
    with DaemonProcess("--allow-stem", name) as daemon:
        for first in ("patches", name):
            with Client(daemon.address, first) as client:

                def report(what: str, client: Client = client) -> None:
                    labels = client.predict(dataset.x_test[:rows]).labels
                    click.echo(f"{what}: {np.mean(labels == dataset.y_test[:rows]):.2%}")

                client.create_model(stem=first)
                client.learn_stream(batches(dataset.x_train[:rows], dataset.y_train[:rows], 50))
                report(f"begun on {first}")
                if first != name:
                    client.rebuild(stem=name)
                    report(f"rebuilt on {name}")


if __name__ == "__main__":
    main()
