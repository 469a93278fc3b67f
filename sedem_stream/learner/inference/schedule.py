"""When the sources are fitted again. It depends on the samples alone, and never on the clock."""

import numpy as np

from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.inference.fitting import Basis
from sedem_stream.learner.inference.priors import Census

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


def samples_until_fit(seen: int, encoder: Encoder) -> int:
    """Count the samples that must follow the first `seen` before a regular fit falls due."""
    bits = TABLE_SIGNIFICANT_BITS if encoder.is_table else SIGNIFICANT_BITS
    interval = min(1 << max(seen.bit_length() - bits, 0), LONGEST_INTERVAL_SAMPLES)
    return interval - seen % interval


def is_fit_due(basis: Basis, census: Census, seen: int) -> bool:
    """Say whether the fit on `basis` is outdated, now that `seen` samples have come."""
    since = seen - basis.at
    if since >= samples_until_fit(basis.at, basis.encoder):
        return True
    # Images have no source but the routed expert, which is never behind.
    if basis.encoder.reads_pixels:
        return False
    is_too_soon = since < min(SOONEST_SHARE * seen, SOONEST_SAMPLES)
    return not is_too_soon and _has_surge(basis.census, census, since / max(basis.at, 1))


def _has_surge(before: Census, now: Census, stream_growth: float) -> bool:
    counts = np.pad(before.counts, (0, len(now.counts) - len(before.counts)))
    growth = max(LEAST_GROWTH, stream_growth + GROWTH_BEYOND_STREAM)
    limits = np.minimum(2 * counts, (1 + growth) * counts + SURGE_SAMPLES)
    return bool((now.counts > limits).any())
