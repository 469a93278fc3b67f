"""The files that a model has been taught, and those among them that a file is an edition of."""

from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedem_client.marks import ERASED, MARK, MarkedWrite
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.reruns.marking import NO_ID
from sedem_stream.ingest.reruns.sequences import DigestSequence

Rows = NDArray[np.void]
"""The marks of a file's rows, as `MARK`, or of earlier rows, as `EARLIER_ROW`."""

# A stored mark, its sample's number, and whether a source of this run's name has sent it.
EARLIER_ROW = np.dtype([*MARK.descr, ("number", np.int64), ("is_own", np.bool_)])


class TaughtFile:
    """The writes of all the editions of one file."""

    def __init__(self, writes: list[MarkedWrite], source: str) -> None:
        self.key = writes[0].file
        self.latest_source = writes[-1].source
        self.has_same_name = any(write.source == source for write in writes)
        self.rows = latest_rows(earlier_rows(writes, source))

    @property
    def has_ids(self) -> bool:
        return bool((self.rows["id"] != NO_ID).any())

    @property
    def has_samples(self) -> bool:
        return bool((self.rows["number"] != ERASED).any())


class Rewritten(NamedTuple):
    """An earlier table with no ids whose rows come again in their order, with other columns."""

    file: TaughtFile
    row_count: int


class EditionFinder:
    """Compares one file with those that the model has been taught."""

    def __init__(
        self,
        rows: Rows,
        source: str,
        writes: list[MarkedWrite],
        without_new_columns: Callable[[], Rows] | None,
    ) -> None:
        """Take the arguments of `changes.compare`."""
        self._rows = rows
        self._source = source
        self._without_new_columns = without_new_columns
        self._has_new_columns = without_new_columns is not None
        writes_by_file = defaultdict[str, list[MarkedWrite]](list)
        for write in writes:
            if len(write.marks):
                writes_by_file[write.file].append(write)
        self._files = [TaughtFile(its_writes, source) for its_writes in writes_by_file.values()]

    def editions(self) -> list[TaughtFile]:
        """Return the earlier files that share this one's rows, the longest first."""
        return _editions_among(self._files, self._rows)

    def rewritten(self) -> Rewritten | None:
        """Find a table whose every row has changed, as when a column is added or recomputed."""
        for file in reversed(self._files):
            if not file.has_ids:
                row_count = self._rows_with_same_labels(file) or self._rows_with_same_inputs(file)
                if row_count:
                    return Rewritten(file, row_count)
        return None

    def refuse_unmatched_edition(self) -> None:
        """Refuse a file that is an earlier table with other columns and other rows as well.

        Without ids, its rows cannot be matched with their samples, so each would count twice.
        """
        candidates = [file for file in self._files if file.has_samples and not file.has_ids]
        if not candidates:
            return
        labels = DigestSequence(self._rows["label"])
        found = [
            file
            for file in candidates
            if (file.has_same_name or self._has_new_columns)
            and labels.shares_order_with(DigestSequence(file.rows["label"]))
        ]
        if not found and self._has_new_columns:
            found = _editions_among(candidates, self._narrowed_rows)
        if found:
            taught_as = found[0].latest_source
            raise InvalidInput(
                f"{self._source} seems to be the table that was taught as {taught_as!r}, but both "
                "its columns and its rows have changed, and with no ids its rows would be learned "
                "twice; change the columns in one run and the rows in the next, or first `sedem "
                "undo` the earlier runs, or give --again if these rows are new"
            )

    @cached_property
    def _narrowed_rows(self) -> Rows:
        """The file's marks without the columns that the model lacks."""
        return self._without_new_columns() if self._without_new_columns else self._rows

    def _rows_with_same_labels(self, file: TaughtFile) -> int:
        """Count a table's rows if this file starts with its labels and is otherwise like it.

        Labels alone are weak evidence, so this takes two more signs of three: the same name, a new
        column and an irregular order.
        """
        labels = file.rows["label"]
        if not _starts_with(self._rows["label"], labels):
            # An erased row that was edited has a second mark, after the others.
            is_held = file.rows["number"] != ERASED
            labels = labels[: len(np.trim_zeros(is_held, "b"))]
        if len(np.unique(labels)) < 2 or not _starts_with(self._rows["label"], labels):
            return 0
        if DigestSequence(labels).is_irregular:
            is_same_table = file.has_same_name or self._has_new_columns
        else:
            has_same_length = len(self._rows) == len(labels)
            is_same_table = file.has_same_name and self._has_new_columns and has_same_length
        return len(labels) if is_same_table else 0

    def _rows_with_same_inputs(self, file: TaughtFile) -> int:
        """Count a table's rows if this file starts with them, apart from its new columns."""
        if not self._has_new_columns:
            return 0
        fields = ["input"] if file.has_same_name else ["input", "label"]
        is_same = all(_starts_with(self._narrowed_rows[name], file.rows[name]) for name in fields)
        return len(file.rows) if is_same else 0


def earlier_rows(writes: list[MarkedWrite], source: str) -> Rows:
    """Join the marks of some writes into one array of `EARLIER_ROW`."""
    joined = np.empty(sum(len(write.marks) for write in writes), EARLIER_ROW)
    start = 0
    for write in writes:
        part = joined[start : start + len(write.marks)]
        for name in ("id", "input", "label"):
            part[name] = write.marks[name]
        part["number"] = write.numbers
        part["is_own"] = write.source == source
        start += len(part)
    return joined


def latest_rows(rows: Rows) -> Rows:
    """Keep one earlier row for each sample, in the order in which the samples first came.

    It is the latest that this source sent, or else the latest of all. So running an unchanged file
    again does not undo the corrections that another file has made.
    """
    indices = np.arange(len(rows))
    # A row with neither an id nor a number is a sample of its own.
    numbers = np.where(rows["number"] >= 0, rows["number"], -1 - indices)
    sample_keys = np.where(rows["id"] != NO_ID, rows["id"], numbers)
    _, first_indices, sample_of_row = np.unique(sample_keys, return_index=True, return_inverse=True)

    ranks = indices + len(rows) * rows["is_own"]
    best_ranks = np.zeros(len(first_indices), np.int64)
    np.maximum.at(best_ranks, sample_of_row, ranks)
    best_indices = best_ranks % max(len(rows), 1)
    return rows[best_indices[np.argsort(first_indices)]]


def _editions_among(files: list[TaughtFile], rows: Rows) -> list[TaughtFile]:
    inputs = DigestSequence(rows["input"])
    labelled_inputs = _labelled_inputs(rows)

    def is_edition(file: TaughtFile) -> bool:
        if file.has_same_name:
            return inputs.is_edition_of(DigestSequence(file.rows["input"]))
        # Under another name, the same inputs with other labels are a second opinion.
        return labelled_inputs.is_edition_of(_labelled_inputs(file.rows))

    return sorted(filter(is_edition, files), key=lambda file: -len(file.rows))


def _labelled_inputs(rows: Rows) -> DigestSequence:
    return DigestSequence(rows["input"] ^ rows["label"])


def _starts_with(digests: NDArray[np.int64], prefix: NDArray[np.int64]) -> bool:
    return np.array_equal(digests[: len(prefix)], prefix)
