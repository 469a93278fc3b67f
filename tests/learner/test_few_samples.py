"""What holds while labels have only a few samples."""

import numpy as np
import pytest

from sedem_stream.learner.experts.expert import Activations
from tests.learner.teaching import (
    accuracy,
    as_rows,
    clusters,
    embeddings,
    exported,
    learned_once,
    pipeline_of,
    restored,
    small_learner,
    table,
    teach,
)

LABELS = range(30)


def five_of_each(spread, in_order):
    learner = small_learner(warmup=256)
    x, labels = embeddings(LABELS, 150, spread=spread)
    order = np.argsort(labels, stable=True) if in_order else np.arange(150)
    teach(learner, x[order], [labels[row] for row in order], batch=150)
    return learner.snapshot()


def confidence_and_accuracy(spread, in_order):
    x, labels = embeddings(LABELS, 600, seed=1, spread=spread)
    prediction = five_of_each(spread, in_order).predict(x)
    return prediction.confidences.mean(), np.equal(prediction.labels, labels).mean()


@pytest.mark.parametrize("in_order", [False, True], ids=["shuffled", "in label order"])
def test_confidences_match_accuracy_from_five_samples_a_label(in_order):
    confidence, right = confidence_and_accuracy(3, in_order)
    assert confidence == pytest.approx(right, abs=0.05)


def test_where_five_samples_are_too_few_confidences_are_low_and_err_on_the_safe_side():
    """Confidences are fitted by leaving one out, and four samples do clearly worse than five."""
    confidence, right = confidence_and_accuracy(6, in_order=True)
    assert right / 2 < confidence < right < 0.7


@pytest.mark.parametrize("in_order", [False, True], ids=["shuffled", "in label order"])
def test_unknown_flags_other_classes_after_five_samples_a_label(in_order):
    snapshot = five_of_each(2, in_order)
    assert snapshot.predict(embeddings(LABELS, 600, seed=1, spread=2)[0]).unknown.mean() < 0.15
    assert snapshot.predict(embeddings(range(50, 80), 300, spread=2)[0]).unknown.mean() > 0.8


@pytest.fixture(scope="module")
def crowded():
    """Learn labels that lie so close together that a noisy mean could take their samples."""
    learner = small_learner()
    teach(learner, *embeddings(range(5), 1500, spread=3.5), batch=500)
    return exported(learner)


@pytest.mark.parametrize("more", [0, 300], ids=["at once", "after its step"])
def test_one_sample_of_a_new_label_takes_few_answers_from_the_others(crowded, more):
    others = embeddings(range(5), 200, seed=1, spread=3.5)[0]
    taken = []
    for seed in range(10, 15):
        learner = restored(crowded)
        x, labels = embeddings(["new"], 1, seed, spread=3.5)
        teach(learner, x, labels)
        if more:
            teach(learner, *embeddings(range(5), more, seed=2, spread=3.5), batch=more)
        taken.append(accuracy(learner, others, ["new"] * 200))
        assert accuracy(learner, x, labels) == 1
    assert np.median(taken) < 0.02


def test_the_error_of_a_mean_of_one_sample_is_estimated_as_the_spread(crowded):
    learner = restored(crowded)
    x = embeddings(["new"], 300, spread=3.5)[0]
    teach(learner, x[:1], ["new"])
    snapshot = learner.snapshot()
    router = pipeline_of(learner).for_inference().ensemble.router
    whitened = router.score(Activations(snapshot.encode(snapshot.accept(x)).features)).whitened
    spread = float(whitened.var(0).sum())
    assert router.scorer.centres.mean_errors[-1] == pytest.approx(spread, rel=0.12)


def overlapping(rows, seed):
    x, labels = clusters("abc", rows, seed, spread=1.5, width=4)
    return as_rows(x), labels


@learned_once
def taught_overlapping_rows():
    learner = small_learner()
    teach(learner, *overlapping(2000, 0), batch=1000)
    return learner


@pytest.mark.parametrize("more", [0, 300], ids=["at once", "after the next fit"])
def test_a_row_under_a_mistyped_label_costs_a_table_under_a_point(more):
    queries = overlapping(1500, 1)[0]
    taken = []
    for seed in range(10, 15):
        learner = taught_overlapping_rows()
        teach(learner, overlapping(1, seed)[0], ["typo"])
        if more:
            teach(learner, *overlapping(more, 2), batch=more)
        taken.append(accuracy(learner, queries, ["typo"] * 1500))
    assert max(taken) < 0.01


@pytest.mark.parametrize("make", [table, embeddings])
def test_one_sample_of_a_truly_new_class_is_enough_to_answer_others_of_it(make):
    learner = small_learner()
    teach(learner, *make("abc", 900), batch=300)
    teach(learner, *make(["new"], 1, seed=1))
    assert accuracy(learner, *make(["new"], 100, seed=2)) > 0.9
