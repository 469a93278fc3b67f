"""Keys and rows, out of what Schema Registry, Kafka Connect and Debezium wrap them in."""

import base64
import hashlib
import json
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.tables.records import json_object
from sedem_stream.ingest.wording import brief
from sedem_stream.runtime.limits import MAX_ID_LENGTH

# Schema Registry's serializers write a zero byte and the schema's number before the data.
FRAME_BYTES = 5
# Java's IntegerSerializer and LongSerializer write so many bytes, the highest first.
INTEGER_BYTES = (4, 8)
_CONNECT_FIELDS = {"schema", "payload"}
_CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
# These are Debezium's operations that bring a row: create, update, and read for a snapshot.
_UPSERTS = ("c", "u", "r")
# PostgreSQL's connector sends this for a long value that an update has left alone.
_UNCHANGED = "__debezium_unavailable_value"


class Payload(NamedTuple):
    """The row in a message's value."""

    cells: dict[str, Any]
    is_change_event: bool = False
    """Whether it comes from a database's table, whose primary key is the message's key."""
    is_deleted: bool = False

    @property
    def is_partial(self) -> bool:
        """Whether it is an update that lacks some of the row's values."""
        return self.is_change_event and _UNCHANGED in self.cells.values()


def read_payload(value: bytes | None) -> Payload:
    """Unwrap a message's value. A message with none is a tombstone."""
    if value is None:
        return Payload({}, is_deleted=True)
    cells = _object_in(value)
    if cells.keys() == _CONNECT_FIELDS and isinstance(cells["schema"], dict | None):
        if cells["payload"] is None:
            return Payload({}, is_deleted=True)
        if isinstance(cells["payload"], dict):
            cells = _with_decimals(cells["payload"], cells["schema"])
    if "op" in cells and "source" in cells and isinstance(cells["source"], dict):
        return _change_event(cells)
    if "__deleted" in cells or "__op" in cells:
        # Debezium's ExtractNewRecordState starts each field that it adds with two underscores.
        is_deleted = cells.get("__deleted") in ("true", True) or cells.get("__op") == "d"
        own = {name: cell for name, cell in cells.items() if not name.startswith("__")}
        return Payload(own, is_change_event=True, is_deleted=is_deleted)
    return Payload(cells)


def read_key(key: bytes | None) -> str:
    """Return any key as a text that can be an id. Only a missing key gives an empty one."""
    if not key:
        return ""
    text = _key_text(key)
    return text if len(text) <= MAX_ID_LENGTH else hashlib.sha256(key).hexdigest()


def primary_key(key: str) -> str:
    """Return the `7` of `{"id":7}`, and any other key as it is."""
    with suppress(InvalidInput):
        values = list(json_object(key).values())
        if len(values) == 1 and isinstance(values[0], int | str) and str(values[0]).isprintable():
            return str(values[0]) or key
    return key


def _object_in(value: bytes) -> dict[str, Any]:
    if value[:1] != b"\0":
        return json_object(_text(value))
    try:
        return json_object(_text(value[FRAME_BYTES:]))
    except InvalidInput:
        raise InvalidInput(
            "it is framed for Schema Registry, but holds no JSON object; "
            "Avro and Protobuf are not read"
        ) from None


def _text(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeError:
        raise InvalidInput("it is not UTF-8 text") from None


def _change_event(event: dict[str, Any]) -> Payload:
    operation = event["op"]
    if operation == "d":
        before = event.get("before")
        cells = before if isinstance(before, dict) else {}
        return Payload(cells, is_change_event=True, is_deleted=True)
    after = event.get("after")
    if isinstance(after, str):  # MongoDB's connector sends a document as a string.
        after = json_object(after)
    if operation not in _UPSERTS or not isinstance(after, dict):
        raise InvalidInput(f"it is a change event with no row, whose op is {brief(operation)}")
    return Payload(after, is_change_event=True)


def _with_decimals(payload: dict[str, Any], schema: Any) -> dict[str, Any]:
    """Decode in place the decimals that Connect writes as base64, which would pass for words."""
    try:
        for field in (schema or {}).get("fields", ()):
            cell = payload.get(field.get("field"))
            if isinstance(cell, dict):
                _with_decimals(cell, field)
            elif isinstance(cell, str) and field.get("name") == _CONNECT_DECIMAL:
                unscaled = int.from_bytes(base64.b64decode(cell, validate=True), signed=True)
                scale = int(field["parameters"]["scale"])
                payload[field["field"]] = float(Decimal(unscaled).scaleb(-scale))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, RecursionError):
        raise InvalidInput("its payload does not fit its Connect schema") from None
    return payload


def _key_text(key: bytes) -> str:
    """Read a key as framed JSON, as text, as one of Java's integers, or else as hexadecimal."""
    may_be_integer = len(key) in INTEGER_BYTES
    is_framed = key[:1] == b"\0" and len(key) > FRAME_BYTES
    # A framed string may have the length of a long.
    if is_framed and (not may_be_integer or key[FRAME_BYTES:].startswith(b'"')):
        with suppress(ValueError, RecursionError):
            return _json_key(json.loads(key[FRAME_BYTES:].decode()))
    with suppress(UnicodeError):
        text = key.decode()
        if text.isprintable() or not may_be_integer:
            return _without_schema(text)
    return str(int.from_bytes(key, signed=True)) if may_be_integer else key.hex()


def _without_schema(key: str) -> str:
    """Drop Connect's schema from a key, since it changes whenever the table is renamed."""
    if key.startswith("{") and '"payload"' in key:
        with suppress(InvalidInput):
            wrapped = json_object(key)
            if wrapped.keys() == _CONNECT_FIELDS:
                return _json_key(wrapped["payload"])
    return key


def _json_key(key: Any) -> str:
    if isinstance(key, str) and key.isprintable():
        return key
    return "" if key is None else json.dumps(key, separators=(",", ":"))
