"""Converting a request's inputs to a batch.

A value that JSON has no type for comes as an object whose one key is a tag, such as `$photo`.
"""

import binascii
import math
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

PHOTO = "$photo"
VECTOR = "$float32"
DATE = "$date"
TEXT = "$text"

_FROM_URL_ALPHABET = bytes.maketrans(b"-_", b"+/")
# A column of dates is learned as several columns, whose names end in these.
_DATE_SUFFIXES = date_columns("")
_NUMBER_TYPES = {int, float, bool}
_KIND_NAMES = {
    str: "a text",
    list: "a list",
    dict: "a row",
    bytes: "a photo",
    np.ndarray: f"a {VECTOR}",
}
_CELL_FORMS = f"a number, a string, null, a list of numbers, {PHOTO}, {VECTOR}, {DATE} or {TEXT}"


def read_inputs(inputs: list[Any], learned_columns: Collection[str], limits: Limits) -> Batch:
    """Check and convert the inputs. `learned_columns` tell which plain strings are dates."""
    limits.require_rows(len(inputs))
    inputs = [_decode_input(each, row) for row, each in enumerate(inputs)]
    kind = type(inputs[0])
    for row, each in enumerate(inputs):
        if type(each) not in _KIND_NAMES:
            raise InvalidInput(
                f"input {row} must be a string, a list of numbers or an object; "
                "`inputs` is a list of those, also for one sample"
            )
        if type(each) is not kind:
            raise InvalidInput(
                f"input {row} is {_KIND_NAMES[type(each)]}, but input 0 is {_KIND_NAMES[kind]}"
            )
    if kind is dict:
        return Batch.of(_table(inputs, learned_columns, limits))
    if kind in (list, np.ndarray):
        return Batch.of(Array(_stacked(inputs)))
    return as_batch(inputs)


def as_array(values: list[Any], subject: str) -> NDArray[Any]:
    """Convert nested lists of numbers. Errors call them `subject`.

    The types are checked here, since NumPy would turn all numbers into strings if one value were.
    """
    shape = [len(values)]
    kinds = set(map(type, values))
    # Flatten one level at a time, while all the values are lists of one length.
    while kinds == {list} and len(set(map(len, values))) == 1:
        shape.append(len(values[0]))
        values = list(chain.from_iterable(values))
        kinds = set(map(type, values))
    if not kinds <= _NUMBER_TYPES:
        problem = "has lists of different lengths" if list in kinds else "must hold only numbers"
        raise InvalidInput(f"{subject} {problem}")
    try:
        return np.array(values, np.float64 if float in kinds else np.int64).reshape(shape)
    except OverflowError:
        raise InvalidInput(f"{subject} has an integer that does not fit 64 bits") from None


def _decode_input(value: Any, row: int) -> Any:
    if type(value) is SentFile:
        return value.data
    if type(value) is not dict or len(value) != 1:
        return value
    (key,) = value
    if key not in (PHOTO, VECTOR, TEXT):
        return value  # It is a row of one column.
    decoded = _decode_tagged(value, f"input {row}")
    return str(decoded) if key == TEXT else decoded


def _stacked(inputs: list[Any]) -> NDArray[Any]:
    arrays = []
    for row, values in enumerate(inputs):
        stop_if_abandoned()
        array = as_array(values, f"input {row}") if type(values) is list else values
        arrays.append(array)
        if array.shape != arrays[0].shape:
            raise InvalidInput(
                f"input {row} has shape {list(array.shape)}, "
                f"but input 0 has {list(arrays[0].shape)}"
            )
    return np.array(arrays)


def _table(rows: list[dict[str, Any]], learned_columns: Collection[str], limits: Limits) -> Table:
    names = _column_names(rows, limits)
    if not names:
        raise InvalidInput("the batch is empty: its rows have no columns")
    date_names = _learned_as_dates(learned_columns).intersection(names)
    for number, row in enumerate(rows):
        stop_if_abandoned()
        has_nested_cells = not {dict, list}.isdisjoint(map(type, row.values()))
        if has_nested_cells:
            date_names.update(_decode_nested_cells(row, number))
    if date_names:
        added_columns = len(date_names) * (len(_DATE_SUFFIXES) - 1)
        limits.require_rows(len(rows), len(names) + added_columns)
        _split_dates(rows, date_names)
        names = _column_names(rows, limits)
    return read_table(names, (map(row.get, names) for row in rows), len(rows))


def _column_names(rows: list[dict[str, Any]], limits: Limits) -> list[str]:
    """Return the rows' keys, in the order in which they first appear."""
    merged: dict[str, Any] = {}
    for row in rows:
        merged |= row
        limits.require_rows(len(rows), len(merged))
    return list(merged)


def _learned_as_dates(learned_columns: Collection[str]) -> set[str]:
    """Return the names of the columns that the model knows only by the parts of a date."""
    without_suffix = {name.removesuffix(_DATE_SUFFIXES[0]) for name in learned_columns}
    return without_suffix.difference(learned_columns)


def _split_dates(rows: list[dict[str, Any]], date_names: set[str]) -> None:
    """Replace each date in the rows with the cells of its parts."""
    for number, row in enumerate(rows):
        row_dates = [name for name in row if name in date_names]
        for name in row_dates:
            date = _date(row.pop(name), _cell_name(number, name))
            row |= date_cells(name, date)


def _decode_nested_cells(row: dict[str, Any], number: int) -> Iterator[str]:
    """Decode a row's lists and tagged values in place, and yield the names of its dates."""
    for name, cell in row.items():
        if type(cell) is list:
            row[name] = as_array(cell, _cell_name(number, name))
        elif type(cell) is dict:
            row[name] = _decode_tagged(cell, _cell_name(number, name))
            if DATE in cell:
                yield name


def _decode_tagged(tagged: dict[str, Any], subject: str) -> Any:
    tag, value = next(iter(tagged.items()), ("", None))
    if len(tagged) != 1 or tag not in _TAG_READERS:
        raise InvalidInput(f"{subject} must be {_CELL_FORMS}")
    if not isinstance(value, str):
        raise InvalidInput(f"{subject} needs a string after {tag}")
    try:
        return _TAG_READERS[tag](value)
    except ValueError:
        wanted = "base64" if tag == PHOTO else "base64 of four bytes for each number"
        raise InvalidInput(f"{subject} has a {tag} that is not {wanted}") from None


def _from_base64(text: str) -> bytes:
    """Decode base64, which may be in lines, in the alphabet for URLs, unpadded or a data URL."""
    if text.startswith("data:"):
        _, _, text = text.partition(",")
    encoded = text.encode().translate(_FROM_URL_ALPHABET, delete=b" \r\n")
    padding = b"=" * (-len(encoded) % 4)
    return binascii.a2b_base64(encoded + padding, strict_mode=True)


_TAG_READERS: dict[str, Callable[[str], Any]] = {
    PHOTO: _from_base64,
    VECTOR: lambda text: np.frombuffer(_from_base64(text), "<f4"),
    DATE: str,
    TEXT: Text,
}


def _date(cell: Any, subject: str) -> datetime | None:
    is_empty = isinstance(cell, str) and not cell
    is_nan = isinstance(cell, float) and math.isnan(cell)
    if cell is None or is_empty or is_nan:
        return None
    try:
        return datetime.fromisoformat(cell)
    except (ValueError, TypeError):
        raise InvalidInput(f"{subject} must be a date in ISO 8601, such as 2024-01-31") from None


def _cell_name(row: int, column: str) -> str:
    return f"column {column[:80]!r} of row {row}"
