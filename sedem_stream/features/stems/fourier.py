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
from sedem_stream.features.stems.hashing import fingerprint, identities, normal_draws
from sedem_stream.features.stems.scaling import ColumnScaler, ScaledCells
from sedem_stream.settings import Settings

# Frequencies range over these multiples of the base one, so that no single length scale must suit.
BANDS = (0.7, 2.8)
# Categories whose frequencies are drawn at a time: it bounds the working memory.
BLOCK = 2048
# The selector's cost grows as the square of its features, and beside the memory more earn nothing.
FEATURES_PER_COLUMN, FEWEST_FEATURES, MOST_FEATURES = 16, 256, 1024


@dataclass(frozen=True)
class FourierStem:
    """Every column and category draws its frequencies from a hash of its name.

    One that first appears late therefore leaves the features of earlier rows as they were.
    """

    length_scale: float
    frequencies: int
    seed: int

    def __call__(self, cells: ScaledCells) -> Tensor:
        device = cells.numbers.device
        column_draws, bandwidths = constants(self, cells.columns, device)
        phases = cells.numbers @ column_draws
        if cells.categories is not None:
            for holds, keys in _one_hot(cells.categories):
                phases.addmm_(to_device(holds, device), to_device(self.draws(keys), device))
        phases *= bandwidths
        return torch.cat([phases.cos(), phases.sin()], 1)

    def draws(self, keys: Sequence[float]) -> Tensor:
        return normal_draws(keys, self.seed, self.frequencies)


def _one_hot(categories: Floats) -> Iterator[tuple[Floats, list[float]]]:
    """Yield `[rows, keys]`, which is 1 where a row has a key, for a block of keys at a time."""
    is_filled = ~np.isnan(categories)
    filled = categories[is_filled]
    keys = sorted(set(filled.tolist()))
    if not keys:
        return
    rows, places = is_filled.nonzero()[0], np.array(keys).searchsorted(filled)
    for start in range(0, len(keys), BLOCK):
        block = keys[start : start + BLOCK]
        is_inside = places // BLOCK == start // BLOCK if len(keys) > BLOCK else slice(None)
        holds = np.zeros((len(categories), len(block)), np.float32)
        holds[rows[is_inside], places[is_inside] - start] = 1
        yield holds, block


def fit_fourier(
    cells: Tensor, columns: tuple[str, ...], settings: Settings, muted: Tensor | None = None
) -> FieldEncoder:
    present = ~cells.isnan().reshape(len(cells), len(columns), -1).all(2).all(0)
    length_scale = math.sqrt(max(int(present.sum()), 1))
    stem = FourierStem(length_scale, math.ceil(_width(len(columns), settings) / 2), settings.seed)
    return FieldEncoder.fit(stem, cells, ColumnScaler.fit(cells, columns, muted))


def _width(columns: int, settings: Settings) -> int:
    enough = max(FEATURES_PER_COLUMN * columns, FEWEST_FEATURES)
    if not settings.keeps_memory:
        enough = MOST_FEATURES
    return settings.fourier_features or min(enough, MOST_FEATURES)


@lru_cache(maxsize=32)
def constants(
    stem: FourierStem, columns: tuple[str, ...], device: torch.device
) -> tuple[Tensor, Tensor]:
    """Each column's frequencies, and each frequency's bandwidth."""
    bands = torch.from_numpy(np.geomspace(*BANDS, stem.frequencies) / stem.length_scale)
    draws = stem.draws(list(map(fingerprint, identities(columns))))
    return draws.to(device), bands.float().to(device)
