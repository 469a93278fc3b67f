"""Audits: a few confident answers are deferred at random, so that their accuracy is measured."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from sedem_client.results import Prediction
from sedem_stream.learner import Snapshot
from sedem_stream.learner.deferral.margins import PredictionWithDeferrals
from sedem_stream.learner.deferral.track_record import Decision
from sedem_stream.store.model_store import ModelStore
from sedem_stream.store.waiting import WaitingInputs

# These four were chosen on replayed streams of HWU64 and Banking77.
# Audits are frequent at first, when each one narrows the confidence interval most. Their rate then
# falls with the square root of the number of answers, counted in units of AUDIT_RATE_ANSWERS.
FIRST_AUDIT_RATE = 0.12
MIN_AUDIT_RATE = 0.025
AUDIT_RATE_ANSWERS = 300
# An answer above the threshold is still deferred as unsure with a probability of this share of
# sigmoid(-margin). Otherwise too few verdicts would fall just above the threshold to show whether
# it is too low.
EXPLORED_SHARE = 0.5


def with_audits(
    answers: Prediction,
    ids: list[str],
    target_accuracy: float,
    snapshot: Snapshot,
    store: ModelStore,
    waiting: WaitingInputs,
) -> Prediction:
    """Choose the audits among answers whose inputs have just been kept, and record every decision.

    The draws follow from the model's seed and its count of queries, and so repeat in a rerun.
    """
    assert isinstance(answers, PredictionWithDeferrals)
    seed = abs(snapshot.settings.seed)
    with store.database.transaction():
        counts = store.referrals.set_target(target_accuracy)
        generator = np.random.default_rng([seed, counts.answered + counts.deferred])
        is_explored = generator.random(len(ids)) < EXPLORED_SHARE * expit(-answers.margins)
        is_audited = generator.random(len(ids)) < _audit_rate(counts.answered)
        decisions = np.select(
            [answers.unknown, answers.deferred | is_explored, is_audited],
            [Decision.UNKNOWN, Decision.UNSURE, Decision.AUDITED],
            Decision.ANSWERED,
        )
        arrivals = waiting.arrivals_of(ids)
        store.referrals.add(arrivals, ids, answers, decisions, snapshot.samples_seen)
    return replace(answers, deferred=decisions != Decision.ANSWERED)


def _audit_rate(answered: int) -> float:
    rate = FIRST_AUDIT_RATE / math.sqrt(1 + answered / AUDIT_RATE_ANSWERS)
    return max(rate, MIN_AUDIT_RATE)
