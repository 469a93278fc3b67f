from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.bench.models.model import Answers
from sedem_stream.bench.results import Run, summarise
from sedem_stream.bench.scoring import (
    accuracies_by_task,
    answerable,
    auroc,
    calibration_error,
    f1_scores,
    log_loss,
    rare_label_figures,
)

scores = st.lists(st.integers(0, 5), min_size=1, max_size=20).map(np.array)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(scores, scores)
def test_auroc_is_the_share_of_pairs_in_the_right_order(familiar, strange):
    pairs = np.sign(strange[:, None] - familiar) / 2 + 0.5
    assert auroc(familiar, strange) == pytest.approx(pairs.mean())


def test_over_and_under_confidence_do_not_cancel():
    confidences = np.array([1.0, 1.0, 0.5, 0.5])
    assert calibration_error(confidences, np.array([True, False, True, True])) == 0.5
    assert calibration_error(confidences, np.array([True, True, True, False])) == 0


def test_a_task_goes_whole_to_its_mean_elbo_winner_or_to_its_best_expert():
    elbos = np.array([[1.0, 0], [0, 9], [0, 1], [0, 1]])
    right = np.array([[True, False], [True, False], [False, True], [False, True]])
    assert accuracies_by_task(elbos, right, tasks=np.array([0, 0, 1, 1])) == {
        "accuracy_by_task_elbo": 50,
        "accuracy_best_expert": 100,
    }


def test_spread_is_the_sample_deviation_and_absent_for_one_seed():
    scored = [("a", 1), ("a", 2), ("a", 6), ("b", 5)]
    summary = summarise([Run(name, 0, {"accuracy": value}, {}, []) for name, value in scored])
    assert summary["a"]["accuracy"].mean == 3
    assert summary["a"]["accuracy"].deviation == pytest.approx(7**0.5)
    assert summary["b"]["accuracy"].deviation is None


def test_the_answerable_share_is_the_most_that_a_threshold_allows():
    right = np.arange(200) < 98
    assert answerable(np.linspace(1, 0, 200), right) == 50
    assert answerable(np.linspace(0, 1, 200), right) == 0
    assert answerable(np.ones(200), right) == 0


def test_the_rare_labels_probability_counts_where_it_is_not_the_answer():
    answers = Answers.by_confidence(np.array([*"nnny"]), np.array([0.9, 0.6, 0.7, 0.7]))
    figures = rare_label_figures(answers, np.array([*"nynn"]))
    assert figures == pytest.approx({"auc": 2 / 3, "rare_probability_ratio": 1.5})


def test_log_loss_finds_the_true_label_at_any_rank_and_survives_an_unseen_one():
    prediction = SimpleNamespace(
        top_labels=[["a", "b"], ["b", "a"]], top_probabilities=np.array([[0.8, 0.2], [0.6, 0.4]])
    )
    assert log_loss(prediction, np.array(["a", "a"])) == pytest.approx(-np.log(0.8 * 0.4) / 2)
    assert np.isfinite(log_loss(prediction, np.array(["a", "c"])))


def test_micro_f1_pools_the_labels_and_macro_f1_averages_those_that_occur():
    answers = [("a", "b"), ("a", "c"), ()]
    truths = [("a",), ("a", "b"), ("b", "other")]
    assert f1_scores(answers, truths, ["a", "b", "c"]) == pytest.approx((50, 50))
    assert f1_scores(answers, truths, ["a"]) == (100, 100)
