"""What each row of a file is to a model: new, changed, or taught before."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedem_client.marks import ERASED, MARK, UNNUMBERED, MarkedWrite
from sedem_stream.ingest.reruns.editions import RowSequence
from sedem_stream.ingest.reruns.marking import NO_ID

Rows = NDArray[np.void]
Places = NDArray[np.int64]
ByFile = dict[str, list[MarkedWrite]]

# An earlier row. It is `own` if it came from a source of this run's name.
_EARLIER = np.dtype([*MARK.descr, ("number", np.int64), ("is_own", np.bool_)])
_UNPAIRED = -1


class Change(IntEnum):
    NEW = 0
    NONE = 1
    LABEL = 2
    """The input may have changed too."""
    INPUT = 3
    ERASED = 4
    """Its sample has been deleted, and stays so whatever the row says now."""


@dataclass(frozen=True)
class Changes:
    file: str
    """The name under which the model keeps the marks of all this file's editions."""
    kinds: NDArray[np.int64]
    """Each row's `Change`."""
    replaces: Places
    """For each row, the number in the automatic id of the sample that it replaces, if any."""
    erased_edits: Places
    """The erased rows with no id that have been edited, and so need new marks to be known by."""
    removed: int
    """How many rows of the earlier editions the file no longer has."""


class _Rewritten(NamedTuple):
    file: str
    rows: int
    """So many of the first rows are that file's."""


def compare(
    rows: Rows, source: str, writes: list[MarkedWrite], *, has_new_columns: bool = False
) -> Changes:
    """No two of the `rows` have one id. They may have columns that the model lacks."""
    by_file = _by_file(writes)
    files = _editions(rows, source, by_file)
    rewritten = None if files else _rewritten(rows, source, by_file, has_new_columns)
    if rewritten:
        files = [rewritten.file]
    everything = _joined(writes, source)
    is_edition = np.repeat(
        np.array([write.file in files for write in writes], bool),
        np.array([len(write.marks) for write in writes], int),
    )
    # Under one name, an id is the same row however much the file has changed.
    is_named = (everything["id"] != NO_ID) & np.isin(everything["id"], rows["id"])
    earlier = _present(everything[is_edition | (is_named & everything["is_own"])])

    pairing = _Pairing(rows, earlier)
    pairing.by_id()
    if rewritten:
        pairing.in_order(rewritten.rows)
    pairing.by_place()
    pairing.by_content()
    pairing.by_input()
    pairing.by_neighbours()

    kinds, replaces = np.full(len(rows), Change.NEW), np.full(len(rows), UNNUMBERED)
    paired = np.flatnonzero(pairing.partners != _UNPAIRED)
    now, before = rows[paired], earlier[pairing.partners[paired]]
    kinds[paired] = np.select(
        [
            (before["number"] == ERASED) & ((before["id"] == NO_ID) | (now["id"] == NO_ID)),
            now["label"] != before["label"],
            now["input"] != before["input"],
        ],
        [Change.ERASED, Change.LABEL, Change.INPUT],
        Change.NONE,
    )
    replaces[paired] = np.where(before["id"] == NO_ID, before["number"], UNNUMBERED)
    is_edited = (now["id"] == NO_ID) & (now["input"] != before["input"])
    erased_edits = paired[is_edited & (kinds[paired] == Change.ERASED)]

    # An erasure holds for every file.
    kinds[np.isin(rows["id"], _erased_ids(everything[is_named]))] = Change.ERASED
    new = np.flatnonzero(kinds == Change.NEW)
    erased = _Pairing(rows[new], everything[~is_edition & (everything["number"] == ERASED)])
    erased.by_content()
    erased.by_input()
    kinds[new[erased.partners != _UNPAIRED]] = Change.ERASED

    removed = np.count_nonzero(pairing.is_free & (earlier["number"] != ERASED))
    file = files[0] if files else hashlib.sha256(rows.tobytes()).hexdigest()[:32]
    return Changes(file, kinds, replaces, erased_edits, int(removed))


def _by_file(writes: list[MarkedWrite]) -> ByFile:
    by_file = defaultdict[str, list[MarkedWrite]](list)
    for write in writes:
        if len(write.marks):
            by_file[write.file].append(write)
    return by_file


def _editions(rows: Rows, source: str, by_file: ByFile) -> list[str]:
    """Return the earlier files that this one continues, the longest first.

    Under another name, the same inputs with other labels are not an edition but a second opinion.
    """
    inputs, labelled = RowSequence(rows["input"]), RowSequence(rows["input"] ^ rows["label"])
    lengths = {}
    for file, its_writes in by_file.items():
        earlier = _present(_joined(its_writes, source))
        if any(write.source == source for write in its_writes):
            is_edition = inputs.is_edition_of(RowSequence(earlier["input"]))
        else:
            is_edition = labelled.is_edition_of(RowSequence(earlier["input"] ^ earlier["label"]))
        if is_edition:
            lengths[file] = len(earlier)
    return sorted(lengths, key=lambda file: -lengths[file])


def _rewritten(
    rows: Rows, source: str, by_file: ByFile, has_new_columns: bool
) -> _Rewritten | None:
    """Return any earlier table with no ids that this one is, though every row has changed.

    That is so once a column is added, dropped or worked out anew. Only the labels' order is left to
    go by, so it takes two more signs of three: the same name, a new column and an irregular order.
    """
    for file, its_writes in reversed(by_file.items()):
        earlier = _present(_joined(its_writes, source))
        labels = earlier["label"]
        if not np.array_equal(rows["label"][: len(labels)], labels):
            # An erased row that was edited has a second mark, after the others.
            labels = labels[: len(np.trim_zeros(earlier["number"] != ERASED, "b"))]
        if (earlier["id"] != NO_ID).any() or len(np.unique(labels)) < 2:
            continue
        if not np.array_equal(rows["label"][: len(labels)], labels):
            continue
        has_name = any(write.source == source for write in its_writes)
        if RowSequence(labels).is_irregular:
            is_rewritten = has_name or has_new_columns
        else:
            is_rewritten = has_name and has_new_columns and len(rows) == len(labels)
        if is_rewritten:
            return _Rewritten(file, len(labels))
    return None


def _joined(writes: list[MarkedWrite], source: str) -> Rows:
    joined = np.empty(sum(len(write.marks) for write in writes), _EARLIER)
    start = 0
    for write in writes:
        part = joined[start : start + len(write.marks)]
        for name in ("id", "input", "label"):
            part[name] = write.marks[name]
        part["number"] = write.numbers
        part["is_own"] = write.source == source
        start += len(part)
    return joined


def _present(marks: Rows) -> Rows:
    """Return one mark for each sample, in the order in which the samples first came.

    It is what this source last said, or else what any did. So an unchanged file undoes no other.
    """
    places = np.arange(len(marks))
    unnamed = np.where(marks["number"] >= 0, marks["number"], -1 - places)
    samples = np.where(marks["id"] != NO_ID, marks["id"], unnamed)
    _, firsts, which = np.unique(samples, return_index=True, return_inverse=True)
    ranks = np.zeros(len(firsts), np.int64)
    np.maximum.at(ranks, which, places + len(marks) * marks["is_own"])
    return marks[ranks[np.argsort(firsts)] % max(len(marks), 1)]


def _erased_ids(marks: Rows) -> NDArray[np.int64]:
    """Leave out those that have been taught anew since."""
    newest_first = marks[::-1]
    ids, latest = np.unique(newest_first["id"], return_index=True)
    return np.asarray(ids[newest_first["number"][latest] == ERASED])


class _Pairing:
    """Pairs rows with earlier ones, by ever weaker evidence. Each step takes what is left."""

    def __init__(self, rows: Rows, earlier: Rows) -> None:
        self._rows, self._earlier = rows, earlier
        self.partners = np.full(len(rows), _UNPAIRED)
        """For each row, its place among the earlier ones."""
        self.is_free = np.ones(len(earlier), bool)
        # A sample with no id can be replaced only by its number.
        self._is_editable = (earlier["id"] == NO_ID) & (earlier["number"] != UNNUMBERED)

    def by_id(self) -> None:
        named = np.flatnonzero(self._earlier["id"] != NO_ID)
        rows = np.flatnonzero(self._rows["id"] != NO_ID)
        _, at_rows, at_named = np.intersect1d(
            self._rows["id"][rows], self._earlier["id"][named], True, return_indices=True
        )
        self._pair(rows[at_rows], named[at_named])

    def in_order(self, length: int) -> None:
        """Take the first rows for the earlier ones, whatever they hold."""
        is_open = (self.partners[:length] == _UNPAIRED) & self.is_free[:length]
        places = np.flatnonzero(is_open & self._is_editable[:length])
        self._pair(places, places)

    def by_place(self) -> None:
        """Among equal rows, this finds the very one that was edited."""
        length = min(len(self._rows), len(self._earlier))
        now, before = self._rows[:length], self._earlier[:length]
        is_same = (now["input"] == before["input"]) & (now["label"] == before["label"])
        places = np.flatnonzero(is_same & (now["id"] == NO_ID) & self.is_free[:length])
        self._pair(places, places)

    def by_content(self) -> None:
        """Equal rows with two ids are two samples, but a file may gain or lose its ids."""
        is_unnamed = self._rows["id"] == NO_ID
        self._pair_equal(["input", "label"], is_unnamed, self.is_free)
        self._pair_equal(["input", "label"], ~is_unnamed, self._earlier["id"] == NO_ID)

    def by_input(self) -> None:
        self._pair_equal(["input"], np.ones(len(self._rows), bool), self._is_editable)

    def by_neighbours(self) -> None:
        """Rows are edits if they stand just where as many with their labels are gone."""
        count = len(self._rows)
        for start, stop in _stretches(self.partners == _UNPAIRED):
            above = self.partners[start - 1] if start else -1
            below = self.partners[stop] if stop < count else len(self._earlier)
            if stop - start == count or below - above - 1 != stop - start:
                continue
            gone = np.arange(above + 1, below)
            is_alike = self._earlier["label"][gone] == self._rows["label"][start:stop]
            if (is_alike & self.is_free[gone] & self._is_editable[gone]).all():
                self._pair(np.arange(start, stop), gone)

    def _pair_equal(self, fields: list[str], rows: NDArray[Any], earlier: NDArray[Any]) -> None:
        """Pair them in order, so that a row which comes three times is known three times."""
        free = np.flatnonzero(earlier & self.is_free)
        unpaired = np.flatnonzero(rows & (self.partners == _UNPAIRED))
        if not (len(free) and len(unpaired)):
            return
        queues = defaultdict[Hashable, deque[int]](deque)
        for place, value in zip(free.tolist(), self._earlier[fields][free].tolist(), strict=True):
            queues[value].append(place)
        for row, value in zip(
            unpaired.tolist(), self._rows[fields][unpaired].tolist(), strict=True
        ):
            if queues.get(value):
                self._pair(row, queues[value].popleft())

    def _pair(self, rows: Places | int, earlier: Places | int) -> None:
        self.partners[rows] = earlier
        self.is_free[earlier] = False


def _stretches(flags: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    """Yield the start and the stop of each run of true values."""
    edges = np.flatnonzero(np.diff(flags, prepend=False, append=False)).tolist()
    return zip(edges[::2], edges[1::2], strict=True)
