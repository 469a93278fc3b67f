"""Writers, readers and an editor of one mixed model: memory and disk stay flat, and no call fails.

python -m tests.reliability.soak [--minutes 20]
"""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, Self

import click
import numpy as np

from sedem_client import Client, Receipt
from sedem_stream.bench.launcher import DaemonProcess
from tests.reliability.ledger import Ledger
from tests.reliability.workload import LABELS, MIXED_OPTIONS, Batch, draw_mixed, file_sizes, metric

ROWS = 10
TASK_SECONDS = 10
SAMPLE_SECONDS = 5
EDIT_SECONDS = 30
# Whatever a model keeps is bounded so low that it is full after some 25,000 samples.
BOUNDS = (
    *("memory_size=1024", "sketch_capacity=1024"),
    *("max_experts=4", "first_expert_samples=1000", "expert_patience=500"),
)
OPTIONS = ("--history=2MiB", *(f"--set={bound}" for bound in BOUNDS), *MIXED_OPTIONS)
# The last quarter's memory may exceed the second's by this much. The first quarter is warm-up.
TOLERANCE = 1.05
# What the manual promises, for a model and for a rebuild's copy of it.
MOST_CHECKPOINTS = 12


class Load:
    """Each method runs until the end, and returns the samples that it added or predicted."""

    def __init__(self, address: str, seconds: float, rate: float) -> None:
        self._address, self._pause = address, 1 / rate
        self._began = time.monotonic()
        self.end = self._began + seconds

    def stream(self, seed: int) -> int:
        receipts: list[Receipt] = []
        with self._client() as client:
            client.learn_stream(self._batches(seed), on_receipt=receipts.append)
        return ROWS * len(receipts)

    def learn(self, seed: int) -> int:
        with self._client() as client:
            return ROWS * len([client.learn(*batch) for batch in self._batches(seed)])

    def label_late(self, seed: int) -> int:
        learned = 0
        with self._client() as client:
            for x, labels in self._batches(seed):
                ids = range(learned, learned + ROWS)
                client.predict(x, ids=ids)
                learned += ROWS - len(client.feedback(ids, labels).expired_ids)
        return learned

    def edit(self, ledger: Ledger) -> int:
        while time.monotonic() < self.end:
            ledger.edit(only_new=True)
            time.sleep(EDIT_SECONDS)
        ledger.settle()
        return len(ledger.samples)

    def read(self, seed: int) -> int:
        predicted = 0
        with self._client() as client:
            for number, (x, _) in enumerate(self._batches(seed)):
                predicted += len(client.predict(x[: 1 + number % ROWS], top_k=3).labels)
                if number % 50 == 0:
                    client.status()
        return predicted

    def _client(self) -> Client:
        """With no retries, so that a failed call ends the run."""
        return Client(self._address, retry_for=0, timeout=60)

    def _batches(self, seed: int) -> Iterator[Batch]:
        rng = np.random.default_rng(seed)
        while (now := time.monotonic()) < self.end:
            first = 2 * int((now - self._began) / TASK_SECONDS) % LABELS
            yield draw_mixed([first, first + 1], ROWS, rng)
            time.sleep(max(0, now + self._pause - time.monotonic()))


class Usage(NamedTuple):
    resident_mb: float
    disk_mb: float
    checkpoints: int
    checkpoints_in_one_folder: int
    largest_checkpoint_mb: float
    other_files_mb: float

    @classmethod
    def of(cls, daemon: DaemonProcess, folder: Path) -> Self:
        resident = metric(daemon.metrics_url, "process_resident_memory_bytes")
        assert resident
        sizes = {file: size / 1e6 for file, size in file_sizes(folder).items()}
        checkpoints = {file: size for file, size in sizes.items() if file.suffix == ".safetensors"}
        return cls(
            resident / 1e6,
            sum(sizes.values()),
            len(checkpoints),
            max(Counter(file.parents[1] for file in checkpoints).values(), default=0),
            max(checkpoints.values(), default=0),
            sum(size for file, size in sizes.items() if file not in checkpoints),
        )


def is_flat(usage: list[Usage]) -> bool:
    """The disk is judged in parts, each against its own range.

    Its total swings widely even when nothing grows: a rebuild doubles the files for a while, and a
    checkpoint's size follows the rows that wait to be folded.
    """
    quarters = np.array_split(np.array(usage), 4)
    medians, peaks = (np.array([f(each, axis=0) for each in quarters]) for f in (np.median, np.max))
    for name, median, peak in zip(Usage._fields, medians.T, peaks.T, strict=True):
        click.echo(f"{name:25} by quarter: median {median.round(1)}, peak {peak.round(1)}")
    return bool(
        Usage(*peaks[3]).resident_mb <= TOLERANCE * Usage(*peaks[1]).resident_mb
        and Usage(*peaks.max(0)).checkpoints_in_one_folder <= MOST_CHECKPOINTS
        and all(medians[3, 1:] <= peaks[1, 1:])
    )


@click.command()
@click.option("--minutes", default=20.0)
@click.option("--rate", default=5.0, help="Calls a second, of each writer and each reader.")
def main(minutes: float, rate: float) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        DaemonProcess("--data-dir", folder, *OPTIONS) as daemon,
        Client(daemon.address, retry_for=0) as client,
        ThreadPoolExecutor(9) as pool,
    ):
        first = client.learn(*draw_mixed([0, 1], ROWS, np.random.default_rng(0))).samples_seen
        load = Load(daemon.address, 60 * minutes, rate)
        roles = [load.stream, load.stream, load.learn, load.label_late, *[load.read] * 4]
        runs = [pool.submit(role, seed) for seed, role in enumerate(roles, 1)]
        editing, usage = pool.submit(load.edit, ledger := Ledger(client, seed=9)), []
        while time.monotonic() < load.end:
            usage.append(Usage.of(daemon, Path(folder)))
            time.sleep(SAMPLE_SECONDS)
        counts = [run.result() for run in runs]
        kept, traces = editing.result(), ledger.traces_in(Path(folder))
        rebuilds = len(daemon.events("rebuilt"))
        seen, checkpoints = client.status().samples_seen, len(daemon.events("checkpoint"))
        calls = metric(daemon.metrics_url, "sedem_requests_total")
        answered = metric(daemon.metrics_url, "sedem_requests_total", code="OK")

    assert calls and answered
    failed = calls - answered
    acknowledged = first + kept + sum(counts[:4])
    click.echo(f"{calls:.0f} calls, {failed:.0f} failed; {checkpoints} checkpoints")
    click.echo(f"{acknowledged} acknowledged, {seen} learned, {sum(counts[4:])} predicted")
    click.echo(f"{ledger.edits} edits, {rebuilds} rebuilds, {traces} traces of erased samples")
    raise SystemExit(not (is_flat(usage) and seen == acknowledged and not failed + traces))


if __name__ == "__main__":
    main()
