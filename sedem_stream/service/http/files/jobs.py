"""Learning and predicting an upload. Each runs on a thread, and reports its progress as it goes."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import PurePosixPath
from typing import Any

from sedem_client import SedemError
from sedem_stream.errors import InvalidInput, Refusal
from sedem_stream.ingest import SourceBatch
from sedem_stream.ingest.content_ids import named_batches
from sedem_stream.ingest.source import located
from sedem_stream.ingest.tables.header import numbered_apart
from sedem_stream.ingest.tables.label_cells import written_set
from sedem_stream.ingest.upload import Upload, UploadFailed
from sedem_stream.notation.csv_cells import inert
from sedem_stream.service.http.files.core_model import CoreModel
from sedem_stream.service.http.files.reading import Reader
from sedem_stream.service.http.shapes import Learned, Progress

Report = Callable[[Progress], object]

CONFIDENCE_DECIMALS = 4


def learn(model: CoreModel, reader: Reader, report: Report, *, name: str, again: bool) -> None:
    """Teach all of the files or, if that fails or the caller leaves, take back what was taught."""
    source = reader.source()
    name = name or ("photos" if reader.has_photos else PurePosixPath(reader.files[0].name).name)
    upload, done = Upload(model, source, name, again=again, note=reader.note), 0

    def advance(rows: int) -> None:
        nonlocal done
        done += rows
        # Until something is learned, a refusal can still have its own status code.
        if upload.learned:
            report(Progress(done=done, total=source.total or 0))

    try:
        upload.run(advance)
    except UploadFailed as failure:
        is_undone = not upload.learned or _took_back(model)
        raise _refusal(failure, failure.cause if is_undone else str(failure)) from None
    learned = Learned(
        source=name,
        writes=model.writes,
        learned=upload.learned,
        replaced=upload.replaced,
        skipped=upload.skipped + upload.repeated,
        erased=upload.erased,
    )
    report(Progress(done=done, total=source.total or 0, notes=reader.notes, result=learned))


def predict(model: CoreModel, reader: Reader, report: Report, *, keep: bool) -> None:
    """Report each of the file's rows with its answer, as CSV."""
    source = reader.source()
    total, done = source.total or 0, 0
    rows = _Rows(reader, list(getattr(source, "parts", ["file"])))
    text = _csv([numbered_apart([*rows.columns, "prediction", "confidence", "unknown"])])
    for batch in named_batches(source, reader.note) if keep else source.batches():
        try:
            answers = model.predict(batch.x, batch.names if keep else [])
        except SedemError as error:
            raise _refusal(error, located(str(error), batch)) from None
        confidences = answers.confidences.astype(float).round(CONFIDENCE_DECIMALS).tolist()
        added = zip(answers.labels, confidences, answers.unknown.tolist(), strict=True)
        text += _csv([*own, *more] for own, more in zip(rows.of(batch), added, strict=True))
        done += len(batch)
        report(Progress(done=done, total=total, csv=text))
        text = ""
    report(Progress(done=done, total=total, notes=reader.notes))


class _Rows:
    """The file's own cells for each batch's samples, which come in the file's order."""

    def __init__(self, reader: Reader, columns: list[str]) -> None:
        self.columns = columns
        photos = ({"file": file.name} for file in reader.files)
        self._rows: Iterator[dict[str, Any]] = (
            photos if reader.has_photos else (row for _, row in reader.records())
        )
        self._position = 0

    def of(self, batch: SourceBatch) -> Iterator[list[Any]]:
        for position in batch.positions:
            row = next(islice(self._rows, position - self._position, None))
            self._position = position + 1
            yield [row.get(name) for name in self.columns]


def _took_back(model: CoreModel) -> bool:
    """Say whether that worked. It does not without a history, nor while the daemon stops."""
    try:
        model.take_back()
    except (SedemError, InvalidInput):
        return False
    return True


def _refusal(error: BaseException, message: str) -> Refusal:
    """Return the refusal that an error began as, in other words."""
    while isinstance(error, UploadFailed | SedemError) and error.__cause__:
        error = error.__cause__
    return type(error)(message) if isinstance(error, Refusal) else InvalidInput(message)


def _csv(rows: Iterable[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        value = written_set(value)
    if isinstance(value, dict | list):
        value = json.dumps(value, ensure_ascii=False)
    return inert(value) if isinstance(value, str) else value
