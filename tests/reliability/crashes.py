"""Kill a daemon again and again, while one model of mixed rows learns and another is edited.

python -m tests.reliability.crashes [--kills 100]
"""

import random
import socket
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import click
import numpy as np

from sedem_client import Client, Receipt
from sedem_stream.bench.launcher import DaemonProcess
from tests.reliability.ledger import Ledger
from tests.reliability.workload import LABELS, MIXED_OPTIONS, Batch, Row, draw_mixed, endless

ROWS, BATCHES_PER_TASK, QUERIES = 10, 100, 500
# A life is counted in batches, so that a slow machine gets as far into the stream as a fast one.
BATCHES_PER_LIFE, LONGEST_DELAY_SECONDS = 20, 0.1
WAIT_SHARE = 0.8
# Below those that Linux and macOS pick from.
QUIET_PORTS = range(20_000, 30_000)
# Checkpoints come so often that many kills land in the middle of one.
OPTIONS = ("--max-replay-seconds", "0.2", *MIXED_OPTIONS)


@dataclass(frozen=True)
class StreamReport:
    samples: int
    resent_batches: int
    """Learned before a kill, but acknowledged only after it."""
    miscounted_batches: int
    """Acknowledged with another sample count than their place in the stream gives."""
    lost: int
    repeated: int
    agreement: float
    """With an undisturbed model."""
    largest_confidence_gap: float

    @property
    def passed(self) -> bool:
        return not self.lost + self.repeated + self.miscounted_batches and self.agreement >= 0.999


@dataclass(frozen=True)
class Report:
    kills: int
    kills_in_a_rebuild: int
    stream: StreamReport
    edits: int
    wrong_samples: int
    traces: int
    is_exact: bool
    """The edited model answers as one rebuilt from the right samples alone does, bit for bit."""

    @property
    def passed(self) -> bool:
        return self.stream.passed and self.is_exact and not self.wrong_samples + self.traces


def run(kills: int, seed: int = 0, *options: str) -> Report:
    queries, _ = draw_mixed(range(LABELS), QUERIES, np.random.default_rng([seed, 1]))
    batches = list(islice(endless(seed, ROWS, BATCHES_PER_TASK), kills * BATCHES_PER_LIFE))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        places = "--data-dir", folder / "data", "--publish", folder / "published"
        with (
            on_quiet_ports(DaemonProcess(*places, *OPTIONS, *options)) as daemon,
            Client(daemon.address, "streamed", retry_for=300) as streamed,
            Client(daemon.address, "edited", retry_for=300) as edited,
            Client(daemon.address, "undisturbed") as undisturbed,
            Client(daemon.address, "clean") as clean,
        ):
            ledger, moments = Ledger(edited, seed + 1), random.Random(seed)
            receipts, in_a_rebuild = list[Receipt](), 0
            for life in range(kills):
                part = batches[life * BATCHES_PER_LIFE :][:BATCHES_PER_LIFE]
                with _under_load(streamed, part, ledger, receipts, moments):
                    daemon.kill()
                    in_a_rebuild += any(folder.glob("data/models/edited/.staging-*/log.sqlite"))
                    daemon.start()
            ledger.settle()
            # Now, since the rebuild below would hide what the kills have left.
            traces, wrong_samples = ledger.traces_in(folder), ledger.wrong_samples()
            is_exact = _is_exact(edited, clean, ledger, queries)
            stream = _compare(streamed, undisturbed, batches, receipts, queries)
    return Report(kills, in_a_rebuild, stream, ledger.edits, wrong_samples, traces, is_exact)


def on_quiet_ports(daemon: DaemonProcess) -> DaemonProcess:
    """While it is down, the system could give any other program a port that it had picked."""

    def free_addresses() -> Iterator[str]:
        for port in random.sample(QUIET_PORTS, 100):
            with suppress(OSError):
                socket.create_server(("127.0.0.1", port)).close()
                yield f"127.0.0.1:{port}"

    daemon.address, daemon.metrics_address = islice(free_addresses(), 2)
    return daemon


@contextmanager
def _under_load(
    client: Client,
    batches: list[Batch],
    ledger: Ledger,
    receipts: list[Receipt],
    moments: random.Random,
) -> Iterator[None]:
    """The block runs at some point of the stream and of the edits, which are then finished."""
    done, end_of_life = threading.Event(), len(receipts) + moments.randint(1, len(batches))

    def edit() -> None:
        while not done.is_set():
            ledger.edit(WAIT_SHARE)

    with ThreadPoolExecutor(2) as pool:
        editing = pool.submit(edit)
        streaming = pool.submit(client.learn_stream, batches, on_receipt=receipts.append)
        try:
            while len(receipts) < end_of_life and not streaming.done():
                time.sleep(0.01)
            time.sleep(moments.uniform(0, LONGEST_DELAY_SECONDS))
        finally:
            done.set()
        yield
        editing.result()
        streaming.result()


def _is_exact(edited: Client, clean: Client, ledger: Ledger, queries: list[Row]) -> bool:
    rows, labels = zip(*ledger.samples.values(), strict=True)
    clean.learn(list(rows), labels)
    for client in (edited, clean):
        client.rebuild()
    ours, theirs = (each.predict(queries).top_probabilities for each in (edited, clean))
    return np.array_equal(ours, theirs)


def _compare(
    killed: Client,
    undisturbed: Client,
    batches: list[Batch],
    receipts: list[Receipt],
    queries: list[Row],
) -> StreamReport:
    undisturbed.learn_stream(batches)
    sent = Counter[int | str](label for _, labels in batches for label in labels)
    counted = Counter(killed.status().labels)
    ours, theirs = killed.predict(queries), undisturbed.predict(queries)
    return StreamReport(
        samples=sent.total(),
        resent_batches=sum(receipt.duplicate for receipt in receipts),
        miscounted_batches=sum(
            not receipt.duplicate and receipt.samples_seen != ROWS * place
            for place, receipt in enumerate(receipts, 1)
        ),
        lost=(sent - counted).total(),
        repeated=(counted - sent).total(),
        agreement=float(np.mean(np.equal(ours.labels, theirs.labels))),
        largest_confidence_gap=float(np.abs(ours.confidences - theirs.confidences).max()),
    )


@click.command()
@click.option("--kills", default=100)
@click.option("--seed", default=0)
def main(kills: int, seed: int) -> None:
    click.echo(report := run(kills, seed))
    raise SystemExit(not report.passed)


if __name__ == "__main__":
    main()
