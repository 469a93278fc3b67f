"""Each part of SEDEM, the published method, is present and does its job."""

import numpy as np
import pytest
import torch

from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.selectors.neural import elbo
from tests.learner.teaching import (
    accuracy,
    centre,
    clusters,
    embeddings,
    mixture_of,
    small_learner,
    table,
    teach,
    teach_tasks,
)

TASKS = [[0, 1], [2, 3], [4, 5]]
BOTH_PRESETS = pytest.mark.parametrize("name", ["default", "paper"])


def copy_weights(expert):
    return {name: weight.clone() for name, weight in expert.weights.items()}


def test_an_expert_is_born_at_each_boundary_and_no_task_is_forgotten():
    learner = small_learner()
    events = teach_tasks(learner, TASKS)
    experts = learner.snapshot().status.experts
    assert [(event.kind, event.at) for event in events] == [("expansion", 256), ("expansion", 512)]
    assert [sorted(expert.labels) for expert in experts] == TASKS
    assert [expert.frozen for expert in experts] == [True, True, False]
    assert accuracy(learner, *clusters(range(6), 300, seed=9)) > 0.98


@pytest.mark.parametrize(
    ("name", "make"), [("default", table), ("default", embeddings), ("paper", clusters)]
)
def test_gradients_change_the_newest_expert_alone(name, make):
    learner = small_learner(name, max_experts=3, expert_patience=200)
    teach_tasks(learner, TASKS, make=make)
    before = [copy_weights(expert) for expert in mixture_of(learner).table.experts]
    teach(learner, *make(range(6), 128, seed=7))
    *frozen, newest = mixture_of(learner).table.experts

    assert len(frozen) == 2
    for expert, weights in zip(frozen, before, strict=False):
        assert all(expert.weights[key].equal(weights[key]) for key in weights)
        assert all(newest.parents[expert.id][key].equal(weights[key]) for key in expert.extractor)
    assert not any(newest.weights[key].equal(before[-1][key]) for key in newest.weights)


@BOTH_PRESETS
def test_the_mask_is_trained_and_feeds_parents_features_to_the_head(name):
    learner = small_learner(name, max_experts=3)
    teach_tasks(learner, TASKS)
    expert = mixture_of(learner).table.newest
    start = torch.tensor([0, 0, learner.settings.mask_head_start])
    assert (expert.weights["knowledge_mask"] != start).all()

    features = mixture_of(learner).trainer.buffer[:8].features
    silenced = {parent: torch.zeros(8, expert.network.width) for parent in expert.parents}
    with_parents = expert.logits(Activations(features))
    assert not torch.allclose(with_parents, expert.logits(Activations(features, silenced)))


@pytest.mark.parametrize(
    ("selection", "least", "most"), [("novelty", 0.85, 1), ("published", 1, 1), ("oldest", 0, 0)]
)
def test_eviction_keeps_the_samples_that_frozen_experts_find_novel(selection, least, most):
    learner = small_learner(selection=selection)
    teach_tasks(learner, [["old", "older"], ["new", "newer"], ["old", "older"]])
    mixture = mixture_of(learner)
    novel = mixture.table.owners[mixture.trainer.buffer.components] == mixture.table.newest.id
    assert len(novel) == learner.settings.buffer_capacity
    assert least <= novel.mean() <= most


@pytest.mark.parametrize(
    "selection", ["novelty", "published", "oldest", "reservoir", "mir", "cope"]
)
def test_every_policy_keeps_the_buffer_true_to_its_samples(selection):
    learner = small_learner(selection=selection)
    teach_tasks(learner, [[0, 1], [0, 2, 3]])
    mixture = mixture_of(learner)
    buffer = mixture.trainer.buffer
    router = mixture.router
    assert len(buffer) == len(set(buffer.cache_rows)) == buffer.capacity
    assert (router.score(buffer[:]).elbos.argmax(1) == buffer.components).all()
    fresh = mixture.table.newest.inherited_features(Activations(buffer[:].features))
    torch.testing.assert_close(buffer[:].extracted, fresh)


def test_cope_balances_classes_and_a_reservoir_mirrors_the_stream():
    def share_of_rare(selection):
        learner = small_learner(selection=selection)
        teach(learner, *clusters(["rare"] + ["common"] * 7, 960))
        counts = np.bincount(mixture_of(learner).trainer.buffer.components)
        return counts.min() / counts.sum()

    assert share_of_rare("cope") == 0.5
    assert 0.04 < share_of_rare("reservoir") < 0.25


def teach_at(learner, shift):
    """Teach two labels, shifted along one column. The other columns tell them apart."""
    x, labels = clusters(["a", "b"], 640, seed=shift)
    x -= [centre(label) for label in labels]
    x[:, :10] += [[1] if label == "a" else [-1] for label in labels]
    x[:, 10] += 1.5 * shift
    teach(learner, x, labels)
    return learner.snapshot().status


# A head that has just gained a label may favour it, and so differ on half of two labels' samples.
@pytest.mark.parametrize(("beta", "experts"), [(0.7, 2), (0.0, 3)])
def test_the_diversity_test_refuses_a_redundant_expert_unless_beta_is_low(beta, experts):
    learner = small_learner(diversity_threshold=beta, learning_rate=0.003)
    teach_at(learner, 0)
    second = teach_at(learner, 1)
    assert len(second.experts) == 2
    assert second.expansion_signal < 0.5
    third = teach_at(learner, 2)
    assert third.drifts["new_look"] == 4
    assert len(third.experts) == experts


def test_under_the_published_rule_a_larger_beta_gives_fewer_experts():
    def experts(beta):
        learner = small_learner("paper", diversity_threshold=beta, learning_rate=0.01)
        teach_tasks(learner, [range(first, first + 3) for first in range(4)], rows=300)
        return len(learner.snapshot().status.experts)

    assert experts(0.0) > experts(0.95)


@pytest.mark.parametrize(("name", "memory_size"), [("default", 500), ("default", 0), ("paper", 0)])
def test_the_answering_expert_is_the_one_with_the_highest_elbo(name, memory_size):
    learner = small_learner(name, memory_size=memory_size)
    teach_tasks(learner, TASKS)
    x = clusters(range(6), 200, seed=5, spread=2.5)[0]
    prediction = learner.snapshot().predict(x)
    explanation = learner.snapshot().explain(x)
    best = explanation.expert_elbos.argmax(1)
    assert len(set(best)) > 1
    assert prediction.experts.tolist() == [explanation.expert_ids[index] for index in best]
    routed = [explanation.answers[index][row] for row, index in enumerate(best)]
    # Only the memory can overrule it.
    assert (prediction.labels == routed) == (not memory_size)


def test_the_head_learns_on_its_own():
    learner = small_learner(learning_rate=0.003)
    teach(learner, *clusters(range(4), 640))
    x, labels = clusters(range(4), 200, seed=3)
    assert np.mean(np.equal(learner.snapshot().explain(x).head_only, labels)) > 0.95


def test_the_published_selector_climbs_the_elbo_and_sends_no_gradient_into_its_expert():
    def trained(latents):
        learner = small_learner("paper", latents=latents, minibatch=10, first_expert_samples=9999)
        teach(learner, *clusters([0, 1], 70))
        return learner

    # With the minibatch all new samples, only the selector's gradient could tell these apart.
    first, second = (mixture_of(trained(latents)).table.newest.weights for latents in (2, 8))
    assert all(first[key].equal(second[key]) for key in first)

    learner = trained(8)
    early = mixture_of(learner).selector.scorer.by_expert[0]
    teach(learner, *clusters([0, 1], 1500, seed=1))
    mixture = mixture_of(learner)
    extracted = mixture.table.newest.own_features(mixture.trainer.buffer[:])
    assert (
        elbo(mixture.selector.scorer.by_expert[0], extracted).mean() > elbo(early, extracted).mean()
    )
