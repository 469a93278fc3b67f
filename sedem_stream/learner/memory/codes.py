"""The form in which the memory keeps a sample, and the space in which it finds the nearest."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.features.stems.cells import BUCKETS, split_cells
from sedem_stream.features.stems.hashing import normal_draws
from sedem_stream.learner.experts.column_network import ColumnNetwork
from sedem_stream.learner.experts.layers import Weights
from sedem_stream.learner.experts.networks import Network

# Wider features, which come from image stems, are projected at random to the second width.
WIDEST_KEPT, PROJECTED = 1024, 256
# A row's categories add up to one vector of this width.
CATEGORY_WIDTH = 32
# In a mixed row, a text, a photo or an embedding spreads as far as this many columns.
FIELD_SPREAD = 8


class Coding(Protocol):
    @property
    def width(self) -> int: ...

    @property
    def neighbours(self) -> int:
        """How many of the nearest samples have a say."""

    @property
    def is_replayed(self) -> bool:
        """Whether the experts' network can read what is kept."""

    def codes(self, features: Tensor) -> Tensor:
        """What is kept of each sample."""

    def points(self, codes: Tensor, weights: Weights | None) -> Tensor:
        """Where kept samples lie. A network's `weights` say how much each of their parts counts."""


@dataclass(frozen=True)
class FeatureCoding:
    """The stem's features."""

    features: int
    neighbours, is_replayed = 128, False

    @property
    def width(self) -> int:
        return self.features if self.features <= WIDEST_KEPT else PROJECTED

    def codes(self, features: Tensor) -> Tensor:
        if self.width == self.features:
            return features
        return features @ random_matrix(self.features, self.width, features.device)

    def points(self, codes: Tensor, weights: Weights | None) -> Tensor:
        return codes


@dataclass(frozen=True)
class CellCoding:
    """A table's cells, as its network reads them. They are far fewer than its features."""

    network: ColumnNetwork
    neighbours, is_replayed = 32, True

    @property
    def width(self) -> int:
        return 2 * self.network.columns

    def codes(self, features: Tensor) -> Tensor:
        return features[:, -self.width :].contiguous()

    def points(self, codes: Tensor, weights: Weights | None) -> Tensor:
        numbers, buckets = split_cells(codes, self.network.columns)
        importance = self.network.importance(weights) if weights else numbers.new_ones(())
        vectors = random_matrix(BUCKETS, CATEGORY_WIDTH, codes.device)
        shares = importance.expand_as(numbers).contiguous()
        categories = F.embedding_bag(
            buckets, vectors, mode="sum", per_sample_weights=shares, padding_idx=0
        )
        return torch.cat([numbers * importance, categories], 1)


@dataclass(frozen=True)
class MixedCoding:
    """Several fields side by side, each as it would be kept alone. Any table is the last.

    Before them comes a flag for each field that the sample has.
    """

    fields: tuple[Coding, ...]
    widths: tuple[int, ...]
    """Of each field's features."""
    neighbours = 32

    @property
    def width(self) -> int:
        return len(self.fields) + sum(each.width for each in self.fields)

    @property
    def is_replayed(self) -> bool:
        return self.fields[-1].is_replayed

    def codes(self, features: Tensor) -> Tensor:
        parts = features.tensor_split(list(accumulate(self.widths[:-1])), 1)
        codes = [coding.codes(part) for coding, part in zip(self.fields, parts, strict=True)]
        return torch.cat([*(part.any(1, keepdim=True).float() for part in parts), *codes], 1)

    def points(self, codes: Tensor, weights: Weights | None) -> Tensor:
        points = [codes[:, : len(self.fields)] * FIELD_SPREAD**0.5]
        for (coding, own, _), width in zip(self.split(codes), self.widths, strict=True):
            scale = 1 if coding.is_replayed else (FIELD_SPREAD / width) ** 0.5
            points.append(coding.points(own, weights) * scale)
        return torch.cat(points, 1)

    def split(self, codes: Tensor) -> Iterator[tuple[Coding, Tensor, Tensor]]:
        """Each field's coding, its codes, and its flags."""
        flags, *parts = codes.split([len(self.fields), *(each.width for each in self.fields)], 1)
        return zip(self.fields, parts, flags.T, strict=True)


def coding_for(network: Network, features: int, fields: list[int]) -> Coding:
    """`fields` are the widths of a sample's fields, if it has several."""
    own = fields[-1] if fields else features
    last = CellCoding(network) if isinstance(network, ColumnNetwork) else FeatureCoding(own)
    if not fields:
        return last
    return MixedCoding((*map(FeatureCoding, fields[:-1]), last), tuple(fields))


def fingerprints(codes: Tensor) -> Tensor:
    """Equal for equal rows. Integers, since a float sum's rounding depends on the row's place."""
    places = torch.arange(codes.shape[1], device=codes.device)
    return (codes.view(torch.int32) * (places * places * 7919 + 1)).sum(1)


@cache
def random_matrix(rows: int, columns: int, device: torch.device) -> Tensor:
    """With rows of about unit length. Stored memories depend on it."""
    with torch.inference_mode(False):
        return (normal_draws(range(rows), 0, columns) / columns**0.5).to(device)
