"""The fused path gives the plain path's answers."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.errors import InvalidInput
from sedem_stream.learner import Snapshot
from sedem_stream.learner import snapshot as snapshot_module
from sedem_stream.learner.fused import ensemble, search, shortlist, stems
from sedem_stream.learner.fused.compiler import entry_point
from sedem_stream.learner.fused.model import FusedModel
from sedem_stream.store.format.codec import Packed
from tests.learner.teaching import (
    CPU,
    answers,
    as_rows,
    clusters,
    embeddings,
    mixture_of,
    pictures,
    pipeline_of,
    reloaded,
    small_learner,
    teach,
)

ROWS = 48


def rows(names, count, seed=0):
    """Labels that overlap, with a category, gaps, and now and then a wild number."""
    x, labels = clusters(names, count, seed, spread=2.5)
    x[::37, 0] = 1e30
    x[::5, 1] = np.nan
    signs = [{"sign": "+" if row[2] > 0 else "-" if row[3] > 0 else None} for row in x]
    return [row | sign for row, sign in zip(as_rows(x), signs, strict=True)], labels


def noisy_pictures(names, count, seed=0, channels=3):
    images, labels = pictures(names, count, seed, channels)
    noise = np.random.default_rng(seed).integers(0, 240, images.shape)
    return (images // 16 + noise).astype(np.uint8), labels


MODELS = {
    "table": (rows, {}),
    "full memory": (rows, {"memory_size": 150}),
    "time series": (rows, {"prior": "recent"}),
    "no memory": (rows, {"memory_size": 0, "network": "mlp"}),
    "narrow vectors": (partial(clusters, spread=2.5), {}),
    "embeddings": (partial(embeddings, spread=7), {"max_experts": 2}),
    "recent embeddings": (partial(embeddings, spread=7), {"prior": "recent"}),
    "colour": (noisy_pictures, {}),
    "grey": (partial(noisy_pictures, channels=1), {"memory_size": 150}),
    "pixels": (noisy_pictures, {"stem": "pixels"}),
}


@pytest.fixture
def both(monkeypatch):
    """The answers of the fused path, which it must have given, and of the plain one."""
    calls, answer = [], FusedModel.answer
    monkeypatch.setattr(FusedModel, "answer", lambda *given: calls.append(1) or answer(*given))

    def both(learner, x, **options):
        calls.clear()
        fused = learner.snapshot().predict(x, **options)
        with monkeypatch.context() as patch:
            patch.setattr(snapshot_module, "FUSED_ROWS", 0)
            plain = learner.snapshot().predict(x, **options)
        assert len(calls) == 1
        return fused, plain

    return both


def by_label(prediction):
    return np.take_along_axis(prediction.top_probabilities, np.argsort(prediction.top_labels), 1)


@pytest.mark.parametrize("model", MODELS)
def test_the_two_paths_agree_all_along_a_stream(model, both):
    make, overrides = MODELS[model]
    learner, doubts = small_learner(**overrides), []

    def compare(x, **options):
        fused, plain = both(learner, x, top_k=9, **options)
        # Rounding may swap two neighbours that are equally far, which moves a row a little.
        gaps = np.abs(by_label(fused) - by_label(plain)).max(1)
        assert np.median(gaps) < 1e-3 and gaps.max() < 0.02
        assert np.mean(fused.experts == plain.experts) > 0.95
        np.testing.assert_allclose(fused.novelty, plain.novelty, atol=2e-3)
        doubts.append(1 - plain.confidences.mean())

    queries = make(range(6), ROWS, seed=99)[0]
    stream = ([0], 3), ([0, 1], 20), ([0, 1], 200), ([2, 3], 150), (range(4), 330), ([4], 5)
    for seed, (names, count) in enumerate(stream):
        x, labels = make(names, count, seed)
        teach(learner, x, labels)
        compare(queries)
        compare(x[-ROWS:], prior="equal")
    learner.forget(1)
    compare(queries, prior="observed")
    teach(learner, queries[:9], [2] * 9)
    compare(queries)
    assert max(doubts) > 0.1, "answers this sure would hide a difference"
    assert len(ensemble.answer.signatures) == 1, "a further type would be compiled while serving"


@pytest.mark.parametrize("model", ["table", "time series", "embeddings", "colour"])
def test_a_fused_answer_is_the_same_to_the_bit_alone_among_others_and_restored(model):
    make, overrides = MODELS[model]
    learner, x = small_learner(**overrides), make(range(4), 9, seed=9)[0]
    teach(learner, *make(range(4), 205))
    together, snapshot = learner.snapshot().predict(x).confidences, reloaded(learner).snapshot()
    assert [snapshot.predict(x[at : at + 1]).confidences[0] for at in range(9)] == list(together)


def test_both_stems_read_a_tables_waiting_rows_alike():
    learner = small_learner()
    teach(learner, *rows(range(3), 75))
    batcher = pipeline_of(learner).batcher
    encoder, inputs = batcher.encoder, batcher.waiting.inputs
    np.testing.assert_allclose(stems.encode(encoder, inputs), encoder(inputs), atol=1e-3)
    np.testing.assert_allclose(stems.cells(encoder, inputs), encoder.cells(inputs), atol=1e-3)


def test_a_shortlist_finds_the_answer_and_nearly_its_confidence(both):
    names, learner = range(3 * shortlist.ALL_SCORED), small_learner()
    x, labels = embeddings(names, 3 * len(names), spread=3.5)
    teach(learner, x, labels, batch=512)
    learner.forget(7)
    fused, plain = both(learner, embeddings(names, ROWS, seed=1, spread=3.5)[0], top_k=3)
    assert np.mean(np.equal(fused.labels, plain.labels)) > 0.95
    assert np.abs(fused.confidences - plain.confidences).mean() < 0.03
    assert 0.1 < plain.confidences.mean() < 0.9
    assert len(learner.snapshot().predict(x[:1], top_k=999).top_labels[0]) == len(names) - 1


def test_a_young_model_answers_the_same_under_a_callers_autocast():
    learners, x = (small_learner(), small_learner()), embeddings(range(4), 9, seed=9)[0]
    for learner in learners:
        teach(learner, *embeddings(range(4), 50, spread=7))
    with torch.autocast("cpu"):
        cast = answers(learners[0].snapshot(), x)
    assert cast == answers(learners[1].snapshot(), x)


def test_a_copy_of_a_snapshot_reads_its_own_tensors():
    learner, x = small_learner(), clusters(range(4), 9, seed=9)[0]
    teach(learner, *clusters(range(4), 256, spread=2.5))
    before, twin = answers(learner.snapshot(), x), copy.deepcopy(learner.snapshot())
    for tensor in mixture_of(learner).table.newest.weights.values():
        tensor.zero_()
    assert answers(twin, x) == before


@pytest.mark.parametrize("model", ["time series", "embeddings", "colour"])
def test_a_model_with_a_short_tensor_never_reaches_the_kernels_unnoticed(model):
    """Each is refused, or unused. A kernel that read past one would change the answers."""
    make, overrides = MODELS[model]
    learner, x = small_learner(**overrides), make(range(4), 3, seed=9)[0]
    teach(learner, *make(range(4), 205))
    with learner.snapshot().state() as state:
        packed, refused = Packed.of(state), 0
    expected = learner.snapshot().predict(x).confidences.tolist()
    for name, tensor in packed.tensors.items():
        if tensor.ndim and "novelties" not in name:
            cut = Packed(packed.tree, packed.tensors | {name: tensor[..., :-1]})
            try:
                answered = Snapshot.from_state(cut.unpack(), CPU).predict(x)
            except (ValueError, IndexError, RuntimeError, InvalidInput):
                refused += 1
            else:
                assert answered.confidences.tolist() == expected, name
    assert refused > 15


@entry_point
def possibly_nearest(points, query, count):
    return search.possibly_nearest(points, query, count)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(1, 300), st.integers(1, 200), st.floats(-5, 1), st.floats(-6, 6))
def test_rounding_passes_over_none_of_the_nearest(count, width, log_spread, log_scale):
    rng = np.random.default_rng(count * width)
    cloud = rng.normal(size=width) + 10**log_spread * rng.standard_t(2, (count + 1, width))
    points, (query,) = np.split(np.float32(10**log_scale * cloud), [count])
    found = possibly_nearest(search.quantize(points, width), query, 5)
    assert set(np.linalg.norm(points - query, axis=1).argsort()[:5]) <= set(found)
