"""The linear selector against the textbook: its sums, and its ELBO as a Gaussian density."""

import math

import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.distributions import MultivariateNormal

from sedem_stream.learner import preset
from sedem_stream.learner.expert import Activations
from sedem_stream.learner.selectors.centres import Centres
from sedem_stream.learner.selectors.covariance import PANEL, PooledCovariance, whiten
from sedem_stream.learner.selectors.linear import LinearSelector
from sedem_stream.learner.selectors.sums import Sums
from tests.learner.teaching import CPU

BATCHES = st.lists(st.integers(1, 20), min_size=2, max_size=8)


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@settings(derandomize=True, deadline=None, max_examples=30)
@given(BATCHES)
def test_sums_hold_the_exact_mean_and_scatter_however_rows_are_batched(sizes):
    rows = 5 + normal(sum(sizes), 6)
    sums, centres = Sums.blank(6, CPU), Centres.blank(6, CPU)
    for batch in rows.split(sizes):
        sums.add(batch, now=0)
        centres = centres.including(batch, torch.zeros(len(batch), dtype=torch.int64))
    sums.fold(None, size=6)
    centred = rows - rows.mean(0)
    close = {"atol": 1e-3, "rtol": 1e-3}
    torch.testing.assert_close(sums.mean.float(), rows.mean(0), **close)
    torch.testing.assert_close(sums.sketch.T @ sums.sketch, centred.T @ centred, **close)
    torch.testing.assert_close(centres.means[0], rows.mean(0), **close)
    torch.testing.assert_close(centres.spreads[0], rows.var(0).sum(), **close)


def test_a_mean_still_moves_after_a_billion_samples():
    sums = Sums(torch.ones(2, dtype=torch.float64), torch.zeros(0, 2), count=10**9)
    sums.add(torch.full((1, 2), 2.0), now=0)
    assert sums.count == 10**9 + 1
    assert (sums.mean > 1).all()


def test_whitening_undoes_the_pooled_covariance_across_panels():
    width = PANEL + 20
    rows = normal(20_000, width) @ (torch.eye(width) + 0.02 * normal(width, width, seed=1))
    covariance = PooledCovariance.blank(width, CPU)
    for batch in rows.split(3000):
        covariance.add(batch)
    whitened = whiten(rows, covariance.factor(ridge=0))
    torch.testing.assert_close(whitened.T.cov(), torch.eye(width), atol=0.02, rtol=0)


def test_the_elbo_is_the_decoders_exact_log_density():
    width, selector = 10, LinearSelector.blank(10, preset(latents=3), CPU)
    components = torch.arange(32) % 2
    stretch = torch.ones(2, width).index_fill(1, torch.tensor([0]), 4.0)
    stretch[1] = stretch[1].flip(0)
    for seed in range(21):
        rows = normal(32, width, seed=seed) * stretch[components] + 3 * components[:, None]
        selector.observe(rows, whiten(rows, selector.scorer.factor), components)

    decoders, queries = selector.scorer, 2 * normal(50, width, seed=99)
    elbos = decoders.score(Activations(queries), roster=None).elbos
    for component in (0, 1):
        block = decoders.blocks[0]
        loadings = block.loadings[block.owners == component]
        assert len(loadings) > 0
        precision = torch.eye(width) - loadings.T @ loadings
        covariance = decoders.factor @ precision.inverse() @ decoders.factor.T
        mean = selector.sums[component].mean.float()
        density = MultivariateNormal(mean, (covariance + covariance.T) / 2).log_prob(queries)
        constant = decoders.factor.diagonal().log().sum() + width / 2 * math.log(2 * math.pi)
        expected = density + constant + decoders.centres.errors[component] / 2
        torch.testing.assert_close(elbos[:, component], expected, atol=1e-3, rtol=1e-3)
