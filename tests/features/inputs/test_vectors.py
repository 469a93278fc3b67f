import numpy as np
import pytest

from sedem_stream.errors import InvalidInput, LimitExceeded
from tests.learner.teaching import accuracy, clusters, small_learner, teach


def with_value(value):
    x = np.zeros((3, 12))
    x[2, 5] = value
    return x


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        (with_value(np.nan), "row 2 holds NaN"),
        (with_value(-np.inf), "row 2 holds -inf"),
        (np.zeros((3, 13)), "width 12, not of width 13"),
        (np.zeros((3, 11)), "width 12, not of width 11"),
        (np.zeros((0, 12)), "empty"),
        (np.zeros(3), r"shape is \[3\]"),
        (np.zeros((3, 12), complex), "dtype complex128"),
        ([[1], [1, 2], [3]], "rectangular"),
        (np.zeros((3, 8, 8)), "takes vectors of width 12, not images"),
        ([{"a": 1}] * 3, "not table rows"),
    ],
)
def test_a_bad_batch_is_refused_by_cause(x, cause):
    learner = small_learner()
    teach(learner, *clusters([0, 1], 4))
    with pytest.raises(InvalidInput, match=cause):
        learner.accept(x, [0, 0, 0])
    with pytest.raises(InvalidInput, match=cause):
        learner.snapshot().predict(x)


def test_a_vector_past_the_limit_is_refused():
    with pytest.raises(LimitExceeded, match="width 5000; the limit is 4096"):
        small_learner().accept(np.zeros((1, 5000)), [0])


@pytest.mark.parametrize("width", [12, 160])
@pytest.mark.parametrize("row", [0, 300], ids=["first", "later"])
@pytest.mark.parametrize("value", [1e20, 1e-30])
def test_one_extreme_row_is_contained(width, row, value):
    learner, (x, labels) = small_learner(), clusters(range(4), 500, width=width)
    x[row] = value
    # The stem is fitted again and again on the first rows, if they come one by one.
    alone = learner.settings.warmup if row == 0 else 0
    teach(learner, x[:alone], labels[:alone], batch=1)
    teach(learner, x[alone:], labels[alone:], batch=50)
    assert accuracy(learner, *clusters(range(4), 200, seed=1, width=width)) > 0.98
    assert np.isfinite(learner.snapshot().predict(x[row : row + 1]).confidences).all()


def test_unscaled_features_leave_confidences_between_0_and_1():
    learner, (x, labels) = small_learner(), clusters(range(4), 900, spread=3)
    teach(learner, 1e5 + 1e3 * x[:700], labels[:700])
    confidences = learner.snapshot().predict(1e5 + 1e3 * x[700:]).confidences
    assert np.mean((confidences > 0.05) & (confidences < 0.95)) > 0.3
    assert accuracy(learner, 1e5 + 1e3 * x[700:], labels[700:]) > 0.6


@pytest.mark.parametrize(("width", "step"), [(4, 0.01), (160, 1)], ids=["rescaled", "as it is"])
def test_a_column_that_starts_to_vary_late_gets_used(width, step):
    learner, rng = small_learner(), np.random.default_rng(0)
    x, labels = rng.normal(size=(2200, width)), rng.integers(2, size=2200)
    x[:500, 0], x[500:, 0] = 7, 7 + step * (2 * labels[500:] - 1)
    teach(learner, x[:2000], labels[:2000], batch=500)
    assert accuracy(learner, x[2000:], labels[2000:]) > 0.9


def test_identical_samples_do_not_break_the_covariance():
    learner, x = small_learner(), np.tile(np.eye(3), (200, 1))
    teach(learner, x, [0, 1, 2] * 200)
    assert learner.snapshot().predict(np.eye(3)).labels == [0, 1, 2]
