"""The default preset, in process and in a daemon with its log on disk."""

from collections.abc import Iterator
from contextlib import contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import torch

from sedem_client import Client
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.bench.speed.ratios import seconds
from sedem_stream.datasets import Dataset, Labels, Samples, batches, split_order
from sedem_stream.learner import Learner, preset

LARGE_BATCH, SMALL_BATCH = 256, 10
PER_TASK = 2


def split_stream(data: Dataset) -> tuple[Samples, Labels]:
    order = split_order(data.y_train, PER_TASK)
    return data.x_train[order], data.y_train[order]


def named_rows(x: Samples) -> list[dict[str, Any]]:
    """Return a table's rows as dicts, which the loader does only if they hold more than numbers."""
    if x.dtype == object:
        return list(x)
    return [{f"column {place}": cell for place, cell in enumerate(row)} for row in x.tolist()]


@contextmanager
def durable_daemon(device: torch.device, *options: object) -> Iterator[DaemonProcess]:
    with (
        TemporaryDirectory(prefix="sedem-speed-") as folder,
        DaemonProcess("--data-dir", folder, "--device", device, *options) as daemon,
    ):
        yield daemon


def learn_in_process(
    x: Samples, y: Labels, batch: int, device: torch.device
) -> tuple[Learner, float]:
    """The learner, and its samples a second."""
    learner = Learner(preset(), device)

    def learn() -> None:
        for samples, labels in batches(x, y, batch):
            learner.learn(learner.accept(samples, labels))

    return learner, len(y) / seconds(learn)


def learn_over_grpc(x: Samples, y: Labels, batch: int, device: torch.device) -> float:
    """Samples a second, to the last acknowledgement."""
    with durable_daemon(device) as daemon, Client(daemon.address) as client:
        return len(y) / seconds(lambda: client.learn_stream(batches(x, y, batch)))
