"""How well a run of `learn` went, beside always guessing the commonest label."""

import heapq
import math
import random
from collections import Counter, deque
from itertools import pairwise
from typing import Any

from sedem_client import Client, Status
from sedem_stream.cli.display import percent
from sedem_stream.ingest import SourceBatch

# The samples that Status's prequential accuracy covers. Importing it would import torch.
PREQUENTIAL_WINDOW = 1024
# With fewer, that accuracy is mostly of a model that knew next to nothing.
FEWEST_PREQUENTIAL = 100
# With fewer, even a perfect score is within chance.
FEWEST_FOR_MARGIN = 30
MOST_KEPT, MOST_BYTES_KEPT = 512, 32 << 20
# Scoring a photo takes as long as learning it.
MOST_PHOTOS_KEPT = 64


class Scorecard:
    """Keeps the latest labels and a random draw of the samples, however long the stream is."""

    def __init__(self) -> None:
        self._learned = 0
        self._latest = deque[str](maxlen=PREQUENTIAL_WINDOW)
        self._kept: list[tuple[float, int, Any, str]] = []
        self._bytes, self._lowest_key = 0, 0.0
        self._random = random.Random(0)

    def add(self, batch: SourceBatch) -> None:
        most = MOST_PHOTOS_KEPT if _has_photo(batch.x[0]) else MOST_KEPT
        for x, label in zip(batch.x, map(str, batch.labels), strict=True):
            self._learned += 1
            self._latest.append(label)
            if (key := self._random.random()) > self._lowest_key:
                # A row of an array would keep its whole batch alive.
                sample = x if isinstance(x, bytes | str) else x.copy()
                heapq.heappush(self._kept, (key, self._learned, sample, label))
                self._bytes += _size(sample)
            while len(self._kept) > (most if self._bytes <= MOST_BYTES_KEPT else 1):
                self._lowest_key, _, sample, _ = heapq.heappop(self._kept)
                self._bytes -= _size(sample)

    def report(self, client: Client, status: Status) -> list[str]:
        """The daemon's own test where it speaks for this run, and otherwise a weaker one."""
        if not self._learned:
            return []
        labels, accuracy = list(self._latest), status.prequential_accuracy
        window = min(status.samples_seen, PREQUENTIAL_WINDOW)
        is_own = len(labels) == window >= FEWEST_PREQUENTIAL
        if accuracy is not None and is_own and _is_mixed(labels):
            which = f"the last {window:,} samples" if self._learned > window else "these samples"
            return _compared(accuracy, labels, f"on {which}, each answered before it was learned")

        labels = [label for *_, label in self._kept]
        answers = client.predict([sample for _, _, sample, _ in self._kept]).labels
        accuracy = sum(str(a) == b for a, b in zip(answers, labels, strict=True)) / len(labels)
        first, *verdict = _compared(accuracy, labels, f"on {len(labels):,} samples just learned")
        cause = "These come label by label" if is_own else "These are few"
        caveat = f"{cause}, so that is no fair test: `sedem evaluate` on others gives one."
        return [first, *(verdict or [caveat])]


def _compared(accuracy: float, labels: list[str], scope: str) -> list[str]:
    ((commonest, count),) = Counter(labels).most_common(1)
    baseline = count / len(labels)
    line = (
        f"Accuracy: {percent(accuracy)} {scope}. "
        f"Always guessing {commonest!r}: {percent(baseline)}."
    )
    if baseline == 1:
        return [line, "With one label among them, the two cannot be compared."]
    standard_error = math.sqrt(baseline * (1 - baseline) / len(labels))
    if accuracy > baseline + 2 * standard_error * (len(labels) >= FEWEST_FOR_MARGIN):
        return [line]
    chance = ", but for chance" if accuracy > baseline else ""
    return [line, f"That is no better than guessing{chance}. Check the labels and the inputs."]


def _is_mixed(labels: list[str]) -> bool:
    """In runs of one label, the latest label is nearly always right, whatever was learned."""
    changes = sum(a != b for a, b in pairwise(labels))
    if_shuffled = len(labels) - sum(n * n for n in Counter(labels).values()) / len(labels)
    return 4 * changes > if_shuffled


def _has_photo(sample: Any) -> bool:
    cells = sample.values() if isinstance(sample, dict) else [sample]
    return any(isinstance(cell, bytes) for cell in cells)


def _size(sample: Any) -> int:
    if isinstance(sample, dict | list):
        return sum(map(_size, sample.values() if isinstance(sample, dict) else sample))
    return 64 + (len(sample) if isinstance(sample, bytes | str) else getattr(sample, "nbytes", 0))
