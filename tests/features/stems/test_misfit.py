"""Inputs that stop fitting what the stem was fitted on."""

import numpy as np
import pytest

from tests.learner.teaching import (
    accuracy,
    clusters,
    pictures,
    reloaded,
    small_learner,
    table,
    teach,
)


def misfits(learner):
    """Read them without the rest of Status, which would make the model fit its sources."""
    return learner.snapshot().misfits


@pytest.fixture(scope="module")
def taught_table():
    learner = small_learner()
    teach(learner, *table([0, 1], 400))
    return learner


@pytest.mark.parametrize(
    "change",
    [lambda v: 1000 * v, lambda v: v / 1000, lambda v: v + 500, lambda v: f"about {v}"],
    ids=["a smaller unit", "a larger unit", "an offset", "words for numbers"],
)
def test_a_column_is_named_while_it_does_not_fit(taught_table, change):
    learner = reloaded(taught_table)
    rows, labels = table([0, 1], 400, seed=1)
    teach(learner, [row | {"d": change(row["d"])} for row in rows], labels)
    assert misfits(learner) == ("d",)
    teach(learner, *table([0, 1], 400, seed=2))
    assert misfits(learner) == ()


@pytest.mark.parametrize("factor", [1000, 0.001])
def test_wide_vectors_are_reported_as_a_whole(factor):
    learner, (x, labels) = small_learner(), clusters([0, 1], 800, width=130)
    teach(learner, np.concatenate([x[:400], factor * x[400:]]), labels)
    assert learner.snapshot().status.misfits == ("input",)


@pytest.mark.parametrize("make", [clusters, table, pictures])
def test_new_classes_are_no_misfit(make):
    learner = small_learner()
    for label in range(4):
        teach(learner, *make([label], 300))
        assert misfits(learner) == ()


def test_the_stem_is_fitted_again_once_every_label_is_forgotten():
    learner, junk = small_learner(), np.zeros((300, 130))
    junk[5, 7] = 1e-6
    teach(learner, junk, ["test"] * 300)
    learner.forget("test")
    teach(learner, *clusters(range(6), 600, spread=3, width=130))
    assert accuracy(learner, *clusters(range(6), 200, seed=1, spread=3, width=130)) > 0.95
    assert misfits(learner) == ()
