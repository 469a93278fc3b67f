"""What a model was asked lately, what its teacher said, and the threshold that follows.

The teacher sees mostly hard inputs. So agreement is fitted against the margin, which does not
depend on how inputs were chosen, and is then averaged over all recent queries.
"""

import math
import zlib
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from sedem_client.results import Label
from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner.deferral.curve import AgreementCurve
from sedem_stream.learner.label_sets import LabelSets

# Every input is deferred until the teacher has judged this many answers.
LEAST_VERDICTS = 50
# A verdict counts half after this many more, since the model that it judged has moved on.
# On streams of HWU64 and Banking77, halving or doubling either of these two changed little.
HALF_LIFE_VERDICTS = 500
LATEST_QUERIES = 500
# Page's CUSUM (1954) watches the audits for this multiple of the odds of a miss that the target
# allows. While the target is just met, it gives a false alarm once in some thousands of audits.
ALARM_ODDS_RATIO = 6.0
ALARM_NATS = 6.0


class Decision(IntEnum):
    """What became of a query. The values are stored."""

    ANSWERED = 0
    UNSURE = 1
    UNKNOWN = 2
    AUDITED = 3


@dataclass(frozen=True)
class Tally:
    """The queries that came with ids and a target."""

    target_accuracy: float
    """The latest query's."""
    answered: int
    deferred: int


@dataclass(frozen=True)
class Traffic:
    """The latest queries, deferred or not, oldest first. Labels are given by `label_digest`."""

    samples_seen: Ids
    margins: Floats
    confidences: Floats
    decisions: Ids
    answers: LabelSets
    is_judged: Mask
    verdicts: LabelSets
    """The teacher's labels, for those that it has judged."""

    def __len__(self) -> int:
        return len(self.margins)

    def __getitem__(self, rows: Mask | slice) -> "Traffic":
        return Traffic(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class Judged:
    """The latest deferred answers that the teacher has given a verdict on, oldest first."""

    margins: Floats
    decisions: Ids
    agreed: Mask


@dataclass(frozen=True)
class TrackRecord:
    tally: Tally
    traffic: Traffic
    judged: Judged
    judged_at: int
    """The model's sample count at the latest verdict."""

    def threshold(self, target_accuracy: float) -> float:
        """Find the least margin from which answers reach the target. It is infinite if none."""
        return self._least(self.latest.margins, target_accuracy)

    def confidence_threshold(self, target_accuracy: float) -> float:
        """Do the same for a caller who goes by the confidence."""
        return self._least(self.latest.confidences, target_accuracy)

    def coverage(self, confidence: float) -> float:
        """Compute the share of the latest queries that are known, and at least that confident."""
        is_known = self.latest.decisions != Decision.UNKNOWN
        return float(np.mean((self.latest.confidences >= confidence) & is_known))

    def is_current(self, samples_seen: int) -> bool:
        """Say whether the model has since learned no more than the teacher has taught it."""
        verdicts = len(self.judged.agreed)
        return verdicts >= LEAST_VERDICTS and samples_seen - self.judged_at <= verdicts

    @cached_property
    def latest(self) -> Traffic:
        """The queries that a threshold is to suit."""
        return self.traffic[-LATEST_QUERIES:]

    @cached_property
    def has_enough_verdicts(self) -> bool:
        return bool(np.count_nonzero(self._weights_of_known) >= LEAST_VERDICTS)

    @cached_property
    def curve(self) -> AgreementCurve:
        return AgreementCurve.fit(self.judged.margins, self.judged.agreed, self._weights_of_known)

    @cached_property
    def weights(self) -> Floats:
        """Say how much each verdict counts. Those from before a drift count for nothing.

        The first ones count least. A model that has hardly learned is often sure and wrong, which
        would otherwise pass for the teacher's lapses long afterwards.
        """
        count = len(self.judged.agreed)
        ages = np.arange(count)[::-1]
        weights = 0.5 ** (ages / HALF_LIFE_VERDICTS) * (count - ages) / count
        weights[: self._latest_alarm()] = 0
        return weights

    def _latest_alarm(self) -> int:
        """Find the verdict at which the audits last showed a drift, or 0."""
        allowed = 1 - self.tally.target_accuracy
        for_hit = -math.log1p(allowed * (ALARM_ODDS_RATIO - 1))
        for_miss = for_hit + math.log(ALARM_ODDS_RATIO)
        audits = np.flatnonzero(self.judged.decisions == Decision.AUDITED)
        evidence, alarm = 0.0, 0
        for place, agreed in zip(audits.tolist(), self.judged.agreed[audits].tolist(), strict=True):
            evidence = max(evidence + (for_hit if agreed else for_miss), 0.0)
            if evidence > ALARM_NATS:
                evidence, alarm = 0.0, place
        return alarm

    def _least(self, scores: Floats, target_accuracy: float) -> float:
        """Find the least of the latest queries' `scores` from which their answers reach it."""
        rows = np.flatnonzero(self.latest.decisions != Decision.UNKNOWN)
        if not (self.has_enough_verdicts and len(rows)):
            return math.inf
        rows = rows[(-scores[rows]).argsort()]
        ordered, chances = scores[rows], self.curve(self.latest.margins[rows])
        agreement = chances.cumsum() / np.arange(1, len(rows) + 1)
        ends_a_tie = np.append(ordered[1:] < ordered[:-1], True)
        return float(ordered[(agreement >= target_accuracy) & ends_a_tie].min(initial=math.inf))

    @property
    def _weights_of_known(self) -> Floats:
        return self.weights * (self.judged.decisions != Decision.UNKNOWN)


def label_digest(label: Label) -> int:
    """Number a label in a way that outlasts a rebuild, and that fits into a packed set."""
    return zlib.crc32(str(label).encode(errors="replace")) >> 1
