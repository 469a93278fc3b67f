"""A table of any format as batches. What could be read in two ways is refused, with its line.

A file is checked to its end before its first batch, so a faulty one teaches nothing. It is then
read again while the daemon learns, which keeps memory flat. A pipe is checked as it comes.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from sedem_client.dates import date_columns
from sedem_client.targets import labels_in
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.remembered import reading_of
from sedem_stream.ingest.reruns import release_0_1
from sedem_stream.ingest.reruns.marking import content_of, marked
from sedem_stream.ingest.source import (
    BATCH_PHOTOS,
    FORMATS_READ,
    Label,
    MarkedRow,
    ReadOptions,
    Record,
    Source,
    SourceBatch,
    SourceSample,
    in_batches,
)
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.fasttext import FastText
from sedem_stream.ingest.tables.features import Features
from sedem_stream.ingest.tables.header import repeats_of
from sedem_stream.ingest.tables.label_sets import label_reader
from sedem_stream.ingest.tables.labels import LabelColumn, label_cell
from sedem_stream.ingest.tables.lines import Lines
from sedem_stream.ingest.tables.list_cells import as_list, find_list_columns
from sedem_stream.ingest.tables.parquet import Parquet
from sedem_stream.ingest.tables.profile import TableProfile, brief
from sedem_stream.ingest.tables.records import Delimited, JsonLines, Records
from sedem_stream.ingest.tables.row_ids import IdColumn
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.runtime.label_order import LabelOrder

# Of the widest tables and vectors, this many rows still fit a request several times over.
BATCH_ROWS = 256
_TOTALS = {"total", "totals", "total:", "grand total", "sum"}


class Table(Source):
    def __init__(
        self,
        name: str,
        records: Records,
        options: ReadOptions,
        pipe: Lines | None = None,
        folders: tuple[Path, ...] = (),
        most_rows: int | None = None,
    ) -> None:
        """The records of a `pipe` come only once. Photos' paths start at one of the `folders`.

        With `most_rows`, it is a table of the first rows alone.
        """
        if isinstance(records, FastText):
            options = replace(options, text=("text",))
        self._records, self._options, self._pipe = records, options, pipe
        self._profile = TableProfile(name, records.unit, options.number)
        self._label_order = LabelOrder()
        self._rows_checked = self._rows_read = 0
        self._has_samples = False
        separator = records.separator if isinstance(records, Delimited) else None
        if isinstance(records, Delimited):
            _require_columns(name, records.names, options)
        self._chunks = self._chunked(islice(records, most_rows))
        if not (first := next(self._chunks, None)):
            raise InvalidInput(f"{name} has no rows")
        self._chunks = chain([first], self._chunks)

        names = dict.fromkeys(name for _, row in first for name in row)
        label = columns.label_column(name, names, options)
        mixed = columns.among(options.mixed, names)
        label_names = [] if label is None else [label, *repeats_of(label, names)]
        surveyed = () if label is None else first if pipe else islice(records, most_rows)
        cells = (label_cell(row, label_names) for _, row in surveyed)
        reader = label_reader(options, cells, is_mixed=label in mixed)
        self._options = options = replace(options, multi_label=reader.is_multi_label)
        self._labels = LabelColumn(
            label_names,
            reader,
            self._profile,
            options,
            is_mixed=label in mixed,
            is_typed=isinstance(records, FastText | JsonLines | Parquet),
        )
        self._features = Features(label, separator, options, folders)
        self._ids = IdColumn(self._profile, names, label, options)
        self._not_content = {label, self._ids.name, *columns.among(columns.ID_NAMES, names)}
        given = columns.among(
            (*options.ignore, *options.text, *options.photo, *options.category), names
        )
        others = {label, self._ids.name, *mixed, *given}
        self._lists = find_list_columns(name, first, [n for n in names if n not in others], options)
        self.has_labels = label is not None
        self.is_multi_label = options.multi_label
        self.id_heading = "row" if self._ids.name is None else "id"
        if not pipe:
            self._check(self._refusing_totals(self._chunks))
            self._labels.require_some()
            self.total = self._profile.rows

    @property
    def unlabelled(self) -> int:
        """The rows that are left out."""
        return self._rows_checked - self._profile.rows

    @property
    def parts(self) -> dict[str, str]:
        """Each column's part: `label`, `id`, `ignore`, or the kind of input that it is read as."""
        parts = dict.fromkeys(self._profile.columns, "ignore")
        if self._ids.name is not None and not columns.find(self._ids.name, self._options.ignore):
            parts[self._ids.name] = "id"
        if self._labels.name is not None:
            parts |= dict.fromkeys(
                [self._labels.name, *repeats_of(self._labels.name, parts)], "label"
            )
        return parts | self._features.kinds(self._profile)

    def labels(self) -> Iterator[Label]:
        """Yield the labels of a file's rows."""
        targets = (self._labels.read(row) for _, row in self._checked_records())
        return (label for target in targets if target is not None for label in labels_in(target))

    def batches(self) -> Iterator[SourceBatch]:
        if not self._pipe:
            self._rows_read = 0
            yield from chain.from_iterable(map(self._batch, self._chunked(self._checked_records())))
            self._require_samples()
            return
        for chunk in self._chunks:
            self._check([chunk])
            yield from self._batch(chunk)
        self._labels.require_some()
        self._require_samples()

    def marks(self) -> Iterator[MarkedRow]:
        for position, (_, row) in enumerate(self._checked_records()):
            if self._labels.keeps(row):
                name = self._ids.name_of(row) or self._features.sole_photo_id(row)
                cells = self._features.without_locale(self._with_photo_ids(row))
                content = content_of(cells, self._not_content)
                yield marked(position, name, content, row.get(self._labels.name or ""))

    def batches_at(self, positions: Collection[int]) -> Iterator[SourceBatch]:
        numbered = enumerate(self._checked_records(), 1)
        yield from self._in_batches(each for each in numbered if each[0] - 1 in positions)
        if len(positions) == self.total:
            self._require_samples()

    def taught_by_0_1(self, producers: Mapping[str, int], among: Collection[int]) -> Iterable[int]:
        records = self._checked_records() if among else ()
        rows = ((self._with_photo_ids(row), self._labels.keeps(row)) for _, row in records)
        return release_0_1.table_rows(producers, self._labels.name, rows)

    def _require_samples(self) -> None:
        if not self._has_samples:
            raise InvalidInput(f"every row of {self._profile.name} was left out")

    def _with_photo_ids(self, row: dict[str, Any]) -> dict[str, Any]:
        """The same paths may lead to other photos, so what counts is the photos themselves."""
        return row | self._features.photo_ids(row)

    def _checked_records(self) -> Iterator[Record]:
        """A file from its start, without the rows that were appended since the check."""
        return islice(self._records, self._rows_checked)

    def _chunked(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        chunk = []
        for record in records:
            chunk.append(record)
            if len(chunk) == BATCH_ROWS or (self._pipe and self._pipe.is_paused()):
                stop_if_abandoned()
                yield chunk
                chunk = []
        if chunk:
            yield chunk

    def _refusing_totals(self, chunks: Iterable[list[Record]]) -> Iterator[list[Record]]:
        """A spreadsheet's last row may be one of totals, which would pass for a sample."""
        totals, last = 0, None
        for chunk in chunks:
            # Only once it is checked can each of its labels be read.
            yield chunk
            for line, row in chunk:
                is_total = str(next(iter(row.values()), "")).strip().lower() in _TOTALS
                totals += is_total
                last = line if is_total and self._labels.keeps(row) else None
        if last and totals == 1 and self._profile.rows > 2:
            raise self._profile.error_at(last, "this looks like a row of totals; remove it")

    def _check(self, chunks: Iterable[list[Record]]) -> None:
        for chunk in chunks:
            self._rows_checked += len(chunk)
            kept = [record for record in chunk if self._is_kept(*record)]
            self._profile.add((line, self._with_lists(row)) for line, row in kept)
            for record in kept:
                self._ids.add(*record)
        self._labels.require_one_each()
        if self._profile.rows:
            self._ids.settle()
            self.is_numbered = self._ids.is_numbered
            if self._options.purpose != "feedback":
                self._features.fit(self._profile, self._label_order.is_sorted)
                self.reading = reading_of(self._options, self._features.found)
                self.text_columns = self._features.texts
                self.has_new_columns = self._features.has_new_columns
        self._labels.report(is_pipe=bool(self._pipe))

    def _is_kept(self, line: int, row: dict[str, Any]) -> bool:
        if not self._options.needs_labels:
            return True
        label = self._labels.check(line, row)
        if label is not None and self._options.purpose == "learn":
            self._label_order.add(label)
        return label is not None

    def _batch(self, chunk: list[Record]) -> Iterator[SourceBatch]:
        """None, if no row of the chunk is kept; several, if its texts or photos are large."""
        numbered = enumerate(chunk, self._rows_read + 1)
        self._rows_read += len(chunk)
        return self._in_batches(numbered)

    def _in_batches(self, numbered: Iterable[tuple[int, Record]]) -> Iterator[SourceBatch]:
        samples = (self._sample(n, *record) for n, record in numbered)
        most = BATCH_PHOTOS if self._features.photos else BATCH_ROWS
        return in_batches(filter(None, samples), most, self._features.size_of)

    def _sample(self, number: int, line: int, row: dict[str, Any]) -> SourceSample | None:
        if not self._labels.keeps(row):
            return None
        place = f"{self._records.unit} {line} of {self._profile.name}"
        if (x := self._features.read(self._with_lists(row), place)) is None:
            return None
        name = self._ids.name_of(row)
        if not name and self._options.purpose == "feedback":
            self._options.note(f"left out {place}, which has no id")
            return None
        if not name and self._options.needs_names:
            name = self._features.sole_photo_id(row)
        self._has_samples = True
        shown = number if self._ids.name is None else self._ids.read(row)
        return SourceSample(x, shown, self._labels.read(row), place, name, number - 1)

    def _with_lists(self, row: dict[str, Any]) -> dict[str, Any]:
        if not self._lists:
            return row
        return row | {name: as_list(row[name]) for name in self._lists if name in row}


def _require_columns(file: str, names: list[str], options: ReadOptions) -> None:
    """Any text splits into one column, which is a table only if that is what the model takes."""
    if len(names) > 1:
        return
    known = (names[0], date_columns(names[0])[0])
    fits = not options.model_columns or any(columns.find(n, options.model_columns) for n in known)
    if options.needs_labels or not fits:
        raise InvalidInput(
            f"{file} is not a table: split at commas, semicolons, tabs or bars, "
            f"it has only the column {brief(names[0])}. "
            f"{FORMATS_READ}"
        )
