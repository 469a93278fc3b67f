"""When the sources are fitted again. It depends on the samples alone, and never on the clock.

A fit falls due when the stream has grown by some share, or sooner when one label has outgrown it.
"""

import numpy as np

from sedem_stream.device import Ints
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.groups import NONE, Groups
from sedem_stream.learner.inference.fitting import Basis
from sedem_stream.learner.inference.priors import Census
from sedem_stream.learner.sources.choice import is_expert_alone
from sedem_stream.learner.sources.trees import MOST_LABELS
from sedem_stream.settings import Settings

# A fit falls due at each count of samples that has this many significant bits. That is after every
# sample up to 16, and then whenever the stream has grown by a sixteenth to an eighth.
SIGNIFICANT_BITS = 4
# A table's row costs little beside its share of the fits, so those come half as often.
TABLE_SIGNIFICANT_BITS = 3
LONGEST_INTERVAL_SAMPLES = 16_384
# A fit also falls due when a label surges, once this share of the stream, or this many samples,
# have come since the last one.
SOONEST_SHARE = 1 / 32
SOONEST_SAMPLES = 256
# A label has surged if it has doubled, or if it has clearly outgrown the stream: by these shares,
# and by this many samples more. The values are judgements that keep chance from causing fits.
LEAST_GROWTH = 1 / 4
GROWTH_BEYOND_STREAM = 1 / 8
SURGE_SAMPLES = 8
# A new label's first doubling is at this count, so that a typo or two cost no fit.
FIRST_DOUBLING_SAMPLES = 4


def samples_until_fit(seen: int, encoder: Encoder) -> int:
    """Count the samples that must follow the first `seen` before a regular fit falls due."""
    bits = TABLE_SIGNIFICANT_BITS if encoder.is_table else SIGNIFICANT_BITS
    interval = min(1 << max(seen.bit_length() - bits, 0), LONGEST_INTERVAL_SAMPLES)
    return interval - seen % interval


def samples_until_doubling(
    basis: Basis, census: Census, upcoming: Ints, settings: Settings
) -> int | None:
    """Count the `upcoming` samples up to the first that doubles its label, if any does."""
    if is_expert_alone(basis.encoder, settings) or not _follows_doublings(basis, census):
        return None
    rows = np.flatnonzero(upcoming != NONE)
    labels = upcoming[rows]
    totals = census.including(labels).counts
    limits = _doubled_counts(basis, len(totals))
    if (totals < limits).all():
        return None
    running_counts = totals[labels] - Groups.by(labels).counts_after()
    doubling_rows = rows[running_counts >= limits[labels]]
    return int(doubling_rows[0]) + 1 if len(doubling_rows) else None


def is_fit_due(basis: Basis, census: Census, seen: int, settings: Settings) -> bool:
    """Say whether the fit on `basis` is outdated, now that `seen` samples have come."""
    since = seen - basis.next_serial
    if since >= samples_until_fit(basis.next_serial, basis.encoder):
        return True
    # The routed expert learns at every step, and so is never behind.
    if is_expert_alone(basis.encoder, settings):
        return False
    has_doubled = (census.counts >= _doubled_counts(basis, len(census.counts))).any()
    if has_doubled and _follows_doublings(basis, census):
        return True
    is_too_soon = since < min(SOONEST_SHARE * seen, SOONEST_SAMPLES)
    return not is_too_soon and _has_surge(basis, census, since / max(basis.next_serial, 1))


def _follows_doublings(basis: Basis, census: Census) -> bool:
    """Say whether a fit falls due at the very sample that doubles a label.

    A file that is sorted by label may end with a few rows of the label that matters most. A fit
    without them cannot calibrate their answers, unless many other labels stand in for them. With
    many labels, or in a short stream, fits come often enough already.
    """
    has_few_labels = int(np.count_nonzero(census.counts)) <= MOST_LABELS
    return has_few_labels and basis.next_serial >= SOONEST_SAMPLES


def _doubled_counts(basis: Basis, labels: int) -> Ints:
    return np.maximum(2 * _counts_in(basis, labels), FIRST_DOUBLING_SAMPLES)


def _has_surge(basis: Basis, census: Census, stream_growth: float) -> bool:
    counts = _counts_in(basis, len(census.counts))
    growth = max(LEAST_GROWTH, stream_growth + GROWTH_BEYOND_STREAM)
    limits = np.minimum(2 * counts, (1 + growth) * counts + SURGE_SAMPLES)
    return bool((census.counts > limits).any())


def _counts_in(basis: Basis, labels: int) -> Ints:
    """Count the basis's samples of the first so many labels. It has none of a later one."""
    counts = np.zeros(labels, np.int64)
    counts[: len(basis.census.counts)] = basis.census.counts
    return counts
