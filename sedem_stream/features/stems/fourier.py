"""The stem for tables and narrow vectors: random Fourier features (Rahimi and Recht, 2007)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import to_device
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
            rows, columns = (~cells.categories.isnan()).nonzero(as_tuple=True)
            if len(rows):
                categories, which = cells.categories[rows, columns].unique(return_inverse=True)
                for start in range(0, len(categories), BLOCK):
                    block = categories[start : start + BLOCK].tolist()
                    # The two outer columns take the categories of other blocks.
                    holds = torch.zeros(len(phases), len(block) + 2, dtype=phases.dtype)
                    holds[rows, (which - start + 1).clamp(0, len(block) + 1)] = 1
                    draws = to_device(self.draws(block), device)
                    phases += to_device(holds[:, 1:-1].contiguous(), device) @ draws
        phases *= bandwidths
        return torch.cat([phases.cos(), phases.sin()], 1)

    def draws(self, keys: Sequence[float]) -> Tensor:
        return normal_draws(keys, self.seed, self.frequencies)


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
