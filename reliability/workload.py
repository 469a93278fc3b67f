"""A stream that is cheap to learn and can be made again: vectors around a centre for each label."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.torch import save

from sedem_stream.bench.scraping import scrape
from sedem_stream.store.checkpoint import Checkpoint

Batch = tuple[NDArray[np.float32], list[int]]

WIDTH, LABELS = 12, 10
# Close enough to overlap, so that two models agree on every answer only if they are the same.
CENTRES = np.random.default_rng(0).normal(0, 1.2, (LABELS, WIDTH))


def draw(labels: Any, rows: int, rng: np.random.Generator) -> Batch:
    chosen = rng.choice(labels, rows)
    return (CENTRES[chosen] + rng.normal(size=(rows, WIDTH))).astype(np.float32), chosen.tolist()


def endless(seed: int, rows: int, batches_per_task: int) -> Iterator[Batch]:
    """Two labels at a time, round and round."""
    rng = np.random.default_rng(seed)
    for number in count():
        first = 2 * (number // batches_per_task) % LABELS
        yield draw([first, first + 1], rows, rng)


def contents(checkpoint: Checkpoint) -> str:
    """Equal for two checkpoints only if the models are, bit for bit."""
    state = json.dumps(checkpoint.state.tree).encode() + save(checkpoint.state.tensors)
    return hashlib.sha256(state).hexdigest()


def folder_bytes(folder: Path) -> int:
    total = 0
    for file in folder.rglob("*"):
        with suppress(FileNotFoundError):  # The daemon may have trimmed it meanwhile.
            total += file.stat().st_size
    return total


def metric(url: str, name: str, **labels: str) -> float | None:
    """The sum of the samples that have these labels, or None if there is none."""
    samples = [sample for sample in scrape(url) if sample.name == name]
    values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
    return sum(values) if values else None
