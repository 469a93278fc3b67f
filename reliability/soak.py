"""Writers, readers and an editor of one mixed model: memory and disk stay flat, and no call fails.

python -m reliability.soak [--minutes 20]
"""

import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import click
import numpy as np

from reliability.ledger import Ledger
from reliability.workload import LABELS, MIXED_OPTIONS, Batch, draw_mixed, folder_bytes, metric
from sedem_client import Client, Receipt
from sedem_stream.service.process import DaemonProcess

ROWS = 10
TASK_SECONDS = 10
SAMPLE_SECONDS = 5
EDIT_SECONDS = 30
# Whatever a model keeps is bounded so low that it is full within the first quarter.
BOUNDS = "memory_size=1024", "probe_capacity=512", "sketch_capacity=1024", "max_experts=4"
OPTIONS = ("--history=2MiB", *(f"--set={bound}" for bound in BOUNDS), *MIXED_OPTIONS)
# The last quarter may exceed the second by this much. The first quarter is warm-up.
TOLERANCE = 1.05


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
            resident = metric(daemon.metrics_url, "process_resident_memory_bytes")
            usage.append((resident, folder_bytes(Path(folder))))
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
    quarters = np.array_split(np.array(usage) / 1e6, 4)
    memory = [quarter[:, 0].max() for quarter in quarters]
    # A draft checkpoint is on disk only for a moment, and would make a peak a matter of luck.
    disk = [np.median(quarter[:, 1]) for quarter in quarters]
    click.echo(f"peak resident MB by quarter: {np.round(memory, 1)}")
    click.echo(f"median disk MB by quarter:   {np.round(disk, 1)}")
    is_flat = all(figures[3] <= TOLERANCE * figures[1] for figures in (memory, disk))
    raise SystemExit(not (is_flat and seen == acknowledged and not failed + traces))


if __name__ == "__main__":
    main()
