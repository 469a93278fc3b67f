"""A model's recent queries, the teacher's labels for some, and the threshold that follows."""

import math
import zlib
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from sedem_client.results import Label
from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner.deferral.curve import AgreementCurve
from sedem_stream.learner.label_sets import LabelSets

# Every input is deferred until the teacher has labelled this many. The value is a judgement.
MIN_TEACHER_LABELS = 50
# On streams of HWU64 and Banking77, halving or doubling either of these two changed little.
# A teacher's label counts half after this many more, since the model that it tested has moved on.
HALF_LIFE_LABELS = 500
# A threshold is chosen to suit this many of the latest queries.
THRESHOLD_QUERIES = 500
# Page's CUSUM (1954) watches the audits for this multiple of the odds of a miss that the target
# allows. While the target is just met, it gives a false alarm once in some thousands of audits.
ALARM_ODDS_RATIO = 6.0
ALARM_NATS = 6.0


class Decision(IntEnum):
    """What became of a query. All but the first kind are deferred. The values are stored."""

    ANSWERED = 0
    UNSURE = 1
    """Its margin was below the threshold."""
    UNKNOWN = 2
    """It was unlike any known label's samples."""
    AUDITED = 3
    """It would have been answered, and was drawn at random for the teacher to check."""


@dataclass(frozen=True)
class QueryCounts:
    """Counts of the queries that came with ids and a target accuracy.

    Attributes:
        target_accuracy: The target of the latest such query.
        answered: How many the model answered itself.
        deferred: How many it deferred.
    """

    target_accuracy: float
    answered: int
    deferred: int


@dataclass(frozen=True)
class RecentQueries:
    """The latest queries, deferred or not, oldest first. Each attribute has one value for each.

    Attributes:
        samples_seen: The model's sample count when it was asked.
        margins: Its answer's margin, in nats.
        confidences: Its answer's confidence.
        decisions: The `Decision`.
        answers: Its answer, as a packed set of `label_digest`s.
        has_teacher_label: Whether the teacher has labelled the query.
        teacher_labels: The teacher's label, if any, in the same form as `answers`.
    """

    samples_seen: Ints
    margins: Floats
    confidences: Floats
    decisions: Ints
    answers: LabelSets
    has_teacher_label: Mask
    teacher_labels: LabelSets

    def __len__(self) -> int:
        return len(self.margins)

    def __getitem__(self, rows: Mask | slice) -> "RecentQueries":
        return RecentQueries(*(column[rows] for column in vars(self).values()))


@dataclass(frozen=True)
class TeacherLabelled:
    """The latest deferred queries that the teacher has labelled, oldest first.

    Attributes:
        margins: The margin of the model's answer to each, in nats.
        decisions: The `Decision` by which each was deferred.
        agreed: Whether the teacher's label was the model's answer.
    """

    margins: Floats
    decisions: Ints
    agreed: Mask


@dataclass(frozen=True)
class TrackRecord:
    """Finds the threshold above which answers agree with the teacher as often as a target asks.

    The teacher sees mostly hard inputs, so its raw rate of agreement is too low. But whether a
    query is deferred depends on its margin, so agreement *given* the margin has no such bias. That
    is fitted as an `AgreementCurve`, and then averaged over all recent queries above a threshold.

    Attributes:
        query_counts: The counts of queries.
        queries: The recent queries.
        labelled: The teacher-labelled queries.
        labelled_at: The model's sample count at the teacher's latest label.
    """

    query_counts: QueryCounts
    queries: RecentQueries
    labelled: TeacherLabelled
    labelled_at: int

    def threshold(self, target_accuracy: float) -> float:
        """Find the least margin from which answers reach the target, or infinity if none does."""
        return self._threshold_on(self.latest.margins, target_accuracy)

    def confidence_threshold(self, target_accuracy: float) -> float:
        """Find the least confidence from which answers reach the target, or infinity."""
        return self._threshold_on(self.latest.confidences, target_accuracy)

    def coverage(self, confidence: float) -> float:
        """Compute the share of the latest queries that are known, and at least that confident."""
        is_known = self.latest.decisions != Decision.UNKNOWN
        return float(np.mean((self.latest.confidences >= confidence) & is_known))

    def is_current(self, samples_seen: int) -> bool:
        """Say whether this record still describes a model that has seen so many samples.

        It must have enough labels, and at least as many as the model has learned since the last.
        """
        labelled = len(self.labelled.agreed)
        return labelled >= MIN_TEACHER_LABELS and samples_seen - self.labelled_at <= labelled

    @cached_property
    def latest(self) -> RecentQueries:
        """The queries that a threshold is to suit."""
        return self.queries[-THRESHOLD_QUERIES:]

    @cached_property
    def has_enough_labels(self) -> bool:
        return bool(np.count_nonzero(self._curve_weights) >= MIN_TEACHER_LABELS)

    @cached_property
    def curve(self) -> AgreementCurve:
        return AgreementCurve.fit(self.labelled.margins, self.labelled.agreed, self._curve_weights)

    @cached_property
    def weights(self) -> Floats:
        """How much each of the teacher's labels counts. Those from before a drift get zero.

        Weights decay with age, and also ramp up from the first label. A model that has hardly
        learned is often sure and wrong, which would pass for the teacher's lapses long afterwards.
        """
        count = len(self.labelled.agreed)
        ages = np.arange(count)[::-1]
        decay = 0.5 ** (ages / HALF_LIFE_LABELS)
        weights = decay * (count - ages) / count
        weights[: self._latest_alarm()] = 0
        return weights

    @property
    def _curve_weights(self) -> Floats:
        """The weights without the unknown inputs, which are deferred whatever their margin."""
        return self.weights * (self.labelled.decisions != Decision.UNKNOWN)

    def _latest_alarm(self) -> int:
        """Run CUSUM over the audits. Return the index of the label at its last alarm, or 0."""
        allowed_miss_rate = 1 - self.query_counts.target_accuracy
        # These are the log likelihood ratios of drift against no drift.
        nats_for_hit = -math.log1p(allowed_miss_rate * (ALARM_ODDS_RATIO - 1))
        nats_for_miss = nats_for_hit + math.log(ALARM_ODDS_RATIO)
        audits = np.flatnonzero(self.labelled.decisions == Decision.AUDITED)
        increments = np.where(self.labelled.agreed[audits], nats_for_hit, nats_for_miss)

        scored = 0.0
        latest_alarm = 0
        for index, increment in zip(audits.tolist(), increments.tolist(), strict=True):
            scored = max(scored + increment, 0.0)
            if scored > ALARM_NATS:
                scored = 0.0
                latest_alarm = index
        return latest_alarm

    def _threshold_on(self, scores: Floats, target_accuracy: float) -> float:
        """Find the least of the latest queries' `scores` from which answers reach the target."""
        rows = np.flatnonzero(self.latest.decisions != Decision.UNKNOWN)
        if not (self.has_enough_labels and len(rows)):
            return math.inf
        rows = rows[(-scores[rows]).argsort()]
        descending = scores[rows]
        probabilities = self.curve(self.latest.margins[rows])
        expected_agreement = probabilities.cumsum() / np.arange(1, len(rows) + 1)
        # A threshold cannot separate equal scores.
        is_last_of_tie = np.append(descending[1:] < descending[:-1], True)
        candidates = descending[(expected_agreement >= target_accuracy) & is_last_of_tie]
        return float(candidates.min(initial=math.inf))


def label_digest(label: Label) -> int:
    """Hash a label to 31 bits. That fits a packed set and, unlike its id, outlasts a rebuild."""
    return zlib.crc32(str(label).encode(errors="replace")) >> 1
