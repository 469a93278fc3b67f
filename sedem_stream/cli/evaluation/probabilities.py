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
MIN_PROBABILITY = float(np.finfo(np.float32).eps)
# The histograms of all labels take 32 MiB at most, which leaves each of 2,000 labels 1,048 bins.
TOTAL_BINS = 1 << 21
MAX_BINS_PER_LABEL = 1 << 16
# Log odds beyond this tie in the outermost bins. It is a probability of 1e-13.
LOG_ODDS_RANGE_NATS = 30.0


def probabilities_of(labels: Sequence[str], answers: Prediction) -> Floats:
    """Return a `[samples, labels]` matrix, with 0 where an answer does not list the label."""
    columns = {label: column for column, label in enumerate(labels)}
    spare_column = len(labels)  # It takes the labels that were not asked for.
    result = np.zeros((len(answers.labels), len(labels) + 1))
    for row, listed in enumerate(answers.top_labels):
        indices = [columns.get(str(label), spare_column) for label in listed]
        result[row, indices] = answers.top_probabilities[row]
    return result[:, :spare_column]


class ProbabilityScores:
    """Log loss, and each label's AUC against the rest, from histograms of its log odds."""

    def __init__(self, labels: Iterable[str], *, multi_label: bool = False) -> None:
        """With `multi_label`, a sample's loss also counts the labels that it does not have."""
        self._multi_label = multi_label
        self._columns = {label: column for column, label in enumerate(labels)}
        self._bins = min(TOTAL_BINS // max(len(self._columns), 1), MAX_BINS_PER_LABEL)
        # For each label, one histogram of the negative samples and one of the positive.
        self._counts = np.zeros((len(self._columns), 2, self._bins), np.int64)
        self._samples = 0
        self._total_loss = 0.0

    def add(self, truths: Sequence[set[str]], probabilities: Floats) -> None:
        """Count samples, whose probabilities have a column for each of the model's labels."""
        columns = np.arange(len(self._columns))
        is_positive = np.zeros(probabilities.shape, bool)
        for row, truth in enumerate(truths):
            true_columns = [self._columns[label] for label in truth if label in self._columns]
            is_positive[row, true_columns] = True

        # A true label that the model has never learned has a probability of 0.
        unlearned = sum(map(len, truths)) - is_positive.sum()
        parts = [probabilities[is_positive], np.zeros(unlearned)]
        if self._multi_label:
            parts.append(1 - probabilities[~is_positive])
        likelihoods = np.concatenate(parts).clip(MIN_PROBABILITY)
        self._total_loss -= float(np.log(likelihoods).sum())
        self._samples += len(truths)

        bins = self._bins_of(probabilities)
        np.add.at(self._counts, (columns, is_positive.astype(int), bins), 1)

    @property
    def log_loss(self) -> float:
        return self._total_loss / self._samples

    def auc(self, label: str) -> float | None:
        """Return the AUC, or None unless the label is learned and is on some samples, not all."""
        if label not in self._columns:
            return None
        negatives, positives = self._counts[self._columns[label]].astype(float)
        pairs = negatives.sum() * positives.sum()
        if not pairs:
            return None
        # A tie counts as half.
        outranked_negatives = negatives.cumsum() - negatives / 2
        return float(positives @ outranked_negatives / pairs)

    def _bins_of(self, probabilities: Floats) -> NDArray[np.int64]:
        bounded = probabilities.clip(0, 1)
        with np.errstate(divide="ignore"):
            log_odds = np.log(bounded) - np.log1p(-bounded)
        position = (log_odds / LOG_ODDS_RANGE_NATS + 1) / 2 * self._bins
        bins: NDArray[np.int64] = position.clip(0, self._bins - 1).astype(np.int64)
        return bins


@dataclass(frozen=True)
class OperatingPoint:
    """The result of flagging each sample whose probability is at least the threshold."""

    threshold: float
    recall: float
    precision: float
    flagged: float
    """The share of all samples that are flagged."""


class RecallCurve:
    """One label's probabilities, rounded as `predict` prints them, so that a threshold is exact."""

    def __init__(self) -> None:
        self._positives = np.zeros(10**DECIMALS + 1, np.int64)
        self._all = np.zeros_like(self._positives)

    def add(self, is_positive: NDArray[np.bool_], probabilities: Floats) -> None:
        steps = np.rint(probabilities * 10**DECIMALS).astype(int)
        np.add.at(self._all, steps, 1)
        np.add.at(self._positives, steps[is_positive], 1)

    def operating_point(self, recall: float) -> OperatingPoint | None:
        """Return the highest threshold with that recall, or None if no sample has the label."""
        # At each threshold, count the samples whose probability is at least that high.
        found = self._positives[::-1].cumsum()[::-1]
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
