"""Where samples lie, for the sources that compare them with each other."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Ids, Mask, to_device, to_host
from sedem_stream.features.stems.scaling import CATEGORY, NUMBER, ColumnScaler
from sedem_stream.learner.samples.queries import Queries

# Format 2 kept a category's fingerprint modulo this, so hashing starts from that remainder.
CATEGORY_MODULUS = 4095


@dataclass(frozen=True)
class ColumnPoints:
    """A table's rows as their scaled numbers, and a signed hash of their categories."""

    scaler: ColumnScaler
    importances: Floats
    """How much each column counts."""
    category_width: int

    def __call__(self, queries: Queries) -> Tensor:
        return to_device(self.of_cells(queries.cells), queries.features.device)

    def of_cells(self, cells: Floats) -> Floats:
        cells = cells[:, : len(self.importances)]
        numbers = self.scaler.scaled(cells[..., NUMBER]) * self.importances
        if not self.category_width:
            return numbers.astype(np.float32)
        categories = cells[..., CATEGORY]
        rows, columns = (~np.isnan(categories)).nonzero()
        keys = categories[rows, columns].astype(np.int64) % CATEGORY_MODULUS
        places, signs = _hashing(self.category_width)
        hashed = np.bincount(
            rows * self.category_width + places[keys],
            signs[keys] * self.importances[columns],
            len(cells) * self.category_width,
        )
        hashed = hashed.reshape(len(cells), self.category_width)
        return np.concatenate([numbers, hashed], 1, dtype=np.float32)

    def has_field(self, queries: Queries) -> Mask:
        return has_cells(queries.cells)


@dataclass(frozen=True)
class FeaturePoints:
    """One field's features, centred and brought to unit length."""

    start: int
    centre: Tensor
    field: int = 0
    """Its place among a sample's fields."""

    def __call__(self, queries: Queries) -> Tensor:
        return F.normalize(self._own(queries) - self.centre)

    def has_field(self, queries: Queries) -> Mask:
        return to_host(self._own(queries).any(1))

    def _own(self, queries: Queries) -> Tensor:
        return queries.features[:, self.start : self.start + len(self.centre)]


def has_cells(cells: Floats) -> Mask:
    return np.asarray(~np.isnan(cells).all((1, 2)))


def has_categories(cells: Floats) -> bool:
    return not np.isnan(cells[..., CATEGORY]).all()


@cache
def _hashing(width: int) -> tuple[Ids, Floats]:
    """Give each remainder of a category its place among `width` values, and its sign."""
    turns, places = np.divmod(np.arange(CATEGORY_MODULUS), width)
    return places, (-1.0) ** turns
