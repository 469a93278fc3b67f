"""Learning and predicting an upload. Each job runs on a thread, and sends lines of progress."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import PurePosixPath
from typing import Any, Protocol

from sedem_client import SedemError
from sedem_stream.errors import InvalidInput, Refusal
from sedem_stream.ingest import SourceBatch, TableSource
from sedem_stream.ingest.content_ids import named_batches
from sedem_stream.ingest.source import located
from sedem_stream.ingest.tables.header import numbered_apart
from sedem_stream.ingest.tables.label_cells import format_label_set
from sedem_stream.ingest.upload import Upload, UploadFailed
from sedem_stream.notation.csv_cells import escape_formula
from sedem_stream.service.http.files.core_model import CoreModel
from sedem_stream.service.http.files.reading import UploadReader
from sedem_stream.service.http.shapes.files import LearnedFile, ProgressLine

Send = Callable[[ProgressLine], object]

CONFIDENCE_DECIMALS = 4
# Answers can be far larger than their file, so at most this many batches of them wait for a slow
# reader. The value is a judgement: it is a quarter of a million rows, so most files take one round.
BATCHES_PER_ROUND = 1024


class UploadJob(Protocol):
    def run_round(self, send: Send) -> bool:
        """Do some of the work, and return whether all of it is now done."""


class LearnJob:
    """Teaches all the files. If that fails or the caller leaves, it takes back what it taught."""

    def __init__(
        self, model: CoreModel, reader: UploadReader, *, source_name: str, again: bool
    ) -> None:
        default_name = "photos" if reader.has_photos else PurePosixPath(reader.files[0].name).name
        self._model = model
        self._reader = reader
        self._source_name = source_name or default_name
        self._again = again

    def run_round(self, send: Send) -> bool:
        """Do the whole job in one round, since its lines are too short to fill memory."""
        reader = self._reader
        source = reader.source()
        total = source.total or 0
        upload = Upload(self._model, source, self._source_name, again=self._again, note=reader.note)
        done = 0

        def advance(rows: int) -> None:
            nonlocal done
            done += rows
            # No line is sent until something is learned, so a refusal can have its status code.
            if upload.learned:
                send(ProgressLine(done=done, total=total))

        try:
            upload.run(advance)
        except UploadFailed as failure:
            is_unchanged = not upload.learned or self._try_to_take_back()
            raise _refusal(failure, failure.cause if is_unchanged else str(failure)) from None
        result = LearnedFile(
            source=self._source_name,
            writes=self._model.writes,
            learned=upload.learned,
            replaced=upload.replaced,
            skipped=upload.skipped + upload.repeated,
            erased=upload.erased,
        )
        send(ProgressLine(done=done, total=total, notes=reader.notes, result=result))
        return True

    def _try_to_take_back(self) -> bool:
        """Undo the job's writes. Return False if there is no history, or the daemon is stopping."""
        try:
            self._model.take_back()
        except (SedemError, InvalidInput):
            return False
        return True


class PredictJob:
    """Sends each row of the file with its answer, as CSV."""

    def __init__(self, model: CoreModel, reader: UploadReader, *, keep: bool) -> None:
        self._lines = _predicted_lines(model, reader, keep=keep)

    def run_round(self, send: Send) -> bool:
        for _ in range(BATCHES_PER_ROUND):
            line = next(self._lines, None)
            if line is None:
                return True
            send(line)
        return False


def _predicted_lines(
    model: CoreModel, reader: UploadReader, *, keep: bool
) -> Iterator[ProgressLine]:
    source = reader.source()
    total = source.total or 0
    done = 0
    columns = list(source.column_roles) if isinstance(source, TableSource) else ["file"]
    original_rows = _OriginalRows(reader, columns)
    header = numbered_apart([*columns, "prediction", "confidence", "unknown"])
    batches = named_batches(source, reader.note) if keep else source.batches()
    for batch in batches:
        try:
            answers = model.predict(batch.x, batch.names if keep else [])
        except SedemError as error:
            raise _refusal(error, located(str(error), batch)) from None
        confidences = answers.confidences.astype(float).round(CONFIDENCE_DECIMALS).tolist()
        added_cells = zip(answers.labels, confidences, answers.unknown.tolist(), strict=True)
        rows: list[list[Any]] = [] if done else [header]
        for cells, added in zip(original_rows.of(batch), added_cells, strict=True):
            rows.append([*cells, *added])
        done += len(batch)
        yield ProgressLine(done=done, total=total, csv=_csv(rows))
    yield ProgressLine(done=done, total=total, notes=reader.notes)


class _OriginalRows:
    """The file's own cells for each batch's samples. Batches must come in the file's order."""

    def __init__(self, reader: UploadReader, columns: list[str]) -> None:
        self._columns = columns
        self._rows: Iterator[dict[str, Any]]
        if reader.has_photos:
            self._rows = ({"file": file.name} for file in reader.files)
        else:
            self._rows = (row for _, row in reader.records())
        self._next_position = 0

    def of(self, batch: SourceBatch) -> Iterator[list[Any]]:
        for position in batch.positions:
            rows_left_out = position - self._next_position
            row = next(islice(self._rows, rows_left_out, None))
            self._next_position = position + 1
            yield [row.get(name) for name in self._columns]


def _refusal(error: BaseException, message: str) -> Refusal:
    """Return a refusal with this message, of the type that first caused the error.

    The type decides the reply's status code.
    """
    while isinstance(error, UploadFailed | SedemError) and error.__cause__:
        error = error.__cause__
    return type(error)(message) if isinstance(error, Refusal) else InvalidInput(message)


def _csv(rows: Iterable[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        value = format_label_set(value)
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    return escape_formula(value) if isinstance(value, str) else value
