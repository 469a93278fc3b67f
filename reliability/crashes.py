"""Kill a daemon again and again under a stream, and compare its model with an undisturbed one.

python -m reliability.crashes [--kills 100]
"""

import random
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice, takewhile

import click
import numpy as np

from reliability.workload import LABELS, draw, endless
from sedem_client import Client, Receipt
from sedem_stream.service.process import DaemonProcess

ROWS, BATCHES_PER_TASK = 10, 300
# A life is counted in batches, so that a slow machine gets as far into the stream as a fast one.
LONGEST_LIFE, LONGEST_DELAY_SECONDS = 120, 0.1
# Checkpoints come so often that many kills land in the middle of one.
OPTIONS = ("--max-replay-seconds", "0.1")


@dataclass(frozen=True)
class Report:
    kills: int
    samples: int
    experts: int
    resent_batches: int
    """Learned before a kill, but acknowledged only after it."""
    miscounted_batches: int
    """Acknowledged with another sample count than their place in the stream gives."""
    lost: int
    repeated: int
    agreement: float
    largest_confidence_gap: float

    @property
    def passed(self) -> bool:
        faults = self.lost + self.repeated + self.miscounted_batches
        return faults == 0 and self.agreement >= 0.999


def run(kills: int, seed: int = 0, *options: str) -> Report:
    queries, _ = draw(range(LABELS), 5000, np.random.default_rng(seed + 1))
    with (
        tempfile.TemporaryDirectory() as folder,
        DaemonProcess("--data-dir", folder, *OPTIONS, *options) as daemon,
        Client(daemon.address, "killed", retry_for=300) as killed,
        Client(daemon.address, "undisturbed") as undisturbed,
    ):
        receipts = _stream_through_kills(daemon, killed, kills, seed)
        batches = list(islice(endless(seed, ROWS, BATCHES_PER_TASK), len(receipts)))
        undisturbed.learn_stream(batches)
        sent = Counter[int | str](label for _, labels in batches for label in labels)
        status = killed.status()
        counted = Counter(status.labels)
        ours, theirs = killed.predict(queries), undisturbed.predict(queries)
    return Report(
        kills=kills,
        samples=sent.total(),
        experts=len(status.experts),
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


def _stream_through_kills(
    daemon: DaemonProcess, client: Client, kills: int, seed: int
) -> list[Receipt]:
    receipts: list[Receipt] = []
    done, moments = threading.Event(), random.Random(seed)
    batches = takewhile(lambda _: not done.is_set(), endless(seed, ROWS, BATCHES_PER_TASK))
    with ThreadPoolExecutor(1) as pool:
        stream = pool.submit(client.learn_stream, batches, on_receipt=receipts.append)
        try:
            for _ in range(kills):
                end_of_life = len(receipts) + moments.randint(1, LONGEST_LIFE)
                while len(receipts) < end_of_life and not stream.done():
                    time.sleep(0.01)
                time.sleep(moments.uniform(0, LONGEST_DELAY_SECONDS))
                daemon.kill()
                daemon.start()
        finally:
            done.set()
        stream.result()
    return receipts


@click.command()
@click.option("--kills", default=100)
@click.option("--seed", default=0)
def main(kills: int, seed: int) -> None:
    click.echo(report := run(kills, seed))
    raise SystemExit(not report.passed)


if __name__ == "__main__":
    main()
