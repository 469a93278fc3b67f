"""Held-out predictions: each was made before its sample was learned, or with it left out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner import label_sets
from sedem_stream.learner.inference.ensemble import Ensemble, SourceScores
from sedem_stream.learner.label_sets import LabelSets
from sedem_stream.learner.samples.samples import Samples


class LabelOccurrences(NamedTuple):
    """Every true label of some predictions, or every predicted label, with one entry for each.

    This form lets the same code compute the metrics for one label a sample and for several.

    Attributes:
        rows: The prediction in which the label occurs.
        labels: The label's id.
        is_hit: Whether it is both true and predicted there.
    """

    rows: Ints
    labels: Ints
    is_hit: Mask


@dataclass(frozen=True)
class HeldOutPredictions:
    """Held-out predictions, oldest first. Each attribute has one value for each.

    Attributes:
        serials: The sample's position in the stream.
        truths: The id of its true label.
        answers: The id of the predicted label.
        confidences: The probability that the model gave to its prediction.
        novelties: The sample's out-of-distribution score.
    """

    serials: Ints
    truths: Ints
    answers: Ints
    confidences: Floats
    novelties: Floats

    @classmethod
    def of(
        cls, probabilities: Floats, novelties: Floats, known: Ints, truths: Ints, serials: Ints
    ) -> Self:
        """Record `[samples, labels]` probabilities, whose columns are the label ids `known`."""
        answers = known[probabilities.argmax(1)]
        return cls(serials, truths, answers, probabilities.max(1), novelties)

    @classmethod
    def none(cls) -> Self:
        no_ids = np.zeros(0, np.int64)
        no_values = np.zeros(0, np.float32)
        return cls(no_ids, no_ids, no_ids, no_values, no_values)

    @staticmethod
    def joined(parts: Sequence["HeldOutPredictions"]) -> "HeldOutPredictions":
        """Concatenate parts, which must be of one class unless they are empty."""
        parts = [part for part in parts if len(part)] or parts[:1]
        columns = zip(*(part._columns for part in parts), strict=True)
        return type(parts[0])(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.serials)

    def __getitem__(self, rows: Mask | Ints | slice) -> "HeldOutPredictions":
        return type(self)(*(column[rows] for column in self._columns))

    @property
    def is_right(self) -> Mask:
        return self.truths == self.answers

    @property
    def true_labels(self) -> LabelOccurrences:
        return LabelOccurrences(np.arange(len(self)), self.truths, self.is_right)

    @property
    def predicted_labels(self) -> LabelOccurrences:
        return LabelOccurrences(np.arange(len(self)), self.answers, self.is_right)

    def relabelled(self, label: int, into: int | None) -> "HeldOutPredictions":
        """Merge a label into another, or with None drop the predictions that name it."""
        if into is None:
            return self[(self.truths != label) & (self.answers != label)]
        truths = np.where(self.truths == label, into, self.truths)
        answers = np.where(self.answers == label, into, self.answers)
        return replace(self, truths=truths, answers=answers)

    def novelty_threshold(self, false_alarm_rate: float) -> float:
        """Find the novelty that this share of new samples would exceed, as in conformal prediction.

        With too few samples for so low a rate, it is the highest novelty among them.
        """
        if not len(self):
            return math.inf
        rank = math.ceil((len(self) + 1) * (1 - false_alarm_rate))
        return float(self._sorted_novelties[min(rank, len(self)) - 1])

    @property
    def _columns(self) -> tuple[Any, ...]:
        return tuple(getattr(self, each.name) for each in fields(self))

    @cached_property
    def _sorted_novelties(self) -> Floats:
        return np.sort(self.novelties)


@dataclass(frozen=True)
class HeldOutSetPredictions(HeldOutPredictions):
    """Held-out predictions of label sets. One is right only if its whole set is.

    `truths` then has the lead labels, and `answers` the likeliest labels.

    Attributes:
        true_sets: Each sample's true labels.
        answered_sets: Its predicted labels.
    """

    true_sets: LabelSets
    answered_sets: LabelSets

    @property
    def is_right(self) -> Mask:
        return np.asarray(self.true_sets == self.answered_sets, bool)

    @cached_property
    def true_labels(self) -> LabelOccurrences:
        return _occurrences(self.true_sets, self.answered_sets)

    @cached_property
    def predicted_labels(self) -> LabelOccurrences:
        return _occurrences(self.answered_sets, self.true_sets)


def held_out_predictions(
    samples: Samples, ensemble: Ensemble, probabilities: Floats, scored: SourceScores
) -> HeldOutPredictions:
    """Record the leave-one-out `probabilities`, `[samples, labels]`, that `ensemble` gave."""
    novelties = scored.routing.novelty
    single = HeldOutPredictions.of(
        probabilities, novelties, ensemble.known_labels, samples.labels, samples.serials
    )
    calibration = ensemble.calibration
    if not calibration:
        return single

    # A sample is not tested on a label that first appeared after it.
    is_present = label_sets.as_matrix(samples.label_sets, ensemble.known_labels)
    is_tested = calibration.is_evidence(samples.serials) | is_present
    is_predicted, confidences = calibration.choose(probabilities * is_tested)
    return HeldOutSetPredictions(
        serials=single.serials,
        truths=single.truths,
        answers=single.answers,
        confidences=confidences,
        novelties=novelties,
        true_sets=samples.label_sets,
        answered_sets=label_sets.of_matrix(is_predicted, ensemble.known_labels),
    )


def _occurrences(sets: LabelSets, others: LabelSets) -> LabelOccurrences:
    """List the labels of `sets`. One is a hit if the same row of `others` has it too."""
    rows, labels = label_sets.members(sets)
    other_rows, other_labels = label_sets.members(others)
    # One integer stands for each pair of a label and a row.
    is_hit = np.isin(labels * len(sets) + rows, other_labels * len(sets) + other_rows)
    return LabelOccurrences(rows, labels, is_hit)
