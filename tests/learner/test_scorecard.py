"""Status agrees with unseen samples, in any order of the stream and with duplicates."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.learner.evaluation.held_out import HeldOutPredictions
from sedem_stream.learner.evaluation.scorecard import Scorecard
from tests.learner.teaching import as_rows, clusters, embeddings, small_learner, teach

# The first label is three times as common as each other one.
STREAM = [0, 0, 0, 1, 2, 3]


def overlapping_table(rows, seed):
    x, labels = clusters(STREAM, rows, seed, spread=3)
    return np.array(as_rows(x)), np.array(labels)


def overlapping_embeddings(rows, seed):
    x, labels = embeddings(STREAM, rows, seed, spread=10)
    return x, np.array(labels)


ORDERS = {
    "shuffled": lambda labels: np.arange(len(labels)),
    "sorted": lambda labels: labels.argsort(stable=True),
    "twice": lambda labels: np.tile(np.arange(len(labels)), 2),
}


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("make", [overlapping_table, overlapping_embeddings])
def test_every_figure_is_near_that_of_unseen_samples(make, order):
    x, labels = make(1500, 0)
    queries, truths = make(3000, 1)
    rows = ORDERS[order](labels)
    learner = small_learner()
    teach(learner, list(x[rows]), labels[rows], batch=500)
    status = learner.snapshot().status
    prediction = learner.snapshot().predict(list(queries))
    answers = np.array(prediction.labels)
    is_right = answers == truths

    assert is_right.mean() < 0.92
    assert status.prequential_accuracy == pytest.approx(is_right.mean(), abs=0.035)
    assert 1300 < status.samples_scored <= 1500
    for label in range(4):
        assert status.recalls[label] == pytest.approx(is_right[truths == label].mean(), abs=0.1)
        assert status.precisions[label] == pytest.approx(is_right[answers == label].mean(), abs=0.1)
    is_sure = prediction.confidences >= status.confidence_threshold
    assert is_right[is_sure].mean() > 0.93
    assert status.coverage == pytest.approx(is_sure.mean(), abs=0.1)


def test_a_sorted_stream_of_random_labels_is_not_called_good():
    x = np.random.default_rng(0).normal(size=(900, 128))
    learner = small_learner()
    teach(learner, x, np.arange(900) // 300, batch=300)
    status = learner.snapshot().status
    assert status.prequential_accuracy == pytest.approx(1 / 3, abs=0.07)
    assert status.confidence_threshold is None
    assert "95%" in status.missing["confidence_threshold"]


def test_a_label_has_a_recall_as_soon_as_it_has_two_samples():
    learner = small_learner()
    teach(learner, *embeddings("ab", 2050), batch=1025)
    teach(learner, *embeddings(["new"], 1))
    status = learner.snapshot().status
    assert status.recalls.keys() == {"a", "b"}
    assert "two different samples" in status.missing["recalls"]
    teach(learner, *embeddings(["new"], 19, seed=1))
    status = learner.snapshot().status
    assert (status.recalls["new"], status.recall_counts["new"], status.missing) == (1, 20, {})


def test_a_model_with_no_memory_gives_no_mean_recall_that_would_hide_old_labels():
    learner = small_learner(memory_size=0)
    teach(learner, *clusters("ab", 300))
    teach(learner, *clusters("cd", 1300), batch=650)
    status = learner.snapshot().status
    assert status.prequential_accuracy > 0.95
    assert (status.retained_accuracy, status.recalls.keys()) == (None, {"c", "d"})
    assert "latest samples" in status.missing["recalls"]


def scorecard(truths, answers, confidences, stream_counts=None):
    serials = np.arange(len(truths))
    predictions = HeldOutPredictions(
        serials, np.array(truths), np.array(answers), confidences, confidences
    )
    return Scorecard.of(predictions, stream_counts)


def test_held_out_predictions_are_weighted_back_to_the_stream():
    card = scorecard([0, 0, 1, 1], [0, 0, 1, 0], np.ones(4), np.array([90, 10]))
    assert card.accuracy == pytest.approx(0.95)
    assert card.precisions == pytest.approx({0: 90 / 95, 1: 1})
    assert (card.recalls, card.precision_counts) == ({0: 1, 1: 0.5}, {0: 3, 1: 1})


def test_a_few_lucky_answers_promise_nothing():
    def perfect(count):
        return scorecard([0] * count, [0] * count, np.linspace(0.5, 1, count))

    assert perfect(10).threshold(0.95) is None
    assert perfect(40).threshold(0.95) == (0.5, 1.0)


def test_one_miss_does_not_make_a_small_label_the_worst_by_far():
    card = scorecard([0] * 50 + [1] * 50 + [2], [0] * 50 + [1] * 51, np.ones(101))
    assert (card.recalls[2], card.worst_recall) == (0, pytest.approx(0.53, abs=0.02))


@settings(derandomize=True, deadline=None)
@given(
    outcomes=st.lists(st.tuples(st.booleans(), st.integers(0, 10)), min_size=1, max_size=200),
    target=st.floats(0.1, 0.9),
)
def test_the_answers_at_a_threshold_reach_its_target_and_its_coverage(outcomes, target):
    is_right, confidences = map(np.array, zip(*outcomes, strict=True))
    card = scorecard(np.ones(len(outcomes), int), is_right.astype(int), confidences / 10)
    if threshold := card.threshold(target):
        is_sure = confidences / 10 >= threshold.confidence
        assert is_right[is_sure].mean() > target
        assert is_sure.mean() == pytest.approx(threshold.coverage)
    else:
        assert len(outcomes) < 16 or not is_right.all()
