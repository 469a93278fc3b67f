"""Novelty, calibration and the measures of forgetting."""

import numpy as np
import pytest

from sedem_stream.errors import InvalidInput
from sedem_stream.learner.evaluation.probes import FIRST
from tests.learner.teaching import (
    centre,
    clusters,
    embeddings,
    mixture_of,
    pipeline_of,
    small_learner,
    teach,
    teach_tasks,
)


@pytest.fixture(scope="module")
def blurred():
    """Classes that overlap, so that a fair share of answers are wrong."""
    learner = small_learner()
    teach(learner, *clusters(range(6), 6000, spread=2.5), batch=500)
    return learner.snapshot()


def test_confidences_match_accuracy(blurred):
    x, labels = clusters(range(6), 2000, seed=1, spread=2.5)
    prediction = blurred.predict(x)
    right = np.equal(prediction.labels, labels)
    assert right.mean() < 0.9
    for half in np.array_split(prediction.confidences.argsort(), 2):
        assert prediction.confidences[half].mean() == pytest.approx(right[half].mean(), abs=0.06)


@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_known_labels_are_flagged_unknown_at_the_chosen_rate(blurred, rate):
    x = clusters(range(6), 2000, seed=1, spread=2.5)[0]
    assert blurred.predict(x, false_alarm_rate=rate).unknown.mean() == pytest.approx(rate, rel=0.7)


@pytest.mark.parametrize("known", [["a"], ["a", "b", "c"]])
def test_strangers_are_flagged_unknown(known):
    learner = small_learner()
    teach(learner, *clusters(known, 900))
    assert learner.snapshot().predict(clusters(["x", "y"], 100)[0]).unknown.mean() > 0.9


@pytest.mark.parametrize("options", [{"top_k": 0}, {"false_alarm_rate": 1}])
def test_bad_options_are_named(blurred, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        blurred.predict(np.zeros((1, 12)), **options)


def test_retained_accuracy_shows_a_loss_that_prequential_accuracy_hides():
    learner, (x, labels) = small_learner(), clusters(["a", "b"], 1200)
    teach(learner, x, labels, batch=500)
    assert learner.snapshot().status.retained_accuracy == 1
    # "c" gets the very samples of "a", and so its probes: each is a miss for one of the two.
    teach(learner, x[np.equal(labels, "a")], ["c"] * 600, batch=500)
    teach(learner, *clusters(["d"], 1500), batch=500)
    status = learner.snapshot().status
    assert status.prequential_accuracy > 0.98
    assert status.worst_recall <= 0.5
    assert status.retained_accuracy == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("newcomers", "waits_for"),
    [(["new"] * 400, FIRST), ([row // 8 for row in range(400)], 256)],
    ids=["until it has settled", "but not for ever"],
)
def test_probes_are_not_answered_while_a_new_label_is_rough(newcomers, waits_for):
    learner = small_learner(longest_step=32, network="mlp")
    teach(learner, *clusters(list("abcd"), 14_016), batch=2000)
    evaluator, began = pipeline_of(learner).evaluator, learner.samples_seen
    assert len(evaluator.probes) == 256
    evaluator.due_at, probed = began, evaluator.evaluation.probed
    for at in range(0, 400, 32):
        labels = newcomers[at : at + 32]
        teach(learner, np.stack([centre(label) for label in labels]), labels)
        if evaluator.evaluation.probed is not probed:
            break
    assert waits_for < learner.samples_seen - began <= waits_for + 32


def test_the_sources_are_weighed_less_often_than_the_probes_are_answered_and_after_each_edit():
    learner, seen = small_learner(), []
    for seed in range(24):
        teach(learner, *embeddings(list("abc"), 256, seed, spread=8), batch=256)
        seen.append(pipeline_of(learner).evaluator.calibration)
    later = seen[12:]
    weighings = len({each.weights.tobytes() for each in later})
    assert 2 < weighings < len({each.novelties.tobytes() for each in later}) - 1
    learner.forget("c")
    assert (pipeline_of(learner).evaluator.calibration.weights != seen[-1].weights).any()


def test_probes_are_never_learned_and_cost_a_small_label_nothing():
    learner = small_learner(probe_capacity=6)
    teach_tasks(learner, [["large"] * 7 + ["small"], ["larger"]], rows=640)
    mixture, status = mixture_of(learner), learner.snapshot().status
    learned = sorted(sums.count for sums in mixture.selector.sums.values())
    assert learned[0] == 80
    waiting = len(pipeline_of(learner).batcher.waiting or ())
    assert 0 < len(pipeline_of(learner).evaluator.probes) == 1280 - waiting - sum(learned) <= 6
    assert status.labels.keys() - status.recalls.keys() == {"small"}
