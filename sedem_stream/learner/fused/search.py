"""The nearest of many points, found by scanning a copy of them at one byte a value.

A scan is bound by memory, so it takes a quarter of the time. Each rounded point knows how far it
has moved, which bounds its true distance: no point that could be among the nearest is passed over.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedem_stream.device import Floats, Ids
from sedem_stream.learner.fused.compiler import entry_point, kernel
from sedem_stream.learner.fused.linalg import ZERO, four_rows, zeros

# Rows are padded to this many values, so that no scalar loop is left over.
LANES = 64
LEVELS, FINE_LEVELS = 2**7 - 1, 2**15 - 1
# Covers the rounding of float32 itself, as a share of a point's length.
SLACK = 1e-3


class QuantizedPoints(NamedTuple):
    values: NDArray[np.int8]
    scales: Floats
    squared_lengths: Floats
    errors: Floats


@entry_point
def quantize(points: Floats, width: int) -> QuantizedPoints:
    """The first `width` values of each point."""
    count, padded = len(points), -(-width // LANES) * LANES
    result = QuantizedPoints(
        np.zeros((count, padded), np.int8), zeros(count), zeros(count), zeros(count)
    )
    whole = np.zeros(width, np.int16)
    for row in range(count):
        described = rounded(points[row, :width], LEVELS, whole)
        result.scales[row], result.squared_lengths[row], result.errors[row] = described
        values = result.values[row]
        for at in range(width):
            values[at] = whole[at]
    return result


@kernel
def possibly_nearest(points: QuantizedPoints, query: Floats, count: int) -> Ids:
    """In their first order. The `count` nearest are among them."""
    distances, error = rough_distances(points, query)
    # A heap of the least upper bounds so far, with the greatest of them on top.
    bounds = zeros(count)
    for at in range(len(bounds)):
        bounds[at] = np.inf
    for row in range(len(distances)):
        if distances[row] + points.errors[row] < bounds[0]:
            _replace_top(bounds, distances[row] + points.errors[row])
    rows, found, reach = np.empty(len(distances), np.int64), 0, bounds[0] + 2 * error
    for row in range(len(distances)):
        if not distances[row] - points.errors[row] > reach:
            rows[found], found = row, found + 1
    return rows[:found]


@kernel
def rough_distances(points: QuantizedPoints, query: Floats) -> tuple[Floats, float]:
    """Between the rounded points and the rounded query; and how far that has moved."""
    count, padded = points.values.shape
    whole, distances = np.zeros(padded, np.int16), zeros(count)
    # As finely as lets a sum fit 32 bits.
    scale, squared_length, error = rounded(query, min(FINE_LEVELS, 2**24 // padded - 1), whole)
    stride = (count + 3) // 4
    for row in range(stride):
        a, b, c, d = four_rows(points.values, row, stride)
        p = q = r = s = np.int32(0)
        for at in range(padded):
            value = np.int32(whole[at])
            p, q = np.int32(p + np.int32(a[at]) * value), np.int32(q + np.int32(b[at]) * value)
            r, s = np.int32(r + np.int32(c[at]) * value), np.int32(s + np.int32(d[at]) * value)
        for part, total in enumerate((p, q, r, s)):
            distances[min(row + part * stride, count - 1)] = total
    for row in range(count):
        along = distances[row] * points.scales[row] * scale
        squared = points.squared_lengths[row] + squared_length - along - along
        distances[row] = np.sqrt(max(squared, ZERO))
    return distances, error


@kernel
def smallest(values: Floats, count: int) -> Ids:
    """The places of the `count` smallest, in order, the earlier among equals first.

    `count` must be at least 1.
    """
    count = min(count, len(values))
    places, kept, held = np.zeros(count, np.int64), zeros(count), 0
    for place in range(len(values)):
        value = values[place]
        if held < count or value < kept[held - 1]:
            at, held = min(held, count - 1), min(held + 1, count)
            while at and kept[at - 1] > value:
                places[at], kept[at], at = places[at - 1], kept[at - 1], at - 1
            places[at], kept[at] = place, value
    return places


@kernel
def _replace_top(heap: Floats, value: float) -> None:
    at, child = 0, 1
    while child < len(heap):
        child += child + 1 < len(heap) and heap[child + 1] > heap[child]
        if heap[child] <= value:
            break
        heap[at], at, child = heap[child], child, 2 * child + 1
    heap[at] = value


@kernel
def rounded(point: Floats, levels: int, out: NDArray[np.int16]) -> tuple[float, float, float]:
    """Its scale, its squared length once rounded, and how far rounding moves it."""
    # The bits of a magnitude sort as it does, and integers' maxima are vectorised.
    bits, largest = point.view(np.int32), np.int32(1 << 23)
    for at in range(len(bits)):
        largest = max(largest, np.int32(bits[at] & 0x7FFFFFFF))
    scale: Any = np.float32(np.maximum(np.int32(largest).view(np.float32), 1e-20) / levels)
    inverse, squared_length, squared_error = np.float32(1 / scale), ZERO, ZERO
    for at in range(len(point)):
        level = np.rint(point[at] * inverse)
        out[at], value = np.int32(level), level * scale
        squared_length += value * value
        squared_error += (value - point[at]) * (value - point[at])
    error = np.sqrt(squared_error) + np.float32(SLACK) * np.sqrt(squared_length)
    return scale, squared_length, error
