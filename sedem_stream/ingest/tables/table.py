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
from sedem_client.targets import Label, labels_in
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.formats import FORMATS_READ
from sedem_stream.ingest.options import ReadOptions
from sedem_stream.ingest.remembered import reading_of
from sedem_stream.ingest.reruns import release_0_1
from sedem_stream.ingest.reruns.marking import content_of, mark_row
from sedem_stream.ingest.source import (
    BATCH_FILES,
    BATCH_ROWS,
    MarkedRow,
    Source,
    SourceBatch,
    SourceSample,
    in_batches,
)
from sedem_stream.ingest.tables import columns
from sedem_stream.ingest.tables.cells import Record
from sedem_stream.ingest.tables.delimited import Delimited
from sedem_stream.ingest.tables.fasttext import FastText
from sedem_stream.ingest.tables.id_column import IdColumn
from sedem_stream.ingest.tables.inputs import InputReader
from sedem_stream.ingest.tables.label_column import LabelColumn, label_cell
from sedem_stream.ingest.tables.label_readers import label_reader
from sedem_stream.ingest.tables.lines import Lines
from sedem_stream.ingest.tables.list_cells import as_list, find_list_columns
from sedem_stream.ingest.tables.parquet import Parquet
from sedem_stream.ingest.tables.profile import TableProfile
from sedem_stream.ingest.tables.records import JsonLines, Records
from sedem_stream.ingest.wording import brief
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.runtime.adaptation.label_order import LabelOrder

_TOTALS_HEADINGS = {"total", "totals", "total:", "grand total", "sum"}


class TableSource(Source):
    """The samples in a table's rows."""

    def __init__(
        self,
        name: str,
        records: Records,
        options: ReadOptions,
        *,
        pipe: Lines | None = None,
        photo_folders: tuple[Path, ...] = (),
        most_rows: int | None = None,
    ) -> None:
        """Open a table, and check all of it unless it is a pipe.

        Args:
            name: The table's name, for messages.
            records: Its raw rows.
            options: How it is to be read.
            pipe: The lines under `records`, if they can be read only once.
            photo_folders: The folders at which photos' paths may start. With none, none is opened.
            most_rows: If given, only so many of the first rows are read.
        """
        if isinstance(records, FastText):
            options = replace(options, text=("text",))
        delimiter = None
        if isinstance(records, Delimited):
            _refuse_single_column(name, records.names, options)
            delimiter = records.delimiter
        self._records = records
        self._pipe = pipe
        self._profile = TableProfile(name, records.row_noun, options.number)
        self._label_order = LabelOrder()
        self._rows_checked = 0
        self._has_samples = False

        chunks = self._chunked(islice(records, most_rows))
        first_chunk = next(chunks, None)
        if not first_chunk:
            raise InvalidInput(f"{name} has no rows")
        self._unchecked_chunks = chain([first_chunk], chunks)
        names = dict.fromkeys(name for _, row in first_chunk for name in row)

        label = columns.label_column(name, names, options)
        label_names = columns.with_repeats(label, names)
        is_mixed = label in columns.among(options.mixed, names)
        surveyed = first_chunk if pipe else islice(records, most_rows)
        label_cells = (label_cell(row, label_names) for _, row in surveyed)
        self._label_reader = label_reader(options, label_cells, is_mixed=is_mixed)
        self.is_multi_label = self._label_reader.is_multi_label
        self.has_labels = label is not None
        self._options = replace(options, multi_label=self.is_multi_label)
        self._labels = LabelColumn(
            label_names,
            self._label_reader,
            self._profile,
            self._options,
            is_mixed=is_mixed,
            format_has_nulls=isinstance(records, FastText | JsonLines | Parquet),
        )

        self._inputs = InputReader(label, delimiter, self._options, photo_folders)
        self._ids = IdColumn(self._profile, names, label, self._options)
        self.id_heading = "row" if self._ids.name is None else "id"
        self._unmarked_columns = {label, self._ids.name, *columns.among(columns.ID_NAMES, names)}
        self._list_columns = self._find_list_columns(first_chunk, names)
        if not pipe:
            self._check(self._refusing_totals(self._unchecked_chunks))
            self._labels.require_labelled_rows()
            self.total = self._profile.rows

    @property
    def unlabelled(self) -> int:
        """The number of rows that are left out because they have no label."""
        return self._rows_checked - self._profile.rows

    @property
    def column_roles(self) -> dict[str, str]:
        """Each column's role: `label`, `id`, `ignore`, or the kind of input that it is read as."""
        roles = dict.fromkeys(self._profile.columns, "ignore")
        if self._ids.name is not None and not columns.find(self._ids.name, self._options.ignore):
            roles[self._ids.name] = "id"
        roles |= dict.fromkeys(columns.with_repeats(self._labels.name, roles), "label")
        return roles | self._inputs.kinds(self._profile)

    def labels(self) -> Iterator[Label]:
        """Yield the labels of a file's rows."""
        for _, row in self._checked_records():
            target = self._labels.read(row)
            if target is not None:
                yield from labels_in(target)

    def batches(self) -> Iterator[SourceBatch]:
        chunks = self._unchecked_chunks if self._pipe else self._chunked(self._checked_records())
        position = 0
        for chunk in chunks:
            if self._pipe:
                self._check([chunk])
            yield from self._in_batches(enumerate(chunk, position))
            position += len(chunk)
        self._labels.require_labelled_rows()
        self._require_samples()

    def marks(self) -> Iterator[MarkedRow]:
        return self._marks_without(self._unmarked_columns)

    def marks_without_new_columns(self) -> Iterator[MarkedRow]:
        return self._marks_without({*self._unmarked_columns, *self._inputs.new_columns})

    def batches_at(self, positions: Collection[int]) -> Iterator[SourceBatch]:
        records = enumerate(self._checked_records())
        wanted = ((position, record) for position, record in records if position in positions)
        yield from self._in_batches(wanted)
        if len(positions) == self.total:
            self._require_samples()

    def taught_by_0_1(self, producers: Mapping[str, int], among: Collection[int]) -> Iterable[int]:
        records = self._checked_records() if among else ()
        rows = ((self._with_photo_ids(row), self._labels.keeps(row)) for _, row in records)
        return release_0_1.table_rows(producers, self._labels.name, rows)

    def _find_list_columns(self, first_chunk: list[Record], names: Collection[str]) -> list[str]:
        options = self._options
        declared = (*options.mixed, *options.ignore, *options.text, *options.photo)
        declared += options.category
        with_a_role = {self._labels.name, self._ids.name, *columns.among(declared, names)}
        candidates = [name for name in names if name not in with_a_role]
        return find_list_columns(self._profile.name, first_chunk, candidates, options)

    def _chunked(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        """Group records. A pipe's chunk also ends when its writer pauses."""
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
        """Pass the chunks on, and refuse a last row of totals, which would pass for a sample."""
        rows_like_totals = 0
        last_line_if_totals = None
        for chunk in chunks:
            # A chunk's labels can be read only once the caller has checked it.
            yield chunk
            for line, row in chunk:
                first_cell = next(iter(row.values()), "")
                is_totals = str(first_cell).strip().lower() in _TOTALS_HEADINGS
                rows_like_totals += is_totals
                last_line_if_totals = line if is_totals and self._labels.keeps(row) else None
        if last_line_if_totals and rows_like_totals == 1 and self._profile.rows > 2:
            cause = "this looks like a row of totals; remove it"
            raise self._profile.error_at(last_line_if_totals, cause)

    def _check(self, chunks: Iterable[list[Record]]) -> None:
        """Add rows to the profile, and choose how the columns are read by all the rows so far."""
        for chunk in chunks:
            self._rows_checked += len(chunk)
            kept = [(line, row) for line, row in chunk if self._check_label(line, row)]
            self._profile.add((line, self._with_lists(row)) for line, row in kept)
            for line, row in kept:
                self._ids.add(line, row)
        self._labels.refuse_joined_labels()
        if self._profile.rows:
            self._ids.decide()
            self.ids_look_like_row_numbers = self._ids.looks_like_row_numbers
            if self._options.purpose != "feedback":
                self._fit_inputs()
        self._labels.report(is_pipe=bool(self._pipe))

    def _check_label(self, line: int, row: dict[str, Any]) -> bool:
        """Check a row's label, and say whether the row is kept."""
        if not self._options.needs_labels:
            return True
        label = self._labels.check(line, row)
        if label is not None and self._options.purpose == "learn":
            self._label_order.add(label)
        return label is not None

    def _fit_inputs(self) -> None:
        inputs = self._inputs
        inputs.fit(self._profile, self._label_order.is_sorted)
        separator = self._label_reader.found_separator
        self.reading = reading_of(self._options, inputs.found_columns, separator)
        self.text_columns = inputs.text_columns
        self.has_new_columns = bool(inputs.new_columns)

    def _checked_records(self) -> Iterator[Record]:
        """Read a file again from its start, without any rows that were appended since the check."""
        return islice(self._records, self._rows_checked)

    def _marks_without(self, left_out: Collection[str | None]) -> Iterator[MarkedRow]:
        for position, (_, row) in enumerate(self._checked_records()):
            if self._labels.keeps(row):
                name = self._ids.name_of(row) or self._inputs.sole_photo_id(row)
                cells = self._inputs.without_locale(self._with_photo_ids(row))
                label = row.get(self._labels.name or "")
                yield mark_row(position, name, content_of(cells, left_out), label)

    def _in_batches(self, records: Iterable[tuple[int, Record]]) -> Iterator[SourceBatch]:
        """Read records, each of which comes with its position, as batches of the kept ones."""
        samples = (self._sample(position, line, row) for position, (line, row) in records)
        most_samples = BATCH_FILES if self._inputs.photo_columns else BATCH_ROWS
        return in_batches(filter(None, samples), most_samples, self._inputs.size_of)

    def _sample(self, position: int, line: int, row: dict[str, Any]) -> SourceSample | None:
        if not self._labels.keeps(row):
            return None
        place = f"{self._records.row_noun} {line} of {self._profile.name}"
        x = self._inputs.read(self._with_lists(row), place)
        if x is None:
            return None
        name = self._ids.name_of(row)
        if not name and self._options.purpose == "feedback":
            self._options.note(f"left out {place}, which has no id")
            return None
        if not name and self._options.needs_names:
            name = self._inputs.sole_photo_id(row)
        self._has_samples = True
        shown_id = position + 1 if self._ids.name is None else self._ids.read(row)
        return SourceSample(x, shown_id, self._labels.read(row), place, name, position)

    def _require_samples(self) -> None:
        if not self._has_samples:
            raise InvalidInput(f"every row of {self._profile.name} was left out")

    def _with_photo_ids(self, row: dict[str, Any]) -> dict[str, Any]:
        """Replace each photo by its SHA-256, since the same path may lead to another photo."""
        return row | self._inputs.photo_ids(row)

    def _with_lists(self, row: dict[str, Any]) -> dict[str, Any]:
        """Parse the lists of numbers that were saved as text."""
        if not self._list_columns:
            return row
        return row | {name: as_list(row[name]) for name in self._list_columns if name in row}


def _refuse_single_column(file: str, names: list[str], options: ReadOptions) -> None:
    """Refuse one column unless the model takes it, since any text file splits into one."""
    if len(names) > 1:
        return
    spellings = (names[0], date_columns(names[0])[0])
    is_learned = any(columns.find(name, options.model_columns) for name in spellings)
    if options.needs_labels or (options.model_columns and not is_learned):
        raise InvalidInput(
            f"{file} is not a table: split at commas, semicolons, tabs or bars, "
            f"it has only the column {brief(names[0])}. "
            f"{FORMATS_READ}"
        )
