"""From what a caller passes to a batch and its labels, alike for a client and in process."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from numbers import Real
from typing import Any

import numpy as np

from sedem_client.batch import Array, Batch, Content, MalformedBatch, Photos, Table, Text, Texts
from sedem_client.dates import date_cells
from sedem_client.targets import Label, Target, label_set

_NUMBERS = int | Real | np.bool_


class TooManyCells(MalformedBatch):
    """A table is past the caller's limit."""


def as_batch(x: Any, max_cells: float = math.inf) -> Batch:
    """`x` is an array of vectors or images, a data frame, or a list of texts, photos or dicts."""
    if isinstance(x, Batch):
        return x
    if hasattr(x, "columns") and hasattr(x, "__array__"):
        return _from_frame(x, max_cells)
    if _is_array_of_objects(x):
        x = np.asarray(x).tolist()
    first = x[0] if isinstance(x, list | tuple) and x else None
    if isinstance(first, Mapping):
        _require_all(x, Mapping, "table rows")
        x = _with_dates_as_cells(x)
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
    if isinstance(first, str):
        _require_all(x, str, "texts")
        return Batch.of(Texts(list(map(str, x))))
    if isinstance(x, str):
        raise MalformedBatch("the batch is a single string; send a list of texts")
    if isinstance(x, Mapping):
        raise MalformedBatch("the batch is a single dict; send a list of rows")
    return Batch.of(_as_array(x))


def as_table(
    columns: Sequence[str],
    rows: Iterable[Iterable[object]],
    count: int,
    max_categories: float = math.inf,
) -> Table:
    """From `count` rows, each with a cell or None for every column."""
    table, codes = Table.blank(count, list(map(str, columns))), dict[str, int]()
    contents = defaultdict[int, list[Content | None]](lambda: [None] * count)
    for row, (cells, numbers, coded) in enumerate(
        zip(rows, table.numbers, table.codes, strict=True)
    ):
        for place, cell in enumerate(cells):
            if type(cell) is float:
                numbers[place] = cell
            elif cell is None:
                continue
            elif isinstance(cell, str) and not isinstance(cell, Text):
                if cell:
                    coded[place] = codes.setdefault(cell, len(codes))
            elif isinstance(cell, _NUMBERS):
                numbers[place] = _number(cell)
            elif (content := _content(cell, columns[place], row)) is not None:
                contents[place][row] = content
        if len(codes) > max_categories:
            raise TooManyCells(
                f"the table is past the limit of {max_categories} distinct categories"
            )
    return Table(table.columns, table.numbers, table.codes, tuple(map(str, codes)), dict(contents))


def as_label(value: object, subject: str = "the label") -> Label:
    """A plain `int` or `str`."""
    # Labelling tools export a list, even where each sample has one label.
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, str):
        return str(value)
    # pandas stores whole numbers as floats as soon as one is missing.
    if isinstance(value, float | np.floating) and float(value).is_integer():
        value = int(value)
    if not isinstance(value, int | np.integer | np.bool_):
        raise MalformedBatch(f"{subject} is a {type(value).__name__}; labels are ints or strings")
    if not -(2**63) <= int(value) < 2**63:
        raise MalformedBatch(f"{subject} does not fit 64 bits; send it as a string")
    return int(value)


def as_target(value: object, subject: str = "the label") -> Target:
    """Return a label, or a set of them for a collection that has any other number than one."""
    if isinstance(value, np.ndarray) and value.ndim == 1:
        value = value.tolist()
    if not isinstance(value, list | tuple | set | frozenset):
        return as_label(value, subject)
    given = [as_label(each, subject) for each in value]
    labels = label_set(given)
    if len(labels) < len(given) and set(labels) <= {0, 1}:
        raise MalformedBatch(f"{subject} looks one-hot; give the labels themselves")
    return labels[0] if len(labels) == 1 else labels


def as_targets(values: Any) -> list[Target]:
    rows = enumerate(one_for_each_row(values, "labels"))
    return [as_target(value, f"the label of row {row}") for row, value in rows]


def as_numbers(values: Any) -> list[int]:
    """Return samples' numbers, as a listing gave them. None means none."""
    if values is None:
        return []
    numbers = list(one_for_each_row(values, "numbers"))
    if not all(isinstance(each, int | np.integer) and 0 <= each < 2**63 for each in numbers):
        raise MalformedBatch("a sample's number is a whole number from 0 up")
    if not numbers:
        raise MalformedBatch("there are no numbers; give one for each id, or None")
    return list(map(int, numbers))


def one_for_each_row(values: Any, what: str) -> Iterable[Any]:
    if (shape := tuple(getattr(values, "shape", ())))[1:] == (1,):
        values = np.asarray(values, object)[:, 0]
    elif len(shape) > 1:
        raise MalformedBatch(f"{what} have shape {list(shape)}; give one for each row")
    values = values.tolist() if hasattr(values, "tolist") else values
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise MalformedBatch(f"{what} must be a sequence, with one for each row")
    return values


def _from_frame(frame: Any, max_cells: float) -> Batch:
    """A frame of numbers stays an array, so that a model of vectors can take it too."""
    names, values = tuple(map(str, frame.columns)), np.asarray(frame)
    are_distinct = len(set(names)) == len(names)
    if values.dtype.kind in "buif":
        # pandas numbers the columns of a frame that was made from an array.
        are_names = are_distinct and names != tuple(map(str, range(len(names))))
        return Batch.of(Array(values, names if are_names else ()))
    if not are_distinct:
        raise MalformedBatch(f"two columns are called {max(names, key=names.count)!r}")
    cells = np.array(frame, object)
    if hasattr(frame, "isna"):
        cells[np.asarray(frame.isna())] = None
    return as_batch([dict(zip(names, row, strict=True)) for row in cells.tolist()], max_cells)


def _with_dates_as_cells(rows: Sequence[Mapping[Any, Any]]) -> Sequence[Mapping[Any, Any]]:
    dated = {name for row in rows for name, cell in row.items() if isinstance(cell, date)}

    def spelled_out(row: Mapping[Any, Any]) -> Mapping[Any, Any]:
        cells = dict(row)
        for name in row:
            if name in dated and isinstance(row[name], date | None):
                cells |= date_cells(name, cells.pop(name))
        return cells

    return list(map(spelled_out, rows)) if dated else rows


def _is_array_of_objects(x: Any) -> bool:
    """Such as a frame's column of texts."""
    is_column = hasattr(x, "__array__") and len(getattr(x, "shape", ())) == 1
    return is_column and np.asarray(_detached(x)).dtype.kind in "OUT"


def _detached(x: Any) -> Any:
    """A torch tensor as NumPy can read it: with no gradient, on the CPU, and not in bfloat16."""
    if isinstance(x, list | tuple) and x and hasattr(x[0], "detach"):
        return list(map(_detached, x))
    if not hasattr(x, "detach"):
        return x
    return (x.float() if "bfloat" in str(x.dtype) else x).detach().cpu()


def _as_array(x: Any) -> Array:
    try:
        array = np.asarray(_detached(x))
    except (ValueError, TypeError, RuntimeError) as error:
        raise MalformedBatch(f"the batch is not one rectangular array: {error}") from None
    if array.dtype.kind not in "buif":
        raise MalformedBatch(f"the batch has dtype {array.dtype}; it must hold real numbers")
    if not array.ndim:
        raise MalformedBatch("the batch is a single number; send one row for each sample")
    return Array(array)


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except OverflowError:
        return math.inf


def _content(cell: object, column: str, row: int) -> Content | None:
    """An empty list is missing."""
    if isinstance(cell, Text):
        return str(cell)
    if isinstance(cell, bytes | bytearray):
        return bytes(cell)
    with suppress(ValueError, TypeError, RuntimeError), np.errstate(over="ignore"):
        if (array := np.asarray(_detached(cell))).ndim == 1 and array.dtype.kind in "buif":
            return array.astype(np.float32) if len(array) else None
    raise MalformedBatch(
        f"row {row} has a {type(cell).__name__} in column {column!r}; "
        "cells are numbers, strings, dates, photos' bytes, flat lists of numbers or None"
    )


def _require_all(rows: Sequence[object], kind: Any, what: str) -> None:
    for index, row in enumerate(rows):
        if not isinstance(row, kind):
            raise MalformedBatch(f"row {index} is a {type(row).__name__} among {what}")
