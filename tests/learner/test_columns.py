"""On tables, the trees learn which columns matter, in whatever order the rows come."""

import numpy as np
import pytest

from tests.learner.teaching import (
    accuracy,
    as_rows,
    clusters,
    pipeline_of,
    small_learner,
    teach,
)

ROWS = 3000


def xor_table(rows, seed):
    """Make an XOR table, whose labels have the same mean, so that no linear model fits it."""
    x = np.random.default_rng(seed).normal(size=(rows, 2))
    return as_rows(x), (x[:, 0] * x[:, 1] > 0).astype(int).tolist()


def noise(rng, index):
    return {f"noise {column}": value for column, value in enumerate(rng.normal(size=12))}


def running_number(rng, index):
    return {"id": index, "time": 1.7e9 + 60 * index}


def many_categories(rng, index):
    return {"customer": f"c{rng.integers(2000)}"}


def xor_accuracy(junk=lambda rng, index: {}, *, is_sorted=False, **settings):
    rng = np.random.default_rng(1)
    rows, labels = xor_table(ROWS + 500, seed=0)
    rows = [row | junk(rng, index) for index, row in enumerate(rows)]
    order = np.argsort(labels[:ROWS], stable=True) if is_sorted else range(ROWS)
    learner = small_learner(**{"tree_rounds": 100} | settings)
    teach(learner, [rows[at] for at in order], [labels[at] for at in order], batch=1000)
    return accuracy(learner, rows[ROWS:], labels[ROWS:])


@pytest.fixture(scope="module")
def clean():
    clean = xor_accuracy()
    assert clean > 0.95
    return clean


@pytest.mark.parametrize("junk", [noise, running_number, many_categories])
def test_junk_columns_do_little_harm(clean, junk):
    assert xor_accuracy(junk) > clean - 0.05


def test_it_is_the_trees_that_overcome_junk(clean):
    assert xor_accuracy(noise, tree_rounds=0) < clean - 0.1


def test_a_table_sorted_by_label_is_learned_nearly_as_well(clean):
    assert xor_accuracy(is_sorted=True, memory_size=1000) > clean - 0.05


def test_a_label_that_comes_late_and_briefly_is_answered():
    learner = small_learner()
    late = clusters([5], 200, seed=2, spread=2)
    teach(learner, *clusters(range(5), 2500, spread=2), batch=1000)
    teach(learner, *clusters([5], 128, seed=1, spread=2))
    assert accuracy(learner, *late) > 0.6


def test_a_sharp_threshold_is_found_among_other_columns():
    x = np.random.default_rng(0).normal(size=(2000, 10))
    rows = as_rows(x)
    labels = ((x[:, 3] > 0.2) & (x[:, 7] < 1)).tolist()
    learner = small_learner(tree_rounds=100)
    teach(learner, rows[:1500], labels[:1500], batch=500)
    assert accuracy(learner, rows[1500:], labels[1500:]) > 0.98


@pytest.mark.parametrize(
    ("columns", "settings", "features"),
    [
        (3, {}, 256),
        (40, {}, 640),
        (100, {}, 1024),
        (3, {"memory_size": 0}, 1024),
        (3, {"fourier_features": 2000}, 2000),
    ],
)
def test_the_stem_is_as_wide_as_the_columns_need(columns, settings, features):
    learner = small_learner(**{"fourier_features": 0} | settings)
    teach(learner, *clusters(range(2), 4, width=columns))
    assert pipeline_of(learner).batcher.encoder.shape == (features,)


def test_a_running_number_in_a_file_sorted_by_label_is_ignored():
    rows, labels = xor_table(1300, seed=0)
    order = [*np.argsort(labels[:1000], stable=True), *range(1000, 1300)]
    rows = [rows[at] | {"line": line} for line, at in enumerate(order)]
    learner = small_learner(tree_rounds=100)
    labels = [labels[at] for at in order]
    teach(learner, rows[:1000], labels[:1000], batch=1000)
    assert accuracy(learner, rows[1000:], labels[1000:]) > 0.88


def test_a_running_number_is_read_if_it_is_all_there_is():
    learner = small_learner()
    teach(learner, [{"n": n} for n in range(400)], [n // 200 for n in range(400)], batch=400)
    assert accuracy(learner, [{"n": 50}, {"n": 350}], [0, 1]) == 1
