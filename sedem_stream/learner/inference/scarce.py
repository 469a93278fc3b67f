"""Holding a label of very few samples to its share of the answers.

Such a label's mean is mostly noise, so a mistyped label would win a large part of the class that
its sample came from. It therefore gets a negative intercept, at which it takes no more of the other
labels' samples than its prior allows. A truly new class takes none, and needs no intercept.
"""

import math

import numpy as np
from scipy.special import expit, logsumexp

from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.combiner import Combiner
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.selectors import Membership
from sedem_stream.learner.sources.router import Router
from sedem_stream.learner.sources.trees import LEAST_LABEL_SAMPLES

# A label is scarce if it has too few samples for trees, and under this share of the usual count.
SCARCE_SHARE = 1 / 4
# Beyond their priors, scarce labels may take this share of the others' samples between them. That
# is a few of the tested samples, so that one outlier among those cannot silence a new class.
SPARE_SHARE = 0.0015
# These bound the time that the test takes.
MOST_TESTED_SAMPLES = 2048
MOST_SAMPLES_TIMES_LABELS = 1 << 18
# The bisection finds an intercept to within a sixtieth of a nat.
LOWEST_INTERCEPT_NATS = -256.0
BISECTIONS = 14


def are_scarce(counts: Ints) -> Mask:
    """Say which labels are scarce. The usual count is that of a random sample's label."""
    usual = np.square(counts, dtype=float).sum() / max(counts.sum(), 1)
    return (counts < LEAST_LABEL_SAMPLES) & (counts <= SCARCE_SHARE * usual)


def fit_intercepts(
    router: Router, combiner: Combiner, log_prior: Floats, is_scarce: Mask, samples: Samples
) -> Floats:
    """Find an intercept for each known label. It is zero unless a scarce label takes too much."""
    intercepts = np.zeros(len(is_scarce), np.float32)
    gaussians = router.scorer.gaussians
    if not (gaussians and is_scarce.any()):
        return intercepts
    has_other_label = np.isin(samples.labels, router.table.known_labels[~is_scarce])
    is_learned = samples.components != NONE
    rows = np.flatnonzero(has_other_label & is_learned & ~samples.is_approximate)
    if not len(rows):
        return intercepts
    most_rows = min(MOST_TESTED_SAMPLES, MOST_SAMPLES_TIMES_LABELS // len(is_scarce))
    stride = math.ceil(len(rows) / most_rows)
    tested = samples[rows[::stride].copy()]

    scores = router.score(Activations(tested.features))
    learned = Membership(tested.components, tested.ordinals, np.ones(len(tested), np.int64))
    routing = router.route(None, gaussians.leave_one_out_elbos(scores, learned))
    logits = combiner(routing.scores) + log_prior
    log_odds = logits[:, is_scarce] - logsumexp(logits[:, ~is_scarce], 1, keepdims=True)
    allowed = np.exp(log_prior[is_scarce]) + SPARE_SHARE / is_scarce.sum()
    intercepts[is_scarce] = _highest_intercepts(log_odds, allowed)
    return intercepts


def _highest_intercepts(log_odds: Floats, allowed: Floats) -> Floats:
    """Find by bisection how far each column must fall for its mean probability to be allowed."""
    low = np.full(len(allowed), LOWEST_INTERCEPT_NATS)
    high = np.zeros(len(allowed))
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        is_too_high = expit(log_odds + middle).mean(0) > allowed
        low = np.where(is_too_high, low, middle)
        high = np.where(is_too_high, middle, high)
    return high
