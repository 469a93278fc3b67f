"""Reading pandas frames as river's samples. A sparse frame of word counts stays sparse."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from sedem_stream.features.inputs.layout import LARGEST_VALUE

if TYPE_CHECKING:
    import pandas as pd

# A table spells out every cell, so a sparse frame goes to the learner this many rows at a time.
SPARSE_BATCH_ROWS = 256


class SparseRows(list[dict[Hashable, Any]]):
    """The rows of a sparse frame, without their zeros."""


def dense_rows(frame: pd.DataFrame) -> list[dict[Hashable, Any]]:
    """Return a frame's rows, with every cell."""
    return [dict(zip(frame.columns, cells, strict=True)) for cells in cells_of(frame)]


def sparse_rows(frame: pd.DataFrame) -> SparseRows | None:
    """Return a sparse frame's rows. Return None for a dense one, or one with a bad value."""
    is_sparse = all(getattr(dtype, "fill_value", None) == 0 for dtype in set(frame.dtypes))
    if not (frame.size and is_sparse):
        return None
    matrix = cast(Any, frame).sparse.to_coo().tocsr().astype(float)
    matrix.eliminate_zeros()
    # Its rows are learned in several batches, so none may be refused halfway.
    if not (abs(matrix.data) <= LARGEST_VALUE).all():
        return None
    names = frame.columns.to_numpy()[matrix.indices]
    values = matrix.data.tolist()
    rows = SparseRows()
    for start, end in pairwise(matrix.indptr):
        rows.append(dict(zip(names[start:end], values[start:end], strict=True)))
    return rows


def cells_of(data: pd.DataFrame | pd.Series[Any]) -> list[Any]:
    """Return the cells as Python values, with None for each of pandas' kinds of gap."""
    return list(np.where(data.isna(), np.array(None), data.astype(object)).tolist())


def batch_slices(source: Sequence[object], rows: int) -> list[slice]:
    """Cut this many rows into batches. Only those of a sparse `source` need more than one."""
    size = SPARSE_BATCH_ROWS if isinstance(source, SparseRows) else max(rows, 1)
    return [slice(start, start + size) for start in range(0, rows, size)]
