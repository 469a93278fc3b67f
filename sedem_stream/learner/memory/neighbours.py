"""What the kept samples nearest to a query say of its label."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor

from sedem_stream.learner.device import Floats, Ids, Mask, Names, take, to_device, to_host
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
    def fields(self) -> list["Index"]:
        """Of a mixed memory: for each field, the samples that have it."""
        indexes = []
        for coding, codes, flags in cast(MixedCoding, self.coding).split(self.memory.codes):
            memory, rows = replace(self.memory, codes=codes), np.flatnonzero(to_host(flags))
            memory = memory.only(rows) if len(rows) < len(memory) else memory
            indexes.append(Index(memory, coding, self.weights))
        return indexes

    @cached_property
    def trust_in_copies(self) -> float:
        """Near 0 if rows repeat by chance and their labels differ, as in a table of few categories.

        Corrections repeat a row with another label, and a file taught twice with the same one.
        Only chance does much of both.
        """
        keys = to_host(fingerprints(self.memory.codes))
        order = keys.argsort(stable=True)
        is_repeat = np.diff(keys[order]) == 0
        differing = np.count_nonzero(np.diff(self.memory.components[order])[is_repeat])
        agreeing = np.count_nonzero(is_repeat) - differing
        tolerated = 2 + CHANCE * (agreeing + len(keys) / 10)
        return float(1 / (1 + (min(agreeing, differing) / tolerated) ** 2))


def votes(indexes: list[Index], features: Tensor, *, is_kept: bool = False) -> Votes:
    """From all `indexes`, oldest first. If the queries are themselves kept, they have no vote."""
    coding, weights = indexes[0].coding, indexes[0].weights
    codes = coding.codes(features)
    parts = [
        _votes(indexes, each, coding.points(each, weights), is_kept) for each in codes.split(CHUNK)
    ]
    return Votes(*map(np.concatenate, zip(*parts, strict=True)))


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
    return torch.cat(
        [torch.addmm(each.lengths, queries, each.points.T, alpha=-2) for each in indexes], 1
    )


def _votes(indexes: list[Index], codes: Tensor, queries: Tensor, is_kept: bool) -> Votes:
    memories, coding = [index.memory for index in indexes], indexes[0].coding
    far = _distances(indexes, queries)
    count = min(coding.neighbours + is_kept, far.shape[1])
    rows = to_host(far.topk(count, largest=False).indices)[:, int(is_kept) :]

    components = np.concatenate([memory.components for memory in memories])[rows]
    is_typical = np.concatenate([memory.is_typical for memory in memories])[rows]
    offsets = _gathered([index.points for index in indexes], rows).sub_(queries[:, None])
    closest = rows[:, :COPY_CANDIDATES]
    kept = _gathered([memory.codes for memory in memories], closest).flatten(0, 1)
    # In a space where no column has faded, or rows that differ would pass for copies.
    apart = (
        coding.points(kept, None).unflatten(0, closest.shape) - coding.points(codes, None)[:, None]
    )
    distances, copies = to_host(apart.square_().sum(2)), np.zeros((2, *rows.shape), np.float32)
    for each, share in zip(copies, (COPY_SHARE, NEAR_COPY_SHARE), strict=True):
        each[:, :COPY_CANDIDATES] = _copies(distances, closest, share)
    if copies.max() > 0.01:
        copies *= max(indexes, key=lambda index: len(index.memory)).trust_in_copies
    return Votes(components, _regression(offsets, is_typical), *copies)


def _regression(offsets: Tensor, is_typical: Mask) -> Floats:
    """From `offsets[query, neighbour]`, each neighbour's place as seen from its query."""
    lengths = offsets.square().sum(2)
    scale = -SHARPNESS / (lengths.amax(1, keepdim=True) + TINY)
    apart = torch.baddbmm(lengths[:, :, None] + lengths[:, None], offsets, offsets.mT, alpha=-2)
    gram = apart.mul_(scale[..., None]).exp_()
    ridges = np.where(is_typical, np.float32(RIDGE), np.float32(IGNORED))
    gram.diagonal(0, 1, 2).add_(to_device(ridges, gram.device))
    likeness = (lengths * scale).exp_()[..., None]
    return to_host(torch.cholesky_solve(likeness, torch.linalg.cholesky_ex(gram).L)[..., 0])


def _copies(distances: Floats, rows: Ids, share: float) -> Floats:
    closeness = np.exp(-distances / (share * distances.max(1, keepdims=True) + TINY))
    later = (closeness[:, None] * (rows[:, None] > rows[:, :, None])).sum(2)
    # A row that has come many times, as in a table of a few categories, is left to the others.
    crowding = np.maximum(closeness.sum(1, keepdims=True) / 2, 1) ** 2
    return closeness * EARLIER_COPY**later / crowding


def _gathered(blocks: list[Tensor], rows: Ids) -> Tensor:
    """`torch.cat(blocks)[rows]`, without copying the blocks."""
    flat, end = rows.ravel(), len(blocks[0])
    gathered = take(blocks[0], np.minimum(flat, end - 1))
    for block in blocks[1:]:
        start, end = end, end + len(block)
        places = np.flatnonzero((flat >= start) & (flat < end))
        gathered.index_copy_(0, to_device(places, block.device), take(block, flat[places] - start))
    return gathered.unflatten(0, rows.shape)
