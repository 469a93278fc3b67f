"""What requests and replies look like. They check the one, and describe both in the OpenAPI
document. Names and meanings are those of `sedem.proto`.
"""

from collections.abc import Container, Iterable
from dataclasses import fields
from typing import Annotated, Any, Literal, Self, TypeVar, get_origin

from pydantic import (
    BaseModel,
    ConfigDict,
    FailFast,
    Field,
    PlainValidator,
    SkipValidation,
    ValidationError,
    WithJsonSchema,
    create_model,
)

from sedem_client import results
from sedem_client.targets import Target as Labelling
from sedem_client.values import as_label, as_target
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.sent_files import SentFile
from sedem_stream.ingest.tables.dates import ORDERS
from sedem_stream.runtime import requests
from sedem_stream.runtime.limits import (
    MAX_EXPLAINED,
    MAX_ID_LENGTH,
    MAX_LISTED,
    MAX_SEARCH_LENGTH,
    MAX_SOURCE_LENGTH,
    Limits,
)
from sedem_stream.store.files import NAME

T = TypeVar("T")


def _described(**keywords: Any) -> Any:
    """Rules that the core enforces, in words of its own and with the same code for any caller."""
    return Field(json_schema_extra=keywords)


Many = Annotated[list[T], FailFast()]
Count = Annotated[int, Field(ge=0, lt=2**63)]
Label = Annotated[results.Label, PlainValidator(as_label, json_schema_input_type=results.Label)]
Labels = Annotated[
    Labelling, PlainValidator(as_target, json_schema_input_type=results.Label | list[results.Label])
]
Id = Annotated[str, _described(minLength=1, maxLength=MAX_ID_LENGTH)]
Name = Annotated[str, _described(pattern=f"^{NAME.pattern}$")]
Share = Annotated[float, _described(exclusiveMinimum=0, exclusiveMaximum=1)]
Explained = Annotated[Count, _described(maximum=MAX_EXPLAINED)]


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    @classmethod
    def from_json(cls, value: Any) -> Self:
        """A field that is null counts as left out."""
        if not isinstance(value, dict):
            raise InvalidInput("the body must be a JSON object")
        cls._require_known(value)
        return cls._checked({key: each for key, each in value.items() if each is not None})

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[str, Any]]) -> Self:
        """From a query string or a form, where a list is a name given again and again."""
        values: dict[str, Any] = {}
        for name, value in pairs:
            cls._require_known([name])
            if get_origin(cls.model_fields[name].annotation) is list:
                values.setdefault(name, []).append(value)
            elif name in values:
                raise InvalidInput(f"{name} is given twice")
            else:
                values[name] = value
        return cls._checked(values, strict=False)

    @classmethod
    def _require_known(cls, names: Iterable[str]) -> None:
        known = cls.model_fields
        if cls.model_config["extra"] == "forbid":
            for name in (name for name in names if name not in known):
                listed = ", ".join(known) or "none"
                raise InvalidInput(f"there is no field {name[:80]!r}; this call takes: {listed}")

    @classmethod
    def _checked(cls, values: dict[str, Any], *, strict: bool = True) -> Self:
        try:
            return cls.model_validate(values, strict=strict)
        except ValidationError as error:
            first = error.errors(include_input=False)[0]
            place = "".join(f"[{at}]" if isinstance(at, int) else f".{at}" for at in first["loc"])
            cause = first["msg"].removeprefix("Value error, ")
            raise InvalidInput(f"{place[1:]}: {cause[:1].lower()}{cause[1:]}") from None


class Photo(Shape):
    """A JPEG or PNG file."""

    file: str = Field(alias="$photo", json_schema_extra={"contentEncoding": "base64"})


class Vector(Shape):
    """Little-endian float32 values, which are far quicker to write than a list of numbers."""

    values: str = Field(alias="$float32", json_schema_extra={"contentEncoding": "base64"})


class Date(Shape):
    """A date, or a date and a time, in ISO 8601."""

    date: str = Field(alias="$date", examples=["2024-01-31"])


class Text(Shape):
    """Free text for certain. Of a plain string in a row, the model decides."""

    text: str = Field(alias="$text")


Cell = float | bool | str | list[float] | Vector | Photo | Date | Text | None
Image = list[list[float]] | list[list[list[float]]]
Input = str | list[float] | Vector | Image | Photo | dict[str, Cell]
# `inputs.py` checks them as it converts them.
Inputs = Annotated[list[SkipValidation[Input]], Field(min_length=1)]


class Span(Shape):
    """A stretch of an outside log. It must start where the source's last span ended."""

    source: str
    start: Count
    end: Count


class Origin(Shape):
    """A write is applied only if its sequence is above the last from its producer."""

    producer: Id
    sequence: Annotated[Count, _described(minimum=1)]
    spans: Many[Span] = []


class Write(Shape):
    origin: Origin | None = None
    """In place of an Idempotency-Key, for a producer that sends its writes in order."""


class Edit(Write):
    wait: bool = False
    """Reply only once the model has been rebuilt."""


class Named(Write):
    source: Annotated[str, _described(maxLength=MAX_SOURCE_LENGTH)] = ""
    """Names the write, for `undo` and for listing samples."""


class Guarded(Write):
    as_of: Count | None = None
    """The status's `history.latest_write`, from before the caller looked. The write is refused if
    a later one has changed the samples or the labels that it names."""


class Learn(Named, Guarded):
    inputs: Inputs
    """Texts, vectors, images, photos or rows: all of one kind."""
    labels: Many[Labels]
    """One for each input. For a multi-label model, each is a list."""
    ids: Many[Id] = []
    """One for each input. An input replaces the sample that has its id."""


class Predict(Shape):
    inputs: Inputs
    """Texts, vectors, images, photos or rows: all of one kind."""
    top_k: Annotated[Count, Field(ge=1)] = requests.Options.top_k
    """How many of the likeliest labels to list."""
    false_alarm_rate: Share = requests.Options.false_alarm_rate
    """The share of familiar inputs that may be flagged as unknown."""
    prior: str = ""
    """`equal`, `observed` or `recent`. Empty means the model's."""
    similar: Explained = 0
    """How many of the nearest learned samples to list."""
    reasons: Explained = 0
    """For rows, how many of the columns that weighed most to list."""
    ids: Many[Id] = []
    """One for each input, to keep it for feedback. Needs full rights."""
    target_accuracy: Share | None = None
    """Defer so many inputs that the other answers agree with the teacher at this rate."""


class DescribeLabels(Named):
    descriptions: dict[str, str]
    """By label. A description may be empty."""


class LabelsForIds(Named, Guarded):
    ids: Many[Id]
    labels: Many[Labels]
    numbers: Many[Count] = []
    """One for each id, as it was listed, to reach that very one even if the id was used again."""


class Feedback(LabelsForIds):
    teacher: bool | None = None
    """Whether the labels are a teacher's. By default, those that answer deferred inputs are."""
    disputed: Many[Id] = []
    """Other deferred ids, to which the teacher gave a label that is not to be learned."""


class Relabel(LabelsForIds, Edit):
    pass


class Delete(Edit, Guarded):
    ids: Many[Id]
    numbers: Many[Count] = []
    """One for each id, as it was listed. Without them, all that has one of the ids goes."""
    waiting: bool = False
    """Delete only waiting inputs."""
    by_key: bool = False
    """The ids are keys that samples came under, such as those of Kafka's messages."""


class Undo(Write):
    source: Annotated[str, _described(maxLength=MAX_SOURCE_LENGTH)] = ""
    writes: Many[Count] = []
    """In place of a source, the numbers from some writes' receipts."""
    wait: bool = True
    """Reply only once the model has been rebuilt."""
    force: bool = False
    """Go ahead even if some of the writes have left the history, or have been built on."""


class Forget(Named, Edit, Guarded):
    label: Label
    erase: bool = False
    """Also delete the label's samples."""


class Rename(Named, Guarded):
    label: Label
    new_label: Label


class Rebuild(Edit):
    preset: str = ""
    """Empty means the model's own, as for the stems."""
    stem: str = ""
    text_stem: str = ""
    force: bool = False
    """Go ahead even if that discards the samples that have left the history."""


class SetHistory(Write):
    capacity_bytes: Count
    """0 turns the history off."""


class Rollback(Write):
    name: Name
    force: bool = False
    """Go ahead even if that brings back deleted samples."""


class CreateModel(Shape):
    """What is left out is the daemon's."""

    name: Name
    preset: str = ""
    stem: str = ""
    text_stem: str = ""
    prior: str = ""
    multi_label: bool = False
    """Each sample has any number of labels."""


class CreateCheckpoint(Shape):
    name: Name


class Target(Shape):
    target_accuracy: Share = 0.95
    """The accuracy for which to give a confidence threshold."""


class Export(Shape):
    with_encoders: bool = False
    """Add the files of the model's pretrained stems, so that it opens with no cache or network."""


class Page(Shape):
    limit: Annotated[Count, _described(minimum=1, examples=[MAX_LISTED])] = requests.Listing.limit


class Listing(Page):
    inputs: bool = False
    """Also return the stored inputs. Needs full rights."""
    thumbnail: Annotated[int, Field(ge=16, le=1024)] | None = None
    """Return each photo or image as a JPEG of at most this many pixels a side."""


class ReviewListing(Listing):
    ids: Many[Id] = []
    """Only the inputs that wait under these."""


class SampleFilter(Shape):
    label: str | None = None
    ids: Many[Id] = []
    numbers: Many[Count] = []
    source: str | None = None
    """Only the samples that this source has taught or relabelled."""
    contains: Annotated[str, _described(maxLength=MAX_SEARCH_LENGTH)] = ""
    """Only those whose texts and categories hold each of these words. Needs full rights."""
    before: Count | None = None
    """For the next page, the last sample's number."""


class SampleListing(SampleFilter, Listing):
    pass


def _as_file(value: object) -> SentFile:
    if not isinstance(value, SentFile):
        raise ValueError("it must be a file, sent with its name")
    return value


File = Annotated[
    SentFile, PlainValidator(_as_file), WithJsonSchema({"type": "string", "format": "binary"})
]


class Reading(Shape):
    """The options are those of `sedem learn`, and each names a table's columns."""

    files: Many[File]
    """One CSV, TSV, JSON Lines, fastText or .xlsx file, or else JPEG and PNG files."""
    labels: Many[Label] = []
    """For photos, one for each."""
    label: str | None = None
    id: str | None = None
    ignore: Many[str] = []
    text: Many[str] = []
    category: Many[str] = []
    number: Many[str] = []
    date: Many[str] = []
    mixed: Many[str] = []
    multi_label: bool = False
    label_separator: str | None = None
    decimal_mark: Literal["point", "comma"] | None = None
    date_order: Literal[ORDERS] | None = None  # type: ignore[valid-type]


class PreviewFiles(Reading):
    purpose: Literal["learn", "predict"] = "learn"


class LearnFiles(Reading):
    source: Annotated[str, _described(maxLength=MAX_SOURCE_LENGTH)] = ""
    """Names the writes. By default, the file's name."""
    again: bool = False
    """Also teach what the model has learned before, or what was deleted from it."""


class PredictFiles(Reading):
    keep: bool = False
    """Leave the inputs waiting for feedback. Needs full rights."""


class Nothing(Shape):
    pass


class Error(Shape):
    error: str
    """The cause, in words."""
    code: str
    """The name of the gRPC status code."""


class Server(Shape):
    version: str
    role: Literal["writer", "replica"]
    rights: Literal["full", "read-only"]
    """The caller's."""
    models: list[str] | None
    """The models that the caller's token covers, with `*` for any characters. Null for all."""
    limits: Limits


class Candidate(Shape):
    label: results.Label
    probability: float


class Prediction(Shape):
    label: Labelling
    """From a multi-label model, the list of the labels that reach their thresholds."""
    confidence: float
    expert: int
    novelty: float
    """From 0 to 1; higher is stranger."""
    unknown: bool
    taught: bool
    """The model keeps a learned copy of this input, which is then no fair test of it."""
    deferred: bool
    """With a `target_accuracy`: ask the teacher, and send its answer as feedback."""
    top: list[Candidate]
    similar: list[results.Similar]
    reasons: list[results.Reason]


class Predictions(Shape):
    predictions: list[Prediction]
    """In the order of the inputs."""


class LabelStatus(Shape):
    label: results.Label
    count: int
    recall: float | None
    precision: float | None
    recall_count: int | None
    """The scored samples behind the recall."""
    precision_count: int | None
    """The answers behind the precision."""
    threshold: float | None
    """Of a multi-label model, the probability from which the label is in an answer."""


def _like(result: Any, *, without: Container[str] = (), **changed: Any) -> type[Shape]:
    """The shape of one of the core's results, which gains whatever that gains."""
    wanted = (each for each in fields(result) if each.name not in without)
    kept: dict[str, Any] = {each.name: each.type for each in wanted}
    return create_model(result.__name__, __base__=Shape, __doc__=result.__doc__, **kept | changed)


Status = _like(results.Status, without=results.LABEL_FIGURES, labels=list[LabelStatus])
Sample = _like(results.Sample, input=Input | None)


class Samples(Shape):
    samples: list[Sample]  # type: ignore[valid-type]


class SampleCount(Shape):
    count: int


class Sources(Shape):
    sources: list[results.SourceInfo]


class Column(Shape):
    name: str
    read_as: str | None
    """`label`, `id`, `ignore`, or a kind of input as in a status. Null while there is a problem."""
    examples: list[str]


class LabelCount(Shape):
    label: str
    count: int


class Preview(Shape):
    columns: list[Column]
    problem: str | None = None
    """Why the table would be refused, with these options."""
    rows: int = 0
    """Those that would be read."""
    is_whole: bool = True
    """False if the file has more rows than a preview reads."""
    labels: list[LabelCount] = []
    """The commonest hundred."""
    label_count: int = 0
    multi_label: bool = False
    """Whether a row may have several labels."""
    notes: list[str] = []


class Learned(Shape):
    source: str
    writes: list[int]
    """For `undo`."""
    learned: int
    replaced: int
    """Earlier samples that rows replaced or relabelled."""
    skipped: int
    """Rows that the model had learned already."""
    erased: int
    """Rows that were not learned, since they had been deleted from the model."""


class Progress(Shape):
    """A line of the reply. The last has `notes`, or else is an error."""

    done: int
    total: int
    csv: str | None = None
    """The next rows of the predictions."""
    notes: list[str] | None = None
    """What was decided or left out."""
    result: Learned | None = None


class Offsets(Shape):
    offsets: dict[str, int]
    """By source, the end of its last span."""


class Models(Shape):
    models: list[results.ModelInfo]


class Checkpoints(Shape):
    checkpoints: list[results.CheckpointInfo]
