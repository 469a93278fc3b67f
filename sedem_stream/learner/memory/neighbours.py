"""What the kept samples nearest to a query say of its label."""

from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Later, Names, to_device, to_host, to_host_later
from sedem_stream.learner.experts.layers import Weights
from sedem_stream.learner.memory.codes import Coding, MixedCoding, fingerprints
from sedem_stream.learner.memory.samples import Memory

# The kernel falls by this many nats from the query to the last of its neighbours.
SHARPNESS = 1.5
RIDGE = 0.1
# So large a ridge leaves a sample out of the regression.
IGNORED = 1e6
# The squared distance of a copy, and of a near one, as shares of that of the last candidate.
# They are weighed apart, since in a coarse table near copies come by chance and mean little.
COPY_SHARE, NEAR_COPY_SHARE, COPY_CANDIDATES = 1e-5, 0.03, 8
# Of copies that disagree, each counts for this much of the next later one.
EARLIER_COPY = 0.25
# Copies count half once about this share of the repeated rows differ in their labels.
CHANCE = 0.007
# Queries searched at a time: it bounds the working memory.
CHUNK = 64
TINY = 1e-6


class Votes(NamedTuple):
    """Each is `[queries, neighbours]`."""

    components: Ids
    regression: Floats
    """Kernel ridge regression on the neighbours alone, which is close to that on all samples."""
    copies: Floats
    """About 1 for the latest sample that is the query; 0 for the others."""
    near_copies: Floats


@dataclass(frozen=True)
class Index:
    """A memory, made ready for search when it is first asked."""

    memory: Memory
    coding: Coding
    weights: Weights
    """Of the newest expert."""

    @cached_property
    def points(self) -> Tensor:
        return self.coding.points(self.memory.codes, self.weights)

    @cached_property
    def lengths(self) -> Tensor:
        return torch.linalg.vector_norm(self.points, dim=1).square_()

    @cached_property
    def counts(self) -> Ids:
        """Its samples of each component."""
        return np.bincount(self.memory.components)

    @cached_property
    def fields(self) -> list["Index"]:
        """Of a mixed memory: for each field, the samples that have it."""
        indexes = []
        for coding, codes, flags in cast(MixedCoding, self.coding).split(self.memory.codes):
            memory, rows = replace(self.memory, codes=codes), np.flatnonzero(to_host(flags))
            memory = memory.only(rows) if len(rows) < len(memory) else memory
            indexes.append(Index(memory, coding, self.weights))
        return indexes

    @cached_property
    def fingerprints(self) -> Later[Ids]:
        return to_host_later(fingerprints(self.memory.codes))

    @property
    def assumed_trust(self) -> float:
        """Full, until something has needed `trust_in_copies`, which reads the whole memory."""
        return cast(float, vars(self).get("trust_in_copies", 1.0))

    @cached_property
    def trust_in_copies(self) -> float:
        """Near 0 if rows repeat by chance and their labels differ, as in a table of few categories.

        Corrections repeat a row with another label, and a file taught twice with the same one.
        Only chance does much of both.
        """
        keys = self.fingerprints()
        order = keys.argsort(stable=True)
        is_repeat = np.diff(keys[order]) == 0
        differing = np.count_nonzero(np.diff(self.memory.components[order])[is_repeat])
        agreeing = np.count_nonzero(is_repeat) - differing
        tolerated = 2 + CHANCE * (agreeing + len(keys) / 10)
        return float(1 / (1 + (min(agreeing, differing) / tolerated) ** 2))


def votes(indexes: list[Index], features: Tensor, *, is_kept: bool = False) -> Later[Votes]:
    """From all `indexes`, oldest first. If the queries are themselves kept, they have no vote."""
    coding, largest = indexes[0].coding, max(indexes, key=lambda index: len(index.memory))
    is_typical = np.concatenate([index.memory.is_typical for index in indexes])
    ridges = to_device(
        np.where(is_typical, np.float32(RIDGE), np.float32(IGNORED)), features.device
    )
    chunks = [
        _search(indexes, each, ridges, is_kept) for each in coding.codes(features).split(CHUNK)
    ]
    fetched = [to_host_later(torch.cat(parts)) for parts in zip(*chunks, strict=True)]
    if not features.is_cpu:
        _ = largest.fingerprints  # Seldom needed, but asking for them then would be another wait.

    def counted() -> Votes:
        rows, regression, distances = (each() for each in fetched)
        copies = np.zeros((2, *rows.shape), np.float32)
        for each, share in zip(copies, (COPY_SHARE, NEAR_COPY_SHARE), strict=True):
            each[:, :COPY_CANDIDATES] = _copies(distances, rows[:, :COPY_CANDIDATES], share)
        if copies.max() > 0.01:
            copies *= largest.trust_in_copies
        components = np.concatenate([index.memory.components for index in indexes])
        return Votes(components[rows], regression, *copies)

    return counted


def nearest(indexes: list[Index], features: Tensor, count: int) -> tuple[Names, Ids, Floats]:
    """The ids, components and similarities of the nearest samples, each `[queries, count]`."""
    coding, weights = indexes[0].coding, indexes[0].weights
    queries = coding.points(coding.codes(features), weights)
    squares = _distances(indexes, queries) + queries.square().sum(1, keepdim=True)
    closest, places = squares.topk(min(count, squares.shape[1]), largest=False)
    # Of centred points, this is about their cosine.
    similarities = to_host((1 - closest / (squares.mean(1, keepdim=True) + 1e-3)).clamp(0, 1))
    ids = np.concatenate([index.memory.ids for index in indexes])
    components = np.concatenate([index.memory.components for index in indexes])
    return ids[rows := to_host(places)], components[rows], similarities


def _distances(indexes: list[Index], queries: Tensor) -> Tensor:
    """Squared, less the queries' own lengths."""
    parts = [torch.addmm(each.lengths, queries, each.points.T, alpha=-2) for each in indexes]
    return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


def _search(
    indexes: list[Index], codes: Tensor, ridges: Tensor, is_kept: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Each query's neighbours, their weights, and its squared distances from the closest few."""
    coding = indexes[0].coding
    queries = coding.points(codes, indexes[0].weights)
    far = _distances(indexes, queries)
    count = min(coding.neighbours + is_kept, far.shape[1])
    rows = far.topk(count, largest=False).indices[:, int(is_kept) :]
    offsets = _gathered([index.points for index in indexes], rows).sub_(queries[:, None])

    # In a space where no column has faded, or rows that differ would pass for copies.
    kept = _gathered([index.memory.codes for index in indexes], rows[:, :COPY_CANDIDATES])
    closest = coding.points(kept.flatten(0, 1), None).unflatten(0, kept.shape[:2])
    distances = (closest - coding.points(codes, None)[:, None]).square_().sum(2)
    return rows, _regression(offsets, ridges[rows]), distances


def _regression(offsets: Tensor, ridges: Tensor) -> Tensor:
    """From `offsets[query, neighbour]`, each neighbour's place as seen from its query."""
    lengths = torch.linalg.vector_norm(offsets, dim=2).square_()
    scale = -SHARPNESS / (lengths.amax(1, keepdim=True) + TINY)
    apart = (lengths[:, :, None] + lengths[:, None]).baddbmm_(offsets, offsets.mT, alpha=-2)
    gram = apart.mul_(scale[..., None]).exp_()
    gram.diagonal(0, 1, 2).add_(ridges)
    # In this order the factorisation transposes nothing.
    factor = torch.linalg.cholesky_ex(gram.mT, upper=True).L
    likeness = (lengths * scale).exp_()[..., None]
    halfway = torch.linalg.solve_triangular(factor.mT, likeness, upper=False)
    weights: Tensor = torch.linalg.solve_triangular(factor, halfway, upper=True)
    return weights[..., 0]


def _copies(distances: Floats, rows: Ids, share: float) -> Floats:
    closeness = np.exp(-distances / (share * distances.max(1, keepdims=True) + TINY))
    later = (closeness[:, None] * (rows[:, None] > rows[:, :, None])).sum(2)
    # A row that has come many times, as in a table of a few categories, is left to the others.
    crowding = np.maximum(closeness.sum(1, keepdims=True) / 2, 1) ** 2
    return closeness * EARLIER_COPY**later / crowding


def _gathered(blocks: list[Tensor], rows: Tensor) -> Tensor:
    """`torch.cat(blocks)[rows]`, without copying the blocks."""
    flat, start = rows.flatten(), len(blocks[0])
    gathered = blocks[0].index_select(0, flat.clamp(max=start - 1))
    for block in blocks[1:]:
        own = block.index_select(0, (flat - start).clamp_(0, len(block) - 1))
        gathered, start = own.where(flat[:, None] >= start, gathered), start + len(block)
    return gathered.unflatten(0, rows.shape)
