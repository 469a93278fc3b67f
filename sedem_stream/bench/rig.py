"""What the parts of `sedem bench speed` and `sedem bench cost` share."""

from dataclasses import dataclass

import torch

from sedem_stream.bench.scratch_daemon import ScratchDaemon
from sedem_stream.datasets import Dataset, Labels, Samples, load, load_whole, split_order
from sedem_stream.errors import InvalidInput

BATCH_SIZE = 256
LABELS_PER_TASK = 2


@dataclass(frozen=True)
class Rig:
    """Gives a part its daemons and its data, at the scale that the user has asked for."""

    device: torch.device
    fraction: float

    def scaled(self, count: int, at_least: int = 1) -> int:
        return max(round(self.fraction * count), at_least)

    def daemon(self, *options: object) -> ScratchDaemon:
        """Return a daemon of the default preset, to be started by a `with` block."""
        return ScratchDaemon("--device", self.device, *options)

    def load(self, source: str) -> Dataset:
        return load(source).thinned(self.fraction)

    def load_images(self, source: str) -> Dataset:
        data = self.load(source)
        if not data.has_images:
            raise InvalidInput(f"{source} must hold images")
        return data

    def load_table(self, source: str) -> Dataset:
        data = self.load(source)
        if data.has_images or data.has_texts:
            raise InvalidInput(f"{source} must hold table rows")
        return data

    def load_texts(self, source: str) -> Dataset:
        data = load_whole(source)
        if not data.has_texts:
            raise InvalidInput(f"{source} must hold one column of texts, and their labels")
        return data


def in_label_order(data: Dataset) -> tuple[Samples, Labels]:
    """Return the training part as a stream in which the labels arrive two at a time."""
    order = split_order(data.y_train, LABELS_PER_TASK)
    return data.x_train[order], data.y_train[order]
