"""Labels: how they are named, how few samples they need, how they are edited, and their caps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.errors import InvalidInput, LimitExceeded, NotFound, NotReady
from tests.learner.teaching import (
    accuracy,
    clusters,
    exported,
    mixture_of,
    reloaded,
    same_state,
    small_learner,
    teach,
    teach_tasks,
)


def counts(learner):
    return learner.snapshot().status.labels


def test_labels_come_back_as_first_given_also_after_a_restart():
    learner = small_learner()
    given = [10, 11, 3, "cat", "7", "007", "1000000", "naïve"]
    teach_tasks(learner, [[label] for label in given], rows=10)
    teach(learner, clusters(["7"], 5)[0], [7] * 5)
    learner = reloaded(learner)
    assert list(counts(learner)) == given
    assert counts(learner)["7"] == 15
    assert accuracy(learner, *clusters(given, 80, seed=99)) > 0.95


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        ([0], "2 rows but 1 labels"),
        ([0, 1.5], "row 1 is a float"),
        ([0, None], "row 1 is a NoneType"),
        (["", "a"], "row 0 is empty"),
        ([0, 2**70], "64 bits"),
        (["a", "b" * 300], "300 characters"),
        ("ab", "a sequence"),
    ],
)
def test_bad_labels_are_refused_by_cause(labels, cause):
    with pytest.raises(InvalidInput, match=cause):
        small_learner().accept(np.zeros((2, 3)), labels)


def test_twenty_classes_added_one_by_one_are_all_still_known():
    learner = small_learner()
    teach_tasks(learner, [[label] for label in range(20)], rows=60)
    assert accuracy(learner, *clusters([0], 50, seed=99)) > 0.95
    assert accuracy(learner, *clusters(range(20), 400, seed=99)) > 0.95


def test_a_label_is_predicted_as_soon_as_its_first_samples_are_acknowledged():
    learner = small_learner()
    teach(learner, *clusters(range(4), 640))
    teach(learner, *clusters(["rare"], 3))
    assert accuracy(learner, *clusters(["rare"], 50, seed=9)) > 0.9
    assert accuracy(learner, *clusters(range(4), 200, seed=9)) > 0.98


@pytest.mark.parametrize("rows", [10, 200], ids=["during warm-up", "after it"])
def test_a_forgotten_label_is_gone_at_once_and_can_be_learned_again(rows):
    learner = small_learner()
    teach_tasks(learner, [["a"], ["b", "c"], ["d", "a"]], rows=rows)
    learner.forget("a")
    teach(learner, *clusters(["b", "c", "d"], 100, seed=4))
    x, labels = clusters(["a"], 50, seed=9)
    assert "a" not in {*counts(learner), *learner.snapshot().predict(x, top_k=9).top_labels[0]}
    assert accuracy(learner, *clusters(["b", "c", "d"], 90, seed=9)) > 0.95
    teach(learner, *clusters(["a"], 40, seed=5))
    assert counts(learner)["a"] == 40
    assert accuracy(learner, x, labels) > 0.95


def test_forgetting_erases_the_labels_samples_and_its_empty_expert():
    learner = small_learner()
    teach_tasks(learner, [["a"], ["b"], ["a"]], rows=320)
    learner.forget("a")
    mixture = mixture_of(learner)
    buffer = mixture.trainer.buffer
    assert [expert.labels for expert in learner.snapshot().status.experts] == [["b"]]
    assert set(mixture.store.samples.components) == mixture.selector.sums.keys() == {1}
    assert len(buffer) < buffer.capacity
    learner.forget("b")
    with pytest.raises(NotReady):
        learner.snapshot().predict(clusters(["a"], 1)[0])


def test_labels_can_be_renamed_and_merged():
    learner = small_learner()
    teach_tasks(learner, [["kitten", "dgo"], ["cat", "fox"]], rows=150)
    learner.rename("dgo", "dog")
    learner.rename("kitten", "cat")
    assert counts(learner) == {"dog": 75, "cat": 150, "fox": 75}
    x, drawn = clusters(["kitten", "cat", "dgo"], 90, seed=9)
    assert accuracy(learner, x, ["dog" if name == "dgo" else "cat" for name in drawn]) > 0.98


def test_a_refused_change_leaves_the_model_as_it_was():
    learner = small_learner(max_labels=2)
    teach(learner, *clusters(["a", "b"], 40))
    before = exported(learner)
    with pytest.raises(LimitExceeded, match="'c' of row 1 is past the limit of 2 labels"):
        learner.accept(np.zeros((2, 12)), ["a", "c"])
    with pytest.raises(NotFound, match="'c'"):
        learner.forget("c")
    with pytest.raises(InvalidInput, match="empty"):
        learner.rename("a", "")
    assert same_state(before, exported(learner))


@pytest.mark.parametrize("cap", [1, 2, 4])
def test_at_the_expert_cap_experts_merge_and_every_label_stays(cap):
    learner = small_learner(max_experts=cap)
    events = teach_tasks(learner, [[label, label + 1] for label in range(0, 16, 2)], rows=128)
    assert len(learner.snapshot().status.experts) == cap
    assert sum(event.kind == "merge" for event in events) == (8 - cap if cap > 1 else 0)
    assert accuracy(learner, *clusters(range(16), 320, seed=99)) > 0.95


MODELS = st.sampled_from(
    [{}, {"name": "paper"}, {"memory_size": 1}, {"memory_size": 40, "prior": "recent"}]
)
LABEL = st.integers(0, 4)
CHANGES = st.one_of(
    st.tuples(st.just("learn"), st.lists(LABEL, min_size=1, max_size=3), st.integers(1, 120)),
    st.tuples(st.just("forget"), LABEL),
    st.tuples(st.just("rename"), LABEL, LABEL),
    st.tuples(st.just("restart")),
)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(MODELS, st.lists(CHANGES, min_size=6, max_size=14))
def test_any_history_leaves_true_counts_and_finite_answers(model, changes):
    learner = small_learner(**model, max_experts=2, buffer_capacity=32, first_expert_samples=40)
    expected = {}
    for seed, change in enumerate(changes):
        match change:
            case ("learn", names, rows):
                x, labels = clusters(names, rows, seed)
                teach(learner, x, labels)
                for label in labels:
                    expected[label] = expected.get(label, 0) + 1
            case ("forget", label) if label in expected:
                learner.forget(label)
                del expected[label]
            case ("rename", label, new) if label in expected:
                learner.rename(label, new)
                expected[new] = expected.pop(label) + expected.get(new, 0)
            case ("restart",):
                learner = reloaded(learner)
        assert counts(learner) == expected
        if expected:
            prediction = learner.snapshot().predict(clusters(range(5), 5)[0], top_k=9)
            assert set(prediction.top_labels[0]) == expected.keys()
            assert np.isfinite(prediction.top_probabilities).all()
