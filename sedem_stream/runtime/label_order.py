"""Whether rows come label by label, as they do when people label one topic after another."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

from sedem_client.results import Label
from sedem_client.targets import Target, labels_in

# With fewer rows in all, or for each label, labels may stand together by chance.
FEWEST_ROWS, FEWEST_ROWS_PER_LABEL = 32, 4
# Halfway between shuffled labels, at 0, and sorted ones, at 1.
MOST_SORTEDNESS = 0.5


class LabelOrder:
    """How far rows are sorted by label. Its size depends on the labels alone."""

    def __init__(self) -> None:
        self._rows = 0
        self._counts = Counter[Label | None]()
        self._position_sums = Counter[Label | None]()

    @classmethod
    def of(cls, labels: Iterable[Target]) -> Self:
        order = cls()
        for label in labels:
            order.add(label)
        return order

    def add(self, target: Target) -> None:
        """Count a row. To sort by a cell of several labels is to sort by its first."""
        label = next(iter(labels_in(target)), None)
        self._counts[label] += 1
        self._position_sums[label] += self._rows
        self._rows += 1

    @property
    def is_sorted(self) -> bool | None:
        """None if there are too few rows to tell."""
        if self._rows < max(FEWEST_ROWS, FEWEST_ROWS_PER_LABEL * len(self._counts)):
            return None
        return self.sortedness > MOST_SORTEDNESS

    @property
    def sortedness(self) -> float:
        """The share of the variance of the rows' positions that their labels explain.

        That is the correlation ratio. It is given over the share that sorted labels would explain.
        """
        if len(self._counts) < 2:
            return 1.0
        middle = (self._rows - 1) / 2
        explained = sum(
            count * (self._position_sums[label] / count - middle) ** 2
            for label, count in self._counts.items()
        )
        if_sorted = (self._rows**3 - sum(count**3 for count in self._counts.values())) / 12
        return explained / if_sorted
