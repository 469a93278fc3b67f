"""Seeded streams of vectors or of mixed rows, and measures of the daemon that learns them."""

import hashlib
import io
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from safetensors.torch import save

from sedem_client import Text
from sedem_stream.bench.scraping import scrape
from sedem_stream.store.checkpoint import Checkpoint

Row = dict[str, Any]
Batch = tuple[list[Row], list[int]]

WIDTH = 12
LABELS = 10
# The labels overlap, so that two models agree on every answer only if they are the same.
CENTRES = np.random.default_rng(0).normal(0, 1.2, (LABELS, WIDTH))
# With these options, a daemon learns mixed rows with no download and at a modest cost.
MIXED_OPTIONS = (
    *("--text-stem=ngrams", "--set=ngram_features=128"),
    *("--stem=pixels", "--set=resolution=4"),
    *("--set=fourier_features=128", "--set=latents=8"),
)


def draw(labels: Any, rows: int, rng: np.random.Generator) -> tuple[NDArray[np.float32], list[int]]:
    """Draw vectors around the centres of some labels, and return them with their labels."""
    chosen = rng.choice(labels, rows)
    return (CENTRES[chosen] + rng.normal(size=(rows, WIDTH))).astype(np.float32), chosen.tolist()


def draw_mixed(labels: Any, rows: int, rng: np.random.Generator) -> Batch:
    """Draw rows that each have a text that no other has, a photo, numbers and a category."""
    vectors, chosen = draw(labels, rows, rng)
    return [_as_row(vector, rng.bytes(8).hex()) for vector in vectors], chosen


def endless(seed: int, rows: int, batches_per_task: int) -> Iterator[Batch]:
    """Yield batches of mixed rows, of two labels at a time, cycling through all the labels."""
    rng = np.random.default_rng(seed)
    for number in count():
        first = 2 * (number // batches_per_task) % LABELS
        yield draw_mixed([first, first + 1], rows, rng)


def contents(checkpoint: Checkpoint) -> str:
    """Return a digest that two checkpoints share only if their models are equal, bit for bit."""
    state = json.dumps(checkpoint.state.tree).encode() + save(checkpoint.state.tensors)
    return hashlib.sha256(state).hexdigest()


def file_sizes(folder: Path) -> dict[Path, int]:
    sizes = {}
    for parent, _, names in os.walk(folder):
        for file in (Path(parent, name) for name in names):
            with suppress(FileNotFoundError):  # The daemon may have dropped it meanwhile.
                sizes[file] = file.stat().st_size
    return sizes


def folder_bytes(folder: Path) -> int:
    return sum(file_sizes(folder).values())


def metric(url: str, name: str, **labels: str) -> float | None:
    """Sum the samples of a metric that have these labels. Return None if there is none."""
    samples = [sample for sample in scrape(url) if sample.name == name]
    values = [sample.value for sample in samples if labels.items() <= sample.labels.items()]
    return sum(values) if values else None


def _as_row(vector: NDArray[np.float32], reference: str) -> Row:
    words, colour, numbers, (town, *_) = np.split(vector.astype(float), 4)
    pixels = np.linspace(0.5, 1, 8)[:, None, None] * (128 + 30 * colour).clip(0, 255)
    photo = io.BytesIO()
    Image.fromarray(pixels.repeat(8, 1).astype(np.uint8)).save(photo, "PNG")
    said = " ".join(f"{word}{round(value)}" for word, value in zip("abc", words, strict=True))
    cells = dict(zip(("length", "width", "height"), numbers.tolist(), strict=True))
    note = Text(f"{said} {reference}")
    return cells | {"town": f"town {round(town)}", "note": note, "photo": photo.getvalue()}
