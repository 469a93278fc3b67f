"""A scorecard of the queries, for a model whose learned samples are mostly the hard ones.

A query that the teacher has judged is a trial. Any other counts as right by its chance of being so,
and the rest of its weight goes to the known mistakes that are most like it.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np

from sedem_client.results import Label
from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner import label_sets
from sedem_stream.learner.deferral.track_record import Decision, TrackRecord, Traffic, label_digest
from sedem_stream.learner.evaluation.scorecard import Scorecard
from sedem_stream.learner.evaluation.trials import SetTrials

# A young model improves quickly, so only this share of all its queries is scored, or this many.
SCORED_SHARE = 1 / 3
LEAST_SCORED = 200
# The chances of one answer are corrected by its own audits, once they outnumber this many. A lapse
# of the teacher then costs a label's precision five points at most.
PRIOR_AUDITS = 20


def traffic_scorecard(
    record: TrackRecord, labels: Mapping[int, Label], samples_seen: int
) -> Scorecard | None:
    """Score the latest queries, other than those whose answers name a label that has gone."""
    if not record.is_current(samples_seen):
        return None
    ids = {label_digest(label): id_ for id_, label in labels.items()}
    asked = record.tally.answered + record.tally.deferred
    traffic = record.traffic[-max(int(SCORED_SHARE * asked), LEAST_SCORED) :]
    answered = [label_sets.ids_in(answer) for answer in traffic.answers]
    traffic = traffic[np.array([all(each in ids for each in own) for own in answered], bool)]
    if not traffic.is_judged.any():
        return None

    @cache
    def by_id(digests: bytes) -> bytes:
        own = [ids[each] for each in label_sets.ids_in(digests) if each in ids]
        return bytes(label_sets.packed([own])[0])

    answers = np.array(list(map(by_id, traffic.answers)), object)
    verdicts = np.array(list(map(by_id, traffic.verdicts)), object)
    unused = np.zeros(len(traffic), np.int64)
    trials = SetTrials(
        serials=traffic.samples_seen - 1,
        truths=unused,
        answers=unused,
        confidences=traffic.confidences,
        novelties=unused.astype(np.float32),
        true_sets=np.where(traffic.is_judged, verdicts, answers),
        answered_sets=answers,
    )
    groups = np.unique(answers, return_inverse=True)[1]
    chances = _chances(record, traffic, groups, trials.is_right)
    weights = np.where(traffic.is_judged, 1, chances)
    shares = _shares_of_doubt(1 - weights, groups, chances * ~trials.is_right)
    return Scorecard(trials, weights + shares)


def _chances(record: TrackRecord, traffic: Traffic, groups: Ids, is_right: Mask) -> Floats:
    """Estimate how likely the teacher was to agree with each answer. `groups` has equal answers."""
    chances = record.curve(traffic.margins)
    is_audit = traffic.is_judged & (traffic.decisions == Decision.AUDITED)
    observed = np.bincount(groups, is_audit & is_right) + PRIOR_AUDITS
    expected = np.bincount(groups, is_audit * chances) + PRIOR_AUDITS
    chances = np.minimum(chances * (observed / expected)[groups], 1)

    # The curve is not fitted on these. Half a verdict either way keeps their chance off its ends.
    is_unknown = traffic.decisions == Decision.UNKNOWN
    of_unknown = is_right[is_unknown & traffic.is_judged]
    chances[is_unknown] = (of_unknown.sum() + 0.5) / (len(of_unknown) + 1)
    return np.asarray(chances)


def _shares_of_doubt(doubts: Floats, groups: Ids, claims: Floats) -> Floats:
    """Share out each group's doubts by its own rows' `claims` or, if it has none, by all rows'."""
    if not claims.any():
        return np.zeros(len(claims))
    owed, claimed = np.bincount(groups, doubts), np.bincount(groups, claims)
    per_claim = np.divide(owed, claimed, out=np.zeros(len(owed)), where=claimed > 0)
    return np.asarray(claims * (per_claim[groups] + owed[claimed == 0].sum() / claims.sum()))
