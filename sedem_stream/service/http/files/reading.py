"""A request's files as a source of samples, and a preview of how they are read."""

from collections import Counter
from itertools import islice
from typing import Any

from sedem_client import Status
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.ingest import ReadOptions, Source, Table
from sedem_stream.ingest.photos import has_photo_suffix
from sedem_stream.ingest.remembered import for_model
from sedem_stream.ingest.sent_files import SentPhotos, sent_records
from sedem_stream.ingest.tables.profile import MOST_COLUMNS
from sedem_stream.ingest.tables.records import Records
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.service.http import shapes

# A preview must be quick, since it is made again after each change of mind.
PREVIEWED_ROWS = 10_000
EXAMPLES, EXAMPLE_ROWS, EXAMPLE_LENGTH = 3, 100, 120
MOST_LABELS, MOST_NOTES = 100, 100
_OPTIONS = set(shapes.Reading.model_fields) - {"files", "labels", "decimal_mark"}
_MARKS = {"point": ".", "comma": ",", None: None}


class Reader:
    """Opens a request's files for one purpose, and collects what the readers note."""

    def __init__(
        self, request: shapes.Reading, purpose: Any, status: Status | None, limits: Limits
    ) -> None:
        self.files, self._labels = request.files, request.labels
        self.notes: list[str] = []
        self._most_bytes = limits.max_message_mib * MIB
        given = request.model_dump(include=_OPTIONS)
        given = {name: tuple(each) if type(each) is list else each for name, each in given.items()}
        options = ReadOptions(
            purpose,
            **given,
            decimal=_MARKS[request.decimal_mark],
            keep=isinstance(request, shapes.PredictFiles) and request.keep,
            note=self.note,
        )
        self._options = for_model(options, status)
        self.has_photos = bool(self._labels) or any(has_photo_suffix(f.name) for f in self.files)
        if len(self.files) > 1 and not self.has_photos:
            raise InvalidInput("send one table at a time, or else photos")

    def note(self, text: str) -> None:
        if len(self.notes) < MOST_NOTES and text not in self.notes:
            self.notes.append(text)

    def records(self) -> Records:
        return sent_records(self.files[0], self._options, self._most_bytes)

    def source(self) -> Source:
        """A table is checked to its end."""
        if self.has_photos:
            return SentPhotos(self.files, self._labels, self._options)
        return Table(self.files[0].name, self.records(), self._options)

    def preview(self) -> shapes.Preview:
        """A table that has columns gets a preview even if it is refused, to mend that by."""
        if self.has_photos:
            raise InvalidInput("only a table has a preview")
        examples = _examples(self.records())
        try:
            table = Table(
                self.files[0].name, self.records(), self._options, most_rows=PREVIEWED_ROWS
            )
        except InvalidInput as error:
            return shapes.Preview(columns=_columns(examples, {}), problem=str(error))
        labels = Counter(map(str, table.labels()))
        return shapes.Preview(
            columns=_columns(examples, table.parts),
            rows=table.total or 0,
            is_whole=(table.total or 0) + table.unlabelled < PREVIEWED_ROWS,
            labels=[
                shapes.LabelCount(label=label, count=count)
                for label, count in labels.most_common(MOST_LABELS)
            ],
            label_count=len(labels),
            multi_label=table.is_multi_label,
            notes=self.notes,
        )


def _examples(records: Records) -> dict[str, list[str]]:
    """Return each column's first few different values."""
    examples: dict[str, list[str]] = {}
    for _, row in islice(records, EXAMPLE_ROWS):
        for name, cell in row.items():
            shown = examples.setdefault(name, [])
            text = "" if cell is None else str(cell).strip()[:EXAMPLE_LENGTH]
            if text and len(shown) < EXAMPLES and text not in shown:
                shown.append(text)
        if len(examples) > MOST_COLUMNS:
            raise LimitExceeded(f"the table has over {MOST_COLUMNS} columns")
    return examples


def _columns(examples: dict[str, list[str]], parts: dict[str, str]) -> list[shapes.Column]:
    return [
        shapes.Column(name=name, read_as=parts.get(name), examples=examples.get(name, []))
        for name in examples | parts
    ]
