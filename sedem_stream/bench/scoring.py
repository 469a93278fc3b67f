"""Figures from a model's answers. Shares are in percent."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from sedem_stream.bench.models import Answers, Model
from sedem_stream.datasets import Labels, Samples, as_batch

if TYPE_CHECKING:
    from sedem_stream.learner import Learner

QUERY_ROWS = 250
CALIBRATION_BINS = 15
WANTED_ACCURACY = 0.98


def percent(hits: NDArray[np.bool_]) -> float:
    return 100 * float(hits.mean()) if len(hits) else np.nan


def ask(model: Model, x: Samples) -> Answers:
    parts = [model.predict(as_batch(chunk)) for chunk in _chunks(x)]
    flags = [part.unknown for part in parts if part.unknown is not None]
    return Answers(
        np.concatenate([part.labels for part in parts]),
        np.concatenate([part.confidences for part in parts]),
        np.concatenate([part.novelty for part in parts]),
        np.concatenate(flags) if flags else None,
    )


def accuracy(model: Model, x: Samples, y: Labels) -> float:
    return percent(ask(model, x).labels == y) if len(y) else np.nan


def calibration_error(confidences: NDArray[np.floating], right: NDArray[np.bool_]) -> float:
    """The expected gap between confidence and accuracy, over bins of equal width, from 0 to 1."""
    bins = np.minimum(confidences * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidences - right)).sum() / len(right))


def auroc(familiar: NDArray[np.floating], strange: NDArray[np.floating]) -> float:
    """The chance that a strange sample scores above a familiar one. A tie counts half."""
    ranked = np.sort(familiar)
    beaten = ranked.searchsorted(strange, "left") + ranked.searchsorted(strange, "right")
    return float(beaten.mean() / (2 * len(familiar)))


def answerable(confidences: NDArray[np.floating], right: NDArray[np.bool_]) -> float:
    """The largest share of answers above some confidence of which 98% are right."""
    order = np.argsort(-confidences)
    counts = np.arange(1, len(right) + 1)
    # A threshold cannot part equal confidences.
    can_cut = np.diff(confidences[order], append=-np.inf) < 0
    enough = right[order].cumsum() / counts >= WANTED_ACCURACY
    return 100 * int(counts[can_cut & enough].max(initial=0)) / len(right)


def rare_label_figures(answers: Answers, y: Labels) -> dict[str, float]:
    """For two labels: how well the rarer one's probability ranks it, and matches its rate."""
    labels, counts = np.unique_counts(y)
    rare = labels[counts.argmin()]
    shares = np.where(answers.labels == rare, answers.confidences, 1 - answers.confidences)
    return {
        "auc": auroc(shares[y != rare], shares[y == rare]),
        "rare_probability_ratio": shares.sum() / counts.min(),
    }


def grouped_accuracies(
    elbos: NDArray[np.floating], right: NDArray[np.bool_], tasks: NDArray[np.intp]
) -> dict[str, float]:
    """The two scorings that hand a task's whole test set to one expert.

    `elbos` and `right` are `[samples, experts]`. Both scorings use task information that a
    prediction does not have, and the second also uses the test labels.
    """
    by_elbo = best = 0
    for task in np.unique(tasks):
        hits = right[tasks == task].sum(0)
        by_elbo += hits[elbos[tasks == task].mean(0).argmax()]
        best += hits.max()
    return {
        "accuracy_by_task_elbo": 100 * by_elbo / len(tasks),
        "accuracy_best_expert": 100 * best / len(tasks),
    }


def accuracies_by_part(
    learner: "Learner", x: Samples, y: Labels, tasks: NDArray[np.intp]
) -> dict[str, float]:
    """What the experts would score under other routings, and with one of their two parts."""
    snapshot = learner.snapshot()
    parts = [snapshot.explain(as_batch(chunk)) for chunk in _chunks(x)]
    elbos = np.concatenate([part.expert_elbos for part in parts])
    answers = np.concatenate([np.array(part.answers, object).T for part in parts])
    return grouped_accuracies(elbos, answers == y[:, None], tasks) | {
        "accuracy_head_only": percent(np.concatenate([part.head_only for part in parts]) == y),
        "accuracy_selector_only": percent(
            np.concatenate([part.selector_only for part in parts]) == y
        ),
    }


def _chunks(x: Samples) -> Sequence[Samples]:
    return [x[start : start + QUERY_ROWS] for start in range(0, len(x), QUERY_ROWS)]
