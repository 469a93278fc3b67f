"""The scenarios that need a daemon, on data so easy that the right figures are known."""

import pandas as pd
import pytest

from tests.tags import tagged


@pytest.fixture
def figures(measure):
    return lambda *arguments: measure(*arguments)["runs"][0]["figures"]


def test_the_scorecard_sets_status_beside_the_test_part(figures, blobs):
    scores = figures("scorecard", blobs, "--order=sorted", "--fraction=0.4")
    assert min(scores["accuracy"], scores["status_accuracy"]) > 95
    assert scores["accuracy_above_threshold"] > 95
    assert scores["log_loss"] < 0.2
    assert scores["missing_recalls"] == 0


def test_suspects_are_matched_with_the_rows_that_were_made_wrong(figures, blobs):
    scores = figures("suspects", blobs, "--fraction=0.4")
    assert min(scores["wrong_labels_found"], scores["suggestions_right"]) > 80


def test_review_stops_once_it_is_as_accurate_as_random_labels(figures, blobs):
    scores = figures("review", blobs, "--fraction=0.4")
    assert scores["accuracy_from_review"] >= scores["accuracy_from_random"] > 95
    assert scores["reviewed_labels_given"] < scores["random_labels_given"] == 96


def test_a_cascade_takes_over_from_a_consistent_teacher(figures, blobs):
    scores = figures("cascade", blobs, "--teacher-noise=0", "--late-labels=1", "--fraction=0.6")
    assert 30 < scores["answered"] < 100
    assert scores["agreement"] > 85


def test_a_cascade_needs_a_label_for_the_first_half(invoke, blobs):
    assert "below the 6 labels" in invoke("cascade", blobs, "--late-labels=6").stderr


def test_sets_of_labels_are_read_from_a_csv_and_scored(figures, tmp_path):
    x, label_sets = tagged(300)
    cells = ["|".join(map(str, each)) for each in label_sets]
    pd.DataFrame(x).add_prefix("x").assign(label=cells).to_csv(tmp_path / "tags.csv", index=False)
    scores = figures("multi-label", tmp_path / "tags.csv")
    assert min(scores["micro_f1"], scores["macro_f1"], scores["second_half_f1"]) > 85
    assert scores["probability_ratio"] == pytest.approx(1, abs=0.2)
