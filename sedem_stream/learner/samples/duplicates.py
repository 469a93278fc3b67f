"""Telling duplicates, which were only taught again, from inputs that recur in the stream.

A duplicate counts once, and is left out together with its copies, or it would be tested on itself.
A *recurring* input, such as a row of a table with a few categories, will come again as a query. So
each of its samples is evidence like any other.
"""

from typing import NamedTuple

import numpy as np

from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.samples.samples import Samples

# Both of these are judgements. Teaching a file again, or oversampling a label, repeats all of a
# label's inputs alike. So an input recurs if it has this many times its label's median count.
RECURRING_COUNT_RATIO = 4
# All of a table's rows recur if each would have this many equal rows by chance alone.
RECURRING_CHANCE_MATCHES = 0.25


class Duplicates(NamedTuple):
    """Which of some samples are duplicates.

    Attributes:
        is_distinct: `[samples]`. Whether each one counts. It does if its input recurs, or if it is
            the latest of its input's samples that no correction outranks.
        multiplicities: `[samples]`. How many samples of its label are left out with it, itself
            included.
        recurring: The fingerprints of the inputs that recur, ascending.
    """

    is_distinct: Mask
    multiplicities: Ints
    recurring: Ints


def find_duplicates(samples: Samples, is_table: bool) -> Duplicates:
    # `inputs` numbers the distinct inputs, and gives each sample the number of its own.
    _, inputs = np.unique(samples.fingerprints, return_inverse=True)
    if is_table and _chance_matches(samples.cells) >= RECURRING_CHANCE_MATCHES:
        recurs = np.ones(len(samples), bool)
    else:
        recurs = _are_frequent(inputs, samples.labels)
    candidates = np.flatnonzero(~are_outranked(samples.fingerprints, samples.is_correction))
    is_latest = np.zeros(len(samples), bool)
    is_latest[candidates] = Groups.by(inputs[candidates]).counts_after() == 0

    input_and_label = inputs * (samples.labels.max(initial=0) + 1) + samples.labels
    _, pairs, pair_counts = np.unique(input_and_label, return_inverse=True, return_counts=True)
    return Duplicates(
        is_distinct=recurs | is_latest,
        multiplicities=np.where(recurs, 1, pair_counts[pairs]),
        recurring=np.unique(samples.fingerprints[recurs]),
    )


def are_outranked(fingerprints: Ints, is_correction: Mask) -> Mask:
    """Say which samples were only taught, while a duplicate of theirs is a correction.

    A relabelled sample keeps its place in the stream, so its duplicates may well be newer.
    """
    return ~is_correction & np.isin(fingerprints, fingerprints[is_correction])


def _are_frequent(inputs: Ints, labels: Ints) -> Mask:
    """Say which samples' inputs have come far more often than is usual for one of their labels."""
    counts = np.bincount(inputs)
    is_frequent = np.zeros(len(counts), bool)
    for _, rows in Groups.by(labels):
        own_inputs = np.unique(inputs[rows])
        median = np.quantile(counts[own_inputs], 0.5, method="lower")
        is_frequent[own_inputs] |= counts[own_inputs] >= RECURRING_COUNT_RATIO * median
    return is_frequent[inputs]


def _chance_matches(cells: Floats) -> float:
    """Estimate how many other rows equal a row by chance, if the columns are independent.

    It stops once the estimate is below `RECURRING_CHANCE_MATCHES`, since it can only fall.
    """
    rows = len(cells)
    pairs = max(rows * (rows - 1), 1)
    matches = float(rows - 1)
    for column in range(cells.shape[1]):
        # A cell has a number, a category or neither. What it lacks becomes infinite.
        numbers, categories = np.nan_to_num(cells[:, column], nan=np.inf).T
        _, counts = np.unique(np.minimum(numbers, categories), return_counts=True)
        equal_pairs = (counts * (counts - 1)).sum()
        matches *= equal_pairs / pairs
        if matches < RECURRING_CHANCE_MATCHES:
            break
    return matches
