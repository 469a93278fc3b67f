"""How long a new user waits for a first answer, beside importing torch alone."""

import subprocess
import sys
import time
from collections.abc import Iterator

import numpy as np
import torch

from sedem_client import Client
from sedem_stream.bench.speed.ratios import Ratio, seconds
from sedem_stream.bench.speed.rig import LARGE_BATCH, durable_daemon, named_rows
from sedem_stream.datasets import Dataset

TRIES = 3


def measure(data: Dataset, device: torch.device, fraction: float) -> Iterator[Ratio]:
    """A daemon keeps nothing outside its data folder for a table, so every start is a first one."""
    tries = range(max(round(fraction * TRIES), 1))
    times = [(_to_first_answer(data, device), seconds(_import_torch)) for _ in tries]
    ours, reference = np.median(times, axis=0)
    yield Ratio("From the start to a first answer", "import torch", "s", ours, reference, at_most=4)


def _to_first_answer(data: Dataset, device: torch.device) -> float:
    """Start a daemon on an empty folder, teach it enough rows for trees, and ask it about one."""
    rows, labels = named_rows(data.x_train[:LARGE_BATCH]), data.y_train[:LARGE_BATCH]
    query = named_rows(data.x_test[:1])
    began = time.perf_counter()
    with durable_daemon(device) as daemon, Client(daemon.address) as client:
        client.learn(rows, labels)
        client.predict(query)
        return time.perf_counter() - began


def _import_torch() -> None:
    subprocess.run([sys.executable, "-c", "import torch"], check=True)
