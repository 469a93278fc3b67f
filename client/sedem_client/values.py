"""From what a caller passes to a batch and its labels, alike for a client and in process."""

import math
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from sedem_client.batch import Array, Batch, MalformedBatch, Photos, Table
from sedem_client.results import Label


class TooManyCells(MalformedBatch):
    """A table is past the caller's limit."""


def as_batch(x: Any, max_cells: float = math.inf) -> Batch:
    """`x` is an array of vectors or images, a list of encoded images, or a list of dicts."""
    if isinstance(x, Batch):
        return x
    first = x[0] if isinstance(x, list | tuple) and x else None
    if isinstance(first, Mapping):
        _require_all(x, Mapping, "table rows")
        columns = list(dict.fromkeys(name for row in x for name in row))
        for name in (name for name in columns if not isinstance(name, str)):
            row = next(index for index, row in enumerate(x) if name in row)
            raise MalformedBatch(f"row {row} has a column name that is not text: {name!r}")
        if (cells := len(x) * len(columns)) > max_cells:
            raise TooManyCells(f"the table has {cells} cells; the limit is {max_cells}")
        return Batch.of(as_table(columns, (map(row.get, columns) for row in x), len(x)))
    if isinstance(first, bytes | bytearray):
        _require_all(x, bytes | bytearray, "encoded images")
        return Batch.of(Photos(list(map(bytes, x))))
    return Batch.of(_as_array(x))


def as_table(columns: Sequence[str], rows: Iterable[Iterable[object]], count: int) -> Table:
    """From `count` rows, each with a number, a category or None for every column."""
    table, codes = Table.blank(count, list(map(str, columns))), dict[str, int]()
    for row, (cells, numbers, coded) in enumerate(
        zip(rows, table.numbers, table.codes, strict=True)
    ):
        for place, cell in enumerate(cells):
            if isinstance(cell, str):
                if cell:
                    coded[place] = codes.setdefault(cell, len(codes))
            elif cell is not None:
                numbers[place] = cell if type(cell) is float else _number(cell, columns[place], row)
    return Table(table.columns, table.numbers, table.codes, tuple(map(str, codes)))


def as_label(value: object, subject: str = "the label") -> Label:
    """A plain `int` or `str`."""
    if isinstance(value, str):
        return str(value)
    if not isinstance(value, int | np.integer | np.bool_):
        raise MalformedBatch(f"{subject} is a {type(value).__name__}; labels are ints or strings")
    if not -(2**63) <= int(value) < 2**63:
        raise MalformedBatch(f"{subject} does not fit 64 bits; send it as a string")
    return int(value)


def as_labels(values: Any) -> list[Label]:
    rows = enumerate(one_for_each_row(values, "labels"))
    return [as_label(value, f"the label of row {row}") for row, value in rows]


def one_for_each_row(values: Any, what: str) -> Iterable[Any]:
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise MalformedBatch(f"{what} must be a sequence, with one for each row")
    return values


def _as_array(x: Any) -> Array:
    try:
        array = np.asarray(x)
    except (ValueError, TypeError, RuntimeError) as error:
        raise MalformedBatch(f"the batch is not one rectangular array: {error}") from None
    if array.dtype.kind not in "buif":
        raise MalformedBatch(f"the batch has dtype {array.dtype}; it must hold real numbers")
    if not array.ndim:
        raise MalformedBatch("the batch is a single number; send one row for each sample")
    return Array(array)


def _number(cell: object, column: str, row: int) -> float:
    if not isinstance(cell, float | int | Real | np.bool_):
        raise MalformedBatch(
            f"row {row} has a {type(cell).__name__} in column {column!r}; "
            "cells are numbers, strings or None"
        )
    try:
        return float(cell)
    except OverflowError:
        return math.inf


def _require_all(rows: Sequence[object], kind: Any, what: str) -> None:
    for index, row in enumerate(rows):
        if not isinstance(row, kind):
            raise MalformedBatch(f"row {index} is a {type(row).__name__} among {what}")
