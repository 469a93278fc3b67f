"""What each row of a file is to a model: new, changed, or taught before."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from sedem_client.marks import ERASED, UNNUMBERED, MarkedWrite
from sedem_stream.ingest.reruns.editions import EditionFinder, Rows, earlier_rows, latest_rows
from sedem_stream.ingest.reruns.marking import NO_ID
from sedem_stream.ingest.reruns.pairing import UNPAIRED, Indices, RowPairing


class Change(IntEnum):
    """How a row differs from what the model has learned."""

    NEW = 0
    NONE = 1
    LABEL = 2
    """Its label has changed, and perhaps its input too."""
    INPUT = 3
    ERASED = 4
    """Its sample has been deleted, and stays so whatever the row says now."""


@dataclass(frozen=True)
class FileChanges:
    file: str
    """The key under which the model keeps the marks of all this file's editions."""
    kinds: NDArray[np.int64]
    """Each row's `Change`."""
    replaces: NDArray[np.int64]
    """For each row, the number in the automatic id of the sample that it replaces, if any."""
    erased_edits: Indices
    """The erased rows with no id that have been edited, and so need new marks to be known by."""
    removed: int
    """How many rows of the earlier editions the file no longer has."""


def compare(
    rows: Rows,
    source: str,
    writes: list[MarkedWrite],
    without_new_columns: Callable[[], Rows] | None = None,
) -> FileChanges:
    """Compare a file's rows with all that files have taught a model.

    Args:
        rows: The file's marks. No two have the same id.
        source: The name under which the file is taught.
        writes: The marks that the model has stored.
        without_new_columns: Given if the file has columns that the model lacks. It marks the same
            rows without those columns, which takes another pass over the file.

    Raises:
        InvalidInput: The file is an earlier table, but its rows cannot be matched with that one's.
    """
    finder = EditionFinder(rows, source, writes, without_new_columns)
    editions = finder.editions()
    rewritten = None if editions else finder.rewritten()
    if rewritten:
        editions = [rewritten.file]
    keys = [edition.key for edition in editions]

    stored = earlier_rows(writes, source)
    is_of_edition = np.repeat(
        np.array([write.file in keys for write in writes], bool),
        np.array([len(write.marks) for write in writes], int),
    )
    has_shared_id = (stored["id"] != NO_ID) & np.isin(stored["id"], rows["id"])
    # Under one name, an id is the same row however much the file has changed.
    earlier = latest_rows(stored[is_of_edition | (has_shared_id & stored["is_own"])])
    if not len(earlier):
        finder.refuse_unmatched_edition()

    pairing = RowPairing(rows, earlier)
    pairing.by_id()
    if rewritten:
        pairing.in_order(rewritten.row_count)
    pairing.by_position()
    pairing.by_input_and_label()
    pairing.by_input()
    pairing.by_neighbours()

    paired = np.flatnonzero(pairing.partners != UNPAIRED)
    now = rows[paired]
    before = earlier[pairing.partners[paired]]
    kinds = np.full(len(rows), Change.NEW)
    kinds[paired] = _changes_between(before, now)
    replaces = np.full(len(rows), UNNUMBERED)
    replaces[paired] = np.where(before["id"] == NO_ID, before["number"], UNNUMBERED)
    is_edited = (now["id"] == NO_ID) & (now["input"] != before["input"])
    erased_edits = paired[is_edited & (kinds[paired] == Change.ERASED)]

    # An erasure holds for every file.
    kinds[np.isin(rows["id"], _erased_ids(stored[has_shared_id]))] = Change.ERASED
    new = np.flatnonzero(kinds == Change.NEW)
    erased_elsewhere = stored[~is_of_edition & (stored["number"] == ERASED)]
    kinds[new[_are_among(rows[new], erased_elsewhere)]] = Change.ERASED

    removed = np.count_nonzero(pairing.is_free & (earlier["number"] != ERASED))
    key = keys[0] if keys else hashlib.sha256(rows.tobytes()).hexdigest()[:32]
    return FileChanges(key, kinds, replaces, erased_edits, int(removed))


def _changes_between(before: Rows, now: Rows) -> NDArray[np.int64]:
    """Return the `Change` of each pair of rows. An erasure under an id is found separately."""
    lacks_id = (before["id"] == NO_ID) | (now["id"] == NO_ID)
    conditions = {
        Change.ERASED: (before["number"] == ERASED) & lacks_id,
        Change.LABEL: now["label"] != before["label"],
        Change.INPUT: now["input"] != before["input"],
    }
    return np.select(list(conditions.values()), list(conditions), Change.NONE)


def _erased_ids(stored: Rows) -> NDArray[np.int64]:
    """Return the ids whose samples were erased, and have not been taught anew since."""
    newest_first = stored[::-1]
    ids, latest = np.unique(newest_first["id"], return_index=True)
    return np.asarray(ids[newest_first["number"][latest] == ERASED])


def _are_among(rows: Rows, earlier: Rows) -> NDArray[np.bool_]:
    pairing = RowPairing(rows, earlier)
    pairing.by_input_and_label()
    pairing.by_input()
    return np.asarray(pairing.partners != UNPAIRED)
