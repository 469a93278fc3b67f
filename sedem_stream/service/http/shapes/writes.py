"""The requests that change something. Each mirrors the action of its name in the runtime."""

from typing import Annotated

from pydantic import Field

from sedem_stream.service.http.shapes.base import (
    Count,
    Id,
    Label,
    LabelOrLabels,
    Many,
    Name,
    Shape,
    SourceName,
    documented,
)
from sedem_stream.service.http.shapes.inputs import Inputs


class Span(Shape):
    """A range of offsets in an outside log. It must start where that log's last span ended."""

    source: str
    start: Count
    end: Count


class Origin(Shape):
    """A write is applied only if its sequence number is above the last one from its producer."""

    producer: Id
    sequence: Annotated[Count, documented(minimum=1)]
    spans: Many[Span] = Field(default=[])


class WriteRequest(Shape):
    origin: Origin | None = None
    """A producer that sends its writes in order can give this in place of an Idempotency-Key."""


class WithWait(WriteRequest):
    wait: bool = False
    """Reply only once the model has been rebuilt."""


class WithSource(WriteRequest):
    source: SourceName = ""
    """Name the write, so that `undo` can take it back and `samples` can list what it taught."""


class WithAsOf(WriteRequest):
    as_of: Count | None = None
    """Refuse the write if a write with a higher number has changed the samples or labels that it
    names. Give the status's `history.latest_write` from before you read them."""


class Learn(WithSource, WithAsOf):
    inputs: Inputs
    """The inputs are texts, vectors, images, photos or rows, and are all of one kind."""
    labels: Many[LabelOrLabels]
    """Give one label for each input, or for a multi-label model one list of labels."""
    ids: Many[Id] = Field(default=[])
    """Give one id for each input, or none. An input replaces the sample that has its id."""


class DescribeLabels(WithSource):
    descriptions: dict[str, str]
    """Map each label to its description, which may be empty."""


class LabelsForIds(WithSource, WithAsOf):
    ids: Many[Id]
    labels: Many[LabelOrLabels]
    """Give one label for each id, or for a multi-label model one list of labels."""
    numbers: Many[Count] = Field(default=[])
    """Give each id's number from a listing, to reach that very sample if the id was used again."""


class Feedback(LabelsForIds):
    teacher: bool | None = None
    """Say whether the labels are a teacher's. By default, the labels of deferred inputs are."""
    disputed: Many[Id] = Field(default=[])
    """List other deferred ids, to which the teacher gave a label that is not to be learned."""


class Relabel(LabelsForIds, WithWait):
    pass


class Delete(WithWait, WithAsOf):
    ids: Many[Id]
    numbers: Many[Count] = Field(default=[])
    """Give each id's number from a listing. Without them, everything under the ids is deleted."""
    waiting: bool = False
    """Delete only waiting inputs."""
    by_key: bool = False
    """Take the ids as the keys that samples came under, such as those of Kafka's messages."""


class Undo(WriteRequest):
    source: SourceName = ""
    """Take back all the writes that have this name."""
    writes: Many[Count] = Field(default=[])
    """In place of a source, take back the writes whose receipts have these numbers."""
    wait: bool = True
    """Reply only once the model has been rebuilt."""
    force: bool = False
    """Go ahead even if some of the writes have left the history, or later ones depend on them."""


class Forget(WithSource, WithWait, WithAsOf):
    label: Label
    erase: bool = False
    """Also delete the label's samples."""


class Rename(WithSource, WithAsOf):
    label: Label
    new_label: Label


class Rebuild(WithWait):
    """The model keeps its own preset or stem wherever a field is left empty."""

    preset: str = ""
    stem: str = ""
    text_stem: str = ""
    force: bool = False
    """Go ahead even if that discards the samples that have left the history."""


class SetHistory(WriteRequest):
    capacity_bytes: Count
    """Keep up to this many bytes of the stream. With 0, the model keeps no history."""


class Rollback(WriteRequest):
    name: Name
    """Return to the checkpoint of this name."""
    force: bool = False
    """Go ahead even if that brings back deleted samples."""


class CreateModel(Shape):
    """The daemon's own setting is used wherever a field is left empty."""

    name: Name
    preset: str = ""
    stem: str = ""
    text_stem: str = ""
    prior: str = ""
    multi_label: bool = False
    """Let each sample have any number of labels."""


class CreateCheckpoint(Shape):
    name: Name
