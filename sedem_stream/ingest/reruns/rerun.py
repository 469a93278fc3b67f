"""The batches that bring a model up to date with a file, each with its rows' marks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import grpc
import numpy as np

from sedem_client import SedemError
from sedem_client.marks import MARK, MarkedWrites, Marks
from sedem_stream.ingest.destination import Destination
from sedem_stream.ingest.options import Note
from sedem_stream.ingest.reruns.changes import Change, compare
from sedem_stream.ingest.reruns.editions import Rows
from sedem_stream.ingest.reruns.marking import NO_ID
from sedem_stream.ingest.row_numbers import clashes_with_model
from sedem_stream.ingest.source import MarkedRow, Source, SourceBatch
from sedem_stream.runtime.limits import MAX_LISTED
from sedem_stream.store.automatic_ids import automatic_id

_MARKED_ROW = np.dtype([("position", np.int64), ("mark", MARK)])


class OutgoingBatch(NamedTuple):
    batch: SourceBatch
    source_rows: int
    """The rows that it stands for: its own, and those that they replace within the source."""
    marks: Marks | None


class Rerun:
    """A run of a file against what the model has of it. In a first run, every row is new."""

    def __init__(
        self, client: Destination, source: Source, name: str, *, again: bool, note: Note
    ) -> None:
        self._client = client
        self._source = source
        self._name = name
        self._again = again
        self.counts = Counter[Change]()
        """The file's rows, by what they were to the model at the last `plan`."""
        self.removed = 0
        """The rows of earlier runs that the file no longer has."""

        marked = _as_array(source.marks())
        self._positions = marked["position"]
        self._rows = marked["mark"]
        self._repeats = np.ones(len(self._rows), np.int64)
        """How many of the file's rows each row stands for."""
        self._write_count = 0
        """The file's writes so far. The daemon refuses a write that miscounts them."""
        if source.ids_look_like_row_numbers:
            first_batch = next(source.batches(), None)
            if first_batch and clashes_with_model(first_batch, client, note):
                self._rows["id"] = NO_ID

    def has_repeated_ids(self) -> bool:
        ids = self._rows["id"][self._rows["id"] != NO_ID]
        return len(np.unique(ids)) < len(ids)

    def resolve_repeated_ids(self, *, keeps_history: bool) -> None:
        """Keep the last row with each id. With no history, the others stay but lose the id."""
        ids = self._rows["id"]
        _, from_end, counts = np.unique(ids[::-1], return_index=True, return_counts=True)
        last_rows = len(ids) - 1 - from_end
        is_kept = ids == NO_ID
        is_kept[last_rows] = True
        if not keeps_history:
            ids[~is_kept] = NO_ID
            return
        self._repeats[last_rows] = counts
        self._repeats[ids == NO_ID] = 1
        self._positions = self._positions[is_kept]
        self._rows = self._rows[is_kept]
        self._repeats = self._repeats[is_kept]

    def plan(self) -> None:
        """Compare the file with what the model has now."""
        stored = self._stored_marks()
        writes = [] if self._again else stored.writes
        narrowed = self._rows_without_new_columns if self._source.has_new_columns else None
        self._changes = compare(self._rows, self._name, writes, narrowed)
        self._write_count = sum(write.file == self._changes.file for write in stored.writes)
        if stored.file_producers and not self._again:
            self._mark_taught_by_0_1(stored.file_producers)
        self._store_marks(self._changes.erased_edits.tolist(), erased=True)
        kinds = self._changes.kinds
        self.counts = Counter({kind: int(self._repeats[kinds == kind].sum()) for kind in Change})
        self.removed = self._changes.removed

    def batches(self) -> Iterator[OutgoingBatch]:
        """Read the rows that the last `plan` found to be new or changed."""
        is_sent = np.isin(self._changes.kinds, [Change.NEW, Change.LABEL, Change.INPUT])
        sent = np.flatnonzero(is_sent)
        if not len(sent):
            return
        row_at = dict(zip(self._positions[sent].tolist(), sent.tolist(), strict=True))
        for batch in self._source.batches_at(row_at.keys()):
            rows = [row_at[position] for position in batch.positions]
            batch = self._with_model_ids(batch, rows)
            batch = self._with_corrected_labels(batch, rows)
            yield OutgoingBatch(batch, int(self._repeats[rows].sum()), self._next_marks(rows))

    def _rows_without_new_columns(self) -> Rows:
        marked = _as_array(self._source.marks_without_new_columns())
        return marked["mark"][np.isin(marked["position"], self._positions)]

    def _with_model_ids(self, batch: SourceBatch, rows: list[int]) -> SourceBatch:
        """Name each row by the sample that it replaces, or else by its own id if that is used."""
        names = []
        for name, row in zip(batch.names, rows, strict=True):
            replaced_number = int(self._changes.replaces[row])
            if replaced_number >= 0:
                names.append(automatic_id(replaced_number))
            elif self._rows["id"][row] == NO_ID:
                names.append("")
            else:
                names.append(name)
        return replace(batch, names=names)

    def _with_corrected_labels(self, batch: SourceBatch, rows: list[int]) -> SourceBatch:
        """Give each row whose input alone has changed the label that it has in the model."""
        changes = zip(batch.names, self._changes.kinds[rows].tolist(), strict=True)
        names = [name for name, kind in changes if name and kind == Change.INPUT]
        if not (names and self._client.status().history):
            return batch
        held = {sample.id: sample.label for sample in self._client.samples(len(names), ids=names)}
        labels = [held.get(name, own) for name, own in zip(batch.names, batch.labels, strict=True)]
        return replace(batch, labels=labels)

    def _mark_taught_by_0_1(self, producers: dict[str, int]) -> None:
        is_new = self._changes.kinds == Change.NEW
        new_positions = set(self._positions[is_new].tolist())
        taught = list(self._source.taught_by_0_1(producers, new_positions))
        rows = np.flatnonzero(is_new & np.isin(self._positions, taught)).tolist()
        self._store_marks(rows, erased=False)
        self._changes.kinds[rows] = Change.NONE

    def _store_marks(self, rows: list[int], *, erased: bool) -> None:
        """Send the marks of rows that are not themselves sent."""
        for start in range(0, len(rows), MAX_LISTED):
            marks = self._next_marks(rows[start : start + MAX_LISTED])
            self._client.add_marks(marks._replace(erased=erased), source=self._name)

    def _next_marks(self, rows: list[int]) -> Marks:
        """Return the marks of some rows as the file's next write."""
        digests = self._rows[rows]
        # A row that replaces a sample with an automatic id goes on under that id.
        digests["id"][self._changes.replaces[rows] >= 0] = NO_ID
        marks = Marks(self._changes.file, self._write_count, digests.tobytes())
        self._write_count += 1
        return marks

    def _stored_marks(self) -> MarkedWrites:
        try:
            return self._client.marks()
        except SedemError as error:
            if error.code != grpc.StatusCode.NOT_FOUND:
                raise
            return MarkedWrites([], {})


def _as_array(marks: Iterable[MarkedRow]) -> Rows:
    return np.fromiter(((row.position, row[1:]) for row in marks), _MARKED_ROW)
