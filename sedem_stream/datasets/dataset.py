"""Labelled samples, divided into a training part and a test part."""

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
"""An integer or a string for each sample. In multi-label data, each is a tuple of those."""
Inputs = Samples | list[Any]
"""Samples in the form that `learn` and `predict` take."""

# The seed is fixed, so that every run is scored on the same samples.
_SPLIT_SEED = 0


@dataclass(frozen=True)
class Dataset:
    name: str
    x_train: Samples
    y_train: Labels
    x_test: Samples
    y_test: Labels
    is_table: bool = False
    """Whether the samples are a table's rows. A table of numbers alone is held as a matrix."""

    @classmethod
    def holding_out(cls, name: str, x: Samples, y: Labels) -> Self:
        """Set a random fifth aside for testing. Both parts keep the order that they came in."""
        return cls.without_test_part(name, x, y).for_validation()

    @classmethod
    def without_test_part(cls, name: str, x: Samples, y: Labels, *, is_table: bool = False) -> Self:
        return cls(name, x, y, x[:0], y[:0], is_table)

    @property
    def has_images(self) -> bool:
        return self.x_train.ndim > 2

    @property
    def has_texts(self) -> bool:
        return isinstance(self.x_train[0], str)

    def for_validation(self) -> Self:
        """Replace the test part with a random fifth that is taken out of the training part."""
        count = len(self.y_train)
        if count < 5:
            raise InvalidInput(f"{self.name} has {count} samples, too few to hold out a fifth")
        is_held_out = _random_mask(count, count // 5)
        with_test = replace(
            self, x_test=self.x_train[is_held_out], y_test=self.y_train[is_held_out]
        )
        return with_test.with_training_rows(~is_held_out)

    def thinned(self, fraction: float) -> Self:
        """Keep a random share of the training part, and all of the test part."""
        count = len(self.y_train)
        return self.with_training_rows(_random_mask(count, max(1, round(fraction * count))))

    def shortened(self, fraction: float) -> Self:
        """Keep the start of the training part, and all of the test part."""
        kept = max(1, round(fraction * len(self.y_train)))
        return self.with_training_rows(slice(kept))

    def with_training_rows(self, rows: NDArray[Any] | slice) -> Self:
        return replace(self, x_train=self.x_train[rows], y_train=self.y_train[rows])

    def with_named_columns(self) -> Self:
        """Turn a matrix into rows as dicts, which is how `sedem learn` sends a table."""
        if self.x_train.dtype == object:
            return self
        return replace(self, x_train=named_rows(self.x_train), x_test=named_rows(self.x_test))

    def digest(self) -> str:
        """Return the SHA-256 of the samples and labels."""
        digest = hashlib.sha256()
        for part in (self.x_train, self.y_train, self.x_test, self.y_test):
            digest.update(f"{part.dtype}{part.shape}".encode())
            if part.dtype == object:
                digest.update(ascii(part.tolist()).encode())
            else:
                digest.update(part.tobytes())
        return digest.hexdigest()


def as_batch(x: Samples) -> Inputs:
    """Return the samples as `learn` and `predict` take them: texts and rows as a list."""
    return list(x) if x.dtype == object else x


def batches(x: Samples, y: Labels, size: int) -> Iterator[tuple[Inputs, list[Any]]]:
    """Yield consecutive `(x, labels)` batches, for `learn` or `learn_stream`."""
    for start in range(0, len(y), size):
        yield as_batch(x[start : start + size]), y[start : start + size].tolist()


def named_rows(matrix: NDArray[Any]) -> Samples:
    """Return each row of a matrix as a dict, with the keys `column 0`, `column 1` and so on."""
    names = [f"column {number}" for number in range(matrix.shape[1])]
    return np.array([dict(zip(names, row, strict=True)) for row in matrix.tolist()], object)


def _random_mask(total: int, chosen: int) -> NDArray[np.bool_]:
    return np.random.default_rng(_SPLIT_SEED).permutation(total) < chosen
