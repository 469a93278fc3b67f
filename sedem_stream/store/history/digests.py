"""A digest of each input, by which the same input is recognised when its id comes again."""

import hashlib
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sedem_client.batch import INPUT, NO_CATEGORY, Array, Batch, Content, Table

# A table is digested this many cells at a time, which bounds the temporary arrays.
CHUNK_CELLS = 1 << 20


def digests_of(batch: Batch) -> list[int]:
    """Digest each input. The order of its columns and its blank cells make no difference.

    Nor does its dtype, except that an array of `uint8` is digested as the bytes that it is.
    """
    field = batch.fields[INPUT]
    if isinstance(field, Array) and field.columns:
        field = Table.of_numbers(field.columns, field.values)
    if isinstance(field, Table):
        return list(_of_rows(field).view(np.int64).tolist())
    return [digest_of(field.row(row)) for row in range(len(field))]


def digest_of(value: Content) -> int:
    if isinstance(value, np.ndarray):
        array = value if value.dtype == np.uint8 else value.astype(float)
        value = array.tobytes()
    data = value if isinstance(value, bytes) else value.encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(data, digest_size=8).digest(), signed=True)


def _of_rows(table: Table) -> NDArray[np.uint64]:
    """Digest each row as the sum over its cells, each mixed with its column's name."""
    columns = _of_each(table.columns)
    # The empty string is for the code -1 of a cell that has no category.
    categories = _of_each([*table.categories, ""])
    sums = np.zeros(len(table), np.uint64)
    chunk_rows = max(CHUNK_CELLS // max(len(columns), 1), 1)
    for start in range(0, len(table), chunk_rows):
        rows = slice(start, start + chunk_rows)
        numbers = table.numbers[rows].astype(float)
        codes = table.codes[rows]
        is_category = codes != NO_CATEGORY
        cells = np.where(is_category, categories[codes], numbers.view(np.uint64))
        sums[rows] = _mixed(cells, columns).sum(1, where=is_category | ~np.isnan(numbers))
    for column, contents in table.contents.items():
        filled = {row: cell for row, cell in enumerate(contents) if cell is not None}
        sums[list(filled)] += _mixed(_of_each(list(filled.values())), columns[column])
    return sums


def _of_each(values: Sequence[Content]) -> NDArray[np.uint64]:
    return np.array([digest_of(each) for each in values], np.int64).view(np.uint64)


def _mixed(cells: NDArray[np.uint64], columns: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Apply SplitMix64's finalizer (Steele et al., 2014), so that no changes cancel in a sum."""
    bits: NDArray[np.uint64] = cells ^ columns
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    bits ^= bits >> np.uint64(31)
    return bits
