"""How likely each label is before a query is seen."""

import numpy as np
import pytest

from sedem_stream.errors import InvalidInput
from sedem_stream.learner.inference.priors import Census
from tests.learner.teaching import (
    as_rows,
    clusters,
    embeddings,
    probabilities,
    small_learner,
    table,
    teach,
)


def fraud(rows, seed, shift):
    """Make rows of which one in fifty is fraud, and lies `shift` further along the first column."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    is_fraud = rng.permutation(rows) < rows // 50
    x[:, 0] += shift * is_fraud
    return x, np.where(is_fraud, "fraud", "ok").tolist()


def taught(shift):
    learner = small_learner()
    x, labels = fraud(3000, 0, shift)
    teach(learner, as_rows(x), labels, batch=1000)
    return learner


def test_with_no_signal_a_rare_label_is_as_likely_as_it_is_common():
    learner = taught(shift=0)
    queries = as_rows(fraud(500, 1, shift=0)[0])
    observed = probabilities(learner, queries, "fraud")
    assert observed.mean() == pytest.approx(0.02, abs=0.008)
    assert observed.max() < 0.5
    assert probabilities(learner, queries, "fraud", prior="equal").mean() > 0.3


def test_with_a_signal_a_rare_labels_probability_is_near_the_true_one():
    learner = taught(shift=3)
    x = fraud(2000, 1, shift=3)[0]
    truth = 1 / (1 + 49 * np.exp(4.5 - 3 * x[:, 0]))
    observed = probabilities(learner, as_rows(x), "fraud")
    assert observed.mean() == pytest.approx(0.02, abs=0.008)
    assert np.square(observed - truth).mean() < 0.3 * truth.var()


@pytest.mark.parametrize("settings", [{}, {"memory_size": 0}])
def test_the_observed_prior_multiplies_every_labels_odds_by_its_count(settings):
    learner = small_learner(**settings)
    teach(learner, *clusters([0] * 6 + [1] * 3 + [2], 300, spread=3))
    x = clusters(range(3), 40, seed=1, spread=3)[0]
    equal, observed = (
        np.stack([probabilities(learner, x, label, prior=prior) for label in range(3)], 1)
        for prior in ("equal", "observed")
    )
    odds = equal * [180, 90, 30]
    assert observed == pytest.approx(odds / odds.sum(1, keepdims=True), abs=1e-4)


@pytest.mark.parametrize(
    ("make", "setting", "in_force"),
    [
        (table, "auto", "observed"),
        (clusters, "auto", "auto"),
        (embeddings, "auto", "auto"),
        (table, "equal", "equal"),
        (embeddings, "observed", "observed"),
    ],
)
def test_a_query_that_names_no_prior_gets_the_models(make, setting, in_force):
    learner = small_learner(prior=setting)
    x = make(range(2, 12), 20)[0]
    teach(learner, *make([0, 0, 0, 1], 40))
    assert learner.snapshot().status.prior == in_force
    other = "observed" if in_force == "equal" else "equal"
    for prior in (in_force, other):
        is_same = probabilities(learner, x, 1) == probabilities(learner, x, 1, prior=prior)
        assert is_same.all() == (prior == in_force)


def test_a_wide_input_with_a_rare_label_is_answered_by_the_streams_frequencies():
    rng = np.random.default_rng(0)
    learner = small_learner()
    x = rng.integers(2, size=(1500, 200)).astype(float)
    labels = (rng.random(1500) < 0.04).tolist()
    teach(learner, x[:1200], labels[:1200], batch=400)
    assert np.mean(learner.snapshot().predict(x[1200:]).labels) < 0.01


def test_a_label_that_comes_late_soon_has_the_prior_of_its_rate_since():
    census = Census().including(np.arange(3000) % 3).including(np.full(40, 3))
    auto, observed = (np.exp(census.log_prior(name, np.arange(4))) for name in ("auto", "observed"))
    assert observed[3] < 0.02 < 0.15 < auto[3] < 0.25


def series(rows, stays):
    """Make a series that keeps its last label with probability `stays`, and has weak columns."""
    rng = np.random.default_rng(0)
    labels = (rng.random(rows) > stays).cumsum() % 2
    return rng.normal(size=(rows, 3)) + 0.5 * labels[:, None], labels.tolist()


@pytest.mark.parametrize(("stays", "least_gain"), [(0.95, 0.15), (0.5, -0.08)])
def test_the_recent_prior_gains_on_a_sticky_series_and_costs_little_on_another(stays, least_gain):
    learner = small_learner(prior="recent")
    x, labels = series(1000, stays)
    teach(learner, x[:800], labels[:800], batch=800)
    right = {"recent": 0, "observed": 0}
    for row in range(800, 1000):
        for prior in right:
            (answer,) = learner.snapshot().predict(x[[row]], prior=prior).labels
            right[prior] += answer == labels[row]
        teach(learner, x[[row]], [labels[row]])
    assert (right["recent"] - right["observed"]) / 200 > least_gain


@pytest.mark.parametrize(
    ("prior", "cause"), [("recent", "created with the prior 'recent'"), ("flat", "not 'flat'")]
)
def test_a_prior_that_the_model_lacks_is_refused(prior, cause):
    learner = small_learner()
    x, labels = clusters([0, 1], 10)
    teach(learner, x, labels)
    with pytest.raises(InvalidInput, match=cause):
        learner.snapshot().predict(x, prior=prior)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"prior": "flat"}, "one of auto, equal, observed, recent"),
        ({"prior": "recent", "memory_size": 0}, "needs a memory"),
        ({"prior": "recent", "selector": "neural"}, "needs a memory"),
    ],
)
def test_settings_that_cannot_give_their_prior_are_refused(settings, cause):
    with pytest.raises(InvalidInput, match=cause):
        small_learner(**settings)
