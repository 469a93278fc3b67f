"""The learner on CUDA, against the same learner on the CPU. Skipped without a GPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from sedem_stream.learner import PRESETS
from sedem_stream.learner.selectors.covariance import PANEL_ROWS, PooledCovariance
from tests.learner.teaching import (
    CPU,
    accuracy,
    clusters,
    mixture_of,
    pictures,
    reloaded,
    small_learner,
    table,
    teach,
    teach_tasks,
)

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

CUDA = torch.device("cuda", 0)
TASKS = [[0, 1], [2, 3]]


def agreement(first, second, x):
    return np.mean(np.equal(*(each.snapshot().predict(x).labels for each in (first, second))))


@pytest.mark.parametrize("make", [clusters, pictures])
def test_the_gpu_learns_what_the_cpu_does(make):
    cpu = small_learner()
    gpu = small_learner(device=CUDA)
    assert teach_tasks(cpu, TASKS, make=make) == teach_tasks(gpu, TASKS, make=make)
    assert agreement(cpu, gpu, make(range(4), 200, seed=9)[0]) > 0.98
    assert gpu.snapshot().status.device == "cuda:0"
    assert all(weight.is_cuda for weight in mixture_of(gpu).table.newest.weights.values())


@pytest.mark.parametrize("name", PRESETS)
@pytest.mark.parametrize(("source", "target"), [(CUDA, CPU), (CPU, CUDA)], ids=["off", "onto"])
def test_a_model_moves_between_devices_and_goes_on_learning(name, source, target):
    learner = small_learner(name, source)
    teach_tasks(learner, TASKS, rows=203, make=pictures)
    moved = reloaded(learner, target)
    assert agreement(learner, moved, pictures(range(4), 200, seed=9)[0]) > 0.95
    teach(moved, *pictures([4], 70))
    moved.forget(0)
    assert set(moved.snapshot().predict(pictures([4], 1)[0], top_k=9).top_labels[0]) == {1, 2, 3, 4}


def test_the_gpu_factors_a_scatter_of_which_one_triangle_is_kept():
    rows = torch.randn(2000, 2 * PANEL_ROWS, generator=torch.Generator().manual_seed(0))
    factors = []
    for device in (CPU, CUDA):
        covariance = PooledCovariance.blank(2 * PANEL_ROWS, device)
        covariance.add(rows.to(device))
        factors.append(covariance.factor(ridge=0.03).cpu())
    torch.testing.assert_close(*factors, atol=1e-3, rtol=0)


def test_tables_and_drift_run_on_the_gpu():
    def rows(seed, swap=False):
        cells, labels = table([0, 1], 600, seed)
        return cells, [label ^ swap for label in labels]

    learner = small_learner(device=CUDA)
    teach(learner, *rows(0))
    teach(learner, *rows(1, swap=True))
    assert accuracy(learner, *rows(2, swap=True)) > 0.95


def test_a_snapshot_answers_while_the_gpu_learns():
    learner = small_learner(device=CUDA)
    x, labels = clusters([0, 1], 50, seed=9)
    teach(learner, *clusters([0, 1], 200))
    snapshot = learner.snapshot()
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(teach_tasks, learner, [[2, 3], [4, 5]], 2000)
        assert all(snapshot.predict(x).labels == labels for _ in range(50))
        assert len(learning.result()) == 2
