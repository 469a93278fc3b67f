"""Telling a sample that was taught again from an input that the stream keeps bringing.

The first kind counts once, and never vouches for itself. The second, such as a row of a table with
a few categories, will come again, so each of its samples is evidence like any other.
"""

from typing import NamedTuple

import numpy as np

from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.samples.samples import Samples

# Teaching a file again, or oversampling a label, repeats all of a label's inputs alike. An input
# recurs if it has come this many times as often as is usual for its label.
RECURRING_FACTOR = 4
# All of a table's rows recur if each would meet this many equal ones by chance.
CHANCE_MATCHES = 0.25


class Copies(NamedTuple):
    is_distinct: Mask
    """Whether each sample counts: it recurs, or is the latest of its copies."""
    multiplicities: Ids
    """How many samples of its label are to be left out with it, itself included."""
    recurring: Ids
    """The fingerprints of the inputs that recur."""


def find_copies(samples: Samples, is_table: bool) -> Copies:
    _, inputs, sizes = np.unique(samples.fingerprints, return_inverse=True, return_counts=True)
    is_latest = Groups.by(inputs).counts_after() == 0
    if is_table and _chance_matches(samples.cells) >= CHANCE_MATCHES:
        recurs = np.ones(len(samples), bool)
    else:
        is_frequent = np.zeros(len(sizes), bool)
        for _, members in Groups.by(samples.labels):
            own = np.unique(inputs[members])
            usual = np.quantile(sizes[own], 0.5, method="lower")
            is_frequent[own] |= sizes[own] >= RECURRING_FACTOR * usual
        recurs = is_frequent[inputs]
    pairs = inputs * (samples.labels.max(initial=0) + 1) + samples.labels
    _, which, repeats = np.unique(pairs, return_inverse=True, return_counts=True)
    multiplicities = np.where(recurs, 1, repeats[which])
    return Copies(recurs | is_latest, multiplicities, np.unique(samples.fingerprints[recurs]))


def _chance_matches(cells: Floats) -> float:
    """Estimate how many other rows equal a row by chance, if the columns are independent."""
    rows = len(cells)
    matches = float(rows - 1)
    for column in range(cells.shape[1]):
        number, category = np.nan_to_num(cells[:, column], nan=np.inf).T
        _, counts = np.unique(np.minimum(number, category), return_counts=True)
        matches *= (counts * (counts - 1)).sum() / max(rows * (rows - 1), 1)
        if matches < CHANCE_MATCHES:
            break
    return matches
