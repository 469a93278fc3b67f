"""Vectorised bookkeeping on the host: grouping an array by its values, and looking values up."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from sedem_stream.device import Floats, Ints, Mask, SampleIds

NONE = -1
"""Stands for no component, label, expert or index."""


@dataclass(frozen=True)
class Groups:
    """The indices of an array, grouped by the id that it holds at each. NONE is in no group.

    >>> groups = Groups.by(np.array([7, 3, NONE, 7]))
    >>> [(key, members.tolist()) for key, members in groups]
    [(3, [1]), (7, [0, 3])]

    Attributes:
        keys: `[groups]`. The distinct ids, ascending.
        members: The indices, group after group, and ascending within each.
        starts: `[groups]`. Where each group begins in `members`.
        sizes: `[groups]`.
    """

    keys: Ints
    members: Ints
    starts: Ints
    sizes: Ints

    @classmethod
    def by(cls, ids: Ints) -> Self:
        # NONE sorts first.
        members = ids.argsort(stable=True)[np.count_nonzero(ids == NONE) :]
        sorted_ids = ids[members]
        previous_ids = np.concatenate([[NONE], sorted_ids[:-1]])
        starts = np.flatnonzero(sorted_ids != previous_ids)
        ends = np.append(starts, len(members))[1:]
        return cls(sorted_ids[starts], members, starts, ends - starts)

    def __iter__(self) -> Iterator[tuple[int, Ints]]:
        """Yield each group's key and members."""
        for key, start, size in zip(self.keys.tolist(), self.starts, self.sizes, strict=True):
            yield key, self.members[start : start + size]

    def reduce(self, operation: np.ufunc, values: Floats) -> Floats:
        """Reduce each group's columns of `[rows, indices]` to one, which gives `[rows, groups]`."""
        grouped = values.take(self.members, 1)
        if len(self.members) == len(self.keys):
            return grouped
        return operation.reduceat(grouped, self.starts, 1)

    @property
    def group_indices(self) -> Ints:
        """For each of `members`, the index of its group in `keys`."""
        return np.arange(len(self.keys)).repeat(self.sizes)

    def counts_after(self) -> Ints:
        """Count, at each index of the grouped array, the later indices that hold the same id.

        The array must not hold NONE.

        >>> Groups.by(np.array([7, 3, 7, 7])).counts_after().tolist()
        [2, 0, 1, 0]
        """
        last_in_group = (self.starts + self.sizes - 1).repeat(self.sizes)
        counts = np.empty_like(self.members)
        counts[self.members] = last_in_group - np.arange(len(counts))
        return counts


def blank_ids(count: int) -> SampleIds:
    """Make the ids of samples that were given none."""
    return np.full(count, "", object)


def are_among(ids: SampleIds, others: SampleIds) -> Mask:
    """Say which sample ids are among `others`. `np.isin` would compare every pair of strings."""
    wanted = set(others.tolist())
    return np.array([id_ in wanted for id_ in ids.tolist()], bool)


def indices_of(ids: SampleIds, among: SampleIds) -> Ints:
    """Find the last index of each sample id in `among`, which must have them all."""
    indices = {id_: index for index, id_ in enumerate(among.tolist())}
    return np.array([indices[id_] for id_ in ids.tolist()], np.int64)


def last_indices(values: Ints, among: Ints) -> Ints:
    """Find the last index of each value in `among`, or NONE if it is not there."""
    if not len(among):
        return np.full(len(values), NONE)
    order = among.argsort(stable=True)
    indices = order[among[order].searchsorted(values, "right") - 1]
    return np.where(among[indices] == values, indices, NONE)
