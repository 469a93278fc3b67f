"""Labels of which the model has seen little, or nothing."""

from collections.abc import Iterator
from contextlib import closing
from itertools import pairwise

import numpy as np

from sedem_stream.bench.models.model import Model
from sedem_stream.bench.scoring import accuracy, auroc, percent, predict_all
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, Labels, Samples
from sedem_stream.errors import InvalidInput

SHOTS = (5, 20)
MAX_LATE_LABELS = 10
RARITY_FACTOR = 100
UNKNOWN_LABELS = 2
NOISE_SAMPLES = 1000


def few_shot(trial: Trial, data: Dataset) -> None:
    """One label arrives last, with 5 samples and then 20.

    Up to ten labels take turns at being the last, and the figures are means over those.
    """
    labels = require_labels(data, 2)
    late_labels = np.sort(trial.random.permutation(labels)[:MAX_LATE_LABELS])
    early_labels = np.setdiff1d(labels, late_labels)
    labels_taught = len(early_labels) + len(late_labels) * np.log2(len(late_labels))
    trial.expected_samples = round(labels_taught * len(data.y_train) / len(labels))
    base_model = trial.new_model()
    _teach_labels(trial, base_model, data, early_labels)

    recalls = []
    points_lost = []
    for label, model in _leave_each_out(trial, base_model, data, late_labels):
        is_late = data.y_test == label
        others_before = accuracy(model, data.x_test[~is_late], data.y_test[~is_late])
        label_rows = trial.random.permutation(np.flatnonzero(data.y_train == label))
        recall_by_shots = []
        for start, stop in pairwise([0, *SHOTS]):
            rows = label_rows[start:stop]
            trial.teach(model, data.x_train[rows], data.y_train[rows])
            recall_by_shots.append(accuracy(model, data.x_test[is_late], data.y_test[is_late]))
        recalls.append(recall_by_shots)
        others_after = accuracy(model, data.x_test[~is_late], data.y_test[~is_late])
        points_lost.append(others_before - others_after)
    from_5, from_20 = np.array(recalls).T
    trial.record(
        recall_from_5=np.nanmean(from_5),
        recall_from_20=np.nanmean(from_20),
        least_recall_from_20=np.nanmin(from_20),
        others_lose=np.nanmean(points_lost),
    )


def rare(trial: Trial, data: Dataset) -> None:
    """One label, which the seed picks, keeps only a hundredth of its samples."""
    label = trial.random.choice(require_labels(data, 2))
    order = trial.task_order(data.y_train)
    positions = np.flatnonzero(data.y_train[order] == label)
    dropped = np.setdiff1d(positions, positions[::RARITY_FACTOR])
    order = np.delete(order, dropped)
    model = trial.new_model()
    trial.expected_samples = len(order)
    trial.teach(model, data.x_train[order], data.y_train[order])
    is_right = predict_all(model, data.x_test).labels == data.y_test
    trial.record(
        recall_rare=percent(is_right[data.y_test == label]),
        accuracy_others=percent(is_right[data.y_test != label]),
    )
    trial.record_growth(model)


def unknown(trial: Trial, data: Dataset) -> None:
    """The last two labels are never taught. They and uniform noise should score as novel."""
    known = require_labels(data, UNKNOWN_LABELS + 1)[:-UNKNOWN_LABELS]
    is_known = np.isin(data.y_test, known)
    if is_known.all() or not is_known.any():
        raise InvalidInput(f"the test part of {data.name} lacks the known or the unknown labels")
    model = trial.new_model()
    trial.expected_samples = int(np.isin(data.y_train, known).sum())
    _teach_labels(trial, model, data, known)

    familiar = predict_all(model, data.x_test[is_known])
    unseen = predict_all(model, data.x_test[~is_known])
    trial.record(
        accuracy=percent(familiar.labels == data.y_test[is_known]),
        auroc_unseen=auroc(familiar.novelty, unseen.novelty),
    )
    if familiar.unknown is not None and unseen.unknown is not None:
        trial.record(false_alarms=percent(familiar.unknown), unseen_flagged=percent(unseen.unknown))
    if data.x_test.dtype != object:
        noise = predict_all(model, _noise_like(data.x_test, trial.random))
        trial.record(auroc_noise=auroc(familiar.novelty, noise.novelty))


def _leave_each_out(
    trial: Trial, model: Model, data: Dataset, labels: Labels
) -> Iterator[tuple[int | str, Model]]:
    """Yield each of `labels` with a model that has been taught all the others, but not that one.

    The labels are halved recursively, so that n log n of them are taught instead of n².
    """
    if len(labels) == 1:
        yield labels[0], model
        return
    first, second = np.split(labels, [len(labels) // 2])
    with closing(model.copy()) as twin:
        _teach_labels(trial, twin, data, first)
        yield from _leave_each_out(trial, twin, data, second)
    _teach_labels(trial, model, data, second)
    yield from _leave_each_out(trial, model, data, first)


def _teach_labels(trial: Trial, model: Model, data: Dataset, labels: Labels) -> None:
    order = trial.task_order(data.y_train)
    rows = order[np.isin(data.y_train[order], labels)]
    trial.teach(model, data.x_train[rows], data.y_train[rows])


def require_labels(data: Dataset, count: int) -> Labels:
    """Return the training part's labels, or refuse a data set that has fewer than `count`."""
    labels = np.unique(data.y_train)
    if len(labels) < count:
        raise InvalidInput(f"the scenario needs {count} labels, and {data.name} has {len(labels)}")
    return labels


def _noise_like(x: Samples, random: np.random.Generator) -> Samples:
    """Draw samples uniformly from the range of each column, or from that of all pixels."""
    axis = 0 if x.ndim == 2 else None
    low = x.min(axis).astype(float)
    high = x.max(axis).astype(float)
    return random.uniform(low, high, (NOISE_SAMPLES, *x.shape[1:])).astype(x.dtype)
