"""One pass over a data set, in one of four orders."""

import math

import numpy as np

from sedem_stream.bench.models import Model
from sedem_stream.bench.scoring import (
    accuracies_by_part,
    accuracy,
    answerable,
    ask,
    calibration_error,
    percent,
    rare_label_figures,
)
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import (
    Dataset,
    blurry_order,
    recurring_order,
    shuffled_order,
    split_order,
    tasks_of,
)
from sedem_stream.datasets.orders import Order

# The stream is scored on the earliest labels after each of this many legs, on so many samples.
LEGS, EARLIEST_SAMPLES = 30, 300
# Samples between readings of the expansion signal, whose peaks are narrow.
READING_INTERVAL = 200
ROUNDS = 3


def split(trial: Trial, data: Dataset) -> None:
    """Labels arrive a few at a time, and never return."""
    order = split_order(data.y_train, _per_task(trial, data), trial.seed)
    _one_pass(trial, data, order, sharp=True)


def blurry(trial: Trial, data: Dataset) -> None:
    """Tasks fade into each other, with no boundary to find."""
    _one_pass(trial, data, blurry_order(data.y_train, _per_task(trial, data), trial.seed))


def shuffled(trial: Trial, data: Dataset) -> None:
    """Every label arrives from the start."""
    _one_pass(trial, data, shuffled_order(data.y_train, trial.seed))


def recurring(trial: Trial, data: Dataset) -> None:
    """Three rounds of the tasks, each with a third of the samples."""
    order = recurring_order(data.y_train, _per_task(trial, data), trial.seed, ROUNDS)
    _one_pass(trial, data, order, sharp=True)
    if trace := trial.traces.get("experts"):
        first_round = [count for at, count in trace if at <= math.ceil(len(order) / ROUNDS)]
        trial.record(experts_before=first_round[-1])


def _per_task(trial: Trial, data: Dataset) -> int:
    return trial.protocol.labels_per_task(data.y_train)


def _one_pass(trial: Trial, data: Dataset, order: Order, *, sharp: bool = False) -> None:
    tasks = tasks_of(np.concatenate([data.y_train, data.y_test]), _per_task(trial, data))
    train_tasks, test_tasks = np.split(tasks, [len(data.y_train)])
    if sharp:
        trial.shifts = (np.flatnonzero(np.diff(train_tasks[order])) + 1).tolist()
    earliest = trial.random.permutation(np.flatnonzero(test_tasks == 0))[:EARLIEST_SAMPLES]

    model = trial.new_model()
    trial.expect(len(order))
    seen = 0
    for leg in np.array_split(order, min(LEGS, len(order))):
        for rows in np.array_split(leg, max(1, len(leg) // READING_INTERVAL)):
            trial.teach(model, data.x_train[rows], data.y_train[rows])
            seen += len(rows)
            if now := model.growth():
                trial.trace(seen, experts=now.experts, signal=now.signal, threshold=now.threshold)
        if not model.is_offline:
            retained = accuracy(model, data.x_test[earliest], data.y_test[earliest])
            trial.trace(seen, earliest=retained)
    _score(trial, model, data)
    if learner := model.learner():
        trial.record(**accuracies_by_part(learner, data.x_test, data.y_test, test_tasks))


def _score(trial: Trial, model: Model, data: Dataset) -> None:
    answers = ask(model, data.x_test)
    right = answers.labels == data.y_test
    trial.record(
        accuracy=percent(right),
        mean_confidence=answers.confidences.mean(),
        calibration_error=calibration_error(answers.confidences, right),
        answerable=answerable(answers.confidences, right),
    )
    if len(np.unique(data.y_train)) == len(np.unique(data.y_test)) == 2:
        trial.record(**rare_label_figures(answers, data.y_test))
    trial.record_growth(model)
    trial.record(**model.serving_figures())
