"""The codings of `memory/codes.py`, and the votes of `memory/neighbours.py`."""

from typing import NamedTuple

import numpy as np

from sedem_stream.caching import cached_by_identity
from sedem_stream.device import CPU, Floats, Ids, Mask
from sedem_stream.features.stems.cells import BUCKETS
from sedem_stream.learner.fused.arrays import (
    NO_FLOATS,
    NO_IDS,
    NO_ROWS,
    shaped,
)
from sedem_stream.learner.fused.compiler import kernel
from sedem_stream.learner.fused.linalg import (
    ZERO,
    add_product,
    exponentiate,
    gram,
    solve,
    squared_distance,
    subtract,
    zero_matrix,
    zeros,
)
from sedem_stream.learner.fused.search import QuantizedPoints, possibly_nearest, quantize, smallest
from sedem_stream.learner.memory.codes import (
    CATEGORY_WIDTH,
    CellCoding,
    FeatureCoding,
    random_matrix,
)
from sedem_stream.learner.memory.neighbours import (
    COPY_CANDIDATES,
    COPY_SHARE,
    EARLIER_COPY,
    NEAR_COPY_SHARE,
    RIDGE,
    SHARPNESS,
    TINY,
    Index,
)


class CodingArrays(NamedTuple):
    projection: Floats
    """Of wide features to their codes; or of a table's buckets to their vectors."""
    importance: Floats
    """Of each column; empty for anything but a table."""
    neighbours: int


class MemoryArrays(NamedTuple):
    """The samples of the memory."""

    codes: Floats
    points: Floats
    quantized: QuantizedPoints
    components: Ids
    is_typical: Mask
    counts: Ids
    """Of each component, up to the last that has any."""


class Waiting(NamedTuple):
    """Those that wait for their step. They are few, and change with every snapshot."""

    codes: Floats
    components: Ids


class NeighbourVotes(NamedTuple):
    """Nearest first."""

    components: Ids
    regression: Floats
    copies: Floats
    near_copies: Floats


NO_WAITING = Waiting(NO_ROWS, NO_IDS)


@cached_by_identity
def memory_of(index: Index) -> tuple[CodingArrays, MemoryArrays]:
    memory, width, projection, importance = index.memory, index.coding.width, NO_ROWS, NO_FLOATS
    match index.coding:
        case CellCoding(network):
            projection = random_matrix(BUCKETS, CATEGORY_WIDTH, CPU).numpy()
            importance = shaped(network.importance(index.weights), network.columns)
        case FeatureCoding(features) if features != width:
            projection = random_matrix(features, width, CPU).numpy()
    count, dimensions = len(memory), index.points.shape[1]
    points = shaped(index.points, count, dimensions)
    return CodingArrays(projection, importance, index.coding.neighbours), MemoryArrays(
        shaped(memory.codes, count, width),
        points,
        quantize(points, dimensions),
        shaped(memory.components, count, dtype=np.int64),
        shaped(memory.is_typical, count, dtype=bool),
        index.counts,
    )


def waiting_of(index: Index, kept: MemoryArrays) -> Waiting:
    memory, count = index.memory, len(index.memory)
    codes = shaped(memory.codes, count, kept.codes.shape[1])
    return Waiting(codes, shaped(memory.components, count, dtype=np.int64))


def no_memory() -> tuple[CodingArrays, MemoryArrays]:
    nothing = NO_ROWS, NO_ROWS, quantize(NO_ROWS, 1), NO_IDS, np.zeros(0, bool), NO_IDS
    return CodingArrays(NO_ROWS, NO_FLOATS, 0), MemoryArrays(*nothing)


@kernel
def code_of(coding: CodingArrays, features: Floats) -> Floats:
    if len(coding.importance):
        return features[-2 * len(coding.importance) :]
    if not len(coding.projection):
        return features
    code = zeros(coding.projection.shape[1])
    add_product(code, features, coding.projection)
    return code


@kernel
def point_of(coding: CodingArrays, code: Floats, is_weighted: bool) -> Floats:
    columns = len(coding.importance)
    if not columns:
        return code
    point = zeros(columns + CATEGORY_WIDTH)
    categories = point[columns:]
    for column in range(columns):
        weight = coding.importance[column] if is_weighted else np.float32(1)
        point[column] = weight * code[column]
        if code[columns + column]:
            vector = coding.projection[int(code[columns + column]) % BUCKETS]
            for at in range(CATEGORY_WIDTH):
                categories[at] += weight * vector[at]
    return point


@kernel
def votes(
    coding: CodingArrays, kept: MemoryArrays, waiting: Waiting, code: Floats
) -> NeighbourVotes:
    """Samples are numbered through `kept`, and then through `waiting`."""
    if not coding.neighbours:
        return NeighbourVotes(kept.components, zeros(0), zeros(0), zeros(0))
    query, older = point_of(coding, code, True), len(kept.codes)
    near = possibly_nearest(kept.quantized, query, coding.neighbours)

    def number(candidate: int) -> int:
        return near[candidate] if candidate < len(near) else older + candidate - len(near)

    def point(row: int) -> Floats:
        return (
            kept.points[row] if row < older else point_of(coding, waiting.codes[row - older], True)
        )

    squares = zeros(len(near) + len(waiting.codes))
    for candidate in range(len(squares)):
        squares[candidate] = squared_distance(point(number(candidate)), query)
    nearest = smallest(squares, coding.neighbours)

    count, plain = len(nearest), point_of(coding, code, False)
    rows, components = np.zeros(count, np.int64), np.zeros(count, np.int64)
    offsets, typical, found = zero_matrix(count, len(query)), np.zeros(count, np.int64), 0
    apart = zeros(min(count, COPY_CANDIDATES))
    for at in range(count):
        rows[at] = row = number(nearest[at])
        components[at] = kept.components[row] if row < older else waiting.components[row - older]
        if row >= older or kept.is_typical[row]:
            subtract(point(row), query, offsets[found])
            typical[found], found = at, found + 1
        if at < len(apart):
            own = kept.codes[row] if row < older else waiting.codes[row - older]
            apart[at] = squared_distance(point_of(coding, own, False), plain)

    regression = zeros(count)
    weights = _regression(offsets[:found], squares[nearest[-1]] if count else ZERO)
    for at in range(found):
        regression[typical[at]] = weights[at]
    copies = _copies(apart, rows, COPY_SHARE), _copies(apart, rows, NEAR_COPY_SHARE)
    return NeighbourVotes(components, regression, *copies)


@kernel
def _regression(offsets: Floats, furthest: float) -> Floats:
    matrix, count, scale = gram(offsets), len(offsets), np.float32(-SHARPNESS / (furthest + TINY))
    likeness = zeros(count)
    for row in range(count):
        likeness[row] = scale * matrix[row, row]
    for row in range(count):
        own, products = likeness[row], matrix[row]
        for other in range(count):
            products[other] = own + likeness[other] - (scale + scale) * products[other]
    exponentiate(matrix.ravel())
    exponentiate(likeness)
    for row in range(count):
        matrix[row, row] = 1 + RIDGE
    return solve(matrix, likeness)


@kernel
def _copies(apart: Floats, rows: Ids, share: float) -> Floats:
    closeness, copies, furthest, total = zeros(len(apart)), zeros(len(apart)), 0.0, 0.0
    for distance in apart:
        furthest = max(furthest, distance)
    for at in range(len(apart)):
        closeness[at] = np.exp(-apart[at] / (share * furthest + TINY))
        total += closeness[at]
    for at in range(len(apart)):
        later = 0.0
        for other in range(len(apart)):
            later += closeness[other] * (rows[other] > rows[at])
        copies[at] = closeness[at] * EARLIER_COPY**later / max(total / 2, 1) ** 2
    return copies
