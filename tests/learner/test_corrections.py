"""A corrected input gets its label from then on, and yet wrong labels cost little."""

import numpy as np
import pytest

from tests.learner.teaching import accuracy, clusters, embeddings, small_learner, teach

LABELS = range(6)


@pytest.mark.parametrize(("make", "spread"), [(clusters, 2.5), (embeddings, 9)])
def test_corrections_hold_and_near_copies_follow(make, spread):
    learner = small_learner(memory_size=1600)
    # No label is then about to give up a probe, which is never learned.
    teach(learner, *make(LABELS, 1530, spread=spread), batch=500)
    x, labels = make(LABELS, 600, seed=1, spread=spread)
    wrong = np.flatnonzero(np.not_equal(learner.snapshot().predict(x).labels, labels))[:40]
    x, labels = x[wrong], [labels[row] for row in wrong]
    near = x + 0.03 * spread * np.random.default_rng(0).normal(size=x.shape)
    assert len(wrong) == 40

    teach(learner, x, labels, batch=1)
    assert accuracy(learner, x, labels) >= 0.9
    teach(learner, *make(LABELS, 600, seed=2, spread=spread), batch=600)
    assert accuracy(learner, x, labels) >= 0.8
    assert accuracy(learner, near, labels) >= 0.75


@pytest.mark.parametrize("make", [clusters, embeddings])
def test_the_latest_label_of_an_input_is_the_one_that_holds(make):
    learner, x = small_learner(), make([0], 1, seed=1)[0]
    teach(learner, *make(LABELS, 600), batch=600)
    for label in (1, 2, 0):
        teach(learner, x, [label])
        assert learner.snapshot().predict(x).labels == [label]


@pytest.mark.parametrize(("make", "spread"), [(clusters, 1.4), (embeddings, 5)])
def test_a_tenth_of_random_labels_costs_little(make, spread):
    rng, (x, labels) = np.random.default_rng(0), make(LABELS, 1500, spread=spread)
    noisy = np.where(rng.random(1500) < 0.1, rng.integers(6, size=1500), labels)
    scores = []
    for taught in (labels, noisy):
        teach(learner := small_learner(), x, taught, batch=500)
        scores.append(accuracy(learner, *make(LABELS, 600, seed=1, spread=spread)))
    assert scores[1] > scores[0] - 0.03 > 0.9


def test_chance_copies_in_a_coarse_table_do_not_make_answers_sure():
    rng = np.random.default_rng(0)
    rows = [dict(zip("abc", row, strict=True)) for row in rng.choice(list("stuvwxyz"), (600, 3))]
    learner = small_learner()
    teach(learner, rows[:400], rng.integers(2, size=400).tolist(), batch=400)
    assert np.mean(learner.snapshot().predict(rows[400:]).confidences > 0.95) < 0.05
