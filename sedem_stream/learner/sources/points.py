"""Where samples lie, for the sources that compare them with each other."""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Mask, to_device, to_host
from sedem_stream.features.stems.scaling import CATEGORY, ColumnScaler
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
        numbers = self.scaler(torch.from_numpy(cells)).numbers.numpy() * self.importances
        hashed = np.zeros((len(cells), self.category_width))
        if self.category_width:
            rows, columns = np.nonzero(~np.isnan(cells[..., CATEGORY]))
            keys = cells[rows, columns, CATEGORY].astype(np.int64) % CATEGORY_MODULUS
            turns, places = np.divmod(keys, self.category_width)
            np.add.at(hashed, (rows, places), (-1.0) ** turns * self.importances[columns])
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
