"""Known labels that change: in how they look, or in what they mean."""

from itertools import pairwise

import numpy as np

from sedem_stream.bench.scoring import accuracy, ask, percent
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, Labels, Samples, shuffled_order
from sedem_stream.errors import InvalidInput

SAMPLES_AFTER_SWAP = 1000
SWAP_STOPS = 10
SWAP_TRACE_SAMPLES = 300


def new_look(trial: Trial, data: Dataset) -> None:
    """Every label, then every label again with its images turned by 90°."""
    if not data.has_images or data.x_train.shape != _turned(data.x_train).shape:
        raise InvalidInput(f"new-look needs square images, which {data.name} does not hold")
    order = trial.order(data.y_train)
    x, y = data.x_train[order], data.y_train[order]
    model = trial.new_model()
    trial.expect(2 * len(y))

    trial.teach(model, x, y)
    trial.record(accuracy_before=accuracy(model, data.x_test, data.y_test))
    if growth := model.growth():
        trial.record(experts_before=growth.experts)

    trial.teach(model, _turned(x), y)
    trial.record(
        accuracy_upright=accuracy(model, data.x_test, data.y_test),
        accuracy_turned=accuracy(model, _turned(data.x_test), data.y_test),
    )
    trial.record_growth(model)


def swap(trial: Trial, data: Dataset) -> None:
    """Two labels trade places in a shuffled stream, for its last 1,000 samples of each.

    The seed picks the pair. In a small data set, they trade places half way through.
    """
    order = shuffled_order(data.y_train, trial.seed)
    x, y = data.x_train[order], data.y_train[order]
    if len(labels := np.unique(y)) < 2:
        raise InvalidInput(f"swap needs two labels, and {data.name} has one")
    pair = trial.random.choice(labels, 2, replace=False)
    remaining = np.cumsum(y[::-1, None] == pair, axis=0).max(1)[::-1]
    change = max(len(y) // 2, int(np.argmax(remaining <= SAMPLES_AFTER_SWAP)))
    trial.shifts = [change]
    y_test, in_pair = _swapped(data.y_test, pair), np.isin(data.y_test, pair)
    watched = trial.random.permutation(np.flatnonzero(in_pair))[:SWAP_TRACE_SAMPLES]
    model = trial.new_model()
    trial.expect(len(y))

    trial.teach(model, x[:change], y[:change])
    before = accuracy(model, data.x_test[~in_pair], data.y_test[~in_pair])
    for start, stop in pairwise(np.unique(np.linspace(change, len(y), SWAP_STOPS + 1, dtype=int))):
        trial.teach(model, x[start:stop], _swapped(y[start:stop], pair))
        trial.trace(stop, swapped=accuracy(model, data.x_test[watched], y_test[watched]))

    right = ask(model, data.x_test).labels == y_test
    trial.record(
        recall_swapped=min(percent(right[y_test == label]) for label in pair),
        others_before=before,
        others_lose=before - percent(right[~in_pair]),
    )
    trial.record_growth(model)


def _turned(images: Samples) -> Samples:
    channels_first = images.ndim == 4 and images.shape[3] > 4
    return np.rot90(images, axes=(2, 3) if channels_first else (1, 2))


def _swapped(labels: Labels, pair: Labels) -> Labels:
    return np.where(labels == pair[0], pair[1], np.where(labels == pair[1], pair[0], labels))
