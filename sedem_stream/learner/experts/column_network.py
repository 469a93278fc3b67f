"""The network for tables. It reads the columns themselves, and lets those that do not matter fade.

A number is spread over overlapping ramps, so that a threshold on it is a linear function
(Gorishniy et al., 2022), and a category has a learned vector of the same length.
"""

from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.features.stems.cells import BUCKETS, split_cells
from sedem_stream.learner.experts.layers import Weights, dense, new_layer

# Values for each column: the ramps, and the number itself at this weight.
CODE_WIDTH, NUMBER_WEIGHT = 16, 3.0
# The ramps span this many of a column's scales each way, and are narrowest at its centre.
SPAN, CROWDING = 6.0, 2.0
# One wild row must not upset the weights.
LARGEST = 2 * SPAN
CATEGORY_SPREAD = 0.1
# No column counts for less than this share of the one that counts most.
LEAST_IMPORTANCE = 0.02


@dataclass(frozen=True)
class ColumnNetwork:
    columns: int
    width: int

    @property
    def head_width(self) -> int:
        return self.width

    def new_weights(self, generator: torch.Generator) -> Weights:
        categories = CATEGORY_SPREAD * torch.randn(BUCKETS, CODE_WIDTH, generator=generator)
        return (
            {"categories": categories.index_fill(0, torch.tensor(0), 0)}
            | new_layer("first", (self.width, self.columns * CODE_WIDTH), generator)
            | new_layer("second", (self.width, self.width), generator)
        )

    def extract(self, weights: Weights, features: Tensor, training: bool = False) -> Tensor:
        return self.read(weights, *split_cells(features, self.columns))

    def read(self, weights: Weights, numbers: Tensor, buckets: Tensor | None) -> Tensor:
        """From the cells of the first columns alone, if the others are empty."""
        slopes, low, high, at_zero = ramps(numbers.device)
        codes = (numbers[..., None] * slopes).clamp_(low, high).sub_(at_zero)
        if buckets is not None:
            codes = codes + F.embedding(buckets, weights["categories"], padding_idx=0)
        first = weights["first.weight"][:, : numbers.shape[1] * CODE_WIDTH]
        hidden = F.silu(F.linear(codes.flatten(1), first, weights["first.bias"]))
        return F.silu(dense(weights, "second", hidden))

    def neck(self, weights: Weights, mixed: Tensor) -> Tensor:
        return mixed

    def column_norms(self, weights: Weights) -> Tensor:
        """Their sum is the group lasso (Yuan and Lin, 2006), under which a column can fade."""
        squares = weights["first.weight"].square().sum(0).view(self.columns, CODE_WIDTH).sum(1)
        return (squares + 1e-8).sqrt()

    def importance(self, weights: Weights) -> Tensor:
        norms = self.column_norms(weights)
        return (norms / norms.max()).clamp(min=LEAST_IMPORTANCE)


@cache
def ramps(device: torch.device) -> tuple[Tensor, ...]:
    """Each value's slope, its bounds, and what it is at zero. Stored networks depend on them."""
    with torch.inference_mode(False):
        places = torch.linspace(-CROWDING, CROWDING, CODE_WIDTH).sinh()
        edges = SPAN * places / places[-1]
        slopes = 1 / edges.diff()
        low = F.pad(edges[:-1] * slopes, (0, 1), value=-NUMBER_WEIGHT * LARGEST)
        high = F.pad(edges[1:] * slopes, (0, 1), value=NUMBER_WEIGHT * LARGEST)
        ramps = (
            F.pad(slopes, (0, 1), value=NUMBER_WEIGHT),
            low,
            high,
            low.clamp(min=0).minimum(high),
        )
        return tuple(each.to(device) for each in ramps)
