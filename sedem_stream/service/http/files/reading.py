"""A request's files as a source of samples, and a preview of how they are read."""

from collections import Counter
from itertools import islice
from typing import Any

from sedem_client import Status
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.ingest import ReadOptions, Source, TableSource
from sedem_stream.ingest.photos import has_photo_suffix
from sedem_stream.ingest.remembered import for_model
from sedem_stream.ingest.sent_files import SentPhotos, sent_records
from sedem_stream.ingest.tables.profile import MOST_COLUMNS
from sedem_stream.ingest.tables.records import Records
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.service.http.shapes.files import (
    ColumnPreview,
    FilesForm,
    LabelCount,
    PredictForm,
    TablePreview,
)

# A preview must be quick, since the console asks for one after each change of an option.
PREVIEWED_ROWS = 10_000
EXAMPLES_PER_COLUMN = 3
ROWS_SEARCHED_FOR_EXAMPLES = 100
MAX_EXAMPLE_CHARACTERS = 120
MAX_PREVIEWED_LABELS = 100
MAX_NOTES = 100
# The form's fields that `ReadOptions` has under the same names.
_READ_OPTIONS = set(FilesForm.model_fields) - {"files", "labels", "decimal_mark"}
_DECIMAL_MARKS = {"point": ".", "comma": ",", None: None}


class UploadReader:
    """Opens a request's files for one purpose, and collects what the readers note."""

    def __init__(
        self, request: FilesForm, purpose: Any, status: Status | None, limits: Limits
    ) -> None:
        self.files = request.files
        self._labels = request.labels
        self.notes: list[str] = []
        self._max_bytes = limits.max_message_mib * MIB
        given = request.model_dump(include=_READ_OPTIONS)
        for name, value in given.items():
            if isinstance(value, list):
                given[name] = tuple(value)
        options = ReadOptions(
            purpose,
            **given,
            decimal=_DECIMAL_MARKS[request.decimal_mark],
            keep=isinstance(request, PredictForm) and request.keep,
            note=self.note,
        )
        self._options = for_model(options, status)
        names_a_photo = any(has_photo_suffix(file.name) for file in self.files)
        self.has_photos = bool(self._labels) or names_a_photo
        if len(self.files) > 1 and not self.has_photos:
            raise InvalidInput("send one table at a time, or else photos")

    def note(self, text: str) -> None:
        if len(self.notes) < MAX_NOTES and text not in self.notes:
            self.notes.append(text)

    def records(self) -> Records:
        return sent_records(self.files[0], self._options, self._max_bytes)

    def source(self) -> Source:
        """Open the files as a source, which checks a table to its end."""
        if self.has_photos:
            return SentPhotos(self.files, self._labels, self._options)
        return TableSource(self.files[0].name, self.records(), self._options)

    def preview(self) -> TablePreview:
        """Preview a table. A refused one still shows its columns, so that a user can mend it."""
        if self.has_photos:
            raise InvalidInput("only a table has a preview")
        examples = _examples(self.records())
        try:
            table = TableSource(
                self.files[0].name, self.records(), self._options, most_rows=PREVIEWED_ROWS
            )
        except InvalidInput as error:
            return TablePreview(columns=_columns(examples, {}), problem=str(error))
        labels = Counter(map(str, table.labels()))
        rows = table.total or 0
        return TablePreview(
            columns=_columns(examples, table.column_roles),
            rows=rows,
            is_whole=rows + table.unlabelled < PREVIEWED_ROWS,
            labels=[
                LabelCount(label=label, count=count)
                for label, count in labels.most_common(MAX_PREVIEWED_LABELS)
            ],
            label_count=len(labels),
            multi_label=table.is_multi_label,
            notes=self.notes,
        )


def _examples(records: Records) -> dict[str, list[str]]:
    """Return each column's first few different values."""
    examples: dict[str, list[str]] = {}
    for _, row in islice(records, ROWS_SEARCHED_FOR_EXAMPLES):
        for name, cell in row.items():
            shown = examples.setdefault(name, [])
            text = "" if cell is None else str(cell).strip()[:MAX_EXAMPLE_CHARACTERS]
            if text and len(shown) < EXAMPLES_PER_COLUMN and text not in shown:
                shown.append(text)
        if len(examples) > MOST_COLUMNS:
            raise LimitExceeded(f"the table has over {MOST_COLUMNS} columns")
    return examples


def _columns(examples: dict[str, list[str]], parts: dict[str, str]) -> list[ColumnPreview]:
    return [
        ColumnPreview(name=name, read_as=parts.get(name), examples=examples.get(name, []))
        for name in examples | parts
    ]
