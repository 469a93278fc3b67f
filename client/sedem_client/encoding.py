"""From batches to messages. The daemon judges them; this refuses only what cannot travel."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedem_client.batch import (
    INPUT,
    NO_CATEGORY,
    Array,
    Batch,
    MalformedBatch,
    Photos,
    Table,
    Texts,
)
from sedem_client.errors import invalid
from sedem_client.targets import Target
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.values import as_batch, as_label, as_numbers, as_targets, one_for_each_row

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
# Rows times top_k. Even of the longest labels, a daemon will list this many.
PART_CANDIDATES = 1 << 16


@contextmanager
def refusing_malformed() -> Iterator[None]:
    try:
        yield
    except MalformedBatch as error:
        raise invalid(str(error)) from None


def parts(batch: Batch, top_k: int) -> Iterator[slice]:
    """Cut a batch into requests."""
    start = 0
    while start < len(batch):
        rows = min(PART_ROWS, PART_CANDIDATES // top_k or 1, len(batch) - start)
        while rows > 1 and _bytes_sent(batch[start : start + rows]) > PART_BYTES:
            rows //= 2
        yield slice(start, start := start + rows)


@refusing_malformed()
def encode_samples(x: Any, into: pb.Samples | None = None) -> pb.Samples:
    """Filling a request's own field spares a copy of the data for each message around it."""
    samples = pb.Samples() if into is None else into
    batch = as_batch(x)
    samples.reading.extend(valid_text(entry, "an option") for entry in batch.reading)
    match batch.fields[INPUT]:
        case Array() as array:
            _fill_tensor(samples.tensor, array)
        case Photos(files):
            samples.photos.files.extend(files)
        case Texts(texts):
            samples.texts.texts.extend(valid_text(t, f"row {row}") for row, t in enumerate(texts))
        case Table() as table:
            _fill_table(samples.table, table)
    return samples


@refusing_malformed()
def encode_label(label: object) -> pb.Label:
    return _label(as_label(label), "the label")


@refusing_malformed()
def encode_labels(labels: Any) -> list[pb.Label]:
    return [
        _label(label, f"the label of row {row}") for row, label in enumerate(as_targets(labels))
    ]


@refusing_malformed()
def encode_ids(ids: Any) -> list[str]:
    return [valid_text(str(id_), "an id") for id_ in one_for_each_row(ids, "ids")]


@refusing_malformed()
def encode_numbers(numbers: Any) -> list[int]:
    return as_numbers(numbers)


def valid_text(text: str, subject: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError:
        raise invalid(f"{subject} holds text that is not valid Unicode") from None
    return text


def _bytes_sent(batch: Batch) -> int:
    if isinstance(field := batch.fields[INPUT], Array):
        return field.values.size * DTYPES[_data_type(field.values)].itemsize
    return field.nbytes


def _label(label: Target, subject: str) -> pb.Label:
    if isinstance(label, tuple):
        return pb.Label(set=pb.LabelSet(labels=[_label(each, subject) for each in label]))
    if isinstance(label, str):
        return pb.Label(text=valid_text(label, subject))
    return pb.Label(number=label)


def _fill_tensor(tensor: pb.Tensor, array: Array) -> None:
    tensor.data_type = _data_type(array.values)
    tensor.shape.extend(array.values.shape)
    tensor.columns.extend(valid_text(name, "a column's name") for name in array.columns)
    tensor.data = array.values.astype(DTYPES[tensor.data_type], copy=False).tobytes()


def _data_type(array: NDArray[Any]) -> Any:
    if array.dtype == np.uint64 and array.max() >= 2**63:
        return pb.DATA_TYPE_FLOAT64
    return _EXACT.get(array.dtype) or _WIDENED[array.dtype.kind]


def _fill_table(message: pb.Table, table: Table) -> None:
    message.columns.extend(valid_text(name, "a column's name") for name in table.columns)
    for row, (numbers, codes) in enumerate(zip(table.numbers, table.codes, strict=True)):
        cells = message.rows.add().cells
        add_cell = cells.add
        for number, code in zip(numbers.tolist(), codes.tolist(), strict=True):
            if code != NO_CATEGORY:
                add_cell(category=valid_text(table.categories[code], f"row {row}"))
            else:
                add_cell(number=None if math.isnan(number) else number)
        for place, contents in table.contents.items():
            match content := contents[row]:
                case str():
                    cells[place].text = valid_text(content, f"row {row}")
                case bytes():
                    cells[place].photo = content
                case np.ndarray():
                    cells[place].embedding = content.astype("<f4", copy=False).tobytes()
