"""The label sets of a multi-label model's samples, as a column beside their lead labels.

A sample's lead label is its rarest. The experts learn the sample under that label, and the memory
is shared out by it, so a rare label keeps its samples. The other sources learn the whole set.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from sedem_client.results import Label
from sedem_client.targets import Target, label_set
from sedem_stream.device import Ints, Mask

LabelSets = NDArray[np.object_]
"""For each sample, its labels' ids, ascending and packed as `bytes`."""

UNLABELLED = 0
"""The lead label of a sample that has none. No label of a multi-label model has this id."""

_ID = np.dtype("<i4")


def encode(
    targets: list[Target], id_of: Callable[[Label], int], counts: Mapping[int, int]
) -> tuple[Ints, LabelSets]:
    """Turn callers' targets into label ids, and into packed sets if the targets are sets.

    The id of a set is that of its lead label, which is the one with the least of `counts`.
    """
    leads = []
    sets = []
    for target in targets:
        if isinstance(target, tuple):
            ids = [id_of(label) for label in target]
            sets.append(ids)
            leads.append(min(ids, key=counts.__getitem__, default=UNLABELLED))
        else:
            leads.append(id_of(target))
    return np.array(leads, np.int64), packed(sets)


def decode(ids: int | bytes, names: Mapping[int, Label]) -> Target:
    """Turn a label's id, or a packed set of ids, into what a caller sees."""
    if isinstance(ids, bytes):
        return label_set(names[id_] for id_ in ids_in(ids))
    return names[ids]


def blank(rows: int) -> LabelSets:
    """Make the column of a model whose samples have one label each."""
    return np.full(rows, b"", object)


def packed(sets: Iterable[Iterable[int]]) -> LabelSets:
    """Pack sets of label ids into a column."""
    return np.array([np.array(sorted(set(ids)), _ID).tobytes() for ids in sets], object)


def ids_in(one_set: bytes) -> list[int]:
    """Unpack one set."""
    return list(np.frombuffer(one_set, _ID).tolist())


def members(sets: LabelSets) -> tuple[Ints, Ints]:
    """List every label of every set, as its row and its id."""
    sizes = np.fromiter(map(len, sets.tolist()), np.int64, len(sets)) // _ID.itemsize
    labels = np.frombuffer(b"".join(sets.tolist()), _ID).astype(np.int64)
    return np.arange(len(sets)).repeat(sizes), labels


def distinct_labels(sets: LabelSets) -> Ints:
    """List the labels that any set has, ascending."""
    _, labels = members(sets)
    return np.unique(labels)


def count_with_both(sets: LabelSets, first: int, second: int) -> int:
    """Count the sets that have both of two labels."""
    both = np.array(sorted([first, second]))
    return int(as_matrix(sets, both).all(1).sum())


def as_matrix(sets: LabelSets, labels: Ints) -> Mask:
    """Say which of the ascending `labels` each set has, as `[rows, labels]`."""
    rows, ids = members(sets)
    is_listed = np.isin(ids, labels)
    matrix = np.zeros((len(sets), len(labels)), bool)
    matrix[rows[is_listed], labels.searchsorted(ids[is_listed])] = True
    return matrix


def of_matrix(matrix: Mask, labels: Ints) -> LabelSets:
    """Pack the rows of a matrix over the ascending `labels`, which undoes `as_matrix`."""
    ids = labels.astype(_ID)
    return np.array([ids[row].tobytes() for row in matrix], object)


def relabelled(sets: LabelSets, label: int, into: int | None) -> LabelSets:
    """Put `into` in the place of a label, or with None leave the label out."""
    rows, ids = members(sets)
    changed = rows[ids == label]
    added = [] if into is None else [into]
    result = sets.copy()
    result[changed] = packed({*ids_in(one_set), *added} - {label} for one_set in sets[changed])
    return result
