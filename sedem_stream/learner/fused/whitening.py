"""The triangular solve of `selectors/covariance.py`, on a copy of the factor made for reading.

The factor is most of what a prediction reads. The copy has two bytes a value, and its rows are
dealt in turn to four runs, so that a solve reads each run from start to end.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedem_stream.device import Floats
from sedem_stream.learner.fused.compiler import entry_point, kernel
from sedem_stream.learner.fused.linalg import dot, four_dots, zero_matrix, zeros
from sedem_stream.learner.fused.search import FINE_LEVELS, rounded

# Rows are padded to a multiple of this, so that no scalar loop is left over.
LANES = 32


class Factor(NamedTuple):
    """Lower triangular. With no rows, it is the identity."""

    runs: NDArray[np.int16]
    scales: Floats
    """Of each row."""


NO_FACTOR = Factor(np.zeros((4, 0), np.int16), np.zeros(0, np.float32))


@entry_point
def packed(factor: Floats) -> Factor:
    total, start = 0, 0
    for first in range(0, len(factor), 4):
        total += _padded(first + 4)
    result = Factor(np.zeros((4, total), np.int16), zeros(len(factor)))
    for row in range(len(factor)):
        out = result.runs[row % 4, start:]
        result.scales[row] = rounded(factor[row, : row + 1], FINE_LEVELS, out)[0]
        start += _padded(row + 1) if row % 4 == 3 else 0
    return result


@kernel
def whiten(vectors: Floats, factor: Factor) -> Floats:
    """Only a row's first values count, as many as the factor has rows. So too in the result."""
    width, runs, start = len(factor.scales), factor.runs, 0
    if not width:
        return vectors
    solved = zero_matrix(len(vectors), _padded(width))
    for first in range(0, width, 4):
        a, b, c, d = runs[0, start:], runs[1, start:], runs[2, start:], runs[3, start:]
        for vector in range(len(vectors)):
            out = solved[vector]
            sums = four_dots(a, b, c, d, out[: _padded(first)])
            for row in range(first, min(first + 4, width)):
                rest = vectors[vector, row] / factor.scales[row] - sums[row - first]
                for column in range(first, row):
                    rest -= runs[row - first, start + column] * out[column]
                out[row] = rest / runs[row - first, start + row]
        start += _padded(first + 4)
    return solved


@kernel
def cholesky(matrix: Floats) -> Floats:
    factor = zero_matrix(len(matrix), len(matrix))
    for row in range(len(matrix)):
        for column in range(row + 1):
            rest = matrix[row, column] - dot(factor[row, :column], factor[column, :column])
            factor[row, column] = np.sqrt(rest) if row == column else rest / factor[column, column]
    return factor


@kernel
def _padded(length: int) -> int:
    return -(-length // LANES) * LANES
