"""The memory of samples: what it keeps, its caps, and what edits and restarts do to it."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.features.stems.scaling import numbers_in
from sedem_stream.learner.groups import unnamed
from sedem_stream.learner.memory.samples import Memory
from sedem_stream.store.format.codec import Packed
from tests.learner.teaching import (
    accuracy,
    answers,
    clusters,
    embeddings,
    exported,
    mixture_of,
    pipeline_of,
    probabilities,
    reloaded,
    same_state,
    small_learner,
    table,
    teach,
)

KINDS = pytest.mark.parametrize("make", [table, embeddings])


def memories(components, capacity, step=32, mistakes=(), seed=0):
    """The memory after each step. A sample's code is its place in the stream."""
    components, places = np.array(components), np.arange(len(components))
    keys = np.random.default_rng(seed).random(len(places), np.float32)
    memory = Memory.of(torch.zeros(0, 1), places[:0], unnamed(0))
    for rows in np.split(places, range(step, len(places), step)):
        new = Memory.of(
            torch.from_numpy(rows[:, None]).float(), components[rows], unnamed(len(rows))
        )
        new = replace(new, random_keys=keys[rows], is_mistake=np.isin(rows, mistakes))
        yield (memory := memory.including(new, capacity))


def places_in(memory):
    return memory.codes[:, 0].long().numpy()


@settings(derandomize=True, deadline=None)
@given(
    runs=st.lists(st.tuples(st.integers(0, 5), st.integers(1, 150)), min_size=1, max_size=8),
    capacity=st.integers(1, 200),
    step=st.integers(1, 80),
    mistake_every=st.integers(1, 30),
)
def test_any_stream_leaves_it_nearly_full_in_order_and_true(runs, capacity, step, mistake_every):
    components = np.repeat(*zip(*runs, strict=True))
    mistakes = range(0, len(components), mistake_every)
    for steps, memory in enumerate(memories(components, capacity, step, mistakes), 1):
        places, seen = places_in(memory), components[: steps * step]
        assert min(len(seen), 0.95 * capacity) <= len(memory) <= capacity
        assert (np.diff(places) > 0).all()
        assert (memory.components == components[places]).all()
        assert (memory.is_mistake == (places % mistake_every == 0)).all()
        if capacity >= 12:
            assert set(memory.components) == set(seen)


def test_it_keeps_the_latest_samples_the_latest_mistakes_and_an_even_draw_of_the_rest():
    mistakes = range(5, 20_000, 500)
    *_, memory = memories([0] * 20_000, capacity=640, mistakes=mistakes)
    places = places_in(memory)
    assert {*mistakes, *range(19_980, 20_000)} <= set(places)
    assert np.histogram(places[memory.is_typical], 4, (0, 20_000))[0].min() > 100
    # Replay must not take what was kept for being hard as a fair draw.
    assert memory.is_typical[memory.is_mistake].mean() < 0.25


@KINDS
def test_a_rare_label_keeps_its_samples_while_common_ones_flood_the_memory(make):
    learner = small_learner(memory_size=128)
    teach(learner, *make(["rare"], 20))
    teach(learner, *make(["common", "usual"], 1200), batch=400)
    rare, *common = np.bincount(mixture_of(learner).memory.components)
    assert rare == 20
    assert min(common) > 40
    assert 120 <= learner.snapshot().status.memory_samples == rare + sum(common) <= 128


def test_the_cap_in_bytes_holds_and_status_counts_them_truly():
    learner = small_learner(memory_mib=1)
    teach(learner, *clusters(["a", "b"], 800, width=512), batch=400)
    held = sum(each.nbytes for each in vars(mixture_of(learner).memory).values())
    assert 0.95 * 2**20 < learner.snapshot().status.memory_bytes == held <= 2**20


@KINDS
def test_with_a_size_of_zero_it_learns_and_publishes_no_sample(make):
    def publishes_samples(memory_size):
        learner = small_learner(memory_size=memory_size)
        teach(learner, *make(["a", "b", "c"], 210))
        assert accuracy(learner, *make(["a", "b", "c"], 60, seed=9)) > 0.95
        status = learner.snapshot().status
        assert bool(status.memory_samples) == bool(status.memory_bytes) == bool(memory_size)
        with learner.snapshot().state() as state:
            return holds(Packed.of(state), traces(learner, make(["a", "b", "c"], 210)[0]))

    assert publishes_samples(500)
    assert not publishes_samples(0)


def traces(learner, x):
    """Runs of values that would give a sample away: from its input, its features or its code."""
    pipeline, batch = pipeline_of(learner), learner.snapshot().accept(x)
    inputs = pipeline.batcher.schema.read(batch, learner.settings)
    features, (cells,) = pipeline.batcher.encoder(inputs), inputs.values()
    codes = pipeline.mixture.coding.codes(features)
    return torch.cat([numbers_in(cells)[:, :6].float(), features[:, :6], codes[:, :6]])


def holds(packed, runs):
    for tensor in map(numbers_in, packed.tensors.values()):
        if tensor.is_floating_point() and tensor.ndim in (1, 2) and tensor.shape[-1] >= 6:
            starts = torch.atleast_2d(tensor)[:, None, :6].float()
            if ((starts - runs).abs().amax(2) < 1e-4).any():
                return True
    return False


def settled_learner(make, **overrides):
    """Its stem and its columns' scales are fixed, so a sample's features no longer change."""
    learner = small_learner(**overrides)
    teach(learner, *make(["a", "b"], 416), batch=416)
    return learner


@KINDS
@pytest.mark.parametrize("rows", [7, 60, 300], ids=["waiting", "young", "probed"])
def test_nothing_stored_holds_a_sample_of_a_forgotten_label(make, rows):
    learner, (x, labels) = settled_learner(make, prior="recent"), make(["secret"], rows, seed=1)
    teach(learner, x, labels)
    runs = traces(learner, x)
    assert holds(exported(learner), runs)
    learner.forget("secret")
    assert not holds(exported(learner), runs)
    with learner.snapshot().state() as state:
        assert not holds(Packed.of(state), runs)
    assert accuracy(learner, *make(["a", "b"], 50, seed=9)) > 0.95


def test_samples_that_wait_for_a_verdict_of_drift_are_forgotten_or_merged_with_their_label():
    learner, x = settled_learner(embeddings, longest_step=32), embeddings(["new"], 24, seed=1)[0]
    label = next(iter(learner.snapshot().status.labels))
    pipeline_of(learner).drift.open_window(0)
    teach(learner, x, [label] * 24)
    teach(learner, *embeddings(["c"], 24, seed=2))
    runs, twin, before = traces(learner, x), reloaded(learner), len(mixture_of(learner).memory)
    assert holds(exported(learner), runs)
    learner.forget(label)
    assert not holds(exported(learner), runs)
    twin.rename(label, "c")
    assert len(mixture_of(twin).memory) == before + 24


@KINDS
@pytest.mark.parametrize("new", ["renamed", "c"], ids=["rename", "merge"])
def test_kept_samples_follow_their_label(make, new):
    learner, odd = settled_learner(make), make(["a"], 1, seed=1)[0]
    teach(learner, odd, ["b"])
    teach(learner, *make(["a", "b", "c"], 300, seed=2))
    kept = learner.snapshot().status.memory_samples
    learner.rename("b", new)
    assert learner.snapshot().status.memory_samples >= kept
    # It lies among the samples of "a", so only the memory can give it another label.
    assert learner.snapshot().predict(odd).labels == [new]


@pytest.mark.parametrize(
    ("make", "prior"), [(table, "observed"), (table, "recent"), (embeddings, "equal")]
)
def test_restarts_change_no_later_answer(make, prior):
    learner, restarted = (small_learner(memory_size=100, prior=prior) for _ in range(2))
    queries = make(range(6), 20, seed=9)[0]
    for seed, task in enumerate([[0, 1], [0, 1], [2, 3], [0, 3], [4]]):
        for each in (learner, restarted):
            teach(each, *make(task, 75, seed))
        restarted = reloaded(restarted)
        assert answers(restarted.snapshot(), queries) == answers(learner.snapshot(), queries)
    assert same_state(exported(learner), exported(restarted))


@settings(derandomize=True, deadline=None, max_examples=8)
@given(
    make=st.sampled_from([table, embeddings]),
    prior=st.sampled_from(["observed", "recent"]),
    cuts=st.sets(st.integers(1, 329), min_size=1, max_size=12),
)
def test_where_a_stream_is_cut_changes_neither_what_is_kept_nor_the_answers(make, prior, cuts):
    x, labels = make(range(3), 330)
    queries, outcomes = make(range(6), 30, seed=9)[0], []
    for bounds in ([0, 330], [0, *sorted(cuts), 330]):
        learner = small_learner(memory_size=100, prior=prior)
        for start, end in pairwise(bounds):
            teach(learner, x[start:end], labels[start:end], batch=330)
        outcomes.append((mixture_of(learner).memory.codes, probabilities(learner, queries, 0)))
    torch.testing.assert_close(*outcomes, atol=0.01, rtol=0)
