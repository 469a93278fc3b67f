"""Matching a file's rows with those that the model has learned, by their marks."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator

import numpy as np
from numpy.typing import NDArray

from sedem_client.marks import UNNUMBERED
from sedem_stream.ingest.reruns.editions import Rows
from sedem_stream.ingest.reruns.marking import NO_ID

Indices = NDArray[np.int64]
Mask = NDArray[np.bool_]

UNPAIRED = -1


class RowPairing:
    """Pairs rows with earlier rows. Each method takes weaker evidence, and pairs what is left."""

    def __init__(self, rows: Rows, earlier: Rows) -> None:
        self._rows = rows
        self._earlier = earlier
        self.partners = np.full(len(rows), UNPAIRED)
        """For each row, the index of its earlier row."""
        self.is_free = np.ones(len(earlier), bool)
        """For each earlier row, whether it has no partner."""
        # A sample with no id can be replaced only by its number.
        self._is_editable = (earlier["id"] == NO_ID) & (earlier["number"] != UNNUMBERED)

    def by_id(self) -> None:
        rows = np.flatnonzero(self._rows["id"] != NO_ID)
        earlier = np.flatnonzero(self._earlier["id"] != NO_ID)
        _, in_rows, in_earlier = np.intersect1d(
            self._rows["id"][rows],
            self._earlier["id"][earlier],
            assume_unique=True,
            return_indices=True,
        )
        self._pair(rows[in_rows], earlier[in_earlier])

    def in_order(self, count: int) -> None:
        """Pair the first `count` rows with the first earlier rows, whatever they hold."""
        is_open = (self.partners[:count] == UNPAIRED) & self.is_free[:count]
        indices = np.flatnonzero(is_open & self._is_editable[:count])
        self._pair(indices, indices)

    def by_position(self) -> None:
        """Pair unchanged rows that have not moved. Of equal rows, that leaves the edited one."""
        count = min(len(self._rows), len(self._earlier))
        now = self._rows[:count]
        before = self._earlier[:count]
        is_same = (now["input"] == before["input"]) & (now["label"] == before["label"])
        indices = np.flatnonzero(is_same & (now["id"] == NO_ID) & self.is_free[:count])
        self._pair(indices, indices)

    def by_input_and_label(self) -> None:
        """Pair equal rows unless both have ids, since a file may gain or lose its ids."""
        has_no_id = self._rows["id"] == NO_ID
        self._pair_equal(["input", "label"], has_no_id, self.is_free)
        self._pair_equal(["input", "label"], ~has_no_id, self._earlier["id"] == NO_ID)

    def by_input(self) -> None:
        """Pair the rows whose label was edited."""
        self._pair_equal(["input"], np.ones(len(self._rows), bool), self._is_editable)

    def by_neighbours(self) -> None:
        """Pair rows whose input was edited: they stand where as many with their labels are gone."""
        count = len(self._rows)
        for start, stop in _true_ranges(self.partners == UNPAIRED):
            above = self.partners[start - 1] if start else -1
            below = self.partners[stop] if stop < count else len(self._earlier)
            is_whole_file = stop - start == count
            if is_whole_file or below - above - 1 != stop - start:
                continue
            gone = np.arange(above + 1, below)
            has_same_label = self._earlier["label"][gone] == self._rows["label"][start:stop]
            if (has_same_label & self.is_free[gone] & self._is_editable[gone]).all():
                self._pair(np.arange(start, stop), gone)

    def _pair_equal(self, fields: list[str], among_rows: Mask, among_earlier: Mask) -> None:
        """Pair rows that are equal in `fields`, in order, so that each repeat finds its own."""
        free = np.flatnonzero(among_earlier & self.is_free)
        unpaired = np.flatnonzero(among_rows & (self.partners == UNPAIRED))
        if not (len(free) and len(unpaired)):
            return
        earlier_values = self._earlier[fields][free].tolist()
        free_by_value = defaultdict[Hashable, deque[int]](deque)
        for index, value in zip(free.tolist(), earlier_values, strict=True):
            free_by_value[value].append(index)

        values = self._rows[fields][unpaired].tolist()
        for row, value in zip(unpaired.tolist(), values, strict=True):
            if free_by_value.get(value):
                self._pair(row, free_by_value[value].popleft())

    def _pair(self, rows: Indices | int, earlier: Indices | int) -> None:
        self.partners[rows] = earlier
        self.is_free[earlier] = False


def _true_ranges(mask: Mask) -> Iterator[tuple[int, int]]:
    """Yield the start and the stop of each run of true values."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return zip(edges[::2], edges[1::2], strict=True)
