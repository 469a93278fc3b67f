"""Honest answers: each was made before its sample was learned, or with that sample left out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner import label_sets
from sedem_stream.learner.inference.ensemble import Ensemble, Evidence
from sedem_stream.learner.label_sets import LabelSets
from sedem_stream.learner.samples.samples import Samples


class Mentions(NamedTuple):
    """Each label that some trials' truths name, or each that their answers name."""

    rows: Ids
    labels: Ids
    is_shared: Mask
    """Whether the truth and the answer both name it."""


@dataclass(frozen=True)
class Trials:
    """Answers whose truth is known, oldest first."""

    serials: Ids
    truths: Ids
    answers: Ids
    confidences: Floats
    novelties: Floats

    @classmethod
    def of(
        cls, probabilities: Floats, novelties: Floats, known: Ids, truths: Ids, serials: Ids
    ) -> Self:
        """Record `probabilities[row, label]`, which are over the `known` labels."""
        return cls(serials, truths, known[probabilities.argmax(1)], probabilities.max(1), novelties)

    @classmethod
    def none(cls) -> Self:
        ids, values = np.zeros(0, np.int64), np.zeros(0, np.float32)
        return cls(ids, ids, ids, values, values)

    @staticmethod
    def joined(parts: Sequence["Trials"]) -> "Trials":
        parts = [part for part in parts if len(part)] or parts[:1]
        columns = zip(*(part._columns for part in parts), strict=True)
        return type(parts[0])(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.serials)

    def __getitem__(self, rows: Mask | Ids | slice) -> "Trials":
        return type(self)(*(column[rows] for column in self._columns))

    @property
    def is_right(self) -> Mask:
        return self.truths == self.answers

    @property
    def in_truths(self) -> Mentions:
        return Mentions(np.arange(len(self)), self.truths, self.is_right)

    @property
    def in_answers(self) -> Mentions:
        return Mentions(np.arange(len(self)), self.answers, self.is_right)

    def relabelled(self, label: int, into: int | None) -> "Trials":
        """Merge a label into another, or with None drop the trials that name it."""
        if into is None:
            return self[(self.truths != label) & (self.answers != label)]
        truths = np.where(self.truths == label, into, self.truths)
        answers = np.where(self.answers == label, into, self.answers)
        return replace(self, truths=truths, answers=answers)

    def novelty_threshold(self, false_alarm_rate: float) -> float:
        """Find the novelty that this share of the samples exceed."""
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
class SetTrials(Trials):
    """Those of a multi-label model. `truths` has the lead labels, and `answers` the likeliest."""

    true_sets: LabelSets
    answered_sets: LabelSets

    @property
    def is_right(self) -> Mask:
        return np.asarray(self.true_sets == self.answered_sets, bool)

    @cached_property
    def in_truths(self) -> Mentions:
        return _mentions(self.true_sets, self.answered_sets)

    @cached_property
    def in_answers(self) -> Mentions:
        return _mentions(self.answered_sets, self.true_sets)


def trials_of(
    samples: Samples, ensemble: Ensemble, probabilities: Floats, evidence: Evidence
) -> Trials:
    """Record honest answers to kept samples. None is judged on a label that came after it."""
    known, novelties, calibration = ensemble.known, evidence.routing.novelty, ensemble.calibration
    trials = Trials.of(probabilities, novelties, known, samples.labels, samples.serials)
    if not calibration:
        return trials
    is_present = label_sets.as_matrix(samples.label_sets, known)
    is_judged = calibration.is_evidence(samples.serials) | is_present
    is_chosen, confidences = calibration.choose(probabilities * is_judged)
    return SetTrials(
        trials.serials,
        trials.truths,
        trials.answers,
        confidences,
        novelties,
        true_sets=samples.label_sets,
        answered_sets=label_sets.of_matrix(is_chosen, known),
    )


def _mentions(sets: LabelSets, others: LabelSets) -> Mentions:
    rows, labels = label_sets.members(sets)
    other_rows, other_labels = label_sets.members(others)
    is_shared = np.isin(labels * len(sets) + rows, other_labels * len(sets) + other_rows)
    return Mentions(rows, labels, is_shared)
