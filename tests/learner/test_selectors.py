"""The linear selector against the textbook: its sums, and its ELBO as a Gaussian density."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import MultivariateNormal

from sedem_stream.learner import preset
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.selectors import Membership, schedule
from sedem_stream.learner.selectors.centres import Centres
from sedem_stream.learner.selectors.covariance import PANEL_ROWS, PooledCovariance, whiten
from sedem_stream.learner.selectors.linear import LinearSelector
from sedem_stream.learner.selectors.sketch import update_sketches
from sedem_stream.learner.selectors.sums import RunningSums, accumulate
from tests.learner.teaching import CPU

BATCHES = st.lists(st.integers(1, 20), min_size=2, max_size=8)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def observe(selector, rows, components):
    selector.observe(rows, whiten(rows, selector.scorer.factor), components)


def add_to(sums, rows, components=None, factor=None):
    groups = Groups.by(np.zeros(len(rows), int) if components is None else components)
    means = torch.stack([each.mean for each in sums]).float()
    accumulate(sums, groups, rows, whiten(rows, factor), whiten(means, factor))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(BATCHES)
def test_sums_hold_the_exact_mean_and_scatter_however_rows_are_batched(sizes):
    rows = 5 + normal(sum(sizes), 6)
    sums = RunningSums.blank(6, CPU)
    centres = Centres.blank(6, CPU)
    for batch in rows.split(sizes):
        add_to([sums], batch)
        centres = centres.with_samples(batch, np.zeros(len(batch), int))
    update_sketches([sums], None, size=6)
    centred = rows - rows.mean(0)
    close = {"atol": 1e-3, "rtol": 1e-3}
    torch.testing.assert_close(sums.mean.float(), rows.mean(0), **close)
    torch.testing.assert_close(sums.sketch.T @ sums.sketch, centred.T @ centred, **close)
    torch.testing.assert_close(centres.means[0], rows.mean(0), **close)


@pytest.mark.parametrize("batch", [1, 7, 200])
def test_a_spread_estimates_the_trace_of_the_covariance(batch):
    rows = 5 + normal(200, 300)
    centres = Centres.blank(300, CPU)
    for part in rows.split(batch):
        components = np.zeros(len(part), int)
        centres = centres.with_samples(part, components)
        squared_residuals = centres.squared_residuals(part, components).numpy()
        centres = centres.with_residuals(squared_residuals, components)
    assert centres.spreads[0] == pytest.approx(float(rows.var(0).sum()), rel=0.01)


def test_a_sketch_of_many_rows_keeps_their_principal_directions():
    rows = normal(600, 100) * 0.8 ** torch.arange(100).flip(0)
    sums = RunningSums.blank(100, CPU)
    for batch in rows.split(200):
        add_to([sums], batch)
        (directions,) = update_sketches([sums], None, size=16)
    exact = torch.linalg.svdvals(rows - rows.mean(0))
    assert directions.singular_values[0, :8] == pytest.approx(exact[:8].numpy(), rel=0.01)


def test_components_that_are_sketched_together_come_out_as_they_do_alone():
    components = np.random.default_rng(0).permutation(np.arange(5).repeat([30, 3, 30, 1, 9]))
    rows = normal(len(components), 12).cumsum(1)
    factor = normal(12, 12).tril() + 4 * torch.eye(12)
    together = [RunningSums.blank(12, CPU) for _ in range(5)]
    groups = Groups.by(components)
    add_to(together, rows, components, factor)
    found = {}
    for batch in update_sketches(together, factor, size=24):
        found.update(zip(batch.indices, batch.singular_values, strict=True))
    for component, own in groups:
        alone = RunningSums.blank(12, CPU)
        add_to([alone], rows[own])
        alone.whitened = []
        (directions,) = update_sketches([alone], factor, size=24)
        assert found[component] == pytest.approx(directions.singular_values[0], abs=0.02)
        torch.testing.assert_close(vars(together[component]), vars(alone), atol=0.01, rtol=0)


def test_pending_residuals_are_kept_in_whitened_form_too():
    selector = LinearSelector.blank(10, None, preset(), CPU)
    for seed in range(15):
        observe(selector, 3 + normal(32, 10, seed=seed).cumsum(1), np.arange(32) % (2 + seed // 3))
    queues = [sums for sums in selector.sums.values() if sums.pending]
    assert max(len(sums.pending) for sums in queues) > 1
    for sums in queues:
        expected = whiten(torch.cat(sums.pending), selector.scorer.factor)
        torch.testing.assert_close(torch.cat(sums.whitened), expected, atol=1e-3, rtol=0)


def test_provisional_samples_score_as_learned_ones_do(monkeypatch):
    selector = LinearSelector.blank(10, None, preset(latents=3), CPU)
    components = np.arange(32) % 3
    for seed in range(6):
        rows = normal(32, 10, seed=seed).cumsum(1)
        observe(selector, rows, components)
    scorer = selector.scorer
    rows = 1 + normal(32, 10)
    queries = Activations(normal(20, 10))
    selector.refactor_at = 10**6
    monkeypatch.setattr(schedule, "due_sketches", lambda sums, seen: [])
    observe(selector, rows, components + 1)
    learned = selector.scorer
    provisional = scorer.with_provisional_samples(rows, components + 1)
    first, second = (each.score(queries, table=None) for each in (learned, provisional))
    assert first.elbos.shape == (20, 4)
    np.testing.assert_allclose(first.elbos, second.elbos, atol=1e-3)


def test_a_large_new_component_enters_the_covariance_each_time_it_doubles():
    selector = LinearSelector.blank(10, None, preset(), CPU)

    def refactors_on(component, spread):
        rows = spread * normal(32, 10, seed=selector.covariance.count)
        before = selector.scorer.factor
        observe(selector, rows, np.full(32, component))
        return selector.scorer.factor is not before

    while not (refactors_on(0, spread=1) and selector.covariance.count > 1500):
        pass
    narrow = selector.scorer.factor.diagonal()
    counts = [count for count in range(32, 321, 32) if refactors_on(1, spread=10)]
    assert counts == [128, 256]
    assert (selector.scorer.factor.diagonal() > 2 * narrow).all()


def test_a_mean_still_moves_after_a_billion_samples():
    sums = RunningSums(torch.ones(2, dtype=torch.float64), torch.zeros(0, 2), count=10**9)
    add_to([sums], torch.full((1, 2), 2.0))
    assert sums.count == 10**9 + 1
    assert (sums.mean > 1).all()


def test_whitening_undoes_the_pooled_covariance_across_panels():
    width = PANEL_ROWS + 20
    rows = normal(20_000, width) @ (torch.eye(width) + 0.02 * normal(width, width, seed=1))
    covariance = PooledCovariance.blank(width, CPU)
    for batch in rows.split(3000):
        covariance.add(batch)
    whitened = whiten(rows, covariance.factor(ridge=0))
    torch.testing.assert_close(whitened.T.cov(), torch.eye(width), atol=0.02, rtol=0)


def test_the_elbo_is_the_decoders_exact_log_density():
    width = 10
    selector = LinearSelector.blank(10, None, preset(latents=3), CPU)
    selector.noise_margin = 0
    components = np.arange(32) % 2
    stretch = torch.ones(2, width).index_fill(1, torch.tensor([0]), 4.0)
    stretch[1] = stretch[1].flip(0)
    for seed in range(21):
        rows = (
            normal(32, width, seed=seed) * stretch[components]
            + 3 * torch.tensor(components)[:, None]
        )
        observe(selector, rows, components)

    scorer = selector.scorer
    queries = 2 * normal(50, width, seed=99)
    elbos = scorer.score(Activations(queries), table=None).elbos
    for component in (0, 1):
        loadings = scorer.loadings_of(component).matrix
        assert len(loadings) > 0
        precision = torch.eye(width) - loadings.T @ loadings
        covariance = scorer.factor @ precision.inverse() @ scorer.factor.T
        mean = selector.sums[component].mean.float()
        density = MultivariateNormal(mean, (covariance + covariance.T) / 2).log_prob(queries)
        constant = scorer.factor.diagonal().log().sum() + width / 2 * math.log(2 * math.pi)
        expected = density + constant + scorer.centres.mean_errors[component] / 2
        np.testing.assert_allclose(elbos[:, component], expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("copies", [1, 3])
def test_a_sample_that_is_left_out_is_told_apart_no_better_than_a_new_one(copies):
    """In many dimensions, a selector knows its own samples even though their labels are random."""
    selector = LinearSelector.blank(100, None, preset(), CPU)
    components = np.arange(256) % 2
    rows = normal(256, 100)
    for _ in range(copies):
        selector.refactor_at = 0
        observe(selector, rows, components)
    scores = selector.scorer.score(Activations(rows), table=None)
    learned = Membership(components, np.zeros(256, int), np.full(256, copies))
    assert np.mean(scores.elbos.argmax(1) == components) > 0.7
    left_out = selector.scorer.leave_one_out_elbos(scores, learned)
    assert np.mean(left_out.argmax(1) == components) == pytest.approx(0.5, abs=0.1)
