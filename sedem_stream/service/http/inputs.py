"""From JSON's inputs to a batch. What JSON has no type for is an object with one `$` key."""

import binascii
from collections.abc import Callable, Collection, Iterator
from datetime import datetime
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedem_client.batch import Array, Batch, Table, Text
from sedem_client.dates import date_cells, date_columns
from sedem_client.values import as_batch
from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.sent_files import SentFile
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.requests import read_table

PHOTO, VECTOR, DATE, TEXT = "$photo", "$float32", "$date", "$text"

_FROM_URL_ALPHABET = bytes.maketrans(b"-_", b"+/")
_DATE_SUFFIX = date_columns("")[0]
_NUMBERS = {int, float, bool}
_KINDS = {str: "a text", list: "a list", dict: "a row", bytes: "a photo", np.ndarray: f"a {VECTOR}"}
_CELL_FORMS = f"a number, a string, null, a list of numbers, {PHOTO}, {VECTOR}, {DATE} or {TEXT}"


def read_inputs(inputs: list[Any], learned_columns: Collection[str], limits: Limits) -> Batch:
    """`learned_columns` tell which columns hold dates."""
    limits.require_rows(len(inputs))
    inputs = [_whole_input(each, row) for row, each in enumerate(inputs)]
    kind = type(inputs[0])
    for row, each in enumerate(inputs):
        if type(each) not in _KINDS:
            raise InvalidInput(
                f"input {row} must be a string, a list of numbers or an object; "
                "`inputs` is a list of those, also for one sample"
            )
        if type(each) is not kind:
            raise InvalidInput(
                f"input {row} is {_KINDS[type(each)]}, but input 0 is {_KINDS[kind]}"
            )
    if kind is dict:
        return Batch.of(_table(inputs, learned_columns, limits))
    if kind in (list, np.ndarray):
        return Batch.of(Array(_stacked(inputs)))
    return as_batch(inputs)


def as_array(values: list[Any], subject: str) -> NDArray[Any]:
    """NumPy alone would make strings of all the numbers if one value were a string."""
    shape = [len(values)]
    while (kinds := set(map(type, values))) == {list} and len(set(map(len, values))) == 1:
        shape.append(len(values[0]))
        values = list(chain.from_iterable(values))
    if not kinds <= _NUMBERS:
        problem = "has lists of different lengths" if list in kinds else "must hold only numbers"
        raise InvalidInput(f"{subject} {problem}")
    try:
        return np.array(values, np.float64 if float in kinds else np.int64).reshape(shape)
    except OverflowError:
        raise InvalidInput(f"{subject} has an integer that does not fit 64 bits") from None


def _whole_input(value: Any, row: int) -> Any:
    if type(value) is SentFile:
        return value.data
    is_tagged = (
        type(value) is dict and len(value) == 1 and next(iter(value)) in (PHOTO, VECTOR, TEXT)
    )
    value = _untagged(value, f"input {row}") if is_tagged else value
    return str(value) if type(value) is Text else value


def _stacked(inputs: list[Any]) -> NDArray[Any]:
    arrays = []
    for row, values in enumerate(inputs):
        stop_if_abandoned()
        arrays.append(array := as_array(values, f"input {row}") if type(values) is list else values)
        if array.shape != (first := arrays[0].shape):
            raise InvalidInput(
                f"input {row} has shape {list(array.shape)}, but input 0 has {list(first)}"
            )
    return np.array(arrays)


def _table(rows: list[dict[str, Any]], learned: Collection[str], limits: Limits) -> Table:
    if not (names := _columns(rows, limits)):
        raise InvalidInput("the batch is empty: its rows have no columns")
    dated = {name.removesuffix(_DATE_SUFFIX) for name in learned}.difference(learned) & names.keys()
    for number, row in enumerate(rows):
        stop_if_abandoned()
        if not {dict, list}.isdisjoint(map(type, row.values())):
            dated.update(_read_nested_cells(row, number))
    if dated:
        limits.require_rows(len(rows), len(names) + len(dated) * (len(date_columns("")) - 1))
        for number, row in enumerate(rows):
            for name in [name for name in row if name in dated]:
                row |= date_cells(name, _date(row.pop(name), _cell_name(number, name)))
        names = _columns(rows, limits)
    return read_table(list(names), (map(row.get, names) for row in rows), len(rows))


def _columns(rows: list[dict[str, Any]], limits: Limits) -> dict[str, Any]:
    """As its keys, in the order in which they first come."""
    names: dict[str, Any] = {}
    for row in rows:
        names |= row
        limits.require_rows(len(rows), len(names))
    return names


def _read_nested_cells(row: dict[str, Any], number: int) -> Iterator[str]:
    """In place. Yields the names of those that are dates."""
    for name, cell in row.items():
        if type(cell) is list:
            row[name] = as_array(cell, _cell_name(number, name))
        elif type(cell) is dict:
            row[name] = _untagged(cell, _cell_name(number, name))
            if DATE in cell:
                yield name


def _untagged(tagged: dict[str, Any], subject: str) -> Any:
    tag, value = next(iter(tagged.items()), ("", None))
    if len(tagged) != 1 or tag not in _READERS:
        raise InvalidInput(f"{subject} must be {_CELL_FORMS}")
    if not isinstance(value, str):
        raise InvalidInput(f"{subject} needs a string after {tag}")
    try:
        return _READERS[tag](value)
    except ValueError:
        wanted = "base64" if tag == PHOTO else "base64 of four bytes for each number"
        raise InvalidInput(f"{subject} has a {tag} that is not {wanted}") from None


def _from_base64(text: str) -> bytes:
    """Also in lines, as `base64` writes it, in the alphabet for URLs, or as a data URL."""
    encoded = (text.partition(",")[2] if text.startswith("data:") else text).encode()
    encoded = encoded.translate(_FROM_URL_ALPHABET, b" \r\n")
    return binascii.a2b_base64(encoded + b"=" * (-len(encoded) % 4), strict_mode=True)


_READERS: dict[str, Callable[[str], Any]] = {
    PHOTO: _from_base64,
    VECTOR: lambda text: np.frombuffer(_from_base64(text), "<f4"),
    DATE: str,
    TEXT: Text,
}


def _date(cell: Any, subject: str) -> datetime | None:
    is_missing = cell is None or (isinstance(cell, str) and not cell)
    try:
        return None if is_missing or cell != cell else datetime.fromisoformat(cell)
    except (ValueError, TypeError):
        raise InvalidInput(f"{subject} must be a date in ISO 8601, such as 2024-01-31") from None


def _cell_name(row: int, column: str) -> str:
    return f"column {column[:80]!r} of row {row}"
