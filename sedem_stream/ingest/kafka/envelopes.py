"""Keys and rows, out of what Schema Registry, Kafka Connect and Debezium wrap them in."""

import base64
import hashlib
import json
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.tables.profile import brief
from sedem_stream.ingest.tables.records import json_object
from sedem_stream.runtime.limits import MAX_ID_LENGTH

# Schema Registry's serializers write a zero byte and the schema's number before the data.
FRAME_BYTES = 5
# Java's IntegerSerializer and LongSerializer write so many bytes, the highest first.
INTEGER_BYTES = (4, 8)
_CONNECT_FIELDS = {"schema", "payload"}
_CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
# Debezium's operations: create, update and read, as in a snapshot.
_UPSERTS = ("c", "u", "r")
# What PostgreSQL's connector sends for a long value that an update has left alone.
_UNCHANGED = "__debezium_unavailable_value"


class Row(NamedTuple):
    cells: dict[str, Any]
    is_change: bool = False
    """It comes from a database's table, whose primary key is the message's key."""
    is_deleted: bool = False

    @property
    def is_partial(self) -> bool:
        return self.is_change and _UNCHANGED in self.cells.values()


def read_row(value: bytes) -> Row:
    cells = _object_in(value)
    if cells.keys() == _CONNECT_FIELDS and isinstance(cells["schema"], dict | None):
        if cells["payload"] is None:
            return Row({}, is_deleted=True)
        if isinstance(cells["payload"], dict):
            cells = _with_decimals(cells["payload"], cells["schema"])
    if "op" in cells and "source" in cells and isinstance(cells["source"], dict):
        return _change_event(cells)
    if "__deleted" in cells or "__op" in cells:
        # Debezium's ExtractNewRecordState starts each field that it adds with two underscores.
        is_deleted = cells.get("__deleted") in ("true", True) or cells.get("__op") == "d"
        own = {name: cell for name, cell in cells.items() if not name.startswith("__")}
        return Row(own, is_change=True, is_deleted=is_deleted)
    return Row(cells)


def read_key(key: bytes | None) -> str:
    """Return any key as a text that can be an id. It is empty only for none."""
    if not key:
        return ""
    text = _key_text(key)
    return text if len(text) <= MAX_ID_LENGTH else hashlib.sha256(key).hexdigest()


def primary_key(key: str) -> str:
    """Return the `7` of `{"id":7}`, and any other key as it is."""
    with suppress(InvalidInput):
        (value, *others) = json_object(key).values() or [None]
        if not others and isinstance(value, int | str) and str(value).isprintable():
            return str(value) or key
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


def _change_event(event: dict[str, Any]) -> Row:
    operation = event["op"]
    if operation == "d":
        before = event.get("before")
        return Row(before if isinstance(before, dict) else {}, is_change=True, is_deleted=True)
    after = event.get("after")
    if isinstance(after, str):  # As MongoDB's connector sends a document.
        after = json_object(after)
    if operation not in _UPSERTS or not isinstance(after, dict):
        raise InvalidInput(f"it is a change event with no row, whose op is {brief(operation)}")
    return Row(after, is_change=True)


def _with_decimals(payload: dict[str, Any], schema: Any) -> dict[str, Any]:
    """Connect writes a decimal as base64, which would pass for a category."""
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
    is_framed = key[:1] == b"\0" and len(key) > FRAME_BYTES
    # A framed key may have a long's length, too.
    if is_framed and (len(key) not in INTEGER_BYTES or key[FRAME_BYTES:].startswith(b'"')):
        with suppress(ValueError, RecursionError):
            return _json_key(json.loads(key[FRAME_BYTES:].decode()))
    with suppress(UnicodeError):
        text = key.decode()
        if text.isprintable() or len(key) not in INTEGER_BYTES:
            return _without_schema(text)
    return str(int.from_bytes(key, signed=True)) if len(key) in INTEGER_BYTES else key.hex()


def _without_schema(key: str) -> str:
    """A key's schema changes with its table's name, and the key stays the same."""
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
