"""The comparisons with offline training: test files, junk columns and a few samples a label."""

import numpy as np
import pandas as pd
import pytest

from sedem_stream.bench.variations import with_junk, with_shots
from sedem_stream.datasets import load


@pytest.fixture
def tables(tmp_path):
    """A rare label that a category decides. The test file has a new category, and a gap."""
    random = np.random.default_rng(0)
    colours = random.choice(["red", "blue", "green"], 400, p=[0.2, 0.4, 0.4])
    rows = pd.DataFrame({"size": random.random(400), "colour": colours})
    rows["label"] = np.where(colours == "red", "yes", "no")
    rows.loc[399] = [np.nan, "pink", "no"]
    rows[:300].to_csv(tmp_path / "train.csv", index=False)
    rows[300:].to_csv(tmp_path / "test.csv", index=False)
    return [tmp_path / "train.csv", "--test", tmp_path / "test.csv"]


def test_trees_and_the_learner_are_scored_on_a_test_file_with_junk(measure, tables):
    result = measure("shuffled", *tables, "--junk", "--baseline=boosted-trees")
    learner, trees = (run["figures"] for run in result["runs"])
    assert min(trees["auc"], learner["auc"]) > 0.8
    assert trees["accuracy"] > 95
    assert trees["rare_probability_ratio"] == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("shots", [2, 5])
def test_offline_baselines_learn_from_a_few_samples_in_label_order(measure, blobs, shots):
    baselines = ["--baseline=logistic", "--baseline=kernel-ridge"]
    result = measure("split", blobs, "--per-task=1", f"--shots={shots}", *baselines)
    for run in result["runs"][1:]:
        assert run["shifts"] == list(range(shots, 6 * shots, shots))
        assert min(run["figures"]["accuracy"], run["figures"]["answerable"]) > 90


def test_each_seed_draws_its_own_shots(blobs):
    first, second = (with_shots(load(blobs), 3, seed) for seed in (0, 1))
    assert np.bincount(first.y_train).tolist() == [3] * 6
    assert not np.array_equal(first.x_train, second.x_train)
    assert np.array_equal(first.x_test, second.x_test)


def test_junk_leaves_the_columns_that_were_there(blobs):
    data = load(blobs)
    cells = list(with_junk(data).x_test[0].values())
    assert cells[:6] == data.x_test[0].tolist()
    assert [type(cell) for cell in cells[6:]] == [float] * 30 + [str] * 5


def test_data_that_does_not_suit_is_refused(invoke, tables, blobs):
    assert "only numbers" in invoke("shuffled", *tables, "--baseline=logistic").stderr
    assert "same columns" in invoke("shuffled", tables[0], "--test", blobs).stderr
