"""When the linear selector updates a component's sketch, and when it factors the covariance.

Both are costly, and both change less as evidence grows, so both become rarer. Unless a comment says
otherwise, each constant is a judgement between that cost and how far the model may lag.
"""

from collections.abc import Iterable

import numpy as np

from sedem_stream.learner.selectors.sums import RunningSums

# A sketch is updated once it has as many pending residuals as samples, within these bounds.
MIN_PENDING_ROWS = 32
MAX_PENDING_ROWS = 256
# It is also updated when its component has been idle for this many samples of the stream, if it has
# at least so many pending residuals, and they are at least this share of the samples in it.
IDLE_SAMPLES = 512
IDLE_PENDING_ROWS = 8
IDLE_PENDING_SHARE = 1 / 8
# With more pending residuals than this in all, the components that have the most are updated.
MAX_TOTAL_PENDING_ROWS = 8192

# The covariance is factored whenever the stream has grown by a quarter, within these bounds.
MIN_REFACTOR_SAMPLES = 256
MAX_REFACTOR_SAMPLES = 4096
# It is factored sooner if a component has doubled, and holds this many samples and this share of
# all. On validation splits of short streams, factoring early gained two to three points.
LARGE_COMPONENT_SAMPLES = 128
LARGE_COMPONENT_SHARE = 1 / 16


def due_sketches(sums: dict[int, RunningSums], seen: int) -> list[int]:
    """List the components whose sketches are due for an update, after `seen` samples in all."""
    candidates = {component: each for component, each in sums.items() if each.pending}
    pending = np.array([each.pending_count for each in candidates.values()])
    sketched = np.array([each.sketched for each in candidates.values()])
    last_seen = np.array([each.last_seen for each in candidates.values()])

    is_full = pending >= sketched.clip(MIN_PENDING_ROWS, MAX_PENDING_ROWS)
    is_worth_it = pending >= np.maximum(IDLE_PENDING_ROWS, IDLE_PENDING_SHARE * sketched)
    is_idle = seen - last_seen >= IDLE_SAMPLES
    fewest_first = (-pending).argsort(stable=True)[::-1]
    is_over_cap = np.zeros_like(is_full)
    is_over_cap[fewest_first] = pending[fewest_first].cumsum() > MAX_TOTAL_PENDING_ROWS

    is_due = is_full | (is_idle & is_worth_it) | is_over_cap
    return np.array(list(candidates))[is_due].tolist()


def has_outgrown_factor(sums: Iterable[RunningSums], seen: int) -> bool:
    """Say whether the factor lacks most of a large component, whose samples then seem novel."""
    large = max(LARGE_COMPONENT_SAMPLES, LARGE_COMPONENT_SHARE * seen)
    return any(each.count >= max(large, 2 * each.factored) for each in sums)


def next_refactoring(sums: Iterable[RunningSums], seen: int) -> int:
    """Choose the sample count at which the covariance is next factored."""
    # A stream that is shorter than the least interval only has to double.
    shortest = min(seen, MIN_REFACTOR_SAMPLES)
    # Factoring whitens every sketch again. One sample for each of their rows keeps that cost flat.
    longest = max(MAX_REFACTOR_SAMPLES, sum(each.height for each in sums))
    return seen + min(max(seen // 4, shortest), longest)
