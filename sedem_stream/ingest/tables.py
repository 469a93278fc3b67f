"""A table of any format as batches. What could be read in two ways is refused, with its line.

A file is checked to its end before its first batch, so a faulty one teaches nothing. A pipe is
checked as it comes.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import numpy as np

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest import columns
from sedem_stream.ingest.cells import label_of, value_of
from sedem_stream.ingest.lines import Lines
from sedem_stream.ingest.profile import TableProfile
from sedem_stream.ingest.records import Delimited, Record, Records
from sedem_stream.ingest.row_ranges import row_ranges
from sedem_stream.ingest.source import ReadOptions, Source, SourceBatch

# Of the widest tables and vectors, this many rows still fit a request several times over.
BATCH_ROWS = 256
_TOTALS = {"total", "totals", "total:", "grand total", "sum"}


class Table(Source):
    def __init__(
        self, name: str, records: Records, options: ReadOptions, pipe: Lines | None = None
    ) -> None:
        """The records of a `pipe` come only once."""
        self._records, self._options, self._pipe = records, options, pipe
        self._mark = options.decimal
        self._profile, self._rows_sent = TableProfile(name, records.unit), 0
        self._chunks = self._chunked(records)
        if not (first := next(self._chunks, None)):
            raise InvalidInput(f"{name} has no rows")
        self._chunks = chain([first], self._chunks)

        names = dict.fromkeys(name for _, row in first for name in row)
        self._label = columns.label_column(name, names, options)
        self._id = columns.id_column(name, names, options)
        self.has_labels = self._label is not None
        self.id_heading = "row" if self._id is None else "id"
        if not pipe:
            self._check_whole(chain.from_iterable(self._chunks))
            self.total = self._profile.rows

    def batches(self) -> Iterator[SourceBatch]:
        if not self._pipe:
            yield from map(self._batch, self._chunked(self._checked_records()))
            return
        for chunk in self._chunks:
            self._check(chunk)
            yield self._batch(chunk)

    def producer_streams(self) -> Iterator[tuple[str | None, Iterable[SourceBatch]]]:
        if self._pipe:
            yield None, self.batches()
            return
        ranges = row_ranges(self._checked_records(), (self._label, BATCH_ROWS), self._options)
        records = self._checked_records()
        for row_range in ranges:
            yield (
                row_range.name,
                map(self._batch, self._chunked(islice(records, row_range.stop - row_range.start))),
            )

    def _checked_records(self) -> Iterator[Record]:
        """A file from its start, without the rows that were appended since the check."""
        self._rows_sent = 0
        return islice(self._records, self.total)

    def _chunked(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        chunk = []
        for record in records:
            chunk.append(record)
            if len(chunk) == BATCH_ROWS or (self._pipe and self._pipe.is_paused()):
                yield chunk
                chunk = []
        if chunk:
            yield chunk

    def _check_whole(self, records: Iterable[Record]) -> None:
        """Also refuse a spreadsheet's row of totals, which would pass for a sample."""
        totals, last = 0, (0, False)

        def watched() -> Iterator[Record]:
            nonlocal totals, last
            for line, row in records:
                last = line, str(next(iter(row.values()), "")).strip().lower() in _TOTALS
                totals += last[1]
                yield line, row

        self._check(watched())
        if last[1] and totals == 1 and self._profile.rows > 2:
            raise self._profile.error_at(last[0], "this looks like a row of totals; remove it")

    def _check(self, records: Iterable[Record]) -> None:
        profile, options = self._profile, self._options
        for record in records:
            profile.add(record)
            if options.needs_labels and self._label is not None:
                profile.check_label(record, self._label)
        inputs = columns.input_columns(profile, self._label, options)
        self._list_column = inputs[0] if profile.columns[inputs[0]].shapes else None
        self._vector = (
            None if self._list_column else columns.vector_columns(profile, inputs, options)
        )
        self._sent = columns.model_column_names(profile.name, inputs, options)
        separator = self._records.separator if isinstance(self._records, Delimited) else None
        self._mark = self._mark or profile.decimal_mark(self._sent, separator)
        mixed = {columns.require(profile.name, name, profile.columns) for name in options.mixed}
        for name in self._sent:
            profile.check_feature(name, self._mark or ".", may_mix=name in mixed)
            for warning in profile.warnings(name):
                options.note(warning)

    def _batch(self, chunk: list[Record]) -> SourceBatch:
        rows, first = [row for _, row in chunk], self._rows_sent + 1
        self._rows_sent += len(rows)
        ids: list[Any] = list(range(first, first + len(rows)))
        if self._id is not None:
            ids = [label_of(row.get(self._id)) for row in rows]
        labels = [None if self._label is None else label_of(row.get(self._label)) for row in rows]
        return SourceBatch(self._inputs(rows), ids, labels)

    def _inputs(self, rows: list[dict[str, Any]]) -> Any:
        mark, sent = self._mark or ".", self._sent.items()
        if self._list_column:
            return np.array([row[self._list_column] for row in rows])
        if self._vector:
            return np.array([[value_of(row[name], mark) for name in self._vector] for row in rows])
        return [{to: value_of(row.get(name), mark) for name, to in sent} for row in rows]
