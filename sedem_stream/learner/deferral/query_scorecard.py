"""A scorecard of the recent queries, for a model that is taught only what it defers.

Such a model's learned samples are mostly the hard ones, so their held-out predictions would
understate it. Here a query that the teacher has labelled is scored against that label. Any other
counts as right, with its probability of being right as its weight. The rest of its weight goes to
the known mistakes that gave the same answer.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np

from sedem_client.results import Label
from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner import label_sets
from sedem_stream.learner.deferral.track_record import (
    Decision,
    RecentQueries,
    TrackRecord,
    label_digest,
)
from sedem_stream.learner.evaluation.held_out import HeldOutSetPredictions
from sedem_stream.learner.evaluation.scorecard import Scorecard

# A new model improves quickly, so only the latest of its queries are scored: this share of them
# all, but at least this many. Both are judgements.
SCORED_SHARE = 1 / 3
MIN_SCORED_QUERIES = 200
# The probabilities for one answer are corrected by its own audits, once they outnumber this many.
# One lapse of the teacher then costs a label's precision five points at most.
PRIOR_AUDITS = 20


def query_scorecard(
    record: TrackRecord, labels: Mapping[int, Label], samples_seen: int
) -> Scorecard | None:
    """Score the latest queries, or return None if the record cannot speak for the model now."""
    if not record.is_current(samples_seen):
        return None
    ids_by_digest = {label_digest(label): id_ for id_, label in labels.items()}
    queries = _scored_queries(record, ids_by_digest)
    if not queries.has_teacher_label.any():
        return None

    predictions = _as_predictions(queries, ids_by_digest)
    _, answer_groups = np.unique(predictions.answered_sets, return_inverse=True)
    probabilities = _agreement_probabilities(record, queries, answer_groups, predictions.is_right)
    weights = np.where(queries.has_teacher_label, 1, probabilities)
    mistake_weights = probabilities * ~predictions.is_right
    extra_weights = _share_out(1 - weights, answer_groups, mistake_weights)
    return Scorecard(predictions, weights + extra_weights)


def _scored_queries(record: TrackRecord, ids_by_digest: dict[int, int]) -> RecentQueries:
    """Select the latest queries, other than those whose answers name a label that has gone."""
    asked = record.query_counts.answered + record.query_counts.deferred
    count = max(int(SCORED_SHARE * asked), MIN_SCORED_QUERIES)
    queries = record.queries[-count:]
    digests = ids_by_digest.keys()
    is_scorable = [digests >= set(label_sets.ids_in(answer)) for answer in queries.answers]
    return queries[np.array(is_scorable, bool)]


def _as_predictions(queries: RecentQueries, ids_by_digest: dict[int, int]) -> HeldOutSetPredictions:
    """Take the teacher's label as the truth, or the model's own answer where there is none."""

    @cache
    def as_label_ids(digests: bytes) -> bytes:
        known = [digest for digest in label_sets.ids_in(digests) if digest in ids_by_digest]
        ids = [ids_by_digest[digest] for digest in known]
        return bytes(label_sets.packed([ids])[0])

    answers = np.array([as_label_ids(each) for each in queries.answers], object)
    teacher_labels = np.array([as_label_ids(each) for each in queries.teacher_labels], object)
    unused = np.zeros(len(queries), np.int64)
    return HeldOutSetPredictions(
        serials=queries.samples_seen - 1,
        truths=unused,
        answers=unused,
        confidences=queries.confidences,
        novelties=unused.astype(np.float32),
        true_sets=np.where(queries.has_teacher_label, teacher_labels, answers),
        answered_sets=answers,
    )


def _agreement_probabilities(
    record: TrackRecord, queries: RecentQueries, answer_groups: Ints, is_right: Mask
) -> Floats:
    """Estimate how likely the teacher was to agree with each answer.

    Queries that got the same answer have the same number in `answer_groups`.
    """
    probabilities = record.curve(queries.margins)
    is_audit = queries.has_teacher_label & (queries.decisions == Decision.AUDITED)
    observed = np.bincount(answer_groups, is_audit & is_right) + PRIOR_AUDITS
    expected = np.bincount(answer_groups, is_audit * probabilities) + PRIOR_AUDITS
    corrections = observed / expected
    probabilities = np.minimum(probabilities * corrections[answer_groups], 1)

    # The curve is not fitted on unknown inputs. They get their own rate, under Jeffreys' prior.
    is_unknown = queries.decisions == Decision.UNKNOWN
    outcomes = is_right[is_unknown & queries.has_teacher_label]
    probabilities[is_unknown] = (outcomes.sum() + 0.5) / (len(outcomes) + 1)
    return np.asarray(probabilities)


def _share_out(error_probabilities: Floats, answer_groups: Ints, mistake_weights: Floats) -> Floats:
    """Share each group's expected errors among its known mistakes, in proportion to their weights.

    A group with no known mistake shares its errors among those of all groups.
    """
    if not mistake_weights.any():
        return np.zeros(len(mistake_weights))
    errors = np.bincount(answer_groups, error_probabilities)
    weights = np.bincount(answer_groups, mistake_weights)
    own_rates = np.divide(errors, weights, out=np.zeros(len(errors)), where=weights > 0)
    common_rate = errors[weights == 0].sum() / mistake_weights.sum()
    return np.asarray(mistake_weights * (own_rates[answer_groups] + common_rate))
