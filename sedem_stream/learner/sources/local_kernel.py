"""Kernel ridge regression on a table's columns, in overlapping neighbourhoods.

The kernel is Laplacian, so a row's near neighbours screen off the rest. The memory is therefore
clustered, and each cluster is solved with the rows just beyond its border. A query reads only the
neighbourhood of its nearest centre, however large the memory is.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Ids, take, to_device, to_host, to_host_later
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources import Weight, ridge
from sedem_stream.learner.sources.points import ColumnPoints, has_cells
from sedem_stream.learner.sources.targets import Targets

# The kernel falls by this many nats over the usual distance between two rows. Both of these were
# chosen on the validation rows of ten tables.
SHARPNESS = 2.0
RIDGE = 0.1
# A neighbourhood has this many rows, around a cluster of this share of them. On validation rows of
# nine tables, sizes of 640 and 1,024 both came within 0.3 point of random blocks of 4,096, or won.
NEIGHBOURHOOD = 800
CLUSTER_SHARE = 0.4
CLUSTERING_ROUNDS = 8
# Distances are in nats. A query's squared one is only rounding below this, which a root magnifies.
ROUNDING = 4e-5
# Beyond this distance the kernel would be a subnormal float, which is slow.
FARTHEST = 60.0


@dataclass(frozen=True)
class Neighbourhood:
    points: Tensor
    """In the form that `_as_points` gives them."""
    coefficients: Tensor
    """`[points, labels]`."""


@dataclass(frozen=True)
class LocalKernel:
    space: ColumnPoints
    labels: Ids
    frequencies: Floats
    """Each label's share of the samples. The regression is on the departures from these."""
    scale: float
    """What turns the space's distances into nats."""
    axes: Ids
    """The space's values that some point has. Most of a hash of categories is empty."""
    centres: Floats
    """One for each neighbourhood, in the form of its points."""
    neighbourhoods: list[Neighbourhood]
    honest: Floats
    """For each fitted sample, its regression when it is left out.

    It is NaN for one that the kernel has not learned."""

    @classmethod
    def fit(
        cls, space: ColumnPoints, queries: Queries, targets: Targets, rows: Ids, block: int
    ) -> Self:
        """Fit on the `rows` of `queries`, with at most `block` of them in a neighbourhood."""
        values, targets = space.of_cells(queries.cells[rows]), targets[rows]
        axes = np.flatnonzero(values.any(0))
        values = values.take(axes, 1)
        scale = SHARPNESS / (math.sqrt(2 * values.var(0).sum()) or 1.0)
        values *= scale
        device = queries.features.device
        as_queries = _as_queries(values, values)

        size = min(NEIGHBOURHOOD, block)
        centres = _centres(to_device(values, device), size)
        squares = as_queries @ _as_points(centres).T
        # Equal rows give equal centres, of which only the first is ever the nearest.
        used, nearest = np.unique(squares.argmin(1), return_inverse=True)
        centres, squares = centres[used], squares[:, used]

        neighbourhoods = []
        honest = np.full((len(queries), len(targets.labels)), np.nan, np.float32)
        for cluster in range(len(centres)):
            members = _members(cluster, centres, squares, nearest, size, block)
            if targets.is_evidence is not None:
                members = np.sort(members)[::-1].copy()
            is_own = nearest[members] == cluster
            first = int(is_own.argmax())
            points = to_device(_as_points(values[members]), device)
            gram = _laplacian(to_device(as_queries[members], device), points)
            coefficients, leave_out = ridge.solve(gram, RIDGE, targets, members, first)
            left_out = gram[first:] @ coefficients + (leave_out - RIDGE) * coefficients[first:]
            honest[rows[members[is_own]]] = to_host(left_out)[is_own[first:]]
            neighbourhoods.append(Neighbourhood(points, coefficients))

        frequencies = targets.frequencies.astype(np.float32)
        centres = _as_points(centres)
        return cls(space, targets.labels, frequencies, scale, axes, centres, neighbourhoods, honest)

    @property
    def weights(self) -> list[Weight]:
        """The regression itself suits many labels, and its log suits long odds between a few."""
        return [Weight(5.0, 5.0), Weight(0.2, 0.4)]

    def scores(self, queries: Queries, left_out: Ids | None) -> Floats:
        if left_out is None:
            departures = self._regression(queries.cells)
        else:
            departures = self.honest[left_out]
            rows = np.flatnonzero((left_out == NONE) | np.isnan(departures[:, 0]))
            if len(rows):
                departures[rows] = self._regression(queries.cells[rows])
        scores = ridge.as_scores(departures, self.frequencies)
        return scores * has_cells(queries.cells)[:, None, None]

    def _regression(self, cells: Floats) -> Floats:
        values = self.space.of_cells(cells) * np.float32(self.scale)
        queries = _as_queries(values.take(self.axes, 1), values, less=ROUNDING)
        nearest = (queries @ self.centres.T).argmin(1)
        asked = []
        for cluster in set(nearest.tolist()):
            is_own, neighbourhood = nearest == cluster, self.neighbourhoods[cluster]
            own = to_device(queries[is_own], neighbourhood.points.device)
            kernel = _laplacian(own, neighbourhood.points)
            asked.append((is_own, to_host_later(kernel @ neighbourhood.coefficients)))
        departures = np.empty((len(cells), len(self.labels)), np.float32)
        for is_own, fetched in asked:
            departures[is_own] = fetched()
        return departures


def _as_points(values: Floats) -> Floats:
    """Extend each row, so that its product with one of `_as_queries` is their squared distance."""
    lengths = np.square(values).sum(1, keepdims=True)
    return np.concatenate([-2 * values, lengths, np.ones_like(lengths)], 1)


def _as_queries(values: Floats, whole: Floats, less: float = 0) -> Floats:
    """`whole` has the values on every axis, which all count towards a distance."""
    queries = np.empty((len(values), values.shape[1] + 2), np.float32)
    queries[:, :-2] = values
    queries[:, -2] = 1
    queries[:, -1] = np.vecdot(whole, whole) - less
    return queries


def _laplacian(queries: Tensor, points: Tensor) -> Tensor:
    return F.linear(queries, points).clamp_(0, FARTHEST**2).sqrt_().neg_().exp_()


def _centres(values: Tensor, size: int) -> Floats:
    """Cluster by Lloyd's algorithm, unless one neighbourhood of that `size` holds all the rows."""
    drawn = np.random.default_rng(0).permutation(len(values))
    if len(values) <= size:
        return to_host(take(values, drawn[:1]))
    centres = take(values, drawn[: math.ceil(len(values) / (CLUSTER_SHARE * size))])
    for _ in range(CLUSTERING_ROUNDS):
        nearest = torch.addmm(centres.square().sum(1), values, centres.T, alpha=-2).argmin(1)
        holds = values.new_zeros(len(values), len(centres)).scatter_(1, nearest[:, None], 1)
        counts = holds.sum(0)[:, None]
        centres = torch.where(counts > 0, holds.T @ values / counts, centres)
    return to_host(centres)


def _members(
    cluster: int, centres: Floats, squares: Floats, nearest: Ids, size: int, most: int
) -> Ids:
    """List the rows nearest to a cluster's border, up to `size` in all, and then its own."""
    own = np.flatnonzero(nearest == cluster)
    if len(own) >= size:
        return own[-most:]
    gaps = np.linalg.norm(centres - centres[cluster], axis=1)
    others = np.flatnonzero(nearest != cluster)
    # This is twice the distance to the plane between the two centres.
    margins = squares[others, cluster] - squares[others, nearest[others]]
    margins /= np.maximum(gaps[nearest[others]], 1e-9)
    return np.concatenate([others[margins.argsort(stable=True)[: size - len(own)]], own])
