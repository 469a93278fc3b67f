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

BATCH_ROWS = 10
BATCHES_PER_TASK = 100
QUERY_ROWS = 500
# The time between kills is counted in batches, so that a slow machine gets as far as a fast one.
BATCHES_PER_KILL = 20
# A kill comes up to this long after the acknowledgement that was chosen for it.
LONGEST_DELAY_SECONDS = 0.1
# This share of the deletions waits for its rebuild.
WAIT_SHARE = 0.8
LEAST_AGREEMENT = 0.999
# These are below the ports that Linux and macOS hand out by themselves.
QUIET_PORTS = range(20_000, 30_000)
# Checkpoints come so often that many kills land in the middle of one.
OPTIONS = ("--max-replay-seconds", "0.2", *MIXED_OPTIONS)


@dataclass(frozen=True)
class StreamReport:
    samples: int
    resent_batches: int
    """The batches that were learned before a kill, but acknowledged only after it."""
    miscounted_batches: int
    """The batches whose receipts have another sample count than their place in the stream gives."""
    lost: int
    repeated: int
    agreement: float
    """The share of the answers that are those of an undisturbed model."""
    largest_confidence_gap: float

    @property
    def passed(self) -> bool:
        faults = self.lost + self.repeated + self.miscounted_batches
        return faults == 0 and self.agreement >= LEAST_AGREEMENT


@dataclass(frozen=True)
class Report:
    kills: int
    kills_in_a_rebuild: int
    stream: StreamReport
    edits: int
    wrong_samples: int
    traces: int
    is_exact: bool
    """Whether the edited model answers, bit for bit, as one taught only the right samples does."""

    @property
    def passed(self) -> bool:
        return self.stream.passed and self.is_exact and not self.wrong_samples and not self.traces


def run(kills: int, seed: int = 0, *options: str) -> Report:
    queries, _ = draw_mixed(range(LABELS), QUERY_ROWS, np.random.default_rng([seed, 1]))
    batches = list(islice(endless(seed, BATCH_ROWS, BATCHES_PER_TASK), kills * BATCHES_PER_KILL))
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
            ledger = Ledger(edited, seed + 1)
            moments = random.Random(seed)
            receipts = list[Receipt]()
            in_a_rebuild = 0
            for start in range(0, len(batches), BATCHES_PER_KILL):
                part = batches[start : start + BATCHES_PER_KILL]
                with _under_load(streamed, part, ledger, receipts, moments):
                    daemon.kill()
                    in_a_rebuild += any(folder.glob("data/models/edited/.staging-*/log.sqlite"))
                    daemon.start()
            ledger.await_rebuild()
            # These come first, since the rebuild below would hide what the kills have left.
            traces = ledger.traces_in(folder)
            wrong_samples = ledger.wrong_samples()
            is_exact = _is_exact(edited, clean, ledger, queries)
            stream = _compare(streamed, undisturbed, batches, receipts, queries)
    return Report(kills, in_a_rebuild, stream, ledger.edits, wrong_samples, traces, is_exact)


def on_quiet_ports(daemon: DaemonProcess) -> DaemonProcess:
    """Give a daemon ports that the system will not hand to another program while it is down."""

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
    """Run the block at a random moment of a stream and of some edits, and then finish both."""
    done = threading.Event()
    receipts_at_kill = len(receipts) + moments.randint(1, len(batches))

    def edit() -> None:
        while not done.is_set():
            ledger.edit(WAIT_SHARE)

    with ThreadPoolExecutor(2) as pool:
        editing = pool.submit(edit)
        streaming = pool.submit(client.learn_stream, batches, on_receipt=receipts.append)
        try:
            while len(receipts) < receipts_at_kill and not streaming.done():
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
    ours = killed.predict(queries)
    theirs = undisturbed.predict(queries)
    return StreamReport(
        samples=sent.total(),
        resent_batches=sum(receipt.duplicate for receipt in receipts),
        miscounted_batches=sum(
            not receipt.duplicate and receipt.samples_seen != BATCH_ROWS * place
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
    report = run(kills, seed)
    click.echo(report)
    raise SystemExit(not report.passed)


if __name__ == "__main__":
    main()
