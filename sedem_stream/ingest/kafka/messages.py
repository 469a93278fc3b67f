"""Messages once they are parsed, and their grouping into calls to the daemon."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from confluent_kafka import Message

from sedem_client.targets import Target
from sedem_stream.ingest.source import BATCH_ROWS


class MessageKind(Enum):
    SAMPLE = auto()
    FEEDBACK = auto()
    """A label for an input that waits in the daemon, or for a sample."""
    TOMBSTONE = auto()
    UNREADABLE = auto()


@dataclass(slots=True, eq=False)
class ParsedMessage:
    message: Message
    kind: MessageKind
    id: str = ""
    """The sample's id or, for a tombstone, the key to erase."""
    label: Target | None = None
    cells: dict[str, Any] = field(default_factory=dict)
    key: str = ""
    fault: str = ""
    """Why the message is unreadable, until that has been reported."""


MessageBatch = list[ParsedMessage]
"""Messages in the order in which they were fetched, of which the readable ones make one call."""


def batched(messages: Iterable[ParsedMessage]) -> Iterator[MessageBatch]:
    """Group messages in order into batches of one kind, with ids or without, and no id twice.

    An unreadable message goes with whichever batch it falls into.
    """
    batch: MessageBatch = []
    batch_form = None
    ids = set[str]()
    for message in messages:
        is_readable = message.kind is not MessageKind.UNREADABLE
        form = (message.kind, bool(message.id))
        fits = batch_form in (None, form) and message.id not in ids
        if len(batch) == BATCH_ROWS or (is_readable and not fits):
            yield batch
            batch = []
            batch_form = None
            ids.clear()
        batch.append(message)
        if is_readable:
            batch_form = form
        if message.id:
            ids.add(message.id)
    if batch:
        yield batch


def readable_in(batch: MessageBatch) -> list[ParsedMessage]:
    return [each for each in batch if each.kind is not MessageKind.UNREADABLE]


def offsets_after(batch: MessageBatch) -> dict[int, int]:
    """Return the offset that follows a batch's last message in each of its partitions."""
    places = (partition_and_offset(each.message) for each in batch)
    return {partition: offset + 1 for partition, offset in places}


def partition_and_offset(message: Message) -> tuple[int, int]:
    return message.partition() or 0, message.offset() or 0


def is_end_of_partition(message: Message) -> bool:
    """Say whether a fetched item is the event that marks a partition's end, and no message."""
    return message.error() is not None
