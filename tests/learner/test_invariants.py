"""What must hold under every preset, for every kind of input."""

import copy
import json
from contextlib import nullcontext
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch

from sedem_stream.errors import NotReady
from sedem_stream.learner import PRESETS
from sedem_stream.store.format.codec import Packed
from tests.learner.teaching import (
    answers,
    clusters,
    exported,
    pictures,
    reloaded,
    restored,
    same_state,
    small_learner,
    stored_bytes,
    table,
    teach,
    teach_tasks,
)

CASES = [(name, clusters) for name in PRESETS]
CASES += [("default", table), ("default", pictures), ("paper", pictures)]


@pytest.fixture(params=CASES, ids=lambda case: f"{case[0]}-{case[1].__name__}", scope="module")
def case(request):
    return request.param


@pytest.fixture(scope="module")
def export(case):
    """Export a model that has frozen experts, and rows that wait for their step."""
    name, make = case
    learner = small_learner(name, warmup=32, minibatch=16)
    teach_tasks(learner, [[0, 1], [2, 3]], rows=153, make=make)
    assert len(learner.snapshot().status.experts) > 1
    return exported(learner)


@pytest.fixture
def learner(export):
    return restored(export)


@pytest.fixture
def make(case):
    return case[1]


def test_predicting_changes_nothing(learner, make):
    x = make(range(6), 20, seed=8)[0]
    before = copy.deepcopy(exported(learner))
    first = answers(learner.snapshot(), x)
    assert all(answers(learner.snapshot(), x) == first for _ in range(3))
    assert same_state(before, exported(learner))


def test_an_answer_does_not_depend_on_its_batch(learner, make):
    x = make(range(4), 8, seed=8)[0]
    snapshot = learner.snapshot()
    together = snapshot.predict(x)
    alone = [snapshot.predict(x[row : row + 1]) for row in range(8)]
    assert [each.labels[0] for each in alone] == together.labels
    assert np.allclose([each.confidences[0] for each in alone], together.confidences, atol=1e-3)


def test_earlier_snapshots_change_no_answer_of_a_later_one(export, make):
    asked = restored(export)
    unasked = restored(export)
    x, labels = make([0, 1, 0, 5, 1, 0], 6, seed=4)
    queries = make(range(6), 9, seed=8)[0]
    for row in range(6):
        for learner in (asked, unasked):
            teach(learner, x[row : row + 1], labels[row : row + 1])
        asked.snapshot().predict(queries)
    for inputs in (x, queries):
        assert answers(asked.snapshot(), inputs) == answers(unasked.snapshot(), inputs)


def test_a_seed_fixes_the_model_and_saving_on_the_way_changes_nothing(case, learner, make):
    twin = small_learner(case[0], warmup=32, minibatch=16)
    teach_tasks(twin, [[0, 1], [2, 3]], rows=153, make=make)
    tree, tensors = vars(exported(learner)).values()
    tensors = safetensors.torch.load(safetensors.torch.save(tensors))
    learner = restored(Packed(json.loads(json.dumps(tree, allow_nan=False)), tensors))
    for each in (learner, twin):
        teach(each, *make([1, 4], 70, seed=5))
    assert same_state(exported(learner), exported(twin))


def test_snapshots_and_exports_outlive_later_learning(learner, make):
    x = make(range(4), 20, seed=8)[0]
    snapshot = learner.snapshot()
    export = exported(learner)
    before = answers(restored(export).snapshot(), x)
    copied = copy.deepcopy(export)
    teach(learner, *make([0, 5], 70, seed=6))
    learner.forget(1)
    assert answers(snapshot, x) == before != answers(learner.snapshot(), x)
    assert same_state(export, copied)


def test_probabilities_are_ordered_and_sum_to_one(learner, make):
    prediction = learner.snapshot().predict(make(range(6), 30, seed=8)[0], top_k=99)
    assert prediction.top_probabilities.shape == (30, 4)
    assert prediction.top_probabilities.dtype == prediction.novelty.dtype == np.float32
    assert np.allclose(prediction.top_probabilities.sum(1), 1, atol=1e-4)
    assert (np.diff(prediction.top_probabilities) <= 0).all()
    assert ((prediction.novelty >= 0) & (prediction.novelty <= 1)).all()


@pytest.mark.parametrize("name", PRESETS)
def test_inputs_are_not_aliased(name):
    learner = small_learner(name)
    x, labels = clusters([0, 1], 7)
    teach(learner, x, labels)
    before = copy.deepcopy(exported(learner))
    x[:] = 0
    assert same_state(before, exported(learner))


@pytest.mark.parametrize(
    "mode", [torch.no_grad, torch.inference_mode, partial(torch.autocast, "cpu")]
)
def test_a_callers_torch_mode_changes_nothing(mode):
    def answers_and_state(mode):
        with mode():
            learner = small_learner(selection="mir")
            teach_tasks(learner, [[0, 1], [2, 3, 4]], rows=150)
            learner = reloaded(learner)
            learner.forget(2)
            learner.rename(0, 1)
            answered = answers(learner.snapshot(), clusters(range(5), 20)[0])
        teach(learner, *clusters([3, 4], 200))
        return answered, exported(learner)

    answered, state = answers_and_state(mode)
    expected, expected_state = answers_and_state(nullcontext)
    assert answered == expected
    assert same_state(state, expected_state)


@pytest.mark.parametrize("name", PRESETS)
def test_it_answers_from_the_first_sample_on(name):
    learner = small_learner(name)
    x, _ = clusters([0], 40)
    with pytest.raises(NotReady):
        learner.snapshot().predict(x)
    for row in range(40):
        teach(learner, x[row : row + 1], ["only"])
        prediction = learner.snapshot().predict(100 * x[:2])
        assert prediction.labels == ["only", "only"]
        assert np.isfinite(prediction.novelty).all()


@pytest.mark.parametrize("name", ["default", "paper"])
def test_batch_size_does_not_change_what_is_learned(name):
    x, labels = clusters([0, 1], 200, spread=2)
    later, later_labels = clusters([2, 3], 200, spread=2)
    queries = clusters(range(4), 400, seed=3, spread=2)[0]
    outcomes = []
    for batch in (1, 7, 400):
        learner = small_learner(name)
        teach(learner, np.concatenate([x, later]), labels + later_labels, batch)
        outcomes.append(np.array(learner.snapshot().predict(queries).labels))
    assert all(np.mean(outcome == outcomes[0]) >= 0.995 for outcome in outcomes)


@pytest.mark.parametrize("name", ["default", "paper"])
def test_memory_and_experts_stay_bounded_under_random_labels(name):
    learner = small_learner(
        name, max_experts=3, memory_size=500 if name == "default" else 0, step_size=32
    )
    rng = np.random.default_rng(0)
    sizes = []
    for _ in range(4):
        teach(learner, rng.normal(size=(1500, 12)), rng.integers(3, size=1500), batch=500)
        sizes.append(stored_bytes(learner))
    assert len(learner.snapshot().status.experts) <= 3
    assert sizes[-1] < 1.5 * sizes[1]
