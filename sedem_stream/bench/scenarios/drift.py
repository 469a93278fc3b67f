"""Known labels that change, either in how their samples look or in what they mean."""

from itertools import pairwise

import numpy as np

from sedem_stream.bench.scoring import accuracy, percent, predict_all
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, Labels, Samples, shuffled_order
from sedem_stream.errors import InvalidInput

SAMPLES_AFTER_SWAP = 1000
# The recovery from a swap is traced at this many points, each on this many test samples.
SWAP_TRACE_POINTS = 10
SWAP_TRACE_SAMPLES = 300
MAX_CHANNELS = 4


def new_look(trial: Trial, data: Dataset) -> None:
    """Every label is taught, and then taught again with its images turned by 90°."""
    if not data.has_images or data.x_train.shape != _turned(data.x_train).shape:
        raise InvalidInput(f"new-look needs square images, which {data.name} does not hold")
    order = trial.task_order(data.y_train)
    x, y = data.x_train[order], data.y_train[order]
    model = trial.new_model()
    trial.expected_samples = 2 * len(y)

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

    The seed picks the pair. In a small data set, they trade places halfway through.
    """
    order = shuffled_order(data.y_train, trial.seed)
    x, y = data.x_train[order], data.y_train[order]
    labels = np.unique(y)
    if len(labels) < 2:
        raise InvalidInput(f"swap needs two labels, and {data.name} has one")
    pair = trial.random.choice(labels, 2, replace=False)
    swap_at = _swap_position(y, pair)
    trial.shifts = [swap_at]
    y_test = _swapped(data.y_test, pair)
    in_pair = np.isin(y_test, pair)
    traced_rows = trial.random.permutation(np.flatnonzero(in_pair))[:SWAP_TRACE_SAMPLES]
    model = trial.new_model()
    trial.expected_samples = len(y)

    trial.teach(model, x[:swap_at], y[:swap_at])
    others_before = accuracy(model, data.x_test[~in_pair], y_test[~in_pair])
    stops = np.unique(np.linspace(swap_at, len(y), SWAP_TRACE_POINTS + 1, dtype=int))
    for start, stop in pairwise(stops):
        trial.teach(model, x[start:stop], _swapped(y[start:stop], pair))
        trial.trace(stop, swapped=accuracy(model, data.x_test[traced_rows], y_test[traced_rows]))

    is_right = predict_all(model, data.x_test).labels == y_test
    trial.record(
        recall_swapped=min(percent(is_right[y_test == label]) for label in pair),
        others_before=others_before,
        others_lose=others_before - percent(is_right[~in_pair]),
    )
    trial.record_growth(model)


def _turned(images: Samples) -> Samples:
    has_channels_first = images.ndim == 4 and images.shape[3] > MAX_CHANNELS
    return np.rot90(images, axes=(2, 3) if has_channels_first else (1, 2))


def _swap_position(y: Labels, pair: Labels) -> int:
    """Find where neither label has over 1,000 samples to come, but no sooner than halfway."""
    is_label = y[:, None] == pair
    still_to_come = np.cumsum(is_label[::-1], axis=0)[::-1]
    has_few_left = still_to_come.max(1) <= SAMPLES_AFTER_SWAP
    return max(len(y) // 2, int(has_few_left.argmax()))


def _swapped(labels: Labels, pair: Labels) -> Labels:
    swapped = labels.astype(np.result_type(labels, pair))
    swapped[labels == pair[0]] = pair[1]
    swapped[labels == pair[1]] = pair[0]
    return swapped
