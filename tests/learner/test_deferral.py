"""The threshold and the figures, from verdicts whose true chances are known."""

import math

import numpy as np
import pytest
from scipy.special import expit

from sedem_stream.learner.deferral.report import with_track_record
from sedem_stream.learner.deferral.track_record import Decision, Judged, Tally, TrackRecord
from tests.results import EMPTY


def overconfident(log_odds):
    return 0.98 * expit(0.6 * log_odds - 0.5)


def record_of(chance, seed=0, queries=8000, asked_below=2.0, target=0.9):
    """The teacher has seen the hard queries, and a tenth of the others."""
    rng = np.random.default_rng(seed)
    log_odds = rng.normal(5, 3, queries)
    decisions = np.select(
        [log_odds < asked_below, rng.random(queries) < 0.1], [Decision.UNSURE, Decision.AUDITED]
    )
    agreed, is_judged = rng.random(queries) < chance(log_odds), decisions != Decision.ANSWERED
    judged = Judged(expit(log_odds)[is_judged], decisions[is_judged], agreed[is_judged])
    return TrackRecord(Tally(target, 0, 0), expit(log_odds), decisions, judged, 0), log_odds


@pytest.mark.parametrize("target", [0.85, 0.9, 0.93])
def test_the_threshold_meets_its_target_though_mostly_hard_cases_were_judged(target):
    agreements = []
    for seed in range(20):
        record, log_odds = record_of(overconfident, seed)
        is_answered = record.confidences >= record.threshold(target)
        if is_answered.any():
            agreements.append(overconfident(log_odds[is_answered]).mean())
    # Unlucky audits may rightly stop all answers for a while.
    assert len(agreements) >= 16
    assert np.mean(agreements) == pytest.approx(target, abs=0.01)
    assert min(agreements) > target - 0.04


def test_status_gives_the_streams_accuracy_and_the_audits_interval():
    record, log_odds = record_of(overconfident)
    status = with_track_record(EMPTY, record, 0.9)
    truth, cascade = overconfident(log_odds), status.cascade

    assert record.judged.agreed.mean() < truth.mean() - 0.15
    assert status.prequential_accuracy == pytest.approx(truth.mean(), abs=0.03)
    assert cascade.agreement_low < truth[log_odds >= 2].mean() < cascade.agreement_high
    assert cascade.agreement_high - cascade.agreement_low < 0.07


def test_nothing_is_promised_on_a_few_verdicts():
    record, _ = record_of(np.ones_like, queries=100)
    assert record.threshold(0.6) == math.inf
    assert "until the teacher has judged" in with_track_record(EMPTY, record, 0.6).cascade.note


def test_an_inconsistent_teacher_is_told_from_a_weak_model():
    all_asked = {"queries": 2000, "asked_below": math.inf, "target": 0.95}
    noisy, _ = record_of(lambda odds: 0.85 * expit(odds), **all_asked)
    weak, _ = record_of(lambda odds: expit(odds / 3 - 2), **all_asked)
    of_noisy, of_weak = (with_track_record(EMPTY, each, 0.95).cascade for each in (noisy, weak))

    assert of_noisy.is_teacher_inconsistent and "too inconsistent" in of_noisy.note
    assert not of_weak.is_teacher_inconsistent and "sure enough yet" in of_weak.note


def test_a_few_failed_audits_in_a_row_outweigh_a_long_good_past():
    def after(misses):
        agreed = np.arange(2000) < 2000 - misses
        judged = Judged(np.full(2000, 0.999), np.full(2000, Decision.AUDITED), agreed)
        decisions = np.full(100, Decision.ANSWERED)
        return TrackRecord(Tally(0.95, 0, 0), np.full(100, 0.999), decisions, judged, 0)

    assert after(2).threshold(0.95) == 0.999
    assert after(5).threshold(0.95) == math.inf
