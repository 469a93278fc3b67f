"""Labelled samples in two parts: one to learn, and one that is never learned."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sedem_stream.errors import InvalidInput

Samples = NDArray[Any]
"""Images or vectors along the first axis, or an object array of texts, photos or rows as dicts."""
Labels = NDArray[Any]
"""One integer or string for each sample."""
Batch = Samples | list[dict[str, Any]]

# Fixed, so that every run and every seed is scored on the same samples.
_SPLIT_SEED = 0


@dataclass(frozen=True)
class Dataset:
    name: str
    x_train: Samples
    y_train: Labels
    x_test: Samples
    y_test: Labels

    @classmethod
    def holding_out(cls, name: str, x: Samples, y: Labels) -> Self:
        """Set a random fifth aside for testing. Both parts keep the order they came in."""
        if len(y) < 5:
            raise InvalidInput(f"{name} has {len(y)} samples, too few to hold out a fifth")
        held = _choose(len(y), len(y) // 5)
        return cls(name, x[~held], y[~held], x[held], y[held])

    @classmethod
    def untested(cls, name: str, x: Samples, y: Labels) -> Self:
        """With every sample in the training part."""
        return cls(name, x, y, x[:0], y[:0])

    def for_validation(self) -> Self:
        """Leave the test part out, and score on a fifth of the training part instead."""
        return self.holding_out(self.name, self.x_train, self.y_train)

    def thinned(self, fraction: float) -> Self:
        """Keep a random share of the training part, and all of the test part."""
        kept = _choose(len(self.y_train), max(1, round(fraction * len(self.y_train))))
        return replace(self, x_train=self.x_train[kept], y_train=self.y_train[kept])

    def shortened(self, fraction: float) -> Self:
        """Keep the start of the training part, and all of the test part."""
        kept = max(1, round(fraction * len(self.y_train)))
        return replace(self, x_train=self.x_train[:kept], y_train=self.y_train[:kept])

    def digest(self) -> str:
        """SHA-256 of the samples and labels."""
        digest = hashlib.sha256()
        for part in (self.x_train, self.y_train, self.x_test, self.y_test):
            digest.update(f"{part.dtype}{part.shape}".encode())
            digest.update(ascii(part.tolist()).encode() if part.dtype == object else part.tobytes())
        return digest.hexdigest()

    @property
    def has_images(self) -> bool:
        return self.x_train.ndim > 2


def as_batch(x: Samples) -> Batch:
    """The samples as `learn` and `predict` take them: table rows travel as a list of dicts."""
    return list(x) if x.dtype == object else x


def batches(x: Samples, y: Labels, size: int) -> Iterator[tuple[Batch, list[int | str]]]:
    """Consecutive `(x, labels)` batches, for `learn` or `learn_stream`."""
    for start in range(0, len(y), size):
        yield as_batch(x[start : start + size]), y[start : start + size].tolist()


def _choose(total: int, count: int) -> NDArray[np.bool_]:
    return np.random.default_rng(_SPLIT_SEED).permutation(total) < count
