"""The scaling of `stems/scaling.py`, the cells of `stems/cells.py`, and `stems/fourier.py`."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from sedem_stream.device import CPU, Floats, Ids
from sedem_stream.features.stems import fourier
from sedem_stream.features.stems.cells import BUCKETS
from sedem_stream.features.stems.scaling import (
    CATEGORY,
    LARGEST,
    LINEAR_RANGE,
    NUMBER,
    ColumnScaler,
)
from sedem_stream.learner.fused.arrays import require, shaped
from sedem_stream.learner.fused.compiler import entry_point
from sedem_stream.learner.fused.linalg import Standard, add_product, standardise, zero_matrix, zeros

# More cells are left to the plain stem, which bounds the memory for their categories' frequencies.
MOST_CELLS = 1 << 14


class _Frequencies(NamedTuple):
    draws: Floats
    """Of each column."""
    bandwidths: Floats


class TableStem:
    def __init__(self, stem: fourier.FourierStem, scaler: ColumnScaler, standard: Standard) -> None:
        count, width = len(scaler.columns), len(standard.centre)
        draws, bandwidths = fourier.constants(stem, scaler.columns, CPU)
        self._stem, self._standard, self._count = stem, standard, count
        self._centres = shaped(scaler.centres, count, dtype=float)
        self._scales = shaped(scaler.scales, count, dtype=float)
        half = len(bandwidths)
        require(width == 2 * half)
        self._frequencies = _Frequencies(shaped(draws, count, half), shaped(bandwidths, half))

    def __call__(self, values: Tensor, room: int) -> Floats:
        """The features, and after them the cells of `room` columns."""
        cells = self._checked(values, room)
        numbers, joined = _scaled(cells, self._centres, self._scales, room)
        keys = [key for key in cells[..., CATEGORY].ravel().tolist() if key == key]
        places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
        draws = self._stem.draws(list(places)).numpy() if places else self._frequencies.draws
        which = np.array([places[key] for key in keys], int)
        return _features(self._frequencies, self._standard, cells, numbers, draws, which, joined)

    def cells(self, values: Tensor, room: int) -> Floats:
        return _scaled(self._checked(values, room), self._centres, self._scales, room)[1]

    def _checked(self, values: Tensor, room: int) -> Floats:
        require(room >= 0)
        if (cells := values.numpy()).ndim == 2:
            cells = np.stack([cells, np.full_like(cells, np.nan)], 2)
        return shaped(cells, len(cells), self._count, 2, dtype=float)


@entry_point
def _scaled(cells: Floats, centres: Floats, scales: Floats, room: int) -> tuple[Floats, Floats]:
    """Every column's number; and the numbers and buckets of `room` columns."""
    numbers, joined = zero_matrix(len(cells), len(centres)), zero_matrix(len(cells), 2 * room)
    for row in range(len(cells)):
        for column in range(len(centres)):
            scaled = (cells[row, column, NUMBER] - centres[column]) / scales[column]
            if not np.isnan(scaled):
                scaled = min(max(scaled, -LARGEST), LARGEST)
                numbers[row, column] = LINEAR_RANGE * np.arcsinh(scaled / LINEAR_RANGE)
            if column < room:
                joined[row, column], key = numbers[row, column], cells[row, column, CATEGORY]
                joined[row, room + column] = 0 if np.isnan(key) else int(key) % (BUCKETS - 1) + 1
    return numbers, joined


@entry_point
def _features(
    frequencies: _Frequencies,
    standard: Standard,
    cells: Floats,
    numbers: Floats,
    draws: Floats,
    which: Ids,
    joined: Floats,
) -> Floats:
    """`which` has the place in `draws` of each category, cell after cell."""
    half, categories = len(frequencies.bandwidths), 0
    features = zero_matrix(len(cells), 2 * half + joined.shape[1])
    for row in range(len(cells)):
        out, phases = features[row], zeros(half)
        for column in range(cells.shape[1]):
            if not np.isnan(cells[row, column, CATEGORY]):
                own, categories = draws[which[categories]], categories + 1
                for at in range(half):
                    phases[at] += own[at]
        add_product(phases, numbers[row], frequencies.draws)
        for at in range(half):
            phase = phases[at] * frequencies.bandwidths[at]
            out[at], out[half + at] = np.cos(phase), np.sin(phase)
        standardise(standard, out)
        for at in range(joined.shape[1]):
            out[2 * half + at] = joined[row, at]
    return features
