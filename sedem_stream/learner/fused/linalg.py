"""Products and solves for one sample, in float32.

Each takes four rows at a time, which share their loads and the cost of starting a vector loop. They
lie far apart, since a CPU fetches four long runs of memory twice as fast as many short ones.
"""

from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from sedem_stream.device import Floats
from sedem_stream.learner.fused.compiler import kernel

# A literal would make a sum float64, and its vectors half as long.
ZERO = cast(float, np.float32(0))
# Conjugate gradients stop once the squared residual has fallen to this share.
SOLVED = 1e-10

Numbers = NDArray[Any]
"""Floats, or the integers that they were rounded to."""


class Standard(NamedTuple):
    centre: Floats
    spread: float


@kernel
def zeros(length: int) -> Floats:
    return np.zeros(length, np.float32)


@kernel
def zero_matrix(rows: int, columns: int) -> Floats:
    return zeros(rows * columns).reshape(rows, columns)


@kernel
def dot(a: Floats, b: Floats) -> float:
    total = ZERO
    for at in range(len(a)):
        total += a[at] * b[at]
    return total


@kernel
def squared_distance(a: Floats, b: Floats) -> float:
    total = ZERO
    for at in range(len(a)):
        total += (a[at] - b[at]) * (a[at] - b[at])
    return total


@kernel
def subtract(a: Floats, b: Floats, out: Floats) -> None:
    for at in range(len(out)):
        out[at] = a[at] - b[at]


@kernel
def standardise(standard: Standard, features: Floats) -> None:
    for at in range(len(standard.centre)):
        features[at] = (features[at] - standard.centre[at]) / np.float32(standard.spread)


@kernel
def exponentiate(values: Floats) -> None:
    """In place, of values from about -80 to 0. A call to `exp` would not be vectorised."""
    powers = np.empty(len(values), np.int32)
    for at in range(len(values)):
        halvings = max(values[at] * np.float32(1 / np.log(2)), np.float32(-120))
        whole = np.rint(halvings)
        rest, series = (halvings - whole) * np.float32(np.log(2)), np.float32(1)
        for order in range(6, 0, -1):
            series = np.float32(1) + series * rest * np.float32(1 / order)
        values[at], powers[at] = series, (np.int32(whole) + 127) << 23
    scales = powers.view(np.float32)
    for at in range(len(values)):
        values[at] *= scales[at]


@kernel
def product(matrix: Numbers, vector: Floats) -> Floats:
    """`matrix @ vector`."""
    stride = (len(matrix) + 3) // 4
    out = zeros(4 * stride)
    for row in range(stride):
        a, b, c, d = four_rows(matrix, row, stride)
        sums = four_dots(a, b, c, d, vector)
        for part in range(4):
            out[row + part * stride] = sums[part]
    return out[: len(matrix)]


@kernel
def add_product(out: Floats, vector: Floats, matrix: Floats) -> None:
    """`out += vector @ matrix`."""
    count, stride = len(matrix), (len(matrix) + 3) // 4
    for row in range(stride):
        a, b, c, d = four_rows(matrix, row, stride)
        p = vector[row]
        q = vector[row + stride] if row + stride < count else ZERO
        r = vector[row + 2 * stride] if row + 2 * stride < count else ZERO
        s = vector[row + 3 * stride] if row + 3 * stride < count else ZERO
        for at in range(len(out)):
            out[at] += p * a[at] + q * b[at] + r * c[at] + s * d[at]


@kernel
def gram(rows: Floats) -> Floats:
    """`rows @ rows.T`."""
    count = len(rows)
    out = zero_matrix(count, count)
    for i in range(0, count, 4):
        a, b, c, d = four_rows(rows, i, 1)
        for j in range(0, min(i + 4, count), 4):
            e, f, g, h = four_rows(rows, j, 1)
            ae = af = ag = ah = be = bf = bg = bh = ce = cf = cg = ch = de = df = dg = dh = ZERO
            for at in range(len(a)):
                p, q, r, s, t, u, v, w = a[at], b[at], c[at], d[at], e[at], f[at], g[at], h[at]
                ae, af, ag, ah = ae + p * t, af + p * u, ag + p * v, ah + p * w
                be, bf, bg, bh = be + q * t, bf + q * u, bg + q * v, bh + q * w
                ce, cf, cg, ch = ce + r * t, cf + r * u, cg + r * v, ch + r * w
                de, df, dg, dh = de + s * t, df + s * u, dg + s * v, dh + s * w
            block = ae, af, ag, ah, be, bf, bg, bh, ce, cf, cg, ch, de, df, dg, dh
            for down in range(min(4, count - i)):
                for across in range(min(4, count - j)):
                    out[i + down, j + across] = out[j + across, i + down] = block[4 * down + across]
    return out


@kernel
def solve(matrix: Floats, vector: Floats) -> Floats:
    """By conjugate gradients, which suit a kernel matrix: few of its eigenvalues stand out."""
    solution, residual, direction = zeros(len(vector)), vector.copy(), vector.copy()
    squared = first = dot(residual, residual)
    for _ in range(4 * len(vector)):
        if squared <= SOLVED * first:
            break
        image = product(matrix, direction)
        step = squared / dot(direction, image)
        for at in range(len(vector)):
            solution[at] += step * direction[at]
            residual[at] -= step * image[at]
        earlier, squared = squared, dot(residual, residual)
        for at in range(len(vector)):
            direction[at] = residual[at] + squared / earlier * direction[at]
    return solution


@kernel
def four_rows(
    matrix: Numbers, first: int, stride: int
) -> tuple[Numbers, Numbers, Numbers, Numbers]:
    """Past its end, the last one again."""
    last = len(matrix) - 1
    second, third = min(first + stride, last), min(first + 2 * stride, last)
    return matrix[first], matrix[second], matrix[third], matrix[min(first + 3 * stride, last)]


@kernel
def four_dots(
    a: Numbers, b: Numbers, c: Numbers, d: Numbers, vector: Floats
) -> tuple[float, float, float, float]:
    p = q = r = s = ZERO
    for at in range(len(vector)):
        value = vector[at]
        p, q, r, s = p + a[at] * value, q + b[at] * value, r + c[at] * value, s + d[at] * value
    return p, q, r, s
