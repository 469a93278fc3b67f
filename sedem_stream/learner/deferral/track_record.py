"""What a model was asked lately, what its teacher said, and the threshold that follows.

The teacher sees mostly hard inputs. So agreement is fitted against confidence, which does not
depend on how inputs were chosen, and is then averaged over all recent queries.
"""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner.deferral.curve import AgreementCurve

# Every input is deferred until the teacher has judged this many answers.
LEAST_VERDICTS = 50
# A verdict counts half after this many more, since the model that it judged has moved on.
# It was chosen on replayed streams of CLINC150.
HALF_LIFE_VERDICTS = 500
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
class Judged:
    """The latest deferred answers that the teacher has given a verdict on, oldest first."""

    confidences: Floats
    decisions: Ids
    agreed: Mask


@dataclass(frozen=True)
class TrackRecord:
    tally: Tally
    confidences: Floats
    decisions: Ids
    """These two describe the latest queries, deferred or not."""
    judged: Judged
    judged_at: int
    """The model's sample count at the latest verdict."""

    def threshold(self, target_accuracy: float) -> float:
        """Find the least confidence from which answers reach the target. It is infinite if none."""
        ordered = np.sort(self.confidences[self.decisions != Decision.UNKNOWN])[::-1]
        if self.curve is None or not len(ordered):
            return math.inf
        agreement = self.curve(ordered).cumsum() / np.arange(1, len(ordered) + 1)
        ends_a_tie = np.append(ordered[1:] < ordered[:-1], True)
        return float(ordered[(agreement >= target_accuracy) & ends_a_tie].min(initial=math.inf))

    def coverage(self, threshold: float) -> float:
        """Compute the share of the latest queries that are known, and at least that confident."""
        is_sure = (self.confidences >= threshold) & (self.decisions != Decision.UNKNOWN)
        return float(is_sure.mean())

    @cached_property
    def accuracy(self) -> float | None:
        """Estimate the agreement that the model would have if it answered every query."""
        judged = self.judged
        is_audit = judged.decisions == Decision.AUDITED
        audit_weights = self.weights * is_audit
        is_sure = np.isin(self.decisions, [Decision.ANSWERED, Decision.AUDITED])
        # Which queries are hard changes with the threshold, so only their latest verdicts count.
        hard = judged.agreed[~is_audit][-max((~is_sure).sum(), LEAST_VERDICTS) :]
        if self.curve is None or not len(hard):
            return None
        if audit_weights.any():
            of_sure = np.average(judged.agreed, weights=audit_weights)
            chances = np.where(is_sure, of_sure, hard.mean())
        else:
            chances = np.where(is_sure, self.curve(self.confidences), hard.mean())
        return float(chances.mean())

    @cached_property
    def curve(self) -> AgreementCurve | None:
        judged = self.judged
        weights = self.weights * (judged.decisions != Decision.UNKNOWN)
        if np.count_nonzero(weights) < LEAST_VERDICTS:
            return None
        return AgreementCurve.fit(judged.confidences, judged.agreed, weights)

    @cached_property
    def weights(self) -> Floats:
        """Say how much each verdict counts. Those from before a drift count for nothing."""
        ages = np.arange(len(self.judged.agreed))[::-1]
        weights = 0.5 ** (ages / HALF_LIFE_VERDICTS)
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
