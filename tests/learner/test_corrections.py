"""A corrected input gets its label from then on, and yet wrong labels cost little."""

import numpy as np
import pytest

from sedem_stream import Sedem
from sedem_stream.learner.samples.duplicates import find_duplicates
from tests.learner.teaching import (
    SMALL,
    accuracy,
    as_rows,
    clusters,
    correct,
    embeddings,
    samples_of,
    small_learner,
    teach,
)

LABELS = range(6)


@pytest.mark.parametrize(("make", "spread"), [(clusters, 2.5), (embeddings, 9)])
def test_corrections_hold_even_when_the_memory_overflows(make, spread):
    learner = small_learner(memory_size=800)
    teach(learner, *make(LABELS, 1000, spread=spread), batch=500)
    x, labels = make(LABELS, 600, seed=1, spread=spread)
    wrong = np.flatnonzero(np.not_equal(learner.snapshot().predict(x).labels, labels))[:40]
    x = x[wrong]
    labels = [labels[row] for row in wrong]
    assert len(wrong) == 40

    correct(learner, x, labels)
    assert accuracy(learner, x, labels) >= 0.95
    teach(learner, *make(LABELS, 2000, seed=2, spread=spread), batch=1000)
    assert accuracy(learner, x, labels) >= 0.95


def test_customers_who_were_learned_as_loyal_are_flagged_about_as_often_as_unseen_ones():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 6))
    has_left = x[:, 0] + x[:, 1] + 1.5 * rng.normal(size=3000) > 0
    rows = np.array(as_rows(x))
    learner = small_learner()
    teach(learner, list(rows[:2000]), has_left[:2000].tolist(), batch=1000)
    taught, unseen = (
        learner.snapshot().predict(list(rows[part][~has_left[part]]))
        for part in (slice(2000), slice(2000, None))
    )
    assert np.mean(taught.labels) > 2 / 3 * np.mean(unseen.labels) > 0.1
    assert (taught.taught.all(), unseen.taught.any()) == (True, False)


@pytest.mark.parametrize("make", [clusters, embeddings])
def test_the_latest_label_of_an_input_is_the_one_that_holds(make):
    learner = small_learner()
    x = make([0], 1, seed=1)[0]
    teach(learner, *make(LABELS, 600), batch=600)
    for label in (1, 2, 0):
        correct(learner, x, [label])
        assert learner.snapshot().predict(x).labels == [label]


@pytest.mark.parametrize("wait", [False, True])
@pytest.mark.parametrize("multi_label", [False, True])
def test_a_relabelling_outranks_duplicates_that_were_taught_later(wait, multi_label):
    def target(label):
        return (label,) if multi_label else label

    model = Sedem(**SMALL, multi_label=multi_label)
    x, labels = embeddings(LABELS, 300)
    twice = embeddings([0], 1, seed=1)[0].repeat(2, 0)
    model.learn(twice, [target(0)] * 2, ids=["older", "newer"])
    model.learn(x, [target(label) for label in labels])
    relabelling = model.relabel(["older"], [target(1)], wait=wait)
    assert model.predict(twice).labels == [target(1)] * 2

    model.undo(writes=[relabelling.write], wait=wait)
    assert model.predict(twice).labels == [target(0)] * 2


def test_the_sources_are_fitted_on_a_correction_and_not_on_its_newer_duplicate():
    learner = small_learner()
    x = embeddings([0], 1, seed=1)[0]
    correct(learner, x, [1])
    teach(learner, x, [0])
    teach(learner, *embeddings(LABELS, 300))
    is_distinct = find_duplicates(samples_of(learner), is_table=False).is_distinct
    assert is_distinct[:2].tolist() == [True, False]


@pytest.mark.parametrize(("make", "spread"), [(clusters, 1.4), (embeddings, 5)])
def test_a_tenth_of_random_labels_costs_little(make, spread):
    rng = np.random.default_rng(0)
    x, labels = make(LABELS, 1500, spread=spread)
    noisy = np.where(rng.random(1500) < 0.1, rng.integers(6, size=1500), labels)
    scores = []
    for taught in (labels, noisy):
        learner = small_learner()
        teach(learner, x, taught, batch=500)
        scores.append(accuracy(learner, *make(LABELS, 600, seed=1, spread=spread)))
    assert scores[1] > scores[0] - 0.03 > 0.9


def test_chance_copies_in_a_coarse_table_do_not_make_answers_sure():
    rng = np.random.default_rng(0)
    rows = [dict(zip("abc", row, strict=True)) for row in rng.choice(list("stuvwxyz"), (600, 3))]
    learner = small_learner()
    teach(learner, rows[:400], rng.integers(2, size=400).tolist(), batch=400)
    assert np.mean(learner.snapshot().predict(rows[400:]).confidences > 0.95) < 0.05
