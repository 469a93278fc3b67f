"""Honest answers: each was made before its sample was learned, or with that sample left out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Mask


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

    @classmethod
    def joined(cls, parts: Sequence["Trials"]) -> Self:
        columns = zip(*(part._columns for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.serials)

    def __getitem__(self, rows: Mask | Ids | slice) -> "Trials":
        return Trials(*(column[rows] for column in self._columns))

    @property
    def is_right(self) -> Mask:
        return self.truths == self.answers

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
        return self.serials, self.truths, self.answers, self.confidences, self.novelties

    @cached_property
    def _sorted_novelties(self) -> Floats:
        return np.sort(self.novelties)
