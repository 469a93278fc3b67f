"""Every figure that the model gives of itself, from one set of honest answers."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import numpy as np

from sedem_stream.device import Floats, Ids
from sedem_stream.learner.evaluation.trials import Mentions, Trials

# A threshold must reach its target with this many standard errors to spare: nine times in ten.
THRESHOLD_STANDARD_ERRORS = 1.28
# With fewer trials, one miss would make a label the worst. It gets the mean for those it lacks.
TRIALS_TO_BE_WORST = 5
# The curve has at most so many points, each from at least so many trials.
CURVE_POINTS = 32
CURVE_TRIALS = 100


class Threshold(NamedTuple):
    confidence: float
    coverage: float
    """The share of answers that are at least that confident."""


@dataclass(frozen=True)
class Scorecard:
    """It needs at least one trial. Figures by label are keyed by the label's id."""

    trials: Trials
    weights: Floats
    """How much of the stream each trial stands for."""

    @classmethod
    def of(cls, trials: Trials, stream_counts: Ids | None) -> Self:
        """Weigh each label's trials by its count in the stream, if they are not the stream's."""
        if stream_counts is None:
            return cls(trials, np.ones(len(trials)))
        stream_counts = np.maximum(stream_counts[trials.truths], 1)
        return cls(trials, stream_counts / np.bincount(trials.truths)[trials.truths])

    @property
    def accuracy(self) -> float:
        return float(np.average(self.trials.is_right, weights=self.weights))

    @property
    def recalls(self) -> dict[int, float]:
        return self._shares_right(self.trials.in_truths)

    @property
    def precisions(self) -> dict[int, float]:
        return self._shares_right(self.trials.in_answers)

    @property
    def recall_counts(self) -> dict[int, int]:
        return _counts(self.trials.in_truths.labels)

    @property
    def precision_counts(self) -> dict[int, int]:
        return _counts(self.trials.in_answers.labels)

    @property
    def micro_f1(self) -> float:
        """The F1 of all labels' answers together."""
        hits, totals = self._f1_terms()
        return float(hits.sum() / totals.sum())

    @property
    def macro_f1(self) -> float:
        """The mean F1 of the labels that have a recall."""
        hits, totals = self._f1_terms()
        labels = list(self.recall_counts)
        return float(np.mean(hits[labels] / totals[labels]))

    @property
    def mistakes(self) -> Counter[tuple[int, int]]:
        """Count each label that a trial missed with each that it was wrongly given."""
        wrong = self.trials[~self.trials.is_right]
        missed, added = _wrong_by_row(wrong.in_truths), _wrong_by_row(wrong.in_answers)
        return Counter(pair for row in missed for pair in product(missed[row], added[row]))

    @property
    def mean_recall(self) -> float | None:
        recalls = list(self.recalls.values())
        return float(np.mean(recalls)) if recalls else None

    @property
    def worst_recall(self) -> float:
        recalls = np.array(list(self.recalls.values()))
        counts = np.array(list(self.recall_counts.values()))
        trust = np.minimum(counts / TRIALS_TO_BE_WORST, 1)
        return float((trust * recalls + (1 - trust) * recalls.mean()).min())

    def threshold(self, accuracy: float) -> Threshold | None:
        """Find the least confidence at which answers reach `accuracy`.

        It takes the lower end of Wilson's interval, so that a few lucky answers promise nothing.
        """
        order = (-self.trials.confidences).argsort(stable=True)
        confidences, weights = self.trials.confidences[order], self.weights[order]
        answered = weights.cumsum()
        right = (weights * self.trials.is_right[order]).cumsum() / answered
        effective_counts = answered**2 / np.square(weights).cumsum()
        error = np.sqrt(accuracy * (1 - accuracy) / effective_counts)
        is_enough = right >= accuracy + THRESHOLD_STANDARD_ERRORS * error
        ends_a_tie = np.append(confidences[1:] < confidences[:-1], True)
        places = np.flatnonzero(is_enough & ends_a_tie)
        if not len(places):
            return None
        last = places[-1]
        return Threshold(float(confidences[last]), float(answered[last] / answered[-1]))

    def stretches(self) -> list["Scorecard"]:
        """Cut the trials, in the order of their arrival, into equal parts."""
        count = min(len(self.trials) // CURVE_TRIALS, CURVE_POINTS)
        parts = np.array_split(np.arange(len(self.trials)), count) if count else []
        return [Scorecard(self.trials[rows], self.weights[rows]) for rows in parts]

    def _f1_terms(self) -> tuple[Floats, Floats]:
        """Weigh, by label, its shared mentions and all of them. Their ratio is its F1."""
        both = zip(self.trials.in_truths, self.trials.in_answers, strict=True)
        return self._hits_and_totals(Mentions._make(map(np.concatenate, both)))

    def _hits_and_totals(self, mentions: Mentions) -> tuple[Floats, Floats]:
        labels, weights = mentions.labels, self.weights[mentions.rows]
        hits = np.bincount(labels, weights * mentions.is_shared)
        return hits.astype(float), np.bincount(labels, weights).astype(float)

    def _shares_right(self, mentions: Mentions) -> dict[int, float]:
        hits, totals = self._hits_and_totals(mentions)
        labels = mentions.labels
        return {label: float(hits[label] / totals[label]) for label in _counts(labels)}


def _wrong_by_row(mentions: Mentions) -> defaultdict[int, list[int]]:
    """Group the labels that only the truth has, or only the answer."""
    wrong, is_wrong = defaultdict[int, list[int]](list), ~mentions.is_shared
    rows, labels = mentions.rows[is_wrong].tolist(), mentions.labels[is_wrong].tolist()
    for row, label in zip(rows, labels, strict=True):
        wrong[row].append(label)
    return wrong


def _counts(labels: Ids) -> dict[int, int]:
    distinct, counts = np.unique(labels, return_counts=True)
    return dict(zip(distinct.tolist(), counts.tolist(), strict=True))
