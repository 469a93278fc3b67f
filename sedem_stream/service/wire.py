"""Parsing a large message in pieces, once it is known what that will cost.

protobuf's parser holds the interpreter lock to the end, and turns a cell of 2 bytes into 48. But a
message is a sequence of fields, so parsing it piece by piece into one message gives the same.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass

from sedem_stream.errors import LimitExceeded
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.runtime.limits import MAX_CELLS, MIB, Limits

# A piece of this size takes a few milliseconds to parse, at worst.
PIECE_BYTES = 1 << 16
# An item of a list, such as a cell, takes about this much when it is parsed and then decoded.
ITEM_BYTES = 96
# A packed integer takes from one byte on the wire, and eight in an array that grows by doubling.
PACKED_GROWTH = 16
# Each row may bring a label and an id, and each request a list of columns.
FIELDS_PER_ROW = 4
MAX_DEPTH = 16

# These are protobuf's wire types, which say how the length of a field's value is found.
_VARINT = 0
_FIXED_64 = 1
_DELIMITED = 2
_FIXED_32 = 5
_MAX_VARINT_BYTES = 10
_TEXTS = FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES
_FLOATS = FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE
_SCALARS = str | bytes | int | float


@dataclass
class _Outline:
    """A message as runs of short fields, and as the long fields between them."""

    parts: list["slice | _LongField"] = field(default_factory=list)


@dataclass
class _LongField:
    """A field that is longer than a piece."""

    descriptor: Any
    whole: slice
    outline: _Outline | None
    """The outline of its value, if that is a message."""


class LargeMessage:
    """A message that is measured when this is made, which takes little memory, and parsed later."""

    def __init__(self, kind: type[Message], data: bytes, limits: Limits) -> None:
        self.model = ""
        """The model that it names, if any."""
        self.growth = 0
        """The bytes that parsing and decoding take, beyond a copy of the message each."""
        self._kind = kind
        self._data = data
        self._fields_left = FIELDS_PER_ROW * max(limits.max_batch_rows, Limits.max_batch_rows)
        most_items = MAX_CELLS + self._fields_left
        self._most_growth = ITEM_BYTES * most_items + limits.max_message_mib * MIB
        self._outline = self._measure(kind.DESCRIPTOR, 0, len(data))

    def parse(self) -> Message:
        message = self._kind()
        self._fill(message, self._outline)
        return message

    def _measure(self, descriptor: Any, start: int, end: int, depth: int = 0) -> _Outline:
        """Outline the message between two offsets, and add what it will take to `growth`."""
        if depth > MAX_DEPTH:
            raise DecodeError("it is nested too deeply")
        outline = _Outline()
        run_start = start
        for number, field_start, value_start, field_end in self._fields(start, end):
            if field_end - field_start > PIECE_BYTES:
                outline.parts += self._measure_run(descriptor, run_start, field_start)
                run_start = field_end
                if known := descriptor.fields_by_number.get(number):
                    inner = self._measure_long(known, value_start, field_end, depth)
                    outline.parts.append(_LongField(known, slice(field_start, field_end), inner))
            elif field_end - run_start > PIECE_BYTES:
                outline.parts += self._measure_run(descriptor, run_start, field_start)
                run_start = field_start
        outline.parts += self._measure_run(descriptor, run_start, end)
        return outline

    def _measure_run(self, descriptor: Any, start: int, end: int) -> list[slice]:
        """Measure a run of short fields by parsing it. Return its slice, unless it is empty."""
        if end <= start:
            return []
        piece = _parsed(GetMessageClass(descriptor), self._data[start:end])
        self.model = getattr(piece, "model", "") or getattr(piece, "model_name", "") or self.model
        self._grow(ITEM_BYTES * _count_items(piece))
        return [slice(start, end)]

    def _measure_long(self, known: Any, start: int, end: int, depth: int) -> _Outline | None:
        if known.message_type:
            return self._measure(known.message_type, start, end, depth + 1)
        if known.type in _FLOATS:
            self._grow(end - start)
        elif known.type not in _TEXTS:
            self._grow((end - start) * PACKED_GROWTH)
        return None

    def _fields(self, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """Yield each field's number, its start, its value's start and its end."""
        while start < end:
            self._fields_left -= 1
            if self._fields_left < 0:
                raise LimitExceeded("the request has more rows, labels or ids than the limit")
            tag, value_start = _varint(self._data, start, end)
            number, wire_type = divmod(tag, 8)
            if wire_type == _DELIMITED:
                size, value_start = _varint(self._data, value_start, end)
                field_end = value_start + size
            elif wire_type == _VARINT:
                _, field_end = _varint(self._data, value_start, end)
            elif wire_type == _FIXED_64:
                field_end = value_start + 8
            elif wire_type == _FIXED_32:
                field_end = value_start + 4
            else:
                raise DecodeError(f"a field has the wire type {wire_type}")
            if field_end > end:
                raise DecodeError("a field is cut short")
            yield number, start, value_start, field_end
            start = field_end

    def _grow(self, size: int) -> None:
        self.growth += size
        if self.growth > self._most_growth:
            raise LimitExceeded(
                f"the request has too many cells or values; the limit is {MAX_CELLS} cells"
            )

    def _fill(self, message: Any, outline: _Outline) -> None:
        for part in outline.parts:
            if isinstance(part, slice):
                # It is parsed into a message of its own, so that overwritten fields are freed.
                message.MergeFrom(_parsed(type(message), self._data[part]))
            elif part.outline is None:
                message.MergeFromString(self._data[part.whole])
            elif not _is_map(part.descriptor):  # The only maps are parameters, which nothing reads.
                self._fill(_inner_message(message, part.descriptor.name), part.outline)


def _inner_message(message: Any, name: str) -> Any:
    """Return the message in a field, which is then set, or a new item if the field is a list."""
    value = getattr(message, name)
    if not isinstance(value, Message):
        return value.add()
    value.SetInParent()
    return value


def _parsed(kind: Any, piece: bytes) -> Any:
    stop_if_abandoned()
    return kind.FromString(piece)


def _count_items(message: Message) -> int:
    """Count the items in all of a message's lists, at any depth."""
    count = 0
    for known, value in message.ListFields():
        if isinstance(value, Message):
            count += _count_items(value)
        elif not isinstance(value, _SCALARS):
            count += len(value)
            if known.message_type and not _is_map(known) and _may_hold_lists(value[0]):
                count += sum(map(_count_items, value))
    return count


def _may_hold_lists(message: Any) -> bool:
    """Say whether such messages are worth visiting. Cells are not, and are too many to visit."""
    values = (getattr(message, known.name) for known in message.DESCRIPTOR.fields)
    return not all(isinstance(value, _SCALARS) for value in values)


def _is_map(known: Any) -> bool:
    return bool(known.message_type.GetOptions().map_entry)


def _varint(data: bytes, at: int, end: int) -> tuple[int, int]:
    """Read a variable-length integer. Return it, and the offset after it."""
    value = 0
    for place in range(at, min(at + _MAX_VARINT_BYTES, end)):
        value |= (data[place] & 0x7F) << 7 * (place - at)
        if data[place] < 0x80:
            return value, place + 1
    raise DecodeError("a number is cut short")
