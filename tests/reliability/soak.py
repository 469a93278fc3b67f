"""Writers, readers and an editor of one mixed model: memory and disk stay flat, and no call fails.

python -m tests.reliability.soak [--minutes 20] [--rate 5]
"""

import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import click
import numpy as np

from sedem_client import Client, Receipt
from sedem_stream.bench.launcher import DaemonProcess
from tests.reliability.ledger import Ledger
from tests.reliability.workload import LABELS, MIXED_OPTIONS, Batch, draw_mixed, file_sizes, metric

BATCH_ROWS = 10
WRITERS = 4
READERS = 4
# The stream moves on to the next two labels this often.
TASK_SECONDS = 10
# A run of 20 minutes is measured every 5 seconds, and edited every 30.
MEASUREMENTS = 240
EDIT_ROUNDS = 40
CALL_TIMEOUT_SECONDS = 60
# These bound whatever a model keeps so low that its checkpoints stop growing early.
BOUNDS = (
    *("memory_size=1024", "sketch_capacity=1024"),
    *("max_experts=4", "first_expert_samples=1000", "expert_patience=500"),
)
OPTIONS = ("--history=2MiB", *(f"--set={bound}" for bound in BOUNDS), *MIXED_OPTIONS)
# In a measured run, they grew from 4 to 12 MB while about this many samples were offered.
GROWTH_SAMPLES = 30_000
# The last quarter's memory may be this many times the second's. The first quarter is warm-up.
MOST_MEMORY_GROWTH = 1.05
# The manual promises this, for a model and for a rebuild's copy of it.
MOST_CHECKPOINTS = 12


class Load:
    """The callers. Each runs until the end, and returns the samples that it added or predicted."""

    def __init__(self, client: Client, seconds: float, rate: float) -> None:
        self._address = client.address
        self._model = client.model
        self._seconds_between_calls = 1 / rate
        self._seconds_between_edits = seconds / EDIT_ROUNDS
        self._began = time.monotonic()
        self.end = self._began + seconds

    def stream(self, seed: int) -> int:
        receipts: list[Receipt] = []
        with self._client() as client:
            client.learn_stream(self._batches(seed), on_receipt=receipts.append)
        return BATCH_ROWS * len(receipts)

    def learn(self, seed: int) -> int:
        learned = 0
        with self._client() as client:
            for x, labels in self._batches(seed):
                client.learn(x, labels)
                learned += BATCH_ROWS
        return learned

    def label_late(self, seed: int) -> int:
        learned = 0
        with self._client() as client:
            for x, labels in self._batches(seed):
                ids = range(learned, learned + BATCH_ROWS)
                client.predict(x, ids=ids)
                learned += BATCH_ROWS - len(client.feedback(ids, labels).expired_ids)
        return learned

    def edit(self, ledger: Ledger) -> int:
        while time.monotonic() < self.end:
            ledger.edit(only_new=True)
            time.sleep(self._seconds_between_edits)
        ledger.await_rebuild()
        return len(ledger.samples)

    def read(self, seed: int) -> int:
        predicted = 0
        with self._client() as client:
            for number, (x, _) in enumerate(self._batches(seed)):
                rows = 1 + number % BATCH_ROWS
                predicted += len(client.predict(x[:rows], top_k=3).labels)
                if number % 50 == 0:
                    client.status()
        return predicted

    def _client(self) -> Client:
        """Connect with no retries, so that a failed call ends the run."""
        return Client(self._address, self._model, retry_for=0, timeout=CALL_TIMEOUT_SECONDS)

    def _batches(self, seed: int) -> Iterator[Batch]:
        rng = np.random.default_rng(seed)
        while (now := time.monotonic()) < self.end:
            task = int((now - self._began) / TASK_SECONDS)
            first_label = 2 * task % LABELS
            yield draw_mixed([first_label, first_label + 1], BATCH_ROWS, rng)
            time.sleep(max(0, now + self._seconds_between_calls - time.monotonic()))


class Usage(NamedTuple):
    resident_mb: float
    disk_mb: float
    checkpoints: int
    checkpoints_in_one_folder: int
    largest_checkpoint_mb: float
    other_files_mb: float

    @classmethod
    def of(cls, daemon: DaemonProcess, folder: Path) -> Self:
        resident_bytes = metric(daemon.metrics_url, "process_resident_memory_bytes")
        assert resident_bytes
        sizes = {file: size / 1e6 for file, size in file_sizes(folder).items()}
        checkpoints = {file: size for file, size in sizes.items() if file.suffix == ".safetensors"}
        by_folder = Counter(file.parents[1] for file in checkpoints)
        return cls(
            resident_mb=resident_bytes / 1e6,
            disk_mb=sum(sizes.values()),
            checkpoints=len(checkpoints),
            checkpoints_in_one_folder=max(by_folder.values(), default=0),
            largest_checkpoint_mb=max(checkpoints.values(), default=0),
            other_files_mb=sum(size for file, size in sizes.items() if file not in checkpoints),
        )


@dataclass(frozen=True)
class Report:
    calls: int
    failed_calls: int
    errors: list[str]
    """The errors that have stopped callers, whose samples then go uncounted."""
    acknowledged: int
    learned: int
    predicted: int
    edits: int
    rebuilds: int
    traces: int
    """The erased ids and texts that a file still holds."""

    @property
    def passed(self) -> bool:
        has_faults = self.failed_calls or self.errors or self.traces
        return self.learned == self.acknowledged and not has_faults


def run(
    daemon: DaemonProcess, folder: Path, seconds: float, rate: float, measurements: int
) -> tuple[Report, list[Usage]]:
    """Load a new daemon that has the `OPTIONS`, and whose data is in `folder`."""
    with (
        Client(daemon.address, "soak", retry_for=0) as client,
        ThreadPoolExecutor(WRITERS + READERS + 1) as pool,
    ):
        first_batch = draw_mixed([0, 1], BATCH_ROWS, np.random.default_rng(0))
        first_samples = client.learn(*first_batch).samples_seen
        load = Load(client, seconds, rate)
        ledger = Ledger(client, seed=9)
        writers = (load.stream, load.stream, load.learn, load.label_late)
        writing = [pool.submit(writer, seed) for seed, writer in enumerate(writers, 1)]
        reading = [pool.submit(load.read, WRITERS + 1 + each) for each in range(READERS)]
        writing.append(pool.submit(load.edit, ledger))

        usage = []
        while time.monotonic() < load.end:
            usage.append(Usage.of(daemon, folder))
            time.sleep(seconds / measurements)
        errors = [repr(each.exception()) for each in (*writing, *reading) if each.exception()]
        acknowledged = first_samples + _total(writing)
        predicted = _total(reading)
        traces = ledger.traces_in(folder)
        learned = client.status().samples_seen

    calls = metric(daemon.metrics_url, "sedem_requests_total")
    answered = metric(daemon.metrics_url, "sedem_requests_total", code="OK")
    assert calls and answered
    report = Report(
        calls=int(calls),
        failed_calls=int(calls - answered),
        errors=errors,
        acknowledged=acknowledged,
        learned=learned,
        predicted=predicted,
        edits=ledger.edits,
        rebuilds=len(daemon.events("rebuilt")),
        traces=traces,
    )
    return report, usage


def _total(callers: list[Future[int]]) -> int:
    return sum(each.result() for each in callers if not each.exception())


def is_flat(usage: list[Usage]) -> bool:
    """Print the usage by quarter of the run, and say whether the last is within the second's.

    The disk swings widely even when nothing grows, since a rebuild doubles the files for a while.
    So each of its parts passes if its last median is at most its peak in the second quarter.
    """
    quarters = np.array_split(np.array(usage), 4)
    medians = np.array([np.median(quarter, axis=0) for quarter in quarters])
    peaks = np.array([quarter.max(axis=0) for quarter in quarters])
    for name, median, peak in zip(Usage._fields, medians.T, peaks.T, strict=True):
        click.echo(f"{name:25} by quarter: median {median.round(1)}, peak {peak.round(1)}")

    memory_limit = MOST_MEMORY_GROWTH * Usage(*peaks[1]).resident_mb
    is_memory_flat = Usage(*peaks[3]).resident_mb <= memory_limit
    is_disk_flat = all(medians[3, 1:] <= peaks[1, 1:])
    most_checkpoints = max(each.checkpoints_in_one_folder for each in usage)
    return bool(is_memory_flat and is_disk_flat and most_checkpoints <= MOST_CHECKPOINTS)


@click.command()
@click.option("--minutes", default=20.0)
@click.option("--rate", default=5.0, help="Calls a second, of each writer and each reader.")
def main(minutes: float, rate: float) -> None:
    # The last quarter is compared with the second, so the model must be full by half-time.
    fewest_minutes = 2 * GROWTH_SAMPLES / (WRITERS * BATCH_ROWS * rate * 60)
    if minutes < fewest_minutes:
        raise click.UsageError(
            f"at this rate the model would still be growing; give --minutes {fewest_minutes:.1f} "
            "or more"
        )
    with (
        tempfile.TemporaryDirectory() as folder,
        DaemonProcess("--data-dir", folder, *OPTIONS) as daemon,
    ):
        report, usage = run(daemon, Path(folder), 60 * minutes, rate, MEASUREMENTS)
    click.echo(report)
    raise SystemExit(not (is_flat(usage) and report.passed))


if __name__ == "__main__":
    main()
