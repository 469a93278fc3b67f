"""Computes figures from a model's answers. Accuracies and other shares are in percent."""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from sedem_client import Prediction
from sedem_stream.bench.models.model import Answers, Model
from sedem_stream.datasets import Labels, Samples, as_batch

if TYPE_CHECKING:
    from sedem_stream.learner import Learner

ROWS_PER_QUERY = 250
# This is the usual number in papers on calibration.
CALIBRATION_BINS = 15
ANSWERABLE_ACCURACY = 0.98
# Log loss clips at this, so that one label that a model has never seen does not make it infinite.
MIN_PROBABILITY = 1e-7

Mask = NDArray[np.bool_]
Scores = NDArray[np.floating]


def percent(mask: Mask) -> float:
    """Return the share of true values, or NaN if there are no values."""
    return 100 * float(mask.mean()) if len(mask) else np.nan


def as_percent(share: float | None) -> float | None:
    """Convert one of Status's shares, which is None until it has been measured."""
    return None if share is None else 100 * share


def predict_all(model: Model, x: Samples) -> Answers:
    parts = [model.predict(as_batch(chunk)) for chunk in _chunks(x)]
    flags = [part.unknown for part in parts if part.unknown is not None]
    return Answers(
        labels=np.concatenate([part.labels for part in parts]),
        confidences=np.concatenate([part.confidences for part in parts]),
        novelty=np.concatenate([part.novelty for part in parts]),
        unknown=np.concatenate(flags) if flags else None,
    )


def accuracy(model: Model, x: Samples, y: Labels) -> float:
    return percent(predict_all(model, x).labels == y) if len(y) else np.nan


def log_loss(prediction: Prediction, y: Labels) -> float:
    """Return the mean log loss of a prediction whose `top_k` covered every label."""
    is_true_label = np.array(prediction.top_labels) == y[:, None]
    probabilities = (prediction.top_probabilities * is_true_label).sum(1)
    return float(-np.log(probabilities.clip(MIN_PROBABILITY)).mean())


def f1_scores(
    answers: Sequence[Collection[Any]], truths: Sequence[Collection[Any]], labels: Sequence[Any]
) -> tuple[float, float]:
    """Return the micro and the macro F1 of `labels`. The macro leaves out those never true."""
    is_answered = _indicator_matrix(answers, labels)
    is_true = _indicator_matrix(truths, labels)
    occurs = is_true.any(0)
    if not occurs.any():
        return np.nan, np.nan
    numerators = 2 * (is_answered & is_true).sum(0)
    denominators = is_answered.sum(0) + is_true.sum(0)
    micro = numerators.sum() / denominators.sum()
    macro = np.mean(numerators[occurs] / denominators[occurs])
    return 100 * float(micro), 100 * float(macro)


def calibration_error(confidences: Scores, is_right: Mask) -> float:
    """Return the expected calibration error, from 0 to 1, over bins of equal width."""
    bins = np.minimum(confidences * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    gap_sums = np.bincount(bins, weights=confidences - is_right)
    return float(np.abs(gap_sums).sum() / len(is_right))


def auroc(negatives: Scores, positives: Scores) -> float:
    """Return the chance that a positive sample scores above a negative one. A tie counts half."""
    ranked = np.sort(negatives)
    below = ranked.searchsorted(positives, "left")
    below_or_equal = ranked.searchsorted(positives, "right")
    return float((below + below_or_equal).mean() / (2 * len(negatives)))


def answerable(confidences: Scores, is_right: Mask) -> float:
    """Return the largest share of answers that a threshold on confidence keeps at 98% accuracy."""
    order = np.argsort(-confidences)
    counts = np.arange(1, len(is_right) + 1)
    # A threshold cannot separate equal confidences.
    can_cut = np.diff(confidences[order], append=-np.inf) < 0
    is_accurate = is_right[order].cumsum() / counts >= ANSWERABLE_ACCURACY
    return 100 * int(counts[can_cut & is_accurate].max(initial=0)) / len(is_right)


def rare_label_figures(answers: Answers, y: Labels) -> dict[str, float]:
    """Score the probability of the rarer of two labels, by its AUC and against the label's rate."""
    labels, counts = np.unique_counts(y)
    rare = labels[counts.argmin()]
    probabilities = np.where(answers.labels == rare, answers.confidences, 1 - answers.confidences)
    return {
        "auc": auroc(probabilities[y != rare], probabilities[y == rare]),
        "rare_probability_ratio": probabilities.sum() / counts.min(),
    }


def accuracies_by_task(elbos: Scores, is_right: Mask, tasks: NDArray[np.intp]) -> dict[str, float]:
    """Score in the two ways that give a task's whole test set to one expert.

    `elbos` and `is_right` are `[samples, experts]`. Both ways use task information that a
    prediction does not have, and the second also uses the test labels.
    """
    right_by_elbo = 0
    right_by_best_expert = 0
    for task in np.unique(tasks):
        right_counts = is_right[tasks == task].sum(0)
        mean_elbos = elbos[tasks == task].mean(0)
        right_by_elbo += right_counts[mean_elbos.argmax()]
        right_by_best_expert += right_counts.max()
    return {
        "accuracy_by_task_elbo": 100 * right_by_elbo / len(tasks),
        "accuracy_best_expert": 100 * right_by_best_expert / len(tasks),
    }


def expert_accuracies(
    learner: "Learner", x: Samples, y: Labels, tasks: NDArray[np.intp]
) -> dict[str, float]:
    """Score the experts with routing by task, and with only their heads or only their selectors."""
    snapshot = learner.snapshot()
    parts = [snapshot.explain(as_batch(chunk)) for chunk in _chunks(x)]
    elbos = np.concatenate([part.expert_elbos for part in parts])
    expert_answers = np.concatenate([np.array(part.answers, object).T for part in parts])
    head_answers = np.concatenate([part.head_only for part in parts])
    selector_answers = np.concatenate([part.selector_only for part in parts])
    return {
        **accuracies_by_task(elbos, expert_answers == y[:, None], tasks),
        "accuracy_head_only": percent(head_answers == y),
        "accuracy_selector_only": percent(selector_answers == y),
    }


def _indicator_matrix(label_sets: Sequence[Collection[Any]], labels: Sequence[Any]) -> Mask:
    rows = []
    for label_set in label_sets:
        rows.append([label in label_set for label in labels])
    return np.array(rows, bool)


def _chunks(x: Samples) -> list[Samples]:
    return [x[start : start + ROWS_PER_QUERY] for start in range(0, len(x), ROWS_PER_QUERY)]
