"""One pass over a data set, in one of four orders."""

import math

import numpy as np

from sedem_stream.bench import scoring
from sedem_stream.bench.models.model import Model
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import (
    Dataset,
    Order,
    blurry_order,
    recurring_order,
    shuffled_order,
    tasks_of,
)

# Accuracy on the first task is traced at this many points, each on this many test samples.
RETENTION_POINTS = 30
RETENTION_SAMPLES = 300
# The expansion signal is read more often, since its peaks are narrow.
SAMPLES_BETWEEN_SIGNAL_READINGS = 200
ROUNDS = 3


def split(trial: Trial, data: Dataset) -> None:
    """Labels arrive a few at a time, and never return."""
    _learn_and_score(trial, data, trial.task_order(data.y_train), has_task_boundaries=True)


def blurry(trial: Trial, data: Dataset) -> None:
    """Tasks fade into each other, with no boundary to find."""
    per_task = trial.options.labels_per_task(data.y_train)
    _learn_and_score(trial, data, blurry_order(data.y_train, per_task, trial.seed))


def shuffled(trial: Trial, data: Dataset) -> None:
    """Every label arrives from the start."""
    _learn_and_score(trial, data, shuffled_order(data.y_train, trial.seed))


def recurring(trial: Trial, data: Dataset) -> None:
    """The tasks come in three rounds, each with a third of the samples."""
    per_task = trial.options.labels_per_task(data.y_train)
    order = recurring_order(data.y_train, per_task, trial.seed, ROUNDS)
    _learn_and_score(trial, data, order, has_task_boundaries=True)
    if trace := trial.traces.get("experts"):
        round_end = math.ceil(len(order) / ROUNDS)
        in_first_round = [experts for position, experts in trace if position <= round_end]
        trial.record(experts_before=in_first_round[-1])


def _learn_and_score(
    trial: Trial, data: Dataset, order: Order, *, has_task_boundaries: bool = False
) -> None:
    per_task = trial.options.labels_per_task(data.y_train)
    tasks = tasks_of(np.concatenate([data.y_train, data.y_test]), per_task)
    train_tasks, test_tasks = np.split(tasks, [len(data.y_train)])
    if has_task_boundaries:
        trial.shifts = (np.flatnonzero(np.diff(train_tasks[order])) + 1).tolist()
    first_task_rows = trial.random.permutation(np.flatnonzero(test_tasks == 0))

    model = trial.new_model()
    _learn_with_traces(trial, model, data, order, first_task_rows[:RETENTION_SAMPLES])
    _score(trial, model, data)
    if learner := model.learner():
        trial.record(**scoring.expert_accuracies(learner, data.x_test, data.y_test, test_tasks))


def _learn_with_traces(
    trial: Trial, model: Model, data: Dataset, order: Order, traced_rows: Order
) -> None:
    """Teach the stream, while tracing the model's growth and its accuracy on `traced_rows`."""
    trial.expected_samples = len(order)
    learned = 0
    for stretch in np.array_split(order, min(RETENTION_POINTS, len(order))):
        readings = max(1, len(stretch) // SAMPLES_BETWEEN_SIGNAL_READINGS)
        for rows in np.array_split(stretch, readings):
            trial.teach(model, data.x_train[rows], data.y_train[rows])
            learned += len(rows)
            if growth := model.growth():
                trial.trace(
                    learned,
                    experts=growth.experts,
                    signal=growth.signal,
                    threshold=growth.threshold,
                )
        if not model.is_offline:
            retained = scoring.accuracy(model, data.x_test[traced_rows], data.y_test[traced_rows])
            trial.trace(learned, earliest=retained)


def _score(trial: Trial, model: Model, data: Dataset) -> None:
    answers = scoring.predict_all(model, data.x_test)
    is_right = answers.labels == data.y_test
    trial.record(
        accuracy=scoring.percent(is_right),
        mean_confidence=answers.confidences.mean(),
        calibration_error=scoring.calibration_error(answers.confidences, is_right),
        answerable=scoring.answerable(answers.confidences, is_right),
    )
    if len(np.unique(data.y_train)) == len(np.unique(data.y_test)) == 2:
        trial.record(**scoring.rare_label_figures(answers, data.y_test))
    trial.record_growth(model)
    trial.record(**model.serving_figures())
