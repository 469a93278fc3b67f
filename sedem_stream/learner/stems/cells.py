"""A table's cells as they follow its features, for the parts that read the columns themselves.

Each of a fixed number of columns has two values: its scaled number, and its category's bucket.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.stems.scaling import ScaledCells

# Categories share this many buckets. The first stands for none.
BUCKETS = 4096
# Room for columns that appear after the warm-up. Those past it reach the selector alone.
SPARE_COLUMNS, MOST_COLUMNS = 8, 512


def room_for(columns: int) -> int:
    return min(columns + SPARE_COLUMNS, MOST_COLUMNS)


def joined_cells(cells: ScaledCells, columns: int) -> Tensor:
    """`[rows, 2 * columns]`."""
    buckets = torch.zeros_like(cells.numbers)
    if cells.categories is not None:
        buckets = (cells.categories % (BUCKETS - 1) + 1).nan_to_num(0).float()
    padding = 0, columns - cells.numbers.shape[1]
    return torch.cat([F.pad(cells.numbers, padding), F.pad(buckets, padding)], 1)


def split_cells(features: Tensor, columns: int) -> tuple[Tensor, Tensor]:
    """The numbers and the buckets with which `features` end."""
    return features[:, -2 * columns : -columns], features[:, -columns:].long()
