"""Whether two sequences of digests share more than chance would give.

A file's name cannot show that it is an edition of another, since one export may overwrite the
last. Nor can a shared row, since tables of a few categories share most of their rows by chance.
"""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Digests = NDArray[np.int64]

# Even rows of only two kinds make four billion different n-grams of this length.
NGRAM_LENGTH = 32
# By chance, a count that is expected to be 16 comes out at half of that about once in fifty times.
FEWEST_EXPECTED_UNSEEN = 16
# Where at least this share of the values is unique, even one shared value is no accident.
NEARLY_ALL_UNIQUE = 0.9
# Sorted labels come in one run each, so an irregular order takes several runs for each label.
FEWEST_RUNS_PER_LABEL = 4
# This share of n-grams is a judgement. By chance, two irregular orders have next to none in common.
LEAST_SHARED_ORDER = 0.1


class DigestSequence:
    """The digests of a file's inputs or labels, in the order of its rows."""

    def __init__(self, digests: Digests) -> None:
        self._digests = digests
        self._rows = _Multiset(digests)

    def is_edition_of(self, earlier: "DigestSequence") -> bool:
        """Say whether this is the earlier sequence grown, cut, edited or reordered."""
        own = self._digests
        other = earlier._digests
        if np.array_equal(own[: len(other)], other):
            return True
        if len(own) == len(other) and np.array_equal(np.sort(own), np.sort(other)):
            return True
        if not self._rows.contains(other).any():
            return False
        # Where single rows recur too often to tell, n-grams of them do not.
        return self._rows.overlaps(earlier._rows) or self._ngrams.overlaps(earlier._ngrams)

    @property
    def is_irregular(self) -> bool:
        """Whether no other file would have this order, which is neither sorted nor cyclic."""
        fewest_runs = max(2 * NGRAM_LENGTH, FEWEST_RUNS_PER_LABEL * len(np.unique(self._digests)))
        if len(self._runs._digests) < fewest_runs:
            return False
        return self._runs._ngrams.unseen_probability >= NEARLY_ALL_UNIQUE

    def shares_order_with(self, earlier: "DigestSequence") -> bool:
        """Say whether long stretches of an earlier, irregular order recur in this one."""
        if not earlier.is_irregular:
            return False
        own = self._runs._ngrams
        other = earlier._runs._ngrams
        shared = np.intersect1d(own.values, other.values)
        return len(shared) > LEAST_SHARED_ORDER * min(len(own.values), len(other.values))

    @cached_property
    def _runs(self) -> "DigestSequence":
        """The run-length encoding: a digest for each run of equal values, and its length."""
        starts = np.flatnonzero(np.append(True, self._digests[1:] != self._digests[:-1]))
        lengths = np.diff(starts, append=len(self._digests))
        return DigestSequence(self._digests[starts] + lengths)

    @cached_property
    def _ngrams(self) -> "_Multiset":
        """A polynomial hash of each `NGRAM_LENGTH` consecutive digests."""
        count = max(len(self._digests) - NGRAM_LENGTH + 1, 0)
        hashes = np.zeros(count, np.int64)
        for offset in range(NGRAM_LENGTH):
            hashes = hashes * 1_000_003 + self._digests[offset : offset + count]
        return _Multiset(hashes)


class _Multiset:
    """Values that are taken as independent draws from some distribution."""

    def __init__(self, values: Digests) -> None:
        self.values = values
        self._distinct, counts = np.unique(values, return_counts=True)
        self.unseen_probability = float((counts == 1).sum() / max(len(values), 1))
        """The Good-Turing estimate of the chance that one more draw is new (Good, 1953)."""

    def contains(self, values: Digests) -> NDArray[np.bool_]:
        nearest = np.searchsorted(self._distinct, values).clip(max=len(self._distinct) - 1)
        return np.asarray(self._distinct[nearest] == values)

    def overlaps(self, other: "_Multiset") -> bool:
        return self._covers(other) or other._covers(self)

    def _covers(self, other: "_Multiset") -> bool:
        """Say whether `other` has at most half the unseen values that an unrelated file would."""
        expected = self.unseen_probability * len(other.values)
        is_nearly_unique = self.unseen_probability >= NEARLY_ALL_UNIQUE
        if not expected or (expected < FEWEST_EXPECTED_UNSEEN and not is_nearly_unique):
            return False
        unseen = np.count_nonzero(~self.contains(other.values))
        return bool(unseen <= expected / 2)
