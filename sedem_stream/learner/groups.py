"""Rows or components, grouped by an id that each carries."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from sedem_stream.device import Floats, Ids, Mask, Names

NONE = -1
"""In place of a component, a label or an expert."""


@dataclass(frozen=True)
class Groups:
    keys: Ids
    """The distinct ids, ascending, without NONE."""
    members: Ids
    """Group after group, each in its first order."""
    starts: Ids
    sizes: Ids

    @classmethod
    def by(cls, ids: Ids) -> Self:
        members = ids.argsort(stable=True)[np.count_nonzero(ids == NONE) :]
        ordered = ids[members]
        starts = np.flatnonzero(ordered != np.concatenate([[NONE], ordered[:-1]]))
        return cls(ordered[starts], members, starts, np.append(starts, len(members))[1:] - starts)

    def __iter__(self) -> Iterator[tuple[int, Ids]]:
        for key, start, size in zip(self.keys.tolist(), self.starts, self.sizes, strict=True):
            yield key, self.members[start : start + size]

    def reduce(self, operation: np.ufunc, values: Floats) -> Floats:
        """`[rows, groups]`, from `values[row, member]`."""
        ordered = values.take(self.members, 1)
        if len(self.members) == len(self.keys):
            return ordered
        return operation.reduceat(ordered, self.starts, 1)

    @property
    def places(self) -> Ids:
        """For each of `members`, where its group stands among the keys."""
        return np.arange(len(self.keys)).repeat(self.sizes)

    def counts_after(self) -> Ids:
        """For each member, in first order, how many of its group follow it. None may be NONE."""
        counts = np.empty_like(self.members)
        counts[self.members] = (self.starts + self.sizes - 1).repeat(self.sizes)
        counts[self.members] -= np.arange(len(counts))
        return counts


def unnamed(count: int) -> Names:
    return np.full(count, "", object)


def are_among(names: Names, others: Names) -> Mask:
    """`np.isin` compares every pair of objects."""
    wanted = set(others.tolist())
    return np.array([name in wanted for name in names.tolist()], bool)


def places_of(names: Names, among: Names) -> Ids:
    """Find where each name last occurs `among` others, which must have them all."""
    places = {name: place for place, name in enumerate(among.tolist())}
    return np.array([places[name] for name in names.tolist()], np.int64)


def last_places(values: Ids, among: Ids) -> Ids:
    """Find where each value last occurs `among` others, or NONE."""
    if not len(among):
        return np.full(len(values), NONE)
    order = among.argsort(stable=True)
    places = order[among[order].searchsorted(values, "right") - 1]
    return np.where(among[places] == values, places, NONE)
