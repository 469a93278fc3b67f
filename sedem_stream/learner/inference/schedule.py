"""When the sources are fitted again. It depends on the samples alone, and never on the clock."""

import numpy as np

from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.inference.fitting import Basis
from sedem_stream.learner.inference.priors import Census

# A fit falls due at each count with this many significant bits: after every sample up to 16, and
# then whenever the stream has grown by a sixteenth to an eighth.
SIGNIFICANT_BITS = 4
# A table's row costs little beside its share of the fits, so those come half as often.
TABLE_SIGNIFICANT_BITS = 3
LONGEST_INTERVAL = 16_384
# A label that has surged need not wait for that, only for this share of the stream or this many.
SOONEST_SHARE = 1 / 32
SOONEST_SAMPLES = 256
# It has surged if it has doubled. Or it has grown by a quarter, and by an eighth more than the
# stream, and by this many samples more than that.
SURGE_SAMPLES = 8


def samples_until_fit(seen: int, encoder: Encoder) -> int:
    """Count the samples that must follow the first `seen` before a fit falls due."""
    bits = TABLE_SIGNIFICANT_BITS if encoder.is_table else SIGNIFICANT_BITS
    interval = min(1 << max(seen.bit_length() - bits, 0), LONGEST_INTERVAL)
    return interval - seen % interval


def is_fit_due(basis: Basis, census: Census, seen: int) -> bool:
    since = seen - basis.at
    if since >= samples_until_fit(basis.at, basis.encoder):
        return True
    # Pixels have no source but the routed expert, which is never behind.
    if basis.encoder.reads_pixels or since < min(SOONEST_SHARE * seen, SOONEST_SAMPLES):
        return False
    before = np.pad(basis.census.counts, (0, len(census.counts) - len(basis.census.counts)))
    growth = max(1 / 4, since / max(basis.at, 1) + 1 / 8)
    surged = np.minimum(2 * before, (1 + growth) * before + SURGE_SAMPLES)
    return bool((census.counts > surged).any())
