"""Parsing a large message in pieces, once it is known what that will cost.

protobuf's parser holds the interpreter lock to the end, and makes 48 bytes of a 2-byte cell. But a
message is a run of fields, and parsing runs one after another into one message gives the same.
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

# At worst, a few milliseconds of parsing.
PIECE_BYTES = 1 << 16
# What an item of a list, such as a cell, takes when parsed and then decoded.
ITEM_BYTES = 96
# A packed integer takes from one byte on the wire, and eight in an array that grows by doubling.
PACKED_GROWTH = 16

_VARINT, _FIXED_64, _DELIMITED, _FIXED_32 = 0, 1, 2, 5
_TEXTS = FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES
_FLOATS = FieldDescriptor.TYPE_FLOAT, FieldDescriptor.TYPE_DOUBLE


@dataclass
class _Outline:
    """A message as runs of short fields, and as the long fields between them."""

    parts: list["slice | _Long"] = field(default_factory=list)


@dataclass
class _Long:
    field: Any
    whole: slice
    outline: _Outline | None
    """If it holds a message."""


class LargeMessage:
    """Measured when it is made, which takes little memory."""

    def __init__(self, kind: type[Message], data: bytes, limits: Limits) -> None:
        self.model = ""
        """The model that it names, if any."""
        self.growth = 0
        """The bytes that parsing and decoding take, beyond a copy of the message each."""
        self._kind, self._data = kind, data
        # Each row may bring a label and an id, and each request a list of columns.
        self._fields_left = 4 * max(limits.max_batch_rows, Limits.max_batch_rows)
        self._most_growth = ITEM_BYTES * (MAX_CELLS + self._fields_left)
        self._most_growth += limits.max_message_mib * MIB
        self._outline = self._measure(kind.DESCRIPTOR, 0, len(data))

    def parse(self) -> Message:
        self._fill(message := self._kind(), self._outline)
        return message

    def _measure(self, descriptor: Any, start: int, end: int, depth: int = 0) -> _Outline:
        if depth > 16:
            raise DecodeError("it is nested too deeply")
        outline = _Outline()

        def end_run(stop: int) -> None:
            if stop > start:
                piece = _parsed(GetMessageClass(descriptor), self._data[start:stop])
                named = getattr(piece, "model", "") or getattr(piece, "model_name", "")
                self.model = named or self.model
                self._grow(ITEM_BYTES * _items(piece))
                outline.parts.append(slice(start, stop))

        for number, begins, value, ends in self._fields(start, end):
            if ends - begins > PIECE_BYTES:
                end_run(begins)
                start = ends
                if known := descriptor.fields_by_number.get(number):
                    inner = self._measure_long(known, value, ends, depth)
                    outline.parts.append(_Long(known, slice(begins, ends), inner))
            elif ends - start > PIECE_BYTES:
                end_run(begins)
                start = begins
        end_run(end)
        return outline

    def _measure_long(self, known: Any, start: int, end: int, depth: int) -> _Outline | None:
        if known.message_type:
            return self._measure(known.message_type, start, end, depth + 1)
        if known.type not in _TEXTS:
            self._grow((end - start) * (1 if known.type in _FLOATS else PACKED_GROWTH))
        return None

    def _fields(self, at: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """Each field's number, and where it begins, where its value begins and where it ends."""
        while (begins := at) < end:
            self._fields_left -= 1
            if self._fields_left < 0:
                raise LimitExceeded("the request has more rows, labels or ids than the limit")
            tag, at = _varint(self._data, at, end)
            if (wire_type := tag & 7) == _DELIMITED:
                size, at = _varint(self._data, at, end)
            elif wire_type == _VARINT:
                size = _varint(self._data, at, end)[1] - at
            elif wire_type in (_FIXED_64, _FIXED_32):
                size = 8 if wire_type == _FIXED_64 else 4
            else:
                raise DecodeError(f"a field has the wire type {wire_type}")
            if at + size > end:
                raise DecodeError("a field is cut short")
            yield tag >> 3, begins, at, (at := at + size)

    def _grow(self, size: int) -> None:
        self.growth += size
        if self.growth > self._most_growth:
            raise LimitExceeded(
                f"the request has too many cells or values; the limit is {MAX_CELLS} cells"
            )

    def _fill(self, message: Any, outline: _Outline) -> None:
        for part in outline.parts:
            if isinstance(part, slice):
                # By way of a message of its own, so that overwritten fields are freed with it.
                message.MergeFrom(_parsed(type(message), self._data[part]))
            elif part.outline is None:
                message.MergeFromString(self._data[part.whole])
            elif _is_map(part.field):
                continue  # No request's parameters are read.
            elif isinstance(inner := getattr(message, part.field.name), Message):
                inner.SetInParent()
                self._fill(inner, part.outline)
            else:
                self._fill(inner.add(), part.outline)


def _parsed(kind: Any, piece: bytes) -> Any:
    stop_if_abandoned()
    return kind.FromString(piece)


def _items(message: Message) -> int:
    """In all of its lists, at any depth."""
    count = 0
    for known, value in message.ListFields():
        if isinstance(value, Message):
            count += _items(value)
        elif not isinstance(value, str | bytes | int | float):
            count += len(value)
            if known.message_type and not _is_map(known) and _may_hold_lists(value[0]):
                count += sum(map(_items, value))
    return count


def _may_hold_lists(message: Any) -> bool:
    """Cells do not, and are too many to visit."""
    fields = message.DESCRIPTOR.fields
    return any(not isinstance(getattr(message, f.name), str | bytes | int | float) for f in fields)


def _is_map(known: Any) -> bool:
    return bool(known.message_type.GetOptions().map_entry)


def _varint(data: bytes, at: int, end: int) -> tuple[int, int]:
    value = 0
    for place in range(at, min(at + 10, end)):
        value |= (data[place] & 0x7F) << 7 * (place - at)
        if data[place] < 0x80:
            return value, place + 1
    raise DecodeError("a number is cut short")
