"""Whether rows come label by label, as they do when people label one topic after another."""

from collections import Counter
from collections.abc import Iterable
from typing import Self

from sedem_client.results import Label
from sedem_client.targets import Target, labels_in

# With fewer rows in all, or for each label, labels may stand together by chance.
MIN_ROWS = 32
MIN_ROWS_PER_LABEL = 4
# This is halfway between shuffled labels, at 0, and sorted ones, at 1.
SORTED_THRESHOLD = 0.5


class LabelOrder:
    """A running measure of how far rows are sorted by label.

    It keeps two numbers for each label.
    """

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
        """Count a row. A row with several labels counts for its first, as in a sorted file."""
        label = next(iter(labels_in(target)), None)
        self._counts[label] += 1
        self._position_sums[label] += self._rows
        self._rows += 1

    @property
    def is_sorted(self) -> bool | None:
        """Whether the rows are sorted by label, or None if there are too few to tell."""
        if self._rows < max(MIN_ROWS, MIN_ROWS_PER_LABEL * len(self._counts)):
            return None
        return self.sortedness > SORTED_THRESHOLD

    @property
    def sortedness(self) -> float:
        """The variance of the rows' positions that their labels explain, from 0 to 1.

        This is the correlation ratio, divided by the value that it would have for sorted labels.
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
