"""Samples as points in a vector space, for the sources that measure distances between them."""

from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Ints, Mask, to_device, to_host
from sedem_stream.features.stems.scaling import CATEGORY, NUMBER, ColumnScaler
from sedem_stream.learner.samples.queries import Queries

# Format 2 kept a category's fingerprint modulo this, so hashing starts from that remainder.
CATEGORY_MODULUS = 4095
# A column is weighted by this power of its gain in the trees, and a row's categories are hashed
# into this many values. Both were chosen on validation rows.
GAIN_POWER = 0.25
CATEGORY_WIDTH = 256
# A column that the trees never split on keeps this share of the largest gain.
LEAST_GAIN_SHARE = 1e-4
# Columns are scaled on this many rows, which is enough to see a nearly constant one vary.
SCALED_ROWS = 2048


@dataclass(frozen=True)
class ColumnPoints:
    """Maps a table's row to its scaled numbers, followed by a signed hash of its categories."""

    scaler: ColumnScaler
    importances: Floats
    """The weight of each column."""
    category_width: int
    """The number of values in the hash, or 0 for a table of numbers."""

    @classmethod
    def fit(cls, cells: Floats, columns: tuple[str, ...], gains: Floats) -> Self:
        """Scale the columns, and weight each by the loss that the trees' splits on it saved."""
        # The stem's scales are those of the stream's first rows, which may all have one label.
        drawn = np.random.default_rng(0).permutation(len(cells))[:SCALED_ROWS]
        scaler = ColumnScaler.fit(torch.from_numpy(cells[drawn]), columns)
        importances = np.ones(len(columns))
        if gains.any():
            importances = (gains / gains.max() + LEAST_GAIN_SHARE) ** GAIN_POWER
        has_categories = not np.isnan(cells[..., CATEGORY]).all()
        return cls(scaler, importances, CATEGORY_WIDTH if has_categories else 0)

    def __call__(self, queries: Queries) -> Tensor:
        return to_device(self.of_cells(queries.cells), queries.features.device)

    def of_cells(self, cells: Floats) -> Floats:
        """Return `[rows, values]` on the host. Columns that came after the fit are ignored."""
        cells = cells[:, : len(self.importances)]
        numbers = self.scaler.scaled(cells[..., NUMBER]) * self.importances
        if not self.category_width:
            return numbers.astype(np.float32)
        return np.concatenate([numbers, self._hashed(cells[..., CATEGORY])], 1, dtype=np.float32)

    def _hashed(self, categories: Floats) -> Floats:
        """Add each category's signed weight into its bucket (Weinberger et al., 2009)."""
        width = self.category_width
        rows, columns = (~np.isnan(categories)).nonzero()
        keys = categories[rows, columns].astype(np.int64) % CATEGORY_MODULUS
        buckets, signs = _hash_table(width)
        weights = signs[keys] * self.importances[columns]
        sums = np.bincount(rows * width + buckets[keys], weights, len(categories) * width)
        return np.asarray(sums, float).reshape(len(categories), width)


@dataclass(frozen=True)
class FeaturePoints:
    """Maps a sample to the features of one of its fields, centred and of unit length."""

    start: int
    """The index of the field's first feature."""
    centre: Tensor
    field: int = 0
    """The field's index among a sample's texts, photos and embeddings."""

    def __call__(self, queries: Queries) -> Tensor:
        return F.normalize(self._features(queries) - self.centre)

    def has_field(self, queries: Queries) -> Mask:
        """Say which queries have the field. A missing field's features are all zero."""
        return to_host(self._features(queries).any(1))

    def _features(self, queries: Queries) -> Tensor:
        return queries.features[:, self.start : self.start + len(self.centre)]


def has_cells(cells: Floats) -> Mask:
    """Say which rows have at least one cell filled."""
    return np.asarray(~np.isnan(cells).all((1, 2)))


@cache
def _hash_table(width: int) -> tuple[Ints, Floats]:
    """Return the bucket and the sign of each possible remainder of a category's fingerprint."""
    quotients, buckets = np.divmod(np.arange(CATEGORY_MODULUS), width)
    return buckets, (-1.0) ** quotients
