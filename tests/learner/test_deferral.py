"""The threshold and the figures, from a simulated teacher whose true agreement is known."""

import math

import numpy as np
import pytest
from scipy.special import expit

from sedem_stream.learner import label_sets
from sedem_stream.learner.deferral.query_scorecard import query_scorecard
from sedem_stream.learner.deferral.report import with_track_record
from sedem_stream.learner.deferral.track_record import (
    Decision,
    QueryCounts,
    RecentQueries,
    TeacherLabelled,
    TrackRecord,
    label_digest,
)
from tests.results import EMPTY

LABELS = {0: "common", 1: "rare", 2: "rarer"}


def overconfident(margins):
    return 0.98 * expit(0.6 * margins - 0.5)


def recorded(margins, decisions, answers, truths, target):
    """Make the record of queries whose answers and truths are indices into `LABELS`."""
    packed = label_sets.packed([label_digest(label)] for label in LABELS.values())
    is_labelled = decisions != Decision.ANSWERED
    seen = np.ones(len(margins), int)
    teacher_labels = np.where(is_labelled, packed[truths], b"")
    traffic = RecentQueries(
        seen, margins, expit(margins), decisions, packed[answers], is_labelled, teacher_labels
    )
    judged = TeacherLabelled(
        margins[is_labelled], decisions[is_labelled], (answers == truths)[is_labelled]
    )
    return TrackRecord(QueryCounts(target, len(margins), 0), traffic, judged, 0)


def stream_of(agreement_at, seed=0, queries=8000, asked_below=2.0):
    """Simulate queries, of which the teacher labels the hard ones and a tenth of the rest."""
    rng = np.random.default_rng(seed)
    margins = rng.normal(5, 3, queries)
    decisions = np.select(
        [margins < asked_below, rng.random(queries) < 0.1], [Decision.UNSURE, Decision.AUDITED]
    )
    answers = rng.choice(3, queries, p=[0.6, 0.25, 0.15])
    truths = np.where(rng.random(queries) < agreement_at(margins), answers, (answers + 1) % 3)
    return margins, decisions, answers, truths


def record_of(agreement_at, seed=0, target=0.9, **options):
    margins, *others = stream_of(agreement_at, seed, **options)
    return recorded(margins, *others, target), margins


@pytest.mark.parametrize("target", [0.85, 0.9, 0.93])
def test_the_threshold_meets_its_target_though_mostly_hard_cases_were_labelled(target):
    agreements = []
    for seed in range(20):
        record, margins = record_of(overconfident, seed)
        is_answered = margins >= record.threshold(target)
        if is_answered.any():
            agreements.append(overconfident(margins[is_answered]).mean())
    # Unlucky audits may rightly stop all answers for a while.
    assert len(agreements) >= 16
    assert np.mean(agreements) == pytest.approx(target, abs=0.01)
    assert min(agreements) > target - 0.04


def test_status_gives_the_audits_interval_and_a_threshold_for_the_stream():
    record, margins = record_of(overconfident)
    status = with_track_record(EMPTY, record, 0.9)
    truth = overconfident(margins)
    cascade = status.cascade

    assert cascade.agreement_low < truth[margins >= 2].mean() < cascade.agreement_high
    assert cascade.agreement_high - cascade.agreement_low < 0.07
    is_sure = expit(margins) >= status.confidence_threshold
    assert truth[is_sure].mean() == pytest.approx(0.9, abs=0.03)
    assert status.coverage == pytest.approx(is_sure.mean(), abs=0.06)


@pytest.mark.parametrize("seed", range(3))
def test_the_scorecard_describes_all_queries_and_not_only_the_hard_ones(seed):
    margins, decisions, answers, truths = stream_of(overconfident, seed)
    record = recorded(margins, decisions, answers, truths, 0.9)
    is_right = answers == truths
    scorecard = query_scorecard(record, LABELS, 0)

    assert record.labelled.agreed.mean() < is_right.mean() - 0.15
    assert scorecard.accuracy == pytest.approx(is_right.mean(), abs=0.04)
    for label in LABELS:
        recall = is_right[truths == label].mean()
        precision = is_right[answers == label].mean()
        assert scorecard.recalls[label] == pytest.approx(recall, abs=0.08)
        assert scorecard.precisions[label] == pytest.approx(precision, abs=0.08)
    assert query_scorecard(record, LABELS, samples_seen=9000) is None


def test_a_label_whose_audits_fail_gets_a_low_precision_of_its_own():
    margins, decisions, answers, _ = stream_of(np.ones_like)
    truths = np.where(answers == 2, 0, answers)
    record = recorded(margins, decisions, answers, truths, 0.5)
    precisions = query_scorecard(record, LABELS, 0).precisions
    assert precisions[2] < 0.4 and precisions[0] > 0.9


def test_nothing_is_promised_on_a_few_teacher_labels():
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
        is_missed = np.arange(2000) >= 2000 - misses
        audits = np.full(2000, Decision.AUDITED)
        return recorded(np.full(2000, 7.0), audits, np.zeros(2000, int), is_missed * 1, 0.95)

    assert after(2).threshold(0.95) == 7
    assert after(5).threshold(0.95) == math.inf
