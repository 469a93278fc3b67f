"""Turning batches into messages. The daemon judges them; this refuses only what cannot travel."""

import math
from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from sedem_client.batch import (
    INPUT,
    NO_CATEGORY,
    Array,
    Batch,
    Content,
    MalformedBatch,
    Photos,
    Table,
    Texts,
)
from sedem_client.errors import SedemError, invalid
from sedem_client.targets import Target
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.values import as_batch, as_label, as_numbers, as_targets, one_for_each_row

P = ParamSpec("P")
T = TypeVar("T")

DTYPES: dict[int, np.dtype[Any]] = {
    pb.DATA_TYPE_UINT8: np.dtype("u1"),
    pb.DATA_TYPE_INT64: np.dtype("<i8"),
    pb.DATA_TYPE_FLOAT16: np.dtype("<f2"),
    pb.DATA_TYPE_FLOAT32: np.dtype("<f4"),
    pb.DATA_TYPE_FLOAT64: np.dtype("<f8"),
}
_EXACT_TYPES = {dtype: data_type for data_type, dtype in DTYPES.items()}
# The other dtypes are widened, by kind. A boolean image is a float one: it runs from 0 to 1.
_WIDENED_TYPES = {
    "b": pb.DATA_TYPE_FLOAT16,
    "i": pb.DATA_TYPE_INT64,
    "u": pb.DATA_TYPE_INT64,
    "f": pb.DATA_TYPE_FLOAT64,
}

# One request of a large prediction stays well inside the daemon's default limits.
PART_ROWS = 1024
PART_BYTES = 8 << 20
# This bounds rows times top_k. Even of the longest labels, a daemon will list this many.
PART_CANDIDATES = 1 << 16


def refusing_malformed(function: Callable[P, T]) -> Callable[P, T]:
    """Make a function raise `SedemError`, as the daemon would, in place of `MalformedBatch`."""

    @wraps(function)
    def refusing(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except MalformedBatch as error:
            raise invalid(str(error)) from None

    return refusing


checked_batch = refusing_malformed(as_batch)
encode_numbers = refusing_malformed(as_numbers)


def parts(batch: Batch, listed_per_row: int) -> Iterator[tuple[slice, Batch]]:
    """Cut a batch into parts that each fit a request. Yield each with its rows in the batch."""
    total = len(batch)
    if total == 1:
        yield slice(0, 1), batch
        return
    most_rows = min(PART_ROWS, max(1, PART_CANDIDATES // listed_per_row))
    start = 0
    while start < total:
        rows = min(most_rows, total - start)
        part = batch[start : start + rows]
        while rows > 1 and _bytes_sent(part) > PART_BYTES:
            rows //= 2
            part = part[:rows]
        yield slice(start, start + rows), part
        start += rows


def encode_samples(x: Any, into: pb.Samples | None = None) -> pb.Samples:
    """Encode a batch. Filling a request's own field spares a copy for each message around it."""
    batch = checked_batch(x)
    samples = pb.Samples() if into is None else into
    for entry in batch.reading:
        samples.reading.append(valid_text(entry, "an option"))
    field = batch.fields[INPUT]
    if isinstance(field, Array):
        _fill_tensor(samples.tensor, field)
    elif isinstance(field, Table):
        _fill_table(samples.table, field)
    elif isinstance(field, Photos):
        samples.photos.files.extend(field.files)
    elif isinstance(field, Texts):
        texts = [valid_text(text, f"row {row}") for row, text in enumerate(field.texts)]
        samples.texts.texts.extend(texts)
    return samples


@refusing_malformed
def encode_label(label: object) -> pb.Label:
    return _label(as_label(label), "the label")


@refusing_malformed
def encode_labels(labels: Any) -> list[pb.Label]:
    targets = as_targets(labels)
    return [_label(target, f"the label of row {row}") for row, target in enumerate(targets)]


@refusing_malformed
def encode_ids(ids: Any) -> list[str]:
    return [valid_text(str(id_), "an id") for id_ in one_for_each_row(ids, "ids")]


def valid_text(text: str, subject: str) -> str:
    """Return `text`, unless it has a lone surrogate, which protobuf cannot send."""
    try:
        text.encode()
    except UnicodeEncodeError:
        raise _not_unicode(subject) from None
    return text


def _not_unicode(subject: str) -> SedemError:
    return invalid(f"{subject} holds text that is not valid Unicode")


def _bytes_sent(batch: Batch) -> int:
    field = batch.fields[INPUT]
    if isinstance(field, Array):
        return field.values.size * DTYPES[_data_type(field.values)].itemsize
    return field.nbytes


def _label(label: Target, subject: str) -> pb.Label:
    if isinstance(label, tuple):
        return pb.Label(set=pb.LabelSet(labels=[_label(each, subject) for each in label]))
    if isinstance(label, str):
        return pb.Label(text=valid_text(label, subject))
    return pb.Label(number=label)


def _data_type(values: NDArray[Any]) -> Any:
    if values.dtype in _EXACT_TYPES:
        return _EXACT_TYPES[values.dtype]
    if values.dtype == np.uint64 and values.max() >= 2**63:
        return pb.DATA_TYPE_FLOAT64
    return _WIDENED_TYPES[values.dtype.kind]


def _fill_tensor(tensor: pb.Tensor, array: Array) -> None:
    data_type = _data_type(array.values)
    tensor.data_type = data_type
    tensor.shape.extend(array.values.shape)
    if array.columns:
        _fill_columns(tensor, array.columns)
    tensor.data = array.values.astype(DTYPES[data_type], copy=False).tobytes()


def _fill_columns(message: pb.Tensor | pb.Table, columns: tuple[str, ...]) -> None:
    valid_text("".join(columns), "a column's name")
    message.columns.extend(columns)


def _fill_table(message: pb.Table, table: Table) -> None:
    _fill_columns(message, table.columns)
    for row in range(len(table)):
        try:
            _fill_row(message.rows.add(), table, row)
        except UnicodeEncodeError:
            raise _not_unicode(f"row {row}") from None


def _fill_row(message: pb.Row, table: Table, row: int) -> None:
    add_cell = message.cells.add
    for number, code in zip(table.numbers[row].tolist(), table.codes[row].tolist(), strict=True):
        cell = add_cell()
        if code != NO_CATEGORY:
            cell.category = table.categories[code]
        elif not math.isnan(number):
            cell.number = number
    for place, contents in table.contents.items():
        _fill_content(message.cells[place], contents[row])


def _fill_content(cell: pb.Cell, content: Content | None) -> None:
    if isinstance(content, str):
        cell.text = content
    elif isinstance(content, bytes):
        cell.photo = content
    elif content is not None:
        cell.embedding = content.astype("<f4", copy=False).tobytes()
