"""Kill a daemon again and again during edits and rebuilds, and check that it lost none of them.

python -m reliability.erasures [--kills 100]
"""

import random
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import click
import numpy as np

from reliability.workload import LABELS, draw
from sedem_client import Client
from sedem_stream.service.process import DaemonProcess

ROWS, LONGEST_LIFE_SECONDS = 8, 2.5
OPTIONS = ("--max-replay-seconds", "0.2", "--set", "fourier_features=128")


@dataclass
class Ledger:
    """What the acknowledged writes should have left."""

    samples: dict[str, tuple[Any, int]] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)
    writes: int = 0


@dataclass(frozen=True)
class Report:
    kills: int
    kills_in_a_rebuild: int
    writes: int
    samples: int
    wrong_samples: int
    """Lost, come back, or with another label."""
    traces: int
    """Deleted ids that a file of the data folder still holds."""
    is_exact: bool
    """The model answers as one rebuilt from the right samples alone does, bit for bit."""

    @property
    def passed(self) -> bool:
        return self.is_exact and not self.wrong_samples + self.traces


def run(kills: int, seed: int = 0) -> Report:
    ledger, done, moments, in_a_rebuild = Ledger(), threading.Event(), random.Random(seed), 0
    with (
        tempfile.TemporaryDirectory() as folder,
        DaemonProcess("--data-dir", folder, *OPTIONS) as daemon,
        Client(daemon.address, "killed", retry_for=300) as killed,
        Client(daemon.address, "clean") as clean,
        ThreadPoolExecutor(1) as pool,
    ):
        editing = pool.submit(_edit, killed, ledger, done, seed)
        try:
            for _ in range(kills):
                writes = ledger.writes
                while ledger.writes == writes and not editing.done():
                    time.sleep(0.01)
                time.sleep(moments.uniform(0, LONGEST_LIFE_SECONDS))
                daemon.kill()
                in_a_rebuild += any(Path(folder).glob("models/killed/.staging-*/log.sqlite"))
                daemon.start()
        finally:
            done.set()
        editing.result()
        # Naming no sample, it only waits for the rebuild that is due, if one is.
        killed.delete(["none"], wait=True)
        files = [file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()]
        listed, before = set(), None
        while page := killed.samples(1000, before=before):
            listed |= {(each.id, each.label) for each in page}
            before = page[-1].number
        x, labels = zip(*ledger.samples.values(), strict=True)
        clean.learn(np.stack(x), labels)
        queries, answers = draw(range(LABELS), 1000, np.random.default_rng(seed))[0], []
        for client in (killed, clean):
            client.rebuild()
            answers.append(client.predict(queries).top_probabilities)
    return Report(
        kills=kills,
        kills_in_a_rebuild=in_a_rebuild,
        writes=ledger.writes,
        samples=len(ledger.samples),
        wrong_samples=len(listed ^ {(id_, label) for id_, (_, label) in ledger.samples.items()}),
        traces=sum(any(id_.encode() in file for file in files) for id_ in ledger.deleted),
        is_exact=np.array_equal(answers[0], answers[1]),
    )


def _edit(client: Client, ledger: Ledger, done: threading.Event, seed: int) -> None:
    rng, numbers, samples = np.random.default_rng(seed), count(), ledger.samples
    while not done.is_set():
        x, labels = draw(range(LABELS), ROWS, rng)
        ids = [f"<sample {next(numbers)}>" for _ in labels]
        client.learn(x, labels, ids=ids)
        samples |= zip(ids, zip(x, labels, strict=True), strict=True)
        relabelled, replaced, *deleted = rng.choice(list(samples), 6, replace=False).tolist()
        client.relabel([relabelled], labels[:1])
        samples[relabelled] = samples[relabelled][0], labels[0]
        client.learn(x[:1] + 1, labels[:1], ids=[replaced])
        del samples[replaced]
        samples[replaced] = x[0] + 1, labels[0]
        client.delete(deleted, wait=rng.random() < 0.7)
        for id_ in deleted:
            del samples[id_]
        ledger.deleted += deleted
        ledger.writes += 4


@click.command()
@click.option("--kills", default=100)
@click.option("--seed", default=0)
def main(kills: int, seed: int) -> None:
    click.echo(report := run(kills, seed))
    raise SystemExit(not report.passed)


if __name__ == "__main__":
    main()
