"""The batches that bring a model up to date with a file, each with its rows' marks."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import grpc
import numpy as np

from sedem_client import SedemError
from sedem_client.marks import MARK, MarkedWrites, Marks
from sedem_stream.ingest.destination import Destination
from sedem_stream.ingest.reruns.changes import Change, compare
from sedem_stream.ingest.reruns.marking import NO_ID
from sedem_stream.ingest.row_numbers import RowNumberCheck
from sedem_stream.ingest.source import Note, Source, SourceBatch
from sedem_stream.runtime.limits import MAX_LISTED
from sedem_stream.store.automatic_ids import automatic_id

_MARKED_ROW = np.dtype([("position", np.int64), ("mark", MARK)])


class Rerun:
    """A first run is one too, in which every row is new."""

    def __init__(
        self, client: Destination, source: Source, name: str, *, again: bool, note: Note
    ) -> None:
        self._client, self._source, self._name, self._again = client, source, name, again
        self.counts = Counter[Change]()
        """The file's rows, by what they were to the model at the last `plan`."""
        self.removed = 0
        marked = np.fromiter(((row[0], row[1:]) for row in source.marks()), _MARKED_ROW)
        self._positions, self._rows = marked["position"], marked["mark"]
        if source.is_numbered and RowNumberCheck(client, source, note).finds_row_numbers():
            self._rows["id"] = NO_ID
        self._repeats = np.ones(len(self._rows), np.int64)
        """How many of the file's rows each stands for."""
        self._writes = 0

    def has_repeated_ids(self) -> bool:
        ids = self._rows["id"][self._rows["id"] != NO_ID]
        return len(np.unique(ids)) < len(ids)

    def settle_repeated_ids(self, *, keeps_history: bool) -> None:
        """The last row with an id replaces the others. Without a history, they only lose the id."""
        ids = self._rows["id"]
        _, from_end, counts = np.unique(ids[::-1], return_index=True, return_counts=True)
        is_last = ids == NO_ID
        is_last[len(ids) - 1 - from_end] = True
        if not keeps_history:
            ids[~is_last] = NO_ID
            return
        self._repeats[len(ids) - 1 - from_end] = counts
        self._repeats[ids == NO_ID] = 1
        self._positions, self._rows = self._positions[is_last], self._rows[is_last]
        self._repeats = self._repeats[is_last]

    def plan(self) -> None:
        """Compare the file with what the model has now."""
        earlier = self._earlier()
        writes = [] if self._again else earlier.writes
        has_new_columns = self._source.has_new_columns
        self._changes = compare(self._rows, self._name, writes, has_new_columns=has_new_columns)
        self._writes = sum(write.file == self._changes.file for write in earlier.writes)
        if earlier.file_producers and not self._again:
            self._mark_taught_by_0_1(earlier.file_producers)
        self._add_marks(self._changes.erased_edits.tolist(), erased=True)
        kinds = self._changes.kinds
        self.counts = Counter({kind: int(self._repeats[kinds == kind].sum()) for kind in Change})
        self.removed = self._changes.removed

    def batches(self) -> Iterator[tuple[SourceBatch, int, Marks]]:
        """Yield each batch with the number of the file's rows that it stands for, and its marks."""
        is_sent = np.isin(self._changes.kinds, [Change.NEW, Change.LABEL, Change.INPUT])
        sent = np.flatnonzero(is_sent)
        if not len(sent):
            return
        places = dict(zip(self._positions[sent].tolist(), sent.tolist(), strict=True))
        for batch in self._source.batches_at(places.keys()):
            rows = [places[position] for position in batch.positions]
            batch = self._keeping_corrections(self._named(batch, rows), rows)
            yield batch, int(self._repeats[rows].sum()), self._marks(rows)

    def _named(self, batch: SourceBatch, rows: list[int]) -> SourceBatch:
        ids, numbers = self._rows["id"][rows].tolist(), self._changes.replaces[rows].tolist()
        names = [
            automatic_id(number) if number >= 0 else "" if id_ == NO_ID else name
            for name, id_, number in zip(batch.names, ids, numbers, strict=True)
        ]
        return replace(batch, names=names)

    def _keeping_corrections(self, batch: SourceBatch, rows: list[int]) -> SourceBatch:
        """A row whose label is as it was in the file keeps the one that it has in the model."""
        pairs = zip(batch.names, self._changes.kinds[rows].tolist(), strict=True)
        names = [name for name, kind in pairs if name and kind == Change.INPUT]
        if not (names and self._client.status().history):
            return batch
        held = {sample.id: sample.label for sample in self._client.samples(len(names), ids=names)}
        labels = list(map(held.get, batch.names, batch.labels))
        return replace(batch, labels=labels)

    def _mark_taught_by_0_1(self, producers: dict[str, int]) -> None:
        is_new = self._changes.kinds == Change.NEW
        taught = list(self._source.taught_by_0_1(producers, set(self._positions[is_new].tolist())))
        rows = np.flatnonzero(is_new & np.isin(self._positions, taught)).tolist()
        self._add_marks(rows, erased=False)
        self._changes.kinds[rows] = Change.NONE

    def _add_marks(self, rows: list[int], *, erased: bool) -> None:
        for start in range(0, len(rows), MAX_LISTED):
            marks = self._marks(rows[start : start + MAX_LISTED])
            self._client.add_marks(marks._replace(erased=erased), source=self._name)

    def _marks(self, rows: list[int]) -> Marks:
        """Return those for the file's next write."""
        marks = self._rows[rows]
        # It goes on under the automatic id that it has.
        marks["id"][self._changes.replaces[rows] >= 0] = NO_ID
        self._writes += 1
        return Marks(self._changes.file, self._writes - 1, marks.tobytes())

    def _earlier(self) -> MarkedWrites:
        try:
            return self._client.marks()
        except SedemError as error:
            if error.code != grpc.StatusCode.NOT_FOUND:
                raise
            return MarkedWrites([], {})
