"""The stem for tables and narrow vectors: random Fourier features (Rahimi and Recht, 2007)."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, to_device
from sedem_stream.features.stems.encoder import FieldEncoder
from sedem_stream.features.stems.hashing import canonical_names, fingerprint, normal_draws
from sedem_stream.features.stems.scaling import ColumnScaler, ScaledCells
from sedem_stream.settings import Settings

# Frequencies range over these multiples of the base one, so that no single length scale has to
# suit the data. Stored models depend on the range.
BANDWIDTH_RANGE = (0.7, 2.8)
# The frequencies of this many categories are drawn at a time, which bounds the working memory.
CATEGORIES_PER_BLOCK = 2048
# The selector's cost grows as the square of the features. On validation rows, more than these
# gained nothing for a model that keeps a memory of samples.
FEATURES_PER_COLUMN = 16
MIN_FEATURES = 256
MAX_FEATURES = 1024


@dataclass(frozen=True)
class FourierStem:
    """The cosines and sines of random projections of a row's numbers and one-hot categories.

    Every column and category draws its frequencies from a hash of its name. One that first appears
    late therefore leaves the features of earlier rows as they were.
    """

    length_scale: float
    frequencies: int
    seed: int

    def __call__(self, cells: ScaledCells) -> Tensor:
        device = cells.numbers.device
        column_draws, bandwidths = _column_draws_and_bandwidths(self, cells.columns, device)
        phases = cells.numbers @ column_draws
        if cells.categories is not None:
            for one_hot, keys in _one_hot_blocks(cells.categories):
                phases.addmm_(to_device(one_hot, device), to_device(self.draws(keys), device))
        phases *= bandwidths
        return torch.cat([phases.cos(), phases.sin()], 1)

    def draws(self, keys: Sequence[float]) -> Tensor:
        """Return the `[keys, frequencies]` directions of the columns or categories so hashed."""
        return normal_draws(keys, self.seed, self.frequencies)


def fit_fourier(
    cells: Tensor, columns: tuple[str, ...], settings: Settings, muted: Tensor | None = None
) -> FieldEncoder:
    """Fit the scaler and the stem on a stream's first cells. `muted` marks columns to ignore."""
    is_missing = cells.isnan().reshape(len(cells), len(columns), -1).all(2)
    filled_columns = int((~is_missing).any(0).sum())
    length_scale = math.sqrt(max(filled_columns, 1))
    frequencies = math.ceil(_feature_count(len(columns), settings) / 2)
    stem = FourierStem(length_scale, frequencies, settings.seed)
    return FieldEncoder.fit(stem, cells, ColumnScaler.fit(cells, columns, muted))


def _feature_count(columns: int, settings: Settings) -> int:
    if settings.fourier_features:
        return settings.fourier_features
    if not settings.keeps_memory:
        return MAX_FEATURES
    return min(max(FEATURES_PER_COLUMN * columns, MIN_FEATURES), MAX_FEATURES)


@lru_cache(maxsize=32)
def _column_draws_and_bandwidths(
    stem: FourierStem, columns: tuple[str, ...], device: torch.device
) -> tuple[Tensor, Tensor]:
    draws = stem.draws(list(map(fingerprint, canonical_names(columns))))
    bandwidths = np.geomspace(*BANDWIDTH_RANGE, stem.frequencies) / stem.length_scale
    return draws.to(device), torch.from_numpy(bandwidths).float().to(device)


def _one_hot_blocks(categories: Floats) -> Iterator[tuple[Floats, list[float]]]:
    """Yield a `[rows, keys]` one-hot matrix and its keys, for each block of distinct categories."""
    rows, columns = (~np.isnan(categories)).nonzero()
    if not len(rows):
        return
    filled = categories[rows, columns]
    keys = sorted(set(filled.tolist()))
    key_indices = np.array(keys).searchsorted(filled)
    for start in range(0, len(keys), CATEGORIES_PER_BLOCK):
        block = keys[start : start + CATEGORIES_PER_BLOCK]
        one_hot = np.zeros((len(categories), len(block)), np.float32)
        if len(block) == len(keys):
            one_hot[rows, key_indices] = 1
        else:
            is_inside = (start <= key_indices) & (key_indices < start + len(block))
            one_hot[rows[is_inside], key_indices[is_inside] - start] = 1
        yield one_hot, block
