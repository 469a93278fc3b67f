"""Whether a file is an edition of an earlier one: grown, cut, edited, reordered or renamed.

A name cannot tell, since one export may overwrite another. Nor can a shared row, since tables of a
few categories share most of theirs by chance. So the files must share far more than chance gives.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Digests = NDArray[np.int64]

# Rows of only two kinds make four billion runs of this length.
RUN_ROWS = 32
# By chance, a count that is expected to be 16 comes out at half of that about once in fifty times.
FEWEST_EXPECTED = 16
# Where nearly every row is unique, even one shared row is no accident.
NEARLY_ALL = 0.9

# Sorted labels come in one stretch each, so an order of their own takes several.
STRETCHES_PER_LABEL = 4


class RowSequence:
    def __init__(self, rows: Digests) -> None:
        self._rows = rows
        self._each = _Draws(rows)

    def is_edition_of(self, earlier: "RowSequence") -> bool:
        own, other = self._rows, earlier._rows
        if np.array_equal(own[: len(other)], other):
            return True
        if len(own) == len(other) and np.array_equal(np.sort(own), np.sort(other)):
            return True
        if not self._each.contains(other).any():
            return False
        # Where single rows recur too often to tell, runs of them do not.
        return _overlap(self._each, earlier._each) or _overlap(self._runs, earlier._runs)

    @property
    def is_irregular(self) -> bool:
        """Whether the order is one that no other file would have: not sorted, and not in turns."""
        starts = np.flatnonzero(np.append(True, self._rows[1:] != self._rows[:-1]))
        if len(starts) < max(2 * RUN_ROWS, STRETCHES_PER_LABEL * len(np.unique(self._rows))):
            return False
        lengths = np.diff(starts, append=len(self._rows))
        return RowSequence(self._rows[starts] + lengths)._runs.novelty >= NEARLY_ALL

    @cached_property
    def _runs(self) -> "_Draws":
        count = max(len(self._rows) - RUN_ROWS + 1, 0)
        runs = np.zeros(count, np.int64)
        for offset in range(RUN_ROWS):
            runs = runs * 1_000_003 + self._rows[offset : offset + count]
        return _Draws(runs)


class _Draws:
    def __init__(self, values: Digests) -> None:
        self.values = values
        self._distinct, counts = np.unique(values, return_counts=True)
        # Good and Turing's estimate of the chance that one more draw is new (Good, 1953).
        self.novelty = float((counts == 1).sum() / max(len(values), 1))

    def contains(self, values: Digests) -> NDArray[np.bool_]:
        places = np.searchsorted(self._distinct, values).clip(max=len(self._distinct) - 1)
        return np.asarray(self._distinct[places] == values)

    def explains(self, other: "_Draws") -> bool:
        """Say whether `other` has at most half the new values that an unrelated file would."""
        expected = self.novelty * len(other.values)
        if not expected or (expected < FEWEST_EXPECTED and self.novelty < NEARLY_ALL):
            return False
        return bool(np.count_nonzero(~self.contains(other.values)) <= expected / 2)


def _overlap(one: _Draws, other: _Draws) -> bool:
    return one.explains(other) or other.explains(one)
