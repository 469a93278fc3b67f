"""The figures that a track record adds to a `Status`."""

import math
from dataclasses import replace

import numpy as np

from sedem_client.results import CascadeStatus, Status
from sedem_stream.device import Mask
from sedem_stream.learner.deferral.track_record import (
    MIN_TEACHER_LABELS,
    Decision,
    QueryCounts,
    TrackRecord,
)

# The agreement rests on at most this many audits, for an interval of about two points either way.
REPORTED_AUDITS = 500
# This gives an interval of 95%.
INTERVAL_STANDARD_ERRORS = 1.96

TOO_FEW_LABELS_NOTE = (
    f"Every input is deferred until the teacher has judged {MIN_TEACHER_LABELS} answers, "
    "from the start or since a drift."
)
LABELS_NOT_QUERIED_NOTE = (
    "This model is tested on its latest queries, and some labels are not among them."
)


def with_track_record(status: Status, record: TrackRecord, target_accuracy: float) -> Status:
    """Add the cascade's figures, and replace the confidence threshold with the record's.

    The threshold in `status` comes from the learned samples, which are mostly the hard ones.
    """
    status = replace(status, cascade=_cascade(record))
    if not record.is_current(status.samples_seen):
        return status
    threshold = record.confidence_threshold(target_accuracy)
    missing = {name: why for name, why in status.missing.items() if name != "confidence_threshold"}
    if "recalls" in missing:
        missing["recalls"] = LABELS_NOT_QUERIED_NOTE
    if math.isinf(threshold):
        missing["confidence_threshold"] = _why_none_is_answered(record, target_accuracy)
        return replace(status, confidence_threshold=None, coverage=None, missing=missing)
    coverage = record.coverage(threshold)
    return replace(status, confidence_threshold=threshold, coverage=coverage, missing=missing)


def with_query_counts(status: Status, counts: QueryCounts | None) -> Status:
    """Bring the counts of queries up to date. A snapshot's are as of the teacher's last label."""
    if counts is None:
        return status
    cascade = status.cascade or CascadeStatus(
        counts.target_accuracy, 0, 0, note=TOO_FEW_LABELS_NOTE
    )
    cascade = replace(cascade, answered=counts.answered, deferred=counts.deferred)
    return replace(status, cascade=cascade)


def _cascade(record: TrackRecord) -> CascadeStatus:
    counts = record.query_counts
    is_audit = record.labelled.decisions == Decision.AUDITED
    audits = record.labelled.agreed[is_audit][-REPORTED_AUDITS:]
    cascade = CascadeStatus(
        counts.target_accuracy,
        counts.answered,
        counts.deferred,
        share_answered=float(np.mean(record.latest.decisions == Decision.ANSWERED)),
        audits=len(audits),
    )
    if len(audits):
        low, high = _wilson_interval(audits)
        agreement = float(audits.mean())
        cascade = replace(cascade, agreement=agreement, agreement_low=low, agreement_high=high)
    if math.isfinite(record.threshold(counts.target_accuracy)):
        return cascade
    return replace(
        cascade,
        is_teacher_inconsistent=_is_teacher_inconsistent(record, counts.target_accuracy),
        note=_why_none_is_answered(record, counts.target_accuracy),
    )


def _why_none_is_answered(record: TrackRecord, target_accuracy: float) -> str:
    if not record.has_enough_labels:
        return TOO_FEW_LABELS_NOTE
    target = f"{100 * target_accuracy:g}%"
    if not _is_teacher_inconsistent(record, target_accuracy):
        return f"No answers are sure enough yet to agree with the teacher {target} of the time."
    agreement = _outcomes_by_margin(record)[0].mean()
    return (
        f"The teacher is too inconsistent for a target of {target}, or uses what the inputs do not "
        f"show: it agrees with {agreement:.0%} of the model's surest answers."
    )


def _is_teacher_inconsistent(record: TrackRecord, target_accuracy: float) -> bool:
    """Say whether the surest answers miss the target, and are no better than the next surest.

    While the model is at fault, agreement goes on rising with its margin.
    """
    surest, next_surest, _, _ = _outcomes_by_margin(record)
    if len(surest) < MIN_TEACHER_LABELS:
        return False
    low, high = _wilson_interval(surest)
    _, next_high = _wilson_interval(next_surest)
    has_levelled_off = low <= next_high
    return high < target_accuracy and has_levelled_off


def _outcomes_by_margin(record: TrackRecord) -> list[Mask]:
    """Split whether the teacher agreed into four quarters, from the widest margins down."""
    is_counted = record.weights > 0
    order = np.argsort(-record.labelled.margins[is_counted], stable=True)
    return np.array_split(record.labelled.agreed[is_counted][order], 4)


def _wilson_interval(hits: Mask) -> tuple[float, float]:
    """Compute Wilson's score interval for the share of `hits` that are true."""
    share = float(hits.mean())
    z_squared_over_n = INTERVAL_STANDARD_ERRORS**2 / len(hits)
    denominator = 1 + z_squared_over_n
    centre = (share + z_squared_over_n / 2) / denominator
    variance_term = z_squared_over_n * share * (1 - share)
    radius = math.sqrt(variance_term + z_squared_over_n**2 / 4) / denominator
    return max(centre - radius, 0.0), min(centre + radius, 1.0)
