"""Labels of which the model has seen little, or nothing."""

from collections.abc import Iterator
from contextlib import closing

import numpy as np

from sedem_stream.bench.models import Model
from sedem_stream.bench.scoring import accuracy, ask, auroc, percent
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, Labels, Samples
from sedem_stream.errors import InvalidInput

SHOTS = (5, 20)
MOST_LATECOMERS = 10
RARITY = 100
UNKNOWN_LABELS = 2
NOISE_SAMPLES = 1000


def few_shot(trial: Trial, data: Dataset) -> None:
    """One label arrives last, with 5 samples and then 20.

    The figures are means over which label comes last, of up to ten.
    """
    labels = _require_labels(data, 2)
    latecomers = np.sort(trial.random.permutation(labels)[:MOST_LATECOMERS])
    common = np.setdiff1d(labels, latecomers)
    share = len(data.y_train) / len(labels)
    trial.expect(round(share * (len(common) + len(latecomers) * np.log2(len(latecomers)))))
    start = trial.new_model()
    _teach_labels(trial, start, data, common)

    recalls: list[list[float]] = []
    losses = []
    for label, model in _leave_each_out(trial, start, data, latecomers):
        own = data.y_test == label
        others = data.x_test[~own], data.y_test[~own]
        before = accuracy(model, *others)
        shots = trial.random.permutation(np.flatnonzero(data.y_train == label))
        recalls.append([])
        for rows in np.split(shots, SHOTS)[:-1]:
            trial.teach(model, data.x_train[rows], data.y_train[rows])
            recalls[-1].append(accuracy(model, data.x_test[own], data.y_test[own]))
        losses.append(before - accuracy(model, *others))
    from_5, from_20 = np.array(recalls).T
    trial.record(
        recall_from_5=np.nanmean(from_5),
        recall_from_20=np.nanmean(from_20),
        least_recall_from_20=np.nanmin(from_20),
        others_lose=np.nanmean(losses),
    )


def rare(trial: Trial, data: Dataset) -> None:
    """One label, which the seed picks, is a hundred times rarer than it was."""
    label = trial.random.choice(_require_labels(data, 2))
    order = trial.order(data.y_train)
    own = np.flatnonzero(data.y_train[order] == label)
    order = np.delete(order, np.setdiff1d(own, own[::RARITY]))
    model = trial.new_model()
    trial.expect(len(order))
    trial.teach(model, data.x_train[order], data.y_train[order])
    right = ask(model, data.x_test).labels == data.y_test
    trial.record(
        recall_rare=percent(right[data.y_test == label]),
        accuracy_others=percent(right[data.y_test != label]),
    )
    trial.record_growth(model)


def unknown(trial: Trial, data: Dataset) -> None:
    """The last two labels are never taught. Does novelty single them out, and uniform noise?"""
    known = _require_labels(data, UNKNOWN_LABELS + 1)[:-UNKNOWN_LABELS]
    is_known = np.isin(data.y_test, known)
    if is_known.all() or not is_known.any():
        raise InvalidInput(f"the test part of {data.name} lacks the known or the unknown labels")
    model = trial.new_model()
    trial.expect(int(np.isin(data.y_train, known).sum()))
    _teach_labels(trial, model, data, known)

    familiar, strange = ask(model, data.x_test[is_known]), ask(model, data.x_test[~is_known])
    trial.record(
        accuracy=percent(familiar.labels == data.y_test[is_known]),
        auroc_unseen=auroc(familiar.novelty, strange.novelty),
    )
    if familiar.unknown is not None and strange.unknown is not None:
        trial.record(
            false_alarms=percent(familiar.unknown), unseen_flagged=percent(strange.unknown)
        )
    if data.x_test.dtype != object:
        noise = ask(model, _noise_like(data.x_test, trial.random))
        trial.record(auroc_noise=auroc(familiar.novelty, noise.novelty))


def _leave_each_out(
    trial: Trial, model: Model, data: Dataset, labels: Labels
) -> Iterator[tuple[int | str, Model]]:
    """For each of `labels`, a model that has been taught all the others and never that one.

    Halving lets the models share what they learn: n log n labels are taught instead of n².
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
    order = trial.order(data.y_train)
    rows = order[np.isin(data.y_train[order], labels)]
    trial.teach(model, data.x_train[rows], data.y_train[rows])


def _require_labels(data: Dataset, least: int) -> Labels:
    if len(labels := np.unique(data.y_train)) < least:
        raise InvalidInput(f"the scenario needs {least} labels, and {data.name} has {len(labels)}")
    return labels


def _noise_like(x: Samples, random: np.random.Generator) -> Samples:
    """Uniform over the range of all pixels, or of each column."""
    axis = 0 if x.ndim == 2 else None
    low, high = x.min(axis).astype(float), x.max(axis).astype(float)
    return random.uniform(low, high, (NOISE_SAMPLES, *x.shape[1:])).astype(x.dtype)
