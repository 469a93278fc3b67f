"""Holding a label of very few samples to its share of the answers.

Its mean is mostly noise, so a mistyped label would win a large part of the class that its sample
came from. It therefore gets an intercept, as in a logistic regression: one at which it takes no
more of the other labels' samples than its prior allows. A truly new class needs none.
"""

import numpy as np
from scipy.special import expit, logsumexp

from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.combiner import Combiner
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.selectors import Learned
from sedem_stream.learner.sources.router import Router
from sedem_stream.learner.sources.trees import LEAST_LABEL_SAMPLES

# A label is scarce if it has too few samples for trees, and under this share of the usual count.
SCARCE_SHARE = 1 / 4
# Beyond their priors, scarce labels may take this share of the others' samples between them. It is
# a few of the samples that are tried, so that one oddity among those cannot silence a new class.
SPARE_SHARE = 0.0015
MOST_TRIED = 2048
MOST_TRIED_TIMES_LABELS = 1 << 18
LOWEST_INTERCEPT_NATS = -256.0
BISECTIONS = 14


def are_scarce(counts: Ids) -> Mask:
    """Judge each label by its count, beside that of the label that a random sample has."""
    usual = np.square(counts, dtype=float).sum() / max(counts.sum(), 1)
    return (counts < LEAST_LABEL_SAMPLES) & (counts <= SCARCE_SHARE * usual)


def fit_intercepts(
    router: Router, combiner: Combiner, log_prior: Floats, is_scarce: Mask, samples: Samples
) -> Floats:
    """Find an intercept for each known label. It is zero unless a scarce one takes too much."""
    intercepts = np.zeros(len(is_scarce), np.float32)
    gaussians = router.scorer.gaussians
    if not (gaussians and is_scarce.any()):
        return intercepts
    is_other = np.isin(samples.labels, router.table.known[~is_scarce])
    rows = np.flatnonzero(is_other & (samples.components != NONE) & ~samples.is_approximate)
    if not len(rows):
        return intercepts
    most = min(MOST_TRIED, MOST_TRIED_TIMES_LABELS // len(is_scarce))
    tried = samples[rows[:: -(-len(rows) // most)].copy()]

    scores = router.score(Activations(tried.features))
    learned = Learned(tried.components, tried.ordinals, np.ones(len(tried), np.int64))
    logits = combiner(router.route(None, gaussians.left_out(scores, learned)).scores) + log_prior
    log_odds = logits[:, is_scarce] - logsumexp(logits[:, ~is_scarce], 1, keepdims=True)
    allowed = np.exp(log_prior[is_scarce]) + SPARE_SHARE / is_scarce.sum()
    intercepts[is_scarce] = _highest_within(log_odds, allowed)
    return intercepts


def _highest_within(log_odds: Floats, allowed: Floats) -> Floats:
    """Lower each column's log odds until its mean probability is what is allowed."""
    low, high = np.full(len(allowed), LOWEST_INTERCEPT_NATS), np.zeros(len(allowed))
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        is_too_high = expit(log_odds + middle).mean(0) > allowed
        low, high = np.where(is_too_high, low, middle), np.where(is_too_high, middle, high)
    return high
