"""Turning what a caller passes into a batch and its labels, alike for a client and in process."""

import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from sedem_client.batch import (
    NO_CATEGORY,
    Array,
    Batch,
    Content,
    MalformedBatch,
    Photos,
    Table,
    Text,
    Texts,
)
from sedem_client.dates import date_cells
from sedem_client.targets import Label, Target, label_set

# In each, the built-in type comes first, since checking for an abstract one is slow.
_NUMBER_TYPES = (int, Real, np.bool_)
_ROW_TYPES = (dict, Mapping)
# NumPy's codes for booleans, unsigned and signed integers, and floats.
_REAL_KINDS = "buif"


class TooManyCells(MalformedBatch):
    """A table is past the caller's limit."""


def as_batch(x: Any, max_cells: float = math.inf) -> Batch:
    """Read an array of vectors or images, a data frame, or a list of texts, photos or dicts."""
    if isinstance(x, Batch):
        return x
    if hasattr(x, "__array__"):
        if hasattr(x, "columns"):
            return _from_frame(x, max_cells)
        if _is_column_of_objects(x):
            x = np.asarray(x).tolist()
    if isinstance(x, list | tuple) and x:
        if isinstance(x[0], _ROW_TYPES):
            _require_all(x, _ROW_TYPES, "table rows")
            return Batch.of(_from_rows(x, max_cells))
        if isinstance(x[0], bytes | bytearray):
            _require_all(x, bytes | bytearray, "encoded images")
            return Batch.of(Photos(list(map(bytes, x))))
        if isinstance(x[0], str):
            _require_all(x, str, "texts")
            return Batch.of(Texts(list(map(str, x))))
    return Batch.of(_as_array(x))


def as_table(
    columns: Sequence[str],
    rows: Iterable[Iterable[object]],
    count: int,
    max_categories: float = math.inf,
) -> Table:
    """Make a table of `count` rows, each of which has a cell or None for every column."""
    width = len(columns)
    # Cells go into flat buffers, since setting an element of a NumPy array is slow.
    numbers = array("d", [math.nan]) * (count * width)
    codes = array("i", [NO_CATEGORY]) * (count * width)
    category_codes: dict[str, int] = {}
    contents = defaultdict[int, list[Content | None]](lambda: [None] * count)
    for row, cells in zip(range(count), rows, strict=True):
        row_start = row * width
        for at, cell in enumerate(cells, row_start):
            if type(cell) is float:
                numbers[at] = cell
            elif cell is None:
                continue
            elif isinstance(cell, str) and not isinstance(cell, Text):
                if cell:
                    codes[at] = category_codes.setdefault(cell, len(category_codes))
            elif isinstance(cell, _NUMBER_TYPES):
                numbers[at] = _as_float(cell)
            else:
                place = at - row_start
                content = _as_content(cell, columns[place], row)
                if content is not None:
                    contents[place][row] = content
        if len(category_codes) > max_categories:
            raise TooManyCells(
                f"the table is past the limit of {max_categories} distinct categories"
            )
    return Table(
        tuple(map(str, columns)),
        np.ndarray((count, width), np.float64, numbers),
        np.ndarray((count, width), np.int32, codes),
        tuple(map(str, category_codes)),
        dict(contents),
    )


def as_label(value: object, subject: str = "the label") -> Label:
    """Return a label as a plain `int` or `str`. A refusal calls the value `subject`."""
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
    """Return a label or a set of labels. A collection of just one label counts as that label."""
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
    """Return each row's label, or set of labels."""
    rows = enumerate(one_for_each_row(values, "labels"))
    return [as_target(value, f"the label of row {row}") for row, value in rows]


def as_numbers(values: Any) -> list[int]:
    """Return samples' numbers, as a listing gave them. None gives an empty list."""
    if values is None:
        return []
    numbers = list(one_for_each_row(values, "numbers"))
    if not all(isinstance(each, int | np.integer) and 0 <= each < 2**63 for each in numbers):
        raise MalformedBatch("a sample's number is a whole number from 0 up")
    if not numbers:
        raise MalformedBatch("there are no numbers; give one for each id, or None")
    return list(map(int, numbers))


def one_for_each_row(values: Any, what: str) -> Iterable[Any]:
    """Return the items of a sequence, a flat array or a single column, called `what` if refused."""
    shape = tuple(getattr(values, "shape", ()))
    if shape[1:] == (1,):
        values = np.asarray(values, object)[:, 0]
    elif len(shape) > 1:
        raise MalformedBatch(f"{what} have shape {list(shape)}; give one for each row")
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise MalformedBatch(f"{what} must be a sequence, with one for each row")
    return values


def _from_rows(rows: Sequence[Mapping[Any, Any]], max_cells: float) -> Table:
    rows = _with_dates_as_cells(rows)
    columns = list(dict.fromkeys(chain.from_iterable(rows)))
    for name in columns:
        if not isinstance(name, str):
            row = next(index for index, row in enumerate(rows) if name in row)
            raise MalformedBatch(f"row {row} has a column name that is not text: {name!r}")
    cells = len(rows) * len(columns)
    if cells > max_cells:
        raise TooManyCells(f"the table has {cells} cells; the limit is {max_cells}")
    return as_table(columns, (map(row.get, columns) for row in rows), len(rows))


def _from_frame(frame: Any, max_cells: float) -> Batch:
    """Read a data frame. One of numbers stays an array, so that a model of vectors can take it."""
    names = tuple(map(str, frame.columns))
    values = np.asarray(frame)
    are_distinct = len(set(names)) == len(names)
    if values.dtype.kind in _REAL_KINDS:
        # pandas numbers the columns of a frame that was made from an array.
        are_numbered = names == tuple(map(str, range(len(names))))
        return Batch.of(Array(values, names if are_distinct and not are_numbered else ()))
    if not are_distinct:
        raise MalformedBatch(f"two columns are called {max(names, key=names.count)!r}")
    cells = np.array(frame, object)
    if hasattr(frame, "isna"):
        cells[np.asarray(frame.isna())] = None
    return as_batch([dict(zip(names, row, strict=True)) for row in cells.tolist()], max_cells)


def _with_dates_as_cells(rows: Sequence[Mapping[Any, Any]]) -> Sequence[Mapping[Any, Any]]:
    """Replace each date with a cell for its weekday, its month and so on."""
    dated = {name for row in rows for name, cell in row.items() if isinstance(cell, date)}
    if not dated:
        return rows

    def spelled_out(row: Mapping[Any, Any]) -> Mapping[Any, Any]:
        cells = dict(row)
        for name in row:
            if name in dated and isinstance(row[name], date | None):
                cells |= date_cells(name, cells.pop(name))
        return cells

    return list(map(spelled_out, rows))


def _is_column_of_objects(x: Any) -> bool:
    """Say whether an array is flat and holds strings or objects, as a column of texts does."""
    return len(getattr(x, "shape", ())) == 1 and np.asarray(_detached(x)).dtype.kind in "OUT"


def _detached(x: Any) -> Any:
    """Let NumPy read a torch tensor: with no gradient, on the CPU, and not in bfloat16."""
    if isinstance(x, list | tuple) and x and hasattr(x[0], "detach"):
        return list(map(_detached, x))
    if not hasattr(x, "detach"):
        return x
    if "bfloat" in str(x.dtype):
        x = x.float()
    return x.detach().cpu()


def _as_array(x: Any) -> Array:
    if isinstance(x, str):
        raise MalformedBatch("the batch is a single string; send a list of texts")
    if isinstance(x, Mapping):
        raise MalformedBatch("the batch is a single dict; send a list of rows")
    try:
        values = np.asarray(_detached(x))
    except (ValueError, TypeError, RuntimeError) as error:
        raise MalformedBatch(f"the batch is not one rectangular array: {error}") from None
    if values.dtype.kind not in _REAL_KINDS:
        raise MalformedBatch(f"the batch has dtype {values.dtype}; it must hold real numbers")
    if not values.ndim:
        raise MalformedBatch("the batch is a single number; send one row for each sample")
    return Array(values)


def _as_float(cell: Any) -> float:
    try:
        return float(cell)
    except OverflowError:
        return math.inf


def _as_content(cell: object, column: str, row: int) -> Content | None:
    """Read a cell as a text, a photo or an embedding. An empty list counts as missing."""
    if isinstance(cell, Text):
        return str(cell)
    if isinstance(cell, bytes | bytearray):
        return bytes(cell)
    with suppress(ValueError, TypeError, RuntimeError), np.errstate(over="ignore"):
        values = np.asarray(_detached(cell))
        if values.ndim == 1 and values.dtype.kind in _REAL_KINDS:
            return values.astype(np.float32) if len(values) else None
    raise MalformedBatch(
        f"row {row} has a {type(cell).__name__} in column {column!r}; "
        "cells are numbers, strings, dates, photos' bytes, flat lists of numbers or None"
    )


def _require_all(rows: Sequence[object], kind: Any, what: str) -> None:
    for index, row in enumerate(rows):
        if not isinstance(row, kind):
            raise MalformedBatch(f"row {index} is a {type(row).__name__} among {what}")
