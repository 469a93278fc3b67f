"""How often the host would wait for a GPU, and which work has the fixed shapes of a CUDA graph."""

import numpy as np
import pytest
import torch

from sedem_stream.device import to_device, to_host, to_host_later
from sedem_stream.learner.pipeline import Pipeline
from sedem_stream.learner.selectors.covariance import PooledCovariance
from sedem_stream.learner.training.optimizer import Adam
from tests.learner.fake_accelerator import pretend_accelerator, stream
from tests.learner.teaching import (
    embeddings,
    mixture_of,
    pictures,
    pipeline_of,
    reloaded,
    small_learner,
    table,
    teach,
)

WAITING = {
    "cpu": lambda x: x.cpu(),
    "item": lambda x: x[0, 0].item(),
    "bool": lambda x: bool(x.any()),
    "tolist": lambda x: x.tolist(),
    "nonzero": lambda x: x.nonzero(),
    "unique": lambda x: x.unique(),
    "equal": lambda x: x.equal(x),
    "mask": lambda x: x[x > 0],
    "host index": lambda x: x[torch.tensor([0, 1])],
    "plain upload": lambda x: torch.ones(2).to(x.device),
    "cholesky": torch.linalg.cholesky,
    "eigh": torch.linalg.eigh,
}


@pytest.mark.parametrize("call", WAITING.values(), ids=WAITING)
def test_the_pretend_accelerator_counts_what_waits_on_cuda(call):
    with pretend_accelerator() as device:
        x = to_device(torch.eye(2), device) * 2
        assert not stream.waits
        call(x)
    assert len(stream.waits) == 1


def test_one_wait_brings_all_that_was_asked_for_before_it():
    with pretend_accelerator() as device:
        x = to_device(np.arange(2), device)
        first = to_host_later(x)
        second = to_host_later(x + 1)
        assert (first().tolist(), second().tolist(), len(stream.waits)) == ([0, 1], [1, 2], 1)
        earlier = to_host_later(x)
        _ = to_host(x)
        later = to_host_later(x)
        assert (earlier().tolist(), len(stream.waits)) == ([0, 1], 2)
        assert (later().tolist(), len(stream.waits)) == ([0, 1], 3)


def record_calls(monkeypatch, owner, method):
    """Record the waits and the operations of each call from now on, in the returned list."""
    calls = []
    plain = getattr(owner, method)

    def recorded(*args, **kwargs):
        waits = len(stream.waits)
        operations = len(stream.operations)
        result = plain(*args, **kwargs)
        calls.append((len(stream.waits) - waits, tuple(stream.operations[operations:])))
        return result

    monkeypatch.setattr(owner, method, recorded)
    return calls


@pytest.mark.parametrize("labels", [10, 100])
@pytest.mark.parametrize("make", [pictures, embeddings, table])
def test_a_step_waits_three_times_at_most(make, labels, monkeypatch):
    learner = small_learner(warmup=32, longest_step=32, max_experts=4)
    teach(learner, *make(range(labels), 640), batch=640)
    x, y = make(range(labels), 192, seed=1)
    with pretend_accelerator() as device:
        learner = reloaded(learner, device)
        teach(learner, x[:32], y[:32])  # Constants are uploaded once.
        pipeline = pipeline_of(learner)
        pipeline.mixture.selector.refactor_at = 750
        pipeline.mixture.signal_at = 10**6
        # Some sketches are then updated in every step.
        monkeypatch.setattr("sedem_stream.learner.selectors.schedule.MAX_TOTAL_PENDING_ROWS", 16)
        steps = record_calls(monkeypatch, Pipeline, "_step")
        factorings = record_calls(monkeypatch, PooledCovariance, "factor")
        for start in range(32, 192, 32):
            before = len(stream.waits)
            done = len(factorings)
            teach(learner, x[start : start + 32], y[start : start + 32], batch=16)
            periodic = sum(waits for waits, _ in factorings[done:])
            assert 1 < len(stream.waits) - before - periodic <= 3, stream.waits[before:]
    assert len(steps) == 5
    assert [waits for waits, _ in factorings] == [1]


@pytest.mark.parametrize("make", [embeddings, table])
def test_gradient_updates_repeat_the_same_operations_and_never_wait(make, monkeypatch):
    learner = small_learner(warmup=32, longest_step=128, buffer_capacity=128)
    teach(learner, *make(range(3), 64))
    with pretend_accelerator() as device:
        learner = reloaded(learner, device)
        teach(learner, *make(range(3), 32, seed=1))
        updates = record_calls(monkeypatch, Adam, "descend")
        teach(learner, *make(range(3), 250, seed=2), batch=37)
    assert len(updates) > 5
    assert not any(waits for waits, _ in updates)
    # One for short steps, and one for long ones.
    assert len(set(updates)) <= 2


def test_the_image_stem_has_one_shape_for_each_power_of_two_and_never_waits(monkeypatch):
    learner = small_learner(warmup=32)
    x = pictures(range(3), 16)[0]
    teach(learner, *pictures(range(3), 32))
    expected = learner.snapshot().encode(learner.snapshot().accept(x)).features
    with pretend_accelerator() as device:
        learner = reloaded(learner, device)
        snapshot = learner.snapshot()
        (field,) = pipeline_of(learner).batcher.encoder.fields.values()
        calls = record_calls(monkeypatch, type(field.stem.stem), "__call__")
        for rows in (9, 13, 16):
            features = snapshot.encode(snapshot.accept(x[:rows])).features
            torch.testing.assert_close(features.cpu(), expected[:rows], atol=1e-3, rtol=0)
    assert len(calls) == 3
    assert [waits for waits, _ in set(calls)] == [0]


def remote_tensors(value, seen):
    """Find the tensors on the accelerator that can be reached from `value`, by their ids."""
    if id(value) in seen or isinstance(value, type | np.ndarray):
        return {}
    seen.add(id(value))
    if isinstance(value, torch.Tensor):
        return {} if value.is_cpu else {id(value): value}
    parts = value if isinstance(value, list | tuple) else getattr(value, "__dict__", {}).values()
    found = {}
    for part in value.values() if isinstance(value, dict) else parts:
        found |= remote_tensors(part, seen)
    return found


@pytest.mark.parametrize("make", [embeddings, table])
def test_what_a_reader_shares_with_the_learner_is_complete_before_either_reads_it(make):
    """The two work on different streams of a GPU, which nothing orders after a snapshot's event."""
    learner = small_learner(warmup=32, tree_rounds=0)
    x, _ = make(range(3), 8, seed=1)
    teach(learner, *make(range(3), 128))
    with pretend_accelerator() as device:
        learner = reloaded(learner, device)
        snapshot = learner.snapshot()
        shared = pipeline_of(learner)._fit
        first = len(stream.operations)
        snapshot.prepare()
        assert stream.record_event().query() and stream.waits[-1] == "synchronize"
        # The kernel's matrix is made and factored on the device.
        square = [func for func, *shapes in stream.operations[first:] if (128, 128) in shapes]
        assert {"exp_", "linalg_cholesky_ex"} <= {func.overloadpacket.__name__ for func in square}

        before = remote_tensors([shared, mixture_of(learner)], set())
        first = len(stream.operations)
        snapshot.predict(x)
        assert remote_tensors([shared, mixture_of(learner)], set()).keys() == before.keys()
        assert any((8, 128) in shapes for _, *shapes in stream.operations[first:])
