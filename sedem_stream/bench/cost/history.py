"""What a history costs: to keep it, to erase from it, and to learn an unchanged file again."""

import csv
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from sedem_client import Client
from sedem_stream.bench import generated
from sedem_stream.bench.measurement import Measurement, wall_seconds
from sedem_stream.bench.rig import BATCH_SIZE, Rig
from sedem_stream.bench.scratch_daemon import ScratchDaemon
from sedem_stream.bench.usage import folder_megabytes, peak_megabytes
from sedem_stream.datasets import Inputs, as_batch

TABLE_ROWS = 100_000
RECENT_ROW_AGE = 100
OLD_ROWS_ERASED = 10
SECONDS_BETWEEN_PREDICTIONS = 0.5

HISTORY_BYTES = 16 << 20
STREAM_OVER_HISTORY = 10
EMBEDDING_LABELS = 20
# The stream is sent in this many turns, and the disk is read after each.
TURNS = 40


def measure_keeping(rig: Rig) -> Iterator[Measurement]:
    """Teach ten times the history's size to a daemon that has it, and to one that has none."""
    history_bytes = rig.scaled(HISTORY_BYTES, 1 << 16)
    vector_bytes = generated.EMBEDDING_WIDTH * np.float32().nbytes
    rows_per_turn = STREAM_OVER_HISTORY * history_bytes // (vector_bytes * TURNS)
    embeddings = generated.Embeddings(EMBEDDING_LABELS)
    random = np.random.default_rng(1)
    with rig.daemon("--history", history_bytes) as kept, rig.daemon("--history", 0) as plain:
        clients = {daemon: daemon.new_client() for daemon in (kept, plain)}
        cpu_at_start = {daemon: daemon.cpu_seconds() for daemon in clients}
        disk = dict.fromkeys(clients, 0.0)
        for turn in range(TURNS):
            y = random.integers(EMBEDDING_LABELS, size=rows_per_turn)
            stream = list(generated.batches_with_ids(embeddings.of(y), y, turn * rows_per_turn))
            for daemon, client in clients.items():
                client.learn_stream(stream)
                disk[daemon] = max(disk[daemon], folder_megabytes(daemon.data_folder))
        cpu = {daemon: daemon.cpu_seconds() - cpu_at_start[daemon] for daemon in clients}
        memory = {daemon: peak_megabytes(daemon.pid) for daemon in clients}

    what = f"{TURNS * rows_per_turn:,} embeddings, with a history of {history_bytes / 1e6:.3g} MB"
    for unit, figures in (("CPU s", cpu), ("peak MB", memory), ("peak MB on disk", disk)):
        yield Measurement(what, unit, figures[kept], "No history", figures[plain])


def measure_erasing(rig: Rig) -> Iterator[Measurement]:
    """Erase one recent row of a table, and then ten from all over it. Each cost includes a fit."""
    x, y = generated.table(rig.scaled(TABLE_ROWS, BATCH_SIZE))
    with rig.daemon() as daemon:
        client = daemon.new_client()

        def cpu_seconds_until_idle(work: Callable[[], object]) -> float:
            start = daemon.cpu_seconds()
            work()
            client.status()
            daemon.wait_until_idle()
            return daemon.cpu_seconds() - start

        stream = generated.batches_with_ids(x, y)
        learning = cpu_seconds_until_idle(partial(client.learn_stream, stream))
        against = f"Learning {len(y):,} rows"

        recent = cpu_seconds_until_idle(partial(client.delete, [len(y) - RECENT_ROW_AGE]))
        what = f"Erasing the {RECENT_ROW_AGE}th row from the end"
        yield Measurement(what, "CPU s", recent, against, learning)

        old_ids = np.linspace(0, len(y), OLD_ROWS_ERASED, endpoint=False, dtype=int)
        start = daemon.cpu_seconds()
        acknowledged = wall_seconds(partial(client.delete, old_ids, wait=False))
        latencies = _predict_while_rebuilding(client, as_batch(x[-1:]))
        client.status()
        daemon.wait_until_idle()
        what = f"Erasing {OLD_ROWS_ERASED} rows from all over the stream"
        yield Measurement(what, "CPU s", daemon.cpu_seconds() - start, against, learning)
        yield Measurement("  until it is acknowledged", "s", acknowledged)
        yield Measurement("  the median prediction meanwhile", "ms", 1000 * median(latencies))


def measure_rerun(rig: Rig) -> Iterator[Measurement]:
    """Run `sedem learn` twice on one table. The cost is the command's and the daemon's together."""
    x, y = generated.table(rig.scaled(TABLE_ROWS, BATCH_SIZE))
    with rig.daemon() as daemon:
        path = daemon.folder / "rows.csv"
        with path.open("w", newline="") as file:
            writer = csv.writer(file)
            writer.writerow([*x[0], "label"])
            writer.writerows([*row.values(), label] for row, label in zip(x, y, strict=True))
        first = _cpu_seconds_to_learn(daemon, path)
        second = _cpu_seconds_to_learn(daemon, path)
    what = f"`sedem learn` again on {len(y):,} unchanged rows"
    yield Measurement(what, "CPU s", second, "The first run", first)


def _predict_while_rebuilding(client: Client, query: Inputs) -> list[float]:
    """Return the seconds that each prediction took. One that fails ends the benchmark."""
    latencies: list[float] = []
    with ThreadPoolExecutor(1) as background:
        # A delete that finds nothing still waits until the earlier ones are exact.
        rebuilt = background.submit(client.delete, ["no such id"], wait=True)
        while not latencies or not rebuilt.done():
            latencies.append(wall_seconds(partial(client.predict, query)))
            wait([rebuilt], SECONDS_BETWEEN_PREDICTIONS)
        rebuilt.result()
    return latencies


def _cpu_seconds_to_learn(daemon: ScratchDaemon, path: Path) -> float:
    def cpu_seconds() -> float:
        times = os.times()
        return times.children_user + times.children_system + daemon.cpu_seconds()

    start = cpu_seconds()
    daemon.run_command("learn", path)
    daemon.wait_until_idle()
    return cpu_seconds() - start
