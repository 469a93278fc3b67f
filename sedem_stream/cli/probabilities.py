"""What `evaluate` measures from probabilities, in memory that does not grow with the rows."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sedem_client import Prediction

Floats = NDArray[np.float64]

# The decimals with which `predict` prints a probability, and so those of a threshold.
DECIMALS = 4
# As scikit-learn does for float32, so that one label that was never learned leaves a finite loss.
LEAST_PROBABILITY = float(np.finfo(np.float32).eps)
# The histograms of all labels take 32 MiB at most, which leaves each of 2,000 labels 1,048 bins.
BINS_IN_ALL = 1 << 21
MOST_BINS = 1 << 16
# Log odds beyond this tie in the outermost bins. It is a probability of 1e-13.
LOG_ODDS_RANGE_NATS = 30.0


def probabilities_of(labels: Sequence[str], answers: Prediction) -> Floats:
    """Return `[samples, labels]`, with 0 where an answer does not list the label."""
    columns = {label: column for column, label in enumerate(labels)}
    spare_column = len(labels)
    result = np.zeros((len(answers.labels), len(labels) + 1))
    for row, listed in enumerate(answers.top_labels):
        places = [columns.get(str(label), spare_column) for label in listed]
        result[row, places] = answers.top_probabilities[row]
    return result[:, :spare_column]


class ProbabilityScores:
    """Log loss, and each label's AUC against the rest, from histograms of its log odds."""

    def __init__(self, labels: Iterable[str], *, multi_label: bool = False) -> None:
        """With `multi_label`, a sample's loss is that of its whole set."""
        self._multi_label = multi_label
        self._columns = {label: column for column, label in enumerate(labels)}
        self._bins = min(BINS_IN_ALL // max(len(self._columns), 1), MOST_BINS)
        # For each label, the samples of other labels and then its own, by bin.
        self._counts = np.zeros((len(self._columns), 2, self._bins), np.int64)
        self._samples = 0
        self._total_loss = 0.0

    def add(self, truths: Sequence[set[str]], probabilities: Floats) -> None:
        """Count samples, whose probabilities have a column for each of the model's labels."""
        columns = np.arange(len(self._columns))
        is_own = np.zeros(probabilities.shape, bool)
        for row, truth in enumerate(truths):
            is_own[row, [self._columns[label] for label in truth & self._columns.keys()]] = True
        unlearned = sum(map(len, truths)) - is_own.sum()
        chances = [probabilities[is_own], np.zeros(unlearned)]
        if self._multi_label:
            chances.append(1 - probabilities[~is_own])
        self._total_loss -= float(np.log(np.concatenate(chances).clip(LEAST_PROBABILITY)).sum())
        self._samples += len(truths)
        np.add.at(self._counts, (columns, is_own.astype(int), self._bins_of(probabilities)), 1)

    @property
    def log_loss(self) -> float:
        return self._total_loss / self._samples

    def auc(self, label: str) -> float | None:
        """Return None unless the model has the label, and some samples but not all have it."""
        if label not in self._columns:
            return None
        others, own = self._counts[self._columns[label]].astype(float)
        pairs = others.sum() * own.sum()
        if not pairs:
            return None
        # A tie counts as half.
        outranked = others.cumsum() - others / 2
        return float(own @ outranked / pairs)

    def _bins_of(self, probabilities: Floats) -> NDArray[np.int64]:
        bounded = probabilities.clip(0, 1)
        with np.errstate(divide="ignore"):
            log_odds = np.log(bounded) - np.log1p(-bounded)
        position = (log_odds / LOG_ODDS_RANGE_NATS + 1) / 2 * self._bins
        bins: NDArray[np.int64] = position.clip(0, self._bins - 1).astype(np.int64)
        return bins


@dataclass(frozen=True)
class OperatingPoint:
    """What comes of flagging each sample whose probability is at least the threshold."""

    threshold: float
    recall: float
    precision: float
    flagged: float
    """The share of all samples that are flagged."""


class RecallCurve:
    """One label's probabilities, rounded as `predict` prints them, so that a threshold is exact."""

    def __init__(self) -> None:
        self._own = np.zeros(10**DECIMALS + 1, np.int64)
        self._all = np.zeros_like(self._own)

    def add(self, is_own: NDArray[np.bool_], probabilities: Floats) -> None:
        steps = np.rint(probabilities * 10**DECIMALS).astype(int)
        np.add.at(self._all, steps, 1)
        np.add.at(self._own, steps[is_own], 1)

    def reaching(self, recall: float) -> OperatingPoint | None:
        """Return the highest threshold with that recall, or None if no sample has the label."""
        found = self._own[::-1].cumsum()[::-1]
        flagged = self._all[::-1].cumsum()[::-1]
        if not found[0]:
            return None
        step = int(np.flatnonzero(found / found[0] >= recall)[-1])
        return OperatingPoint(
            threshold=step / 10**DECIMALS,
            recall=float(found[step] / found[0]),
            precision=float(found[step] / flagged[step]),
            flagged=float(flagged[step] / flagged[0]),
        )
