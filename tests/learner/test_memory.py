"""The memory of samples: what it keeps, its caps, and what edits and restarts do to it."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.features.stems.scaling import numbers_in
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner import preset
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.samples.selection import in_memory
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.store.format.codec import Packed
from tests.learner.teaching import (
    accuracy,
    answers,
    clusters,
    correct,
    embeddings,
    exported,
    learned_once,
    pipeline_of,
    probabilities,
    reloaded,
    same_state,
    samples_of,
    small_learner,
    table,
    teach,
)

KINDS = pytest.mark.parametrize("make", [table, embeddings])


def remembered(labels, capacity):
    """Return the positions in the stream of the samples that the memory selects."""
    count = len(labels)
    queries = Queries(
        torch.zeros(count, 1), np.zeros((count, 0, 2)), np.arange(count), Wording.blank(count)
    )
    samples = Samples.of(Rows(np.array(labels)), queries, 0)
    return np.flatnonzero(in_memory(samples, preset(memory_size=capacity)))


@settings(derandomize=True, deadline=None)
@given(
    runs=st.lists(st.tuples(st.integers(0, 5), st.integers(1, 150)), min_size=1, max_size=8),
    capacity=st.integers(12, 200),
)
def test_any_stream_fills_the_memory_and_leaves_every_label_in_it(runs, capacity):
    labels = np.repeat(*zip(*runs, strict=True))
    serials = remembered(labels, capacity)
    assert len(serials) == min(len(labels), capacity)
    assert set(labels[serials]) == set(labels)


def test_the_memory_keeps_the_latest_samples_and_an_even_draw_of_the_rest():
    serials = remembered([0] * 20_000, capacity=640)
    assert set(range(19_950, 20_000)) <= set(serials)
    assert np.histogram(serials, 4, (0, 20_000))[0].min() > 100


@KINDS
def test_a_rare_label_keeps_its_samples_while_common_ones_flood_the_memory(make):
    learner = small_learner(memory_size=128)
    teach(learner, *make(["rare"], 20))
    teach(learner, *make(["common", "usual"], 1200), batch=400)
    samples = samples_of(learner)
    rare, *common = np.bincount(samples.labels[in_memory(samples, learner.settings)])
    assert rare == 20
    assert min(common) > 40
    assert learner.snapshot().status.memory_samples == rare + sum(common) == 128


def test_the_cap_in_bytes_holds_and_status_counts_them_truly():
    learner = small_learner(memory_mib=1)
    teach(learner, *clusters(["a", "b"], 800, width=512), batch=400)
    samples = samples_of(learner)
    memory = samples[np.flatnonzero(in_memory(samples, learner.settings))]
    held = sum(each.nbytes for each in vars(memory).values())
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
    """Return the first six values of each input and of its features, which would reveal it."""
    pipeline = pipeline_of(learner)
    batch = learner.snapshot().accept(x)
    inputs = pipeline.batcher.schema.read(batch, learner.settings)
    features = pipeline.batcher.encoder(inputs)
    (cells,) = inputs.values()
    return torch.cat([numbers_in(cells)[:, :6].float(), features[:, :6]])


def holds(packed, runs):
    """Say whether a row of any stored tensor begins with one of `runs`."""
    for tensor in map(numbers_in, packed.tensors.values()):
        if tensor.is_floating_point() and tensor.ndim in (1, 2) and tensor.shape[-1] >= 6:
            starts = torch.atleast_2d(tensor)[:, None, :6].float()
            if ((starts - runs).abs().amax(2) < 1e-4).any():
                return True
    return False


@learned_once
def settled_learner(make, **overrides):
    """Make a learner whose stem and scales are fixed, so that features no longer change."""
    learner = small_learner(**overrides)
    teach(learner, *make(["a", "b"], 416), batch=416)
    return learner


@KINDS
@pytest.mark.parametrize("rows", [7, 60, 300], ids=["waiting", "few", "many"])
def test_nothing_stored_holds_a_sample_of_a_forgotten_label(make, rows):
    learner = settled_learner(make, prior="recent")
    x, labels = make(["secret"], rows, seed=1)
    teach(learner, x, labels)
    runs = traces(learner, x)
    assert holds(exported(learner), runs)
    learner.forget("secret")
    assert not holds(exported(learner), runs)
    with learner.snapshot().state() as state:
        assert not holds(Packed.of(state), runs)
    assert accuracy(learner, *make(["a", "b"], 50, seed=9)) > 0.95


def test_samples_held_back_under_a_drift_warning_are_forgotten_or_merged_with_their_label():
    learner = settled_learner(embeddings, longest_step=32)
    x = embeddings(["new"], 24, seed=1)[0]
    label = next(iter(learner.snapshot().status.labels))
    pipeline_of(learner).drift.open_window(0)
    teach(learner, x, [label] * 24)
    teach(learner, *embeddings(["c"], 24, seed=2))
    runs = traces(learner, x)
    twin = reloaded(learner)
    assert np.count_nonzero(samples_of(learner).components == NONE) == 24
    assert holds(exported(learner), runs)
    learner.forget(label)
    assert not holds(exported(learner), runs)
    twin.rename(label, "c")
    assert len(samples_of(twin)) > 416
    assert NONE not in samples_of(twin).components


@KINDS
@pytest.mark.parametrize("new", ["renamed", "c"], ids=["rename", "merge"])
def test_kept_samples_follow_their_label(make, new):
    learner = settled_learner(make)
    odd = make(["a"], 1, seed=1)[0]
    correct(learner, odd, ["b"])
    teach(learner, *make(["a", "b", "c"], 300, seed=2))
    kept = learner.snapshot().status.memory_samples
    learner.rename("b", new)
    assert learner.snapshot().status.memory_samples >= kept
    # It lies among the samples of "a", so only the memory can give it another label.
    assert learner.snapshot().predict(odd).labels == [new]


@KINDS
@pytest.mark.parametrize("rows", [4, 24], ids=["waiting", "learned"])
def test_an_edit_reaches_a_sample_wherever_it_is(make, rows):
    learner = settled_learner(make, prior="recent")
    x, labels = make(["a", "b"], rows, seed=1)
    learner.learn(learner.accept(x, labels), list(map(str, range(rows))))
    other = "b" if labels[2] == "a" else "a"
    learner.amend(["2"], [labels[2]], [other], None)
    assert learner.snapshot().predict(x[2:3]).labels == [other]

    runs = traces(learner, x[3:4])
    assert holds(exported(learner), runs)
    learner.amend(["3"], [labels[3]], None, None)
    assert not holds(exported(learner), runs)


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


@cache
def outcome_of_batches(make, prior, bounds):
    """Teach 330 samples, cut at `bounds`. Return the kept features, and some probabilities."""
    x, labels = make(range(3), 330)
    learner = small_learner(memory_size=100, prior=prior)
    for start, end in pairwise([0, *bounds, 330]):
        teach(learner, x[start:end], labels[start:end], batch=330)
    queries, _ = make(range(6), 30, seed=9)
    return samples_of(learner).features, probabilities(learner, queries, 0)


@settings(derandomize=True, deadline=None, max_examples=5)
@given(
    make=st.sampled_from([table, embeddings]),
    prior=st.sampled_from(["observed", "recent"]),
    cuts=st.sets(st.integers(1, 329), min_size=1, max_size=12),
)
def test_where_a_stream_is_cut_changes_neither_what_is_kept_nor_the_answers(make, prior, cuts):
    whole = outcome_of_batches(make, prior, ())
    cut = outcome_of_batches(make, prior, tuple(sorted(cuts)))
    torch.testing.assert_close(whole, cut, atol=0.01, rtol=0)
