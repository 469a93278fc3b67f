"""From which sample on the absence of a label counts against it, in a multi-label model.

People add labels as they go. A sample that came before a label's first may have deserved it, so it
is no evidence either way. The first row that is evidence on a label is the label's debut.
"""

import numpy as np
from scipy.special import xlogy

from sedem_stream.device import Ints, Mask

# A late label is learned without the earlier samples only once this many later ones lack it, and
# those resemble this share of the earlier ones. Neither figure is tuned.
LEAST_NEGATIVES = 32
LEAST_RESEMBLED_SHARE = 0.5
# Corrections that precede a label's regular use are taken for old samples that were relabelled.
# They must have under this share of the label's rate and of its samples, and the rise in its rate
# must be likelier than chance by this much. Both are judgements.
STRAY_SHARE = 1 / 4
STRAY_NATS = 5.0


def find_debuts(is_present: Mask, is_correction: Mask) -> Ints:
    """Find each label's debut, from `[rows, labels]` with the oldest row first.

    In a file that is sorted by label, or just after a label appears, the later samples cannot
    stand for the earlier ones. Those are then all that the label can be told from, so its debut is
    the first row.
    """
    debuts = np.zeros(is_present.shape[1], np.int64)
    # To have no label counts as one more label here, so that such samples resemble each other.
    has_none = ~is_present.any(1)
    rows, labels = np.column_stack([is_present, has_none]).nonzero()
    for label, has_label in enumerate(is_present.T):
        start = _start_of_regular_use(has_label, is_correction)
        is_later_negative = ~has_label
        is_later_negative[:start] = False
        if is_later_negative.sum() < LEAST_NEGATIVES:
            continue

        # An earlier sample is resembled if each of its labels recurs among the later negatives.
        recurs = np.isin(labels, labels[is_later_negative[rows]])
        unresembled = np.unique(rows[(rows < start) & ~recurs])
        if start - len(unresembled) >= LEAST_RESEMBLED_SHARE * start:
            debuts[label] = start
    return debuts


def _start_of_regular_use(has_label: Mask, is_correction: Mask) -> int:
    """Find a label's first row, skipping a few old samples that a person has given it since.

    One of those would otherwise make every sample after it evidence against the label. The start
    is the change point at which the label's rate, taken as Poisson, most clearly rises.
    """
    rows = np.flatnonzero(has_label)
    first = int(rows[0])
    leading_corrections = int(np.append(is_correction[rows], False).argmin())
    most_skipped = min(leading_corrections, int(STRAY_SHARE * len(rows)))
    if not most_skipped:
        return first

    skipped = np.arange(1, most_skipped + 1)
    starts = rows[skipped]
    remaining = len(rows) - skipped
    early_rates = skipped / (starts - first)
    late_rates = remaining / (len(has_label) - starts)
    single_rate = len(rows) / (len(has_label) - first)
    log_ratios = xlogy(skipped, early_rates) + xlogy(remaining, late_rates)
    log_ratios -= xlogy(len(rows), single_rate)
    log_ratios[early_rates > STRAY_SHARE * late_rates] = 0
    if log_ratios.max() <= STRAY_NATS:
        return first
    return int(starts[log_ratios.argmax()])
