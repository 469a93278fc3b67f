"""How long a new user waits for a first answer, beside importing torch alone."""

import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

from sedem_stream.bench.measurement import Measurement, wall_seconds
from sedem_stream.bench.rig import BATCH_SIZE, Rig
from sedem_stream.datasets import Dataset, as_batch

TRIES = 3


def measure(rig: Rig, table: Dataset) -> Iterator[Measurement]:
    """Time several starts. Each is a first one, since a table leaves nothing in any cache."""
    table = table.with_named_columns()
    ours = []
    imports = []
    for _ in range(rig.scaled(TRIES)):
        ours.append(_seconds_to_first_answer(rig, table))
        imports.append(wall_seconds(_import_torch))
    what = "From the start to a first answer"
    yield Measurement(what, "s", median(ours), "import torch", median(imports), at_most=4)


def _seconds_to_first_answer(rig: Rig, table: Dataset) -> float:
    """Start a daemon on an empty folder, teach it enough rows for trees, and ask it about one."""
    start = time.perf_counter()
    with rig.daemon() as daemon:
        client = daemon.new_client()
        client.learn(as_batch(table.x_train[:BATCH_SIZE]), table.y_train[:BATCH_SIZE])
        client.predict(as_batch(table.x_test[:1]))
        return time.perf_counter() - start


def _import_torch() -> None:
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
