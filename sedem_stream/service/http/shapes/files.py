"""The requests and replies of the routes for uploaded files."""

from typing import Annotated, Literal

from pydantic import Field, PlainValidator, WithJsonSchema

from sedem_stream.ingest.sent_files import SentFile
from sedem_stream.ingest.tables.dates import ORDERS
from sedem_stream.service.http.shapes.base import Label, Many, Shape, SourceName


def _require_file(value: object) -> SentFile:
    if not isinstance(value, SentFile):
        raise ValueError("it must be a file, sent with its name")
    return value


File = Annotated[
    SentFile, PlainValidator(_require_file), WithJsonSchema({"type": "string", "format": "binary"})
]


class FilesForm(Shape):
    """The files, and the options of `sedem learn` that say how a table is read."""

    files: Many[File]
    """Send one CSV, TSV, JSON Lines, fastText or .xlsx file, or else JPEG and PNG files."""
    labels: Many[Label] = Field(default=[])
    """For photos, give one label for each."""
    label: str | None = None
    """Take the labels from this column."""
    id: str | None = None
    """Name the rows by this column."""
    ignore: Many[str] = Field(default=[])
    """Leave these columns out."""
    text: Many[str] = Field(default=[])
    """Read these columns as free text."""
    category: Many[str] = Field(default=[])
    """Read these columns as categories."""
    number: Many[str] = Field(default=[])
    """Read these columns as numbers, without any unit."""
    date: Many[str] = Field(default=[])
    """Read these columns as dates."""
    mixed: Many[str] = Field(default=[])
    """Accept these columns' odd cells as written, such as words among numbers."""
    multi_label: bool = False
    """Make a model whose samples have any number of labels."""
    label_separator: str | None = None
    """Split a row's labels at any of these characters."""
    decimal_mark: Literal["point", "comma"] | None = None
    """Use this decimal mark for numbers that could be read in two ways."""
    date_order: Literal[ORDERS] | None = None  # type: ignore[valid-type]
    """Use this order of day, month and year for dates such as 01/02/2024."""


class PreviewForm(FilesForm):
    purpose: Literal["learn", "predict"] = "learn"
    """Read the table as the route of this name would."""


class LearnForm(FilesForm):
    source: SourceName = ""
    """Name the writes, so that `undo` can take them back. The default is the file's name."""
    again: bool = False
    """Also teach what the model has learned before, or what was deleted from it."""


class PredictForm(FilesForm):
    keep: bool = False
    """Leave the inputs waiting for feedback. This needs full rights."""


class ColumnPreview(Shape):
    name: str
    read_as: str | None
    """This is `label`, `id`, `ignore`, or a kind of input as in a status's `inputs`. It is null
    while the table has a problem."""
    examples: list[str]


class LabelCount(Shape):
    label: str
    count: int


class TablePreview(Shape):
    columns: list[ColumnPreview]
    problem: str | None = None
    """If the table would be refused with these options, this says why."""
    rows: int = 0
    """This many of the previewed rows would be read."""
    is_whole: bool = True
    """This is false if the file has more rows than a preview reads."""
    labels: list[LabelCount] = Field(default=[])
    """The hundred commonest labels are listed."""
    label_count: int = 0
    multi_label: bool = False
    """If this is true, a row may have several labels."""
    notes: list[str] = Field(default=[])


class LearnedFile(Shape):
    source: str
    writes: list[int]
    """Give these numbers to `undo` to take the file back."""
    learned: int
    replaced: int
    """The rows replaced or relabelled this many earlier samples."""
    skipped: int
    """The model had already learned this many rows."""
    erased: int
    """This many rows were not learned, since they had been deleted from the model."""


class ProgressLine(Shape):
    """One line of a reply. The last line either has `notes` or is an error."""

    done: int
    total: int
    csv: str | None = None
    """This holds the next rows of the predictions."""
    notes: list[str] | None = None
    """These say what the reader of the file decided or left out."""
    result: LearnedFile | None = None
