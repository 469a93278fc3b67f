"""The label sets of a multi-label model's samples, as a column beside their lead labels.

A sample's lead label is its rarest. The experts learn it under that one, and the memory is shared
out by it, so a rare label keeps its samples. The other sources learn the whole set.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from sedem_stream.device import Ids, Mask

LabelSets = NDArray[np.object_]
"""For each sample, its labels' ids, ascending and packed as `bytes`."""

UNLABELLED = 0
"""The lead label of a sample that has none. No label of a multi-label model has this id."""

_ID = np.dtype("<i4")


def blank(rows: int) -> LabelSets:
    """Make the column of a model whose samples have one label each."""
    return np.full(rows, b"", object)


def packed(sets: Iterable[Iterable[int]]) -> LabelSets:
    return np.array([np.array(sorted(set(ids)), _ID).tobytes() for ids in sets], object)


def ids_in(one_set: bytes) -> list[int]:
    return list(np.frombuffer(one_set, _ID).tolist())


def members(sets: LabelSets) -> tuple[Ids, Ids]:
    """List every label of every set, as its row and its id."""
    sizes = np.fromiter(map(len, sets.tolist()), np.int64, len(sets)) // _ID.itemsize
    labels = np.frombuffer(b"".join(sets.tolist()), _ID).astype(np.int64)
    return np.arange(len(sets)).repeat(sizes), labels


def as_matrix(sets: LabelSets, labels: Ids) -> Mask:
    """Say which of the ascending `labels` each set has, as `[rows, labels]`."""
    rows, ids = members(sets)
    is_listed = np.isin(ids, labels)
    matrix = np.zeros((len(sets), len(labels)), bool)
    matrix[rows[is_listed], labels.searchsorted(ids[is_listed])] = True
    return matrix


def of_matrix(matrix: Mask, labels: Ids) -> LabelSets:
    ids = labels.astype(_ID)
    return np.array([ids[row].tobytes() for row in matrix], object)


def relabelled(sets: LabelSets, label: int, into: int | None) -> LabelSets:
    """Put `into` in the place of a label, or with None leave the label out."""
    rows, ids = members(sets)
    changed = rows[ids == label]
    added = [] if into is None else [into]
    result = sets.copy()
    result[changed] = packed({*ids_in(own), *added} - {label} for own in sets[changed])
    return result
