"""The metrics that a model reports about itself, all from one set of held-out predictions."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from sedem_stream.device import Floats, Ints
from sedem_stream.learner.evaluation.held_out import HeldOutPredictions, LabelOccurrences

# A threshold must reach its target by this many standard errors, to hold nine times in ten.
THRESHOLD_STANDARD_ERRORS = 1.28
# With fewer samples than this, a judgement, one miss would make a label's recall the worst.
WORST_RECALL_SAMPLES = 5
# The accuracy curve has at most this many points, each from at least this many samples.
MAX_CURVE_POINTS = 32
MIN_SAMPLES_PER_POINT = 100


class Threshold(NamedTuple):
    """A confidence, and the share of predictions that are at least that confident."""

    confidence: float
    coverage: float


@dataclass(frozen=True)
class Scorecard:
    """Weighted classification metrics. Those that are given by label are keyed by the label's id.

    Attributes:
        predictions: The held-out predictions, of which there must be at least one.
        weights: `[predictions]`. How many of the stream's samples each one stands for.
    """

    predictions: HeldOutPredictions
    weights: Floats

    @classmethod
    def of(cls, predictions: HeldOutPredictions, stream_counts: Ints | None) -> Self:
        """Weight each label back to its count in the stream, since rare ones are oversampled.

        `stream_counts` is indexed by label id. With None, all weights are equal.
        """
        if stream_counts is None:
            return cls(predictions, np.ones(len(predictions)))
        labels = predictions.truths
        in_stream = np.maximum(stream_counts[labels], 1)
        return cls(predictions, in_stream / np.bincount(labels)[labels])

    @property
    def accuracy(self) -> float:
        return float(np.average(self.predictions.is_right, weights=self.weights))

    @property
    def recalls(self) -> dict[int, float]:
        return self._hit_rates(self.predictions.true_labels)

    @property
    def precisions(self) -> dict[int, float]:
        return self._hit_rates(self.predictions.predicted_labels)

    @property
    def recall_counts(self) -> dict[int, int]:
        """The number of samples behind each recall."""
        return _counts(self.predictions.true_labels.labels)

    @property
    def precision_counts(self) -> dict[int, int]:
        """The number of samples behind each precision."""
        return _counts(self.predictions.predicted_labels.labels)

    @property
    def micro_f1(self) -> float:
        """The F1 of all labels' predictions together."""
        numerators, denominators = self._f1_terms()
        return float(numerators.sum() / denominators.sum())

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the labels that have a recall."""
        numerators, denominators = self._f1_terms()
        labels = list(self.recall_counts)
        return float(np.mean(numerators[labels] / denominators[labels]))

    @property
    def confusions(self) -> Counter[tuple[int, int]]:
        """The unweighted count of each pair of a missed label and a wrongly predicted one."""
        wrong = self.predictions[~self.predictions.is_right]
        false_negatives = _misses_by_row(wrong.true_labels)
        false_positives = _misses_by_row(wrong.predicted_labels)
        counts = Counter[tuple[int, int]]()
        for row, missed in false_negatives.items():
            counts.update(product(missed, false_positives[row]))
        return counts

    @property
    def mean_recall(self) -> float | None:
        recalls = list(self.recalls.values())
        return float(np.mean(recalls)) if recalls else None

    @property
    def worst_recall(self) -> float:
        """The lowest recall. A label with too few samples gets the mean for those that it lacks."""
        recalls = np.array(list(self.recalls.values()))
        counts = np.array(list(self.recall_counts.values()))
        own_shares = np.minimum(counts / WORST_RECALL_SAMPLES, 1)
        shrunk = own_shares * recalls + (1 - own_shares) * recalls.mean()
        return float(shrunk.min())

    def threshold(self, accuracy: float) -> Threshold | None:
        """Find the least confidence from which predictions reach `accuracy`, if any does.

        The lower end of Wilson's interval must reach it, so that a few lucky predictions promise
        nothing. Since they are weighted, the interval uses Kish's effective sample size.
        """
        order = (-self.predictions.confidences).argsort(stable=True)
        confidences = self.predictions.confidences[order]
        weights = self.weights[order]

        # Each of these is for the predictions down to that confidence.
        covered = weights.cumsum()
        accuracies = (weights * self.predictions.is_right[order]).cumsum() / covered
        effective_sizes = covered**2 / np.square(weights).cumsum()
        standard_errors = np.sqrt(accuracy * (1 - accuracy) / effective_sizes)
        is_enough = accuracies >= accuracy + THRESHOLD_STANDARD_ERRORS * standard_errors

        # A threshold cannot separate equal confidences.
        is_last_of_tie = np.append(confidences[1:] < confidences[:-1], True)
        candidates = np.flatnonzero(is_enough & is_last_of_tie)
        if not len(candidates):
            return None
        lowest = candidates[-1]
        return Threshold(float(confidences[lowest]), float(covered[lowest] / covered[-1]))

    def over_time(self) -> list["Scorecard"]:
        """Cut the predictions, in the order of their samples' arrival, into equal parts."""
        count = min(len(self.predictions) // MIN_SAMPLES_PER_POINT, MAX_CURVE_POINTS)
        if not count:
            return []
        parts = np.array_split(np.arange(len(self.predictions)), count)
        return [Scorecard(self.predictions[rows], self.weights[rows]) for rows in parts]

    def _f1_terms(self) -> tuple[Floats, Floats]:
        """Compute 2 TP and 2 TP + FP + FN, indexed by label id. Their ratio is the label's F1."""
        columns = zip(self.predictions.true_labels, self.predictions.predicted_labels, strict=True)
        return self._hits_and_totals(LabelOccurrences._make(map(np.concatenate, columns)))

    def _hits_and_totals(self, occurrences: LabelOccurrences) -> tuple[Floats, Floats]:
        """Sum the weights of the hits, and of all occurrences, indexed by label id."""
        weights = self.weights[occurrences.rows]
        hits = np.bincount(occurrences.labels, weights * occurrences.is_hit)
        totals = np.bincount(occurrences.labels, weights)
        return hits.astype(float), totals.astype(float)

    def _hit_rates(self, occurrences: LabelOccurrences) -> dict[int, float]:
        hits, totals = self._hits_and_totals(occurrences)
        labels = np.unique(occurrences.labels).tolist()
        return {label: float(hits[label] / totals[label]) for label in labels}


def _misses_by_row(occurrences: LabelOccurrences) -> defaultdict[int, list[int]]:
    """Group the labels that are not hits by the prediction in which they occur."""
    is_miss = ~occurrences.is_hit
    rows = occurrences.rows[is_miss].tolist()
    labels = occurrences.labels[is_miss].tolist()
    misses = defaultdict[int, list[int]](list)
    for row, label in zip(rows, labels, strict=True):
        misses[row].append(label)
    return misses


def _counts(labels: Ints) -> dict[int, int]:
    distinct, counts = np.unique(labels, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))
