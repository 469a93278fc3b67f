"""Tensors stay on the model's device and arrays on the host, which a CPU alone would not show."""

import numpy as np
import pytest
import torch

from sedem_stream.features.stems import filters, images
from tests.learner.fake_accelerator import pretend_accelerator
from tests.learner.teaching import CPU, answers, pictures, small_learner, table, teach, teach_tasks


def test_the_pretend_accelerator_refuses_to_mix():
    with pretend_accelerator() as device:
        remote = torch.ones(2, device=device)
        for local in (torch.ones(2), np.ones(2)):
            with pytest.raises((AssertionError, RuntimeError)):
                remote + local


@pytest.mark.parametrize(
    ("name", "make", "settings"),
    [
        ("default", table, {"memory_size": 200}),
        ("default", table, {"prior": "recent"}),
        ("default", pictures, {"selection": "mir", "memory_size": 200}),
        ("paper", pictures, {"step_size": 50, "final_passes": 1}),
    ],
)
def test_a_model_learns_drifts_and_forgets_on_an_accelerator_as_on_the_cpu(
    name, make, settings, monkeypatch
):
    # Only a CPU works in chunks, and some BLAS builds round by a product's size.
    monkeypatch.setattr(filters, "CPU_CHUNK_VALUES", 2**40)
    monkeypatch.setattr(images, "padded_size", lambda rows: rows)

    def outcomes_on(device):
        learner = small_learner(name, device, warmup=32, **settings)
        events = teach_tasks(learner, [[0, 1], [2, 3]], rows=203, make=make)
        x, drawn = make([0, 1, 4], 300, seed=5)
        drifted = {0: 1, 1: 0, 4: 2}
        events += teach(learner, x, [drifted[cluster] for cluster in drawn])
        learner.forget(3)
        snapshot = learner.snapshot()
        x = make(range(5), 20, seed=9)[0]
        return events, answers(snapshot, x), snapshot.explain(x).head_only, snapshot.status.experts

    with pretend_accelerator() as device:
        on_accelerator = outcomes_on(device)
    assert on_accelerator == outcomes_on(CPU)
