"""Covariate shift and concept drift are followed, and noise and wrong labels are not."""

from itertools import product

import numpy as np
import pytest

from sedem_stream.learner import Learner, Settings
from sedem_stream.learner.groups import NONE
from tests.cascading import overlapping
from tests.learner.teaching import (
    accuracy,
    answers,
    centre,
    clusters,
    embeddings,
    exported,
    learned_once,
    pipeline_of,
    reloaded,
    same_state,
    samples_of,
    small_learner,
    teach,
    teach_tasks,
)
from tests.streams import SMALL

LABELS = ("a", "b", "c", "d")


@learned_once
def taught(make, labels, rows, batch):
    learner = small_learner()
    teach(learner, *make(labels, rows), batch=batch)
    return learner


@pytest.fixture
def learner():
    return taught(clusters, LABELS, 800, batch=400)


def relabelled(names, rows, seed):
    """Draw samples from each key's cluster, and give them that key's value as their label."""
    x, drawn = clusters(list(names), rows, seed)
    return x, [names[cluster] for cluster in drawn]


def drifts(events):
    """List the drift events. `new_look` is covariate shift, and `new_answer` concept drift."""
    return sorted((event.kind, event.label) for event in events if event.label is not None)


def test_covariate_shift_goes_to_a_new_expert_and_the_old_cluster_stays_known(learner):
    turned = {"a turned": "a", "b turned": "b"}
    events = teach(learner, *relabelled(turned, 400, seed=1))
    assert drifts(events) == [("new_look", "a"), ("new_look", "b")]
    assert accuracy(learner, *clusters(LABELS, 200, seed=2)) > 0.98
    x, labels = relabelled(turned, 100, seed=3)
    assert accuracy(learner, x, labels) > 0.98
    assert set(learner.snapshot().predict(x).experts) == {1}


def test_a_fit_is_the_same_after_a_reload_though_a_false_alarm_has_ended_since_its_basis():
    learner = small_learner()
    teach(learner, *clusters(LABELS, 2496), batch=832)
    pipeline = pipeline_of(learner)
    pipeline.drift.open_window(0)
    teach(learner, *clusters(LABELS, 260, seed=1))  # A fit falls due at 2,560.
    assert len(pipeline.basis.held_back)
    assert NONE not in samples_of(learner).components
    x, _ = clusters(LABELS, 20, seed=2, spread=3)
    assert answers(reloaded(learner).snapshot(), x) == answers(learner.snapshot(), x)


@pytest.mark.parametrize("seed", [1, 9, 10, 13])
def test_covariate_shift_is_found_although_a_small_models_covariance_soon_absorbs_it(seed):
    learner = small_learner(seed=seed, buffer_capacity=300)
    teach(learner, *clusters(LABELS, 800, seed=100 + seed), batch=400)
    events = teach(learner, *relabelled({"a turned": "a", "b turned": "b"}, 400, seed))
    assert drifts(events) == [("new_look", "a"), ("new_look", "b")]


def test_similar_labels_stay_apart_under_covariate_shift_in_a_class_ordered_stream():
    def garments(name, shift, rows, seed):
        """A coat is near a pullover, and turning moves both the same long way."""
        x = embeddings(["garment"], rows, seed, spread=1)[0]
        return x + 0.25 * centre(name, 128) + shift * centre("turned", 128), [name] * rows

    learner = small_learner()
    events = []
    for seed, (shift, name) in enumerate(product([0, 1], ["pullover", "coat"])):
        events += teach(learner, *garments(name, shift, 400, seed), batch=400)
    assert drifts(events) == [("new_look", "coat"), ("new_look", "pullover")]
    assert accuracy(learner, *garments("pullover", 1, 100, seed=9)) > 0.9


def test_swapped_labels_are_followed_and_other_labels_are_unharmed(learner):
    swapped = {"a": "b", "b": "a", "c": "c", "d": "d"}
    events = teach(learner, *relabelled(swapped, 800, seed=1))
    assert drifts(events) == [("new_answer", "a"), ("new_answer", "b")]
    assert accuracy(learner, *relabelled(swapped, 200, seed=2)) > 0.98
    status = learner.snapshot().status
    assert len(status.experts) == 1
    assert status.worst_recall > 0.9


def test_a_label_whose_cluster_is_taken_over_can_be_given_another(learner):
    events = teach(learner, *relabelled({"a": "b", "b": "b", "c": "c"}, 600, seed=1))
    assert drifts(events) == [("new_answer", "b")]
    assert accuracy(learner, *relabelled({"a": "b", "b": "b"}, 100, seed=2)) > 0.98
    teach(learner, *relabelled({"elsewhere": "a"}, 1, seed=3))
    assert accuracy(learner, *relabelled({"elsewhere": "a"}, 1, seed=3)) == 1
    for seed in range(4, 10):
        teach(learner, *relabelled({"elsewhere": "a", "c": "c"}, 16, seed))
        assert accuracy(learner, *relabelled({"elsewhere": "a"}, 50, seed=99)) > 0.9


@pytest.mark.parametrize("make", [clusters, embeddings])
@pytest.mark.parametrize("victim", ["a", "rare"])
def test_a_burst_of_wrong_labels_never_outweighs_a_labels_own_samples(make, victim):
    stream = ("a", "b") * 12 + ("rare",)
    learner = taught(make, stream, 3000, batch=500)
    queries = make([victim], 100, seed=9)
    events = teach(learner, make([victim], 50, seed=1)[0], ["b"] * 50)
    for seed, rows in enumerate([25, 100, 400], 2):
        assert accuracy(learner, *queries) > 0.65
        assert learner.snapshot().status.recalls[victim] > 0.6
        events += teach(learner, *make(stream, rows, seed))
    assert drifts(events) == []


@pytest.mark.parametrize("make", [clusters, embeddings])
def test_a_run_that_outnumbers_a_labels_samples_wins_shows_in_status_and_can_be_undone(make):
    learner = taught(make, LABELS, 800, batch=400)
    queries = make(["a"], 100, seed=9)
    teach(learner, make(["a"], 300, seed=1)[0], ["b"] * 300)
    teach(learner, *make(["b", "c"], 300, seed=2))
    status = learner.snapshot().status
    assert accuracy(learner, *queries) == status.recalls["a"] == status.worst_recall == 0
    assert status.retained_accuracy == pytest.approx(0.75, abs=0.02)

    events = teach(learner, *make(LABELS, 600, seed=4))
    assert drifts(events) == [("new_answer", "a")]
    assert accuracy(learner, *make(LABELS, 200, seed=9)) > 0.98
    assert learner.snapshot().status.worst_recall > 0.9


@pytest.mark.parametrize("seed", [1, 2])
def test_a_batch_whose_labels_are_shuffled_moves_no_component(seed):
    learner = small_learner(seed=seed)
    x, labels = embeddings(LABELS, 400, seed + 10)
    teach(learner, *embeddings(LABELS, 1600, seed), batch=400)
    assert teach(learner, x, np.random.default_rng(seed).permutation(labels)) == []
    assert accuracy(learner, *embeddings(LABELS, 200, seed=9)) > 0.95


def test_swapped_labels_are_followed_through_noisy_labels(learner):
    swapped = {"a": "b", "b": "a", "c": "c", "d": "d"}
    rng = np.random.default_rng(0)
    x, labels = relabelled(swapped, 800, seed=1)
    events = teach(learner, x, np.where(rng.random(800) < 0.1, rng.permutation(labels), labels))
    assert drifts(events) == [("new_answer", "a"), ("new_answer", "b")]
    assert accuracy(learner, *relabelled(swapped, 200, seed=2)) > 0.95


def test_overlapping_labels_that_trade_places_are_followed():
    learner = Learner(Settings(**SMALL | {"tree_rounds": 0}))
    teach(learner, *overlapping(2000, seed=12))
    x, labels = overlapping(1500, seed=22)
    teach(learner, x[:900], (labels[:900] + 1) % 3)
    x, labels = overlapping(500, seed=99)
    assert accuracy(learner, x, (labels + 1) % 3) > 0.8


def test_labels_that_all_change_and_change_back_are_followed_both_times():
    learner = small_learner(seed=2)
    rotated = dict(zip(LABELS, "bcda", strict=True))
    teach(learner, *clusters(LABELS, 1600, seed=2), batch=400)
    teach(learner, *relabelled(rotated, 400, seed=12))
    assert accuracy(learner, *relabelled(rotated, 200, seed=9)) > 0.98
    teach(learner, *clusters(LABELS, 900, seed=22), batch=300)
    assert accuracy(learner, *clusters(LABELS, 200, seed=9)) > 0.98


def test_samples_that_are_held_back_under_a_warning_are_learned_once(learner):
    events = teach(learner, *relabelled({"a": "b", "b": "a", "new": "c"}, 640, seed=1))
    pipeline = pipeline_of(learner)
    held = np.count_nonzero(samples_of(learner).components == NONE)
    learned = sum(sums.count for sums in pipeline.mixture.selector.sums.values())
    assert len(drifts(events)) == 3
    assert learned + held + len(pipeline.batcher.waiting or ()) == 1440


def test_a_label_with_no_component_left_is_learned_again_when_the_others_are_forgotten(learner):
    teach(learner, *relabelled({"a": "b", "b": "b", "c": "c"}, 600, seed=1))
    for label in "bcd":
        learner.forget(label)
    teach(learner, *clusters(["a"], 320, seed=2))
    teach(learner, *clusters(["b"], 32, seed=3))
    assert accuracy(learner, *clusters(["a", "b"], 100, seed=4)) > 0.98


def test_a_restart_in_the_middle_of_drift_changes_nothing(learner):
    x, labels = relabelled({"a": "b", "b": "a", "new": "c"}, 400, seed=1)
    restarted = reloaded(learner)
    teach(learner, x, labels, batch=40)
    for at in range(0, 400, 40):
        teach(restarted, x[at : at + 40], labels[at : at + 40])
        restarted = reloaded(restarted)
    assert sum(learner.snapshot().status.drifts.values()) == 3
    assert same_state(exported(learner), exported(restarted))


def test_returning_classes_go_to_their_experts_and_add_none():
    learner = small_learner()
    tasks = [[0, 1], [2, 3], [4, 5]]
    teach_tasks(learner, tasks)
    assert teach_tasks(learner, 2 * tasks, seed=10) == []
    assert set(learner.snapshot().predict(clusters([2, 3], 50, seed=99)[0]).experts) == {1}


def test_wrong_labels_in_a_class_ordered_stream_neither_drift_nor_bury_old_classes():
    learner = small_learner()
    rng = np.random.default_rng(0)
    for task in ([0, 1], [2, 3], [4, 5]):
        x, labels = clusters(task, 2500)
        teach(learner, x, np.where(rng.random(2500) < 0.1, rng.integers(6, size=2500), labels), 500)
    assert not {0, 1} & {event.label for event in learner.snapshot().status.events}
    assert accuracy(learner, *clusters(range(6), 300, seed=2)) > 0.98


def test_noisy_labels_are_no_drift(learner):
    x, labels = clusters(LABELS, 2000, seed=1)
    rng = np.random.default_rng(0)
    noisy = [rng.choice(LABELS) if rng.random() < 0.1 else label for label in labels]
    assert teach(learner, x, noisy, batch=500) == []
    assert accuracy(learner, *clusters(LABELS, 200, seed=2)) > 0.98


def test_a_wandering_label_keeps_one_component_and_is_followed():
    learner = small_learner()
    rng = np.random.default_rng(0)
    for day in range(24):
        x, labels = clusters(["a", "b"], 64, seed=day)
        x += 0.4 * rng.normal(size=12) + (day >= 16) * 3 * np.eye(12)[:4].sum(0)
        assert teach(learner, x[:48], labels[:48]) == []
    assert accuracy(learner, x[48:], labels[48:]) > 0.9


def test_drift_is_watched_under_the_papers_rule_of_expansion_too():
    learner = small_learner(expansion="published", first_expert_samples=9999)
    teach(learner, *clusters(LABELS, 800))
    swapped = {"a": "b", "b": "a", "c": "c", "d": "d"}
    events = teach(learner, *relabelled(swapped, 800, seed=1))
    assert drifts(events) == [("new_answer", "a"), ("new_answer", "b")]
