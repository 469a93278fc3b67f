"""The cells that a table's memory keeps, in the form in which they are replayed."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Ids, Later, take, to_host_later
from sedem_stream.features.stems.cells import BUCKETS
from sedem_stream.learner.experts.column_network import ColumnNetwork
from sedem_stream.learner.experts.expert import Expert
from sedem_stream.learner.memory.samples import Memory


class Minibatch(NamedTuple):
    numbers: Tensor
    buckets: Tensor | None


@dataclass(frozen=True)
class KeptCells:
    """Empty cells would cost a network as much as full ones, so they are left out."""

    numbers: Tensor
    """Without the spare columns."""
    buckets: Tensor | None
    """None if no row has a category."""

    @classmethod
    def of(cls, memory: Memory, expert: Expert) -> "Later[KeptCells]":
        columns = cast(ColumnNetwork, expert.network).columns
        cells = memory.codes[:, -2 * columns :]
        largest = to_host_later(cells.abs().amax(0).view(2, columns))

        def trimmed() -> KeptCells:
            used = np.flatnonzero(largest().any(0)).max(initial=0) + 1
            buckets = cells[:, columns : columns + used].long() if largest()[1].any() else None
            return cls(cells[:, :used].contiguous(), buckets)

        return trimmed

    def minibatch(self, rows: Ids, least_repeats: float) -> Minibatch:
        """Less the categories that are too rare in their column."""
        numbers = take(self.numbers, rows)
        if self.buckets is None:
            return Minibatch(numbers, None)
        buckets = take(self.buckets, rows)
        return Minibatch(numbers, buckets * (self._repeats.gather(0, buckets) >= least_repeats))

    @cached_property
    def _repeats(self) -> Tensor:
        """`[BUCKETS, columns]`."""
        buckets = cast(Tensor, self.buckets)
        ones = buckets.new_ones(()).expand_as(buckets)
        return buckets.new_zeros(BUCKETS, buckets.shape[1]).scatter_add_(0, buckets, ones)
