"""A track record, as the figures of a `Status`."""

import math
from dataclasses import replace

import numpy as np

from sedem_client.results import CascadeStatus, Status
from sedem_stream.device import Mask
from sedem_stream.learner.deferral.track_record import (
    LEAST_VERDICTS,
    Decision,
    Tally,
    TrackRecord,
)

# The agreement rests on at most so many audits, for an interval of about two points either way.
REPORTED_AUDITS = 500
# For an interval of 95%.
STANDARD_ERRORS = 1.96

TOO_FEW = (
    f"Every input is deferred until the teacher has judged {LEAST_VERDICTS} answers, "
    "from the start or since a drift."
)
NOT_ASKED = "This model is tested on its latest queries, and some labels are not among them."


def with_track_record(status: Status, record: TrackRecord, target_accuracy: float) -> Status:
    """Add the cascade's figures, and put the stream's threshold in place of its hard cases'."""
    status = replace(status, cascade=_cascade(record))
    if not record.is_current(status.samples_seen):
        return status
    threshold = record.confidence_threshold(target_accuracy)
    missing = {name: why for name, why in status.missing.items() if name != "confidence_threshold"}
    if "recalls" in missing:
        missing["recalls"] = NOT_ASKED
    if math.isinf(threshold):
        missing["confidence_threshold"] = _why_none_is_answered(record, target_accuracy)
        return replace(status, confidence_threshold=None, coverage=None, missing=missing)
    coverage = record.coverage(threshold)
    return replace(status, confidence_threshold=threshold, coverage=coverage, missing=missing)


def with_tally(status: Status, tally: Tally | None) -> Status:
    """Bring the counts up to date. A snapshot has those of the teacher's latest answer."""
    if tally is None:
        return status
    cascade = status.cascade or CascadeStatus(tally.target_accuracy, 0, 0, note=TOO_FEW)
    cascade = replace(cascade, answered=tally.answered, deferred=tally.deferred)
    return replace(status, cascade=cascade)


def _cascade(record: TrackRecord) -> CascadeStatus:
    tally, judged = record.tally, record.judged
    audits = judged.agreed[judged.decisions == Decision.AUDITED][-REPORTED_AUDITS:]
    cascade = CascadeStatus(
        tally.target_accuracy,
        tally.answered,
        tally.deferred,
        share_answered=float(np.mean(record.latest.decisions == Decision.ANSWERED)),
        audits=len(audits),
    )
    if len(audits):
        low, high = _wilson_interval(audits)
        agreement = float(audits.mean())
        cascade = replace(cascade, agreement=agreement, agreement_low=low, agreement_high=high)
    if math.isfinite(record.threshold(tally.target_accuracy)):
        return cascade
    return replace(
        cascade,
        is_teacher_inconsistent=_is_teacher_inconsistent(record, tally.target_accuracy),
        note=_why_none_is_answered(record, tally.target_accuracy),
    )


def _why_none_is_answered(record: TrackRecord, target_accuracy: float) -> str:
    if not record.has_enough_verdicts:
        return TOO_FEW
    target = f"{100 * target_accuracy:g}%"
    if not _is_teacher_inconsistent(record, target_accuracy):
        return f"No answers are sure enough yet to agree with the teacher {target} of the time."
    return (
        f"The teacher is too inconsistent for a target of {target}, or uses what the inputs do not "
        f"show: it agrees with {_surest(record).mean():.0%} of the model's surest answers."
    )


def _is_teacher_inconsistent(record: TrackRecord, target_accuracy: float) -> bool:
    """Say whether the surest answers miss the target, and are no better than the next surest.

    While the model is at fault, agreement goes on rising with its margin.
    """
    surest, next_surest = _surest(record), _surest(record, quarter=1)
    if len(surest) < LEAST_VERDICTS:
        return False
    low, high = _wilson_interval(surest)
    has_levelled_off = low <= _wilson_interval(next_surest)[1]
    return high < target_accuracy and has_levelled_off


def _surest(record: TrackRecord, quarter: int = 0) -> Mask:
    """Return the verdicts on a quarter of the answers, counting from the widest margin."""
    counted = record.weights > 0
    order = np.argsort(-record.judged.margins[counted], stable=True)
    return np.array_split(record.judged.agreed[counted][order], 4)[quarter]


def _wilson_interval(hits: Mask) -> tuple[float, float]:
    share, slack = float(hits.mean()), STANDARD_ERRORS**2 / len(hits)
    centre = (share + slack / 2) / (1 + slack)
    radius = math.sqrt(slack * share * (1 - share) + slack**2 / 4) / (1 + slack)
    return max(centre - radius, 0.0), min(centre + radius, 1.0)
