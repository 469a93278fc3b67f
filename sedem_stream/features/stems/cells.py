"""A table's cells as they follow its features, for the parts that read the columns themselves.

Each of a fixed number of columns has two values: its scaled number, and its category's bucket.
"""

import numpy as np
import torch
from torch import Tensor

from sedem_stream.features.stems.scaling import ScaledCells

# Categories share this many buckets. The first stands for none.
BUCKETS = 4096
# Room for columns that appear after the warm-up. Those past it reach the selector alone.
SPARE_COLUMNS, MOST_COLUMNS = 8, 512


def room_for(columns: int) -> int:
    return min(columns + SPARE_COLUMNS, MOST_COLUMNS)


def joined_cells(cells: ScaledCells, columns: int) -> Tensor:
    """`[rows, 2 * columns]`, on the host."""
    numbers = cells.numbers.numpy()[:, :columns]
    joined = np.zeros((len(numbers), 2, columns), np.float32)
    joined[:, 0, : numbers.shape[1]] = numbers
    if cells.categories is not None:
        keys = cells.categories.numpy()[:, :columns]
        buckets = np.fmax(keys, 0).astype(np.int64) % (BUCKETS - 1) + 1
        joined[:, 1, : keys.shape[1]] = buckets * ~np.isnan(keys)
    return torch.from_numpy(joined.reshape(len(numbers), 2 * columns))


def split_cells(features: Tensor, columns: int) -> tuple[Tensor, Tensor]:
    """The numbers and the buckets with which `features` end."""
    return features[:, -2 * columns : -columns], features[:, -columns:].long()
