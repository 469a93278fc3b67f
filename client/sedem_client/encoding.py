"""From Python values to messages. The daemon judges them; this refuses only what cannot travel."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedem_client.errors import invalid
from sedem_client.v1 import sedem_pb2 as pb

DTYPES: dict[int, np.dtype[Any]] = {
    pb.DATA_TYPE_UINT8: np.dtype("u1"),
    pb.DATA_TYPE_INT64: np.dtype("<i8"),
    pb.DATA_TYPE_FLOAT16: np.dtype("<f2"),
    pb.DATA_TYPE_FLOAT32: np.dtype("<f4"),
    pb.DATA_TYPE_FLOAT64: np.dtype("<f8"),
}
_EXACT = {dtype: data_type for data_type, dtype in DTYPES.items()}
# For the other dtypes, by kind. A boolean image is a float one: it runs from 0 to 1.
_WIDENED = {
    "b": pb.DATA_TYPE_FLOAT16,
    "i": pb.DATA_TYPE_INT64,
    "u": pb.DATA_TYPE_INT64,
    "f": pb.DATA_TYPE_FLOAT64,
}

# One request of a large prediction, well inside the daemon's default limits.
PART_ROWS = 1024
PART_BYTES = 8 << 20

Batch = NDArray[Any] | Sequence[Any]
"""A numeric array, or a list of encoded images or of table rows."""


def as_batch(x: Any) -> Batch:
    if isinstance(x, list | tuple) and x and isinstance(x[0], Mapping | bytes | bytearray):
        return x
    try:
        array = np.asarray(x)
    except (ValueError, TypeError, RuntimeError) as error:
        raise invalid(f"the batch is not one rectangular array: {error}") from None
    if array.dtype.kind not in _WIDENED:
        raise invalid(f"the batch has dtype {array.dtype}; it must hold real numbers")
    if not array.ndim:
        raise invalid("the batch is a single number; send one row for each sample")
    return array


def parts(batch: Batch) -> Iterator[slice]:
    """Cut a batch into requests. One that is malformed stays whole, for the daemon to describe."""
    if isinstance(batch, np.ndarray):
        if batch.ndim < 2 or not batch.size:
            yield slice(0, len(batch))
            return
        row_bytes = batch[0].size * DTYPES[_data_type(batch)].itemsize
    else:
        row_bytes = max(len(row) if isinstance(row, bytes | bytearray) else 1 for row in batch)
    rows = min(PART_ROWS, math.ceil(PART_BYTES / max(row_bytes, 1)))
    yield from (slice(start, start + rows) for start in range(0, len(batch), rows))


def encode_samples(batch: Batch, into: pb.Samples | None = None) -> pb.Samples:
    """Filling a request's own field spares a copy of the data for each message around it."""
    samples = pb.Samples() if into is None else into
    if isinstance(batch, np.ndarray):
        tensor = samples.tensor
        tensor.data_type = _data_type(batch)
        tensor.shape.extend(batch.shape)
        tensor.data = batch.astype(DTYPES[tensor.data_type], copy=False).tobytes()
    elif isinstance(batch[0], Mapping):
        _fill_table(samples.table, batch)
    else:
        _require_all(batch, (bytes, bytearray), "encoded images")
        samples.photos.files.extend(map(bytes, batch))
    return samples


def encode_label(label: object, subject: str = "the label") -> pb.Label:
    if isinstance(label, str):
        return pb.Label(text=valid_text(label, subject))
    if not isinstance(label, int | np.integer | np.bool_):
        raise invalid(f"{subject} is a {type(label).__name__}; labels are ints or strings")
    if not -(2**63) <= int(label) < 2**63:
        raise invalid(f"{subject} does not fit 64 bits; send it as a string")
    return pb.Label(number=int(label))


def encode_labels(labels: Any) -> list[pb.Label]:
    rows = enumerate(_one_for_each_row(labels, "labels"))
    return [encode_label(label, f"the label of row {row}") for row, label in rows]


def encode_ids(ids: Any) -> list[str]:
    return [valid_text(str(id_), "an id") for id_ in _one_for_each_row(ids, "ids")]


def _one_for_each_row(values: Any, what: str) -> Iterable[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise invalid(f"{what} must be a sequence, with one for each row")
    return values


def _data_type(array: NDArray[Any]) -> Any:
    if array.dtype == np.uint64 and array.max(initial=0) >= 2**63:
        return pb.DATA_TYPE_FLOAT64
    return _EXACT.get(array.dtype) or _WIDENED[array.dtype.kind]


def _fill_table(table: pb.Table, rows: Sequence[Any]) -> None:
    _require_all(rows, (Mapping,), "table rows")
    columns = list(dict.fromkeys(name for row in rows for name in row))
    for name in columns:
        if not isinstance(name, str):
            raise invalid(f"the table has a column name that is not text: {name!r}")
    table.columns.extend(valid_text(name, "a column's name") for name in columns)
    for index, row in enumerate(rows):
        table.rows.add(cells=[_cell(row.get(name), name, index) for name in columns])


def _cell(value: object, column: str, row: int) -> pb.Cell:
    if value is None:
        return pb.Cell()
    if isinstance(value, str):
        return pb.Cell(category=valid_text(value, f"row {row}"))
    if not isinstance(value, float | int | Real | np.bool_):
        raise invalid(
            f"row {row} has a {type(value).__name__} in column {column!r}; "
            "cells are numbers, strings or None"
        )
    try:
        return pb.Cell(number=float(value))
    except OverflowError:
        raise invalid(f"row {row} has too large a number in column {column!r}") from None


def _require_all(rows: Sequence[Any], kinds: tuple[type, ...], what: str) -> None:
    for index, row in enumerate(rows):
        if not isinstance(row, kinds):
            raise invalid(f"row {index} is a {type(row).__name__} among {what}")


def valid_text(text: str, subject: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise invalid(f"{subject} holds text that is not valid Unicode") from None
    return text
