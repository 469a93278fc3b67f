"""Streams and settings small enough that a test's time goes into what it tests."""

from contextlib import contextmanager

import numpy as np
import pytest

from sedem_client import SedemError

WIDTH = 8
SMALL = {
    "tree_rounds": 15,
    "fourier_features": 64,
    "hidden_units": 16,
    "latents": 4,
    "buffer_capacity": 64,
    "warmup": 32,
}
SMALL_OPTIONS = [word for item in SMALL.items() for word in ("--set", "{}={}".format(*item))]


def blobs(labels, rows, seed=0):
    """Vectors that are easy to tell apart. A label's centre depends on its text alone."""
    rng = np.random.default_rng(seed)
    chosen = [labels[row % len(labels)] for row in range(rows)]
    centres = {label: np.random.default_rng(list(str(label).encode())) for label in labels}
    centres = {label: 3 * source.normal(size=WIDTH) for label, source in centres.items()}
    x = np.array([centres[label] for label in chosen]) + 0.3 * rng.normal(size=(rows, WIDTH))
    return x.astype(np.float32), chosen


def in_batches(x, labels, size):
    return [(x[at : at + size], labels[at : at + size]) for at in range(0, len(labels), size)]


def accuracy(model, x, labels):
    return np.mean([a == b for a, b in zip(model.predict(x).labels, labels, strict=True)])


def answers(model, x):
    """Every field of a prediction, in a form that `==` compares bit for bit."""
    fields = vars(model.predict(x, top_k=3)).values()
    return [each.tolist() if isinstance(each, np.ndarray) else each for each in fields]


@contextmanager
def refused(code, match=None):
    with pytest.raises(SedemError, match=match) as caught:
        yield
    assert caught.value.code.name == code, str(caught.value)
