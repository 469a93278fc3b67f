"""Generated data, for measurements whose cost depends on its size and not on its meaning."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sedem_stream.bench.rig import BATCH_SIZE
from sedem_stream.datasets import Labels, Samples, batches

# This is the width of the default text encoder's embeddings.
EMBEDDING_WIDTH = 384
# With this much noise, labels overlap in every value and can still be told apart.
EMBEDDING_NOISE = 2.0

TABLE_LABELS = 5
NUMBER_COLUMNS = 8
CATEGORY_COLUMNS = 4

WORDS_PER_TEXT = 16
VOCABULARY_WORDS = 5000

PHOTO_LABELS = 10
PHOTO_WIDTH = 1280
PHOTO_HEIGHT = 960
# With this much grain, a JPEG of that size takes some 300 kB, as a real one does.
GRAIN_SHARE = 24 / 256


class Embeddings:
    """Draws vectors around a random centre for each label."""

    def __init__(self, label_count: int) -> None:
        self._random = np.random.default_rng(0)
        self._centres = self._random.standard_normal((label_count, EMBEDDING_WIDTH), np.float32)

    def of(self, labels: Labels) -> Samples:
        noise = self._random.standard_normal((len(labels), EMBEDDING_WIDTH), np.float32)
        vectors: Samples = self._centres[labels] + EMBEDDING_NOISE * noise
        return vectors


def table(row_count: int) -> tuple[Samples, Labels]:
    """Return rows whose numbers depend on the label, and whose categories do not."""
    random = np.random.default_rng(0)
    labels = random.integers(TABLE_LABELS, size=row_count)
    centres = random.normal(size=(TABLE_LABELS, NUMBER_COLUMNS))
    numbers = (centres[labels] + random.normal(size=(row_count, NUMBER_COLUMNS))).round(4)
    categories = random.choice(list("abcdefghij"), (row_count, CATEGORY_COLUMNS))
    names = [f"number {column}" for column in range(NUMBER_COLUMNS)]
    names += [f"category {column}" for column in range(CATEGORY_COLUMNS)]
    rows = []
    for row_numbers, row_categories in zip(numbers.tolist(), categories.tolist(), strict=True):
        rows.append(dict(zip(names, row_numbers + row_categories, strict=True)))
    return np.array(rows, object), labels


def texts(labels: Labels) -> Samples:
    """Return texts that start with their label's topic. Their words follow Zipf's law."""
    ranks = np.random.default_rng(0).zipf(1.2, (len(labels), WORDS_PER_TEXT)) % VOCABULARY_WORDS
    lines = []
    for label, word_ranks in zip(labels, ranks, strict=True):
        words = " ".join(f"w{rank}x" for rank in word_ranks)
        lines.append(f"Topic{label} {words}")
    return np.array(lines, object)


def batches_with_ids(x: Samples, y: Labels, first_id: int = 0) -> Iterator[tuple[Any, ...]]:
    """Yield batches for `learn_stream`, in which the samples' ids count up from `first_id`."""
    for inputs, labels in batches(x, y, BATCH_SIZE):
        yield inputs, labels, range(first_id, first_id + len(labels))
        first_id += len(labels)


def write_photos(folder: Path, count: int) -> list[Path]:
    """Write JPEGs into a folder for each label. Each is a noisy copy of its label's colours."""
    random = np.random.default_rng(0)
    patterns = random.uniform(60, 190, (PHOTO_LABELS, 12, 16, 3))
    grey_noise = random.integers(0, 256, (PHOTO_HEIGHT, PHOTO_WIDTH, 1), np.uint8)
    grain = Image.fromarray(grey_noise.repeat(3, axis=2))
    files = []
    for number in range(count):
        label = number % PHOTO_LABELS
        colours = random.normal(patterns[label], 30).clip(0, 255).astype(np.uint8)
        smooth = Image.fromarray(colours).resize(grain.size, Image.Resampling.BILINEAR)
        file = folder / f"label-{label}" / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.blend(smooth, grain, GRAIN_SHARE).save(file, quality=85)
        files.append(file)
    return files
