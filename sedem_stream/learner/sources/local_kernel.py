"""Kernel ridge regression on a table's columns, in overlapping neighbourhoods.

The kernel is Laplacian, so a row's near neighbours screen off the rest. The memory is therefore
clustered, and each cluster is solved together with the rows just beyond its border. A query reads
only the neighbourhood of its nearest centre, however large the memory is.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Ints, take, to_device, to_host, to_host_later
from sedem_stream.learner.groups import NONE, Groups
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources import WeightPrior, ridge
from sedem_stream.learner.sources.points import ColumnPoints, has_cells
from sedem_stream.learner.sources.targets import Targets

# The kernel is exp(-distance). Points are scaled so that the usual distance between two rows is
# this. It and the ridge were chosen on the validation rows of ten tables.
USUAL_DISTANCE = 2.0
RIDGE = 0.1
# A neighbourhood has this many rows, around a cluster of this share of them. On validation rows of
# nine tables, sizes of 640 and 1,024 both came within 0.3 point of random blocks of 4,096, or won.
NEIGHBOURHOOD = 800
CLUSTER_SHARE = 0.4
CLUSTERING_ROUNDS = 8
# A squared distance below this is rounding error, which the root would magnify.
ROUNDING_ERROR = 4e-5
# Beyond this distance the kernel would be a subnormal float, which is slow.
LARGEST_DISTANCE = 60.0


@dataclass(frozen=True)
class Neighbourhood:
    """The regression on one cluster and its surroundings."""

    points: Tensor
    """The rows, as `_as_points` extends them."""
    coefficients: Tensor
    """`[points, labels]`."""

    def regression(self, queries: Floats) -> Tensor:
        """Return `[queries, labels]`, for rows as `_as_queries` extends them."""
        return _laplacian(to_device(queries, self.points.device), self.points) @ self.coefficients


@dataclass(frozen=True)
class LocalKernel:
    """Scores a label by the regression and its log, as `ridge.as_scores` describes."""

    space: ColumnPoints
    labels: Ints
    frequencies: Floats
    """Each label's share of the samples, by which its target was centred."""
    scale: float
    """The factor by which the space's points are scaled."""
    axes: Ints
    """The space's axes on which some point is not zero. Most of a category hash is empty."""
    centres: Floats
    """The centre of each neighbourhood, as `_as_points` extends it."""
    neighbourhoods: list[Neighbourhood]
    held_out: Floats
    """Each fitted sample's leave-one-out regression, or NaN if the kernel did not use it."""

    @classmethod
    def fit(
        cls, space: ColumnPoints, queries: Queries, targets: Targets, rows: Ints, block: int
    ) -> Self:
        """Fit on the `rows` of `queries`, with at most `block` of them in a neighbourhood."""
        device = queries.features.device
        targets = targets[rows]
        values = space.of_cells(queries.cells[rows])
        axes = np.flatnonzero(values.any(0))
        values = values.take(axes, 1)
        root_mean_square_distance = math.sqrt(2 * values.var(0).sum())
        scale = USUAL_DISTANCE / (root_mean_square_distance or 1.0)
        values *= scale
        as_queries = _as_queries(values, np.vecdot(values, values))

        size = min(NEIGHBOURHOOD, block)
        clusters = _Clusters.of(_k_means(to_device(values, device), size), as_queries)
        neighbourhoods = []
        held_out = np.full((len(queries), len(targets.labels)), np.nan, np.float32)
        for cluster in range(len(clusters.centres)):
            members = clusters.neighbourhood(cluster, size, block)
            if targets.is_multi_label:
                members = np.sort(members)[::-1].copy()  # `ridge.solve` needs the newest first.
            is_inside = clusters.nearest[members] == cluster
            first = int(is_inside.argmax())
            points = to_device(_as_points(values[members]), device)
            gram = _laplacian(to_device(as_queries[members], device), points)
            coefficients, leave_out = ridge.solve(gram, RIDGE, targets, members, first)
            # The solver has added the ridge to the diagonal of `gram`, so it is subtracted here.
            left_out = gram[first:] @ coefficients + (leave_out - RIDGE) * coefficients[first:]
            held_out[rows[members[is_inside]]] = to_host(left_out)[is_inside[first:]]
            neighbourhoods.append(Neighbourhood(points, coefficients))

        frequencies = targets.frequencies.astype(np.float32)
        centres = _as_points(clusters.centres)
        return cls(
            space, targets.labels, frequencies, scale, axes, centres, neighbourhoods, held_out
        )

    @property
    def weights(self) -> list[WeightPrior]:
        """Leave both weights loose, since on some tables the trees alone are better."""
        return [WeightPrior(5.0, 5.0), WeightPrior(0.2, 0.4)]

    def scores(self, queries: Queries, excluded_rows: Ints | None) -> Floats:
        if excluded_rows is None:
            regression = self._regression(queries.cells)
        else:
            regression = self.held_out[excluded_rows]
            unfitted = np.flatnonzero((excluded_rows == NONE) | np.isnan(regression[:, 0]))
            if len(unfitted):
                regression[unfitted] = self._regression(queries.cells[unfitted])
        scores = ridge.as_scores(regression, self.frequencies)
        scores[~has_cells(queries.cells)] = 0
        return scores

    def _regression(self, cells: Floats) -> Floats:
        """Answer each row from the neighbourhood of its nearest centre."""
        values = self.space.of_cells(cells) * np.float32(self.scale)
        # The axes that no point has still count towards a query's length.
        squared_lengths = np.vecdot(values, values) - ROUNDING_ERROR
        queries = _as_queries(values.take(self.axes, 1), squared_lengths)
        nearest = (queries @ self.centres.T).argmin(1)
        if len(nearest) == 1:
            return to_host(self.neighbourhoods[nearest[0]].regression(queries))

        pending = []
        for cluster, rows in Groups.by(nearest):
            on_device = self.neighbourhoods[cluster].regression(queries[rows])
            pending.append((rows, to_host_later(on_device)))
        regression = np.empty((len(cells), len(self.labels)), np.float32)
        for rows, fetch in pending:
            regression[rows] = fetch()
        return regression


@dataclass(frozen=True)
class _Clusters:
    """Rows, each assigned to its nearest centre."""

    centres: Floats
    squared_distances: Floats
    """`[rows, centres]`."""
    nearest: Ints

    @classmethod
    def of(cls, centres: Floats, as_queries: Floats) -> Self:
        squared_distances = as_queries @ _as_points(centres).T
        # Equal rows give equal centres, of which only the first is ever the nearest.
        used, nearest = np.unique(squared_distances.argmin(1), return_inverse=True)
        return cls(centres[used], squared_distances[:, used], nearest)

    def neighbourhood(self, cluster: int, size: int, most_rows: int) -> Ints:
        """List the outside rows nearest to a cluster's border, and then the cluster's own.

        There are `size` in all. A larger cluster stands alone, with its latest `most_rows`.
        """
        inside = np.flatnonzero(self.nearest == cluster)
        if len(inside) >= size:
            return inside[-most_rows:]
        outside = np.flatnonzero(self.nearest != cluster)
        their_clusters = self.nearest[outside]
        separations = np.linalg.norm(self.centres - self.centres[cluster], axis=1)
        # A margin is twice the distance to the plane between the two centres.
        margins = self.squared_distances[outside, cluster]
        margins -= self.squared_distances[outside, their_clusters]
        margins /= np.maximum(separations[their_clusters], 1e-9)
        closest = margins.argsort(stable=True)[: size - len(inside)]
        return np.concatenate([outside[closest], inside])


def _as_points(values: Floats) -> Floats:
    """Extend each row p to (-2p, |p|², 1). Its product with a query is their squared distance."""
    squared_lengths = np.square(values).sum(1, keepdims=True)
    return np.concatenate([-2 * values, squared_lengths, np.ones_like(squared_lengths)], 1)


def _as_queries(values: Floats, squared_lengths: Floats) -> Floats:
    """Extend each row q to (q, 1, |q|²)."""
    queries = np.empty((len(values), values.shape[1] + 2), np.float32)
    queries[:, :-2] = values
    queries[:, -2] = 1
    queries[:, -1] = squared_lengths
    return queries


def _laplacian(queries: Tensor, points: Tensor) -> Tensor:
    return F.linear(queries, points).clamp_(0, LARGEST_DISTANCE**2).sqrt_().neg_().exp_()


def _k_means(values: Tensor, size: int) -> Floats:
    """Find centres by Lloyd's algorithm, or just one if a neighbourhood of `size` holds all."""
    drawn = np.random.default_rng(0).permutation(len(values))
    if len(values) <= size:
        return to_host(take(values, drawn[:1]))
    count = math.ceil(len(values) / (CLUSTER_SHARE * size))
    centres = take(values, drawn[:count])
    for _ in range(CLUSTERING_ROUNDS):
        nearest = torch.addmm(centres.square().sum(1), values, centres.T, alpha=-2).argmin(1)
        one_hot = values.new_zeros(len(values), len(centres)).scatter_(1, nearest[:, None], 1)
        counts = one_hot.sum(0)[:, None]
        centres = torch.where(counts > 0, one_hot.T @ values / counts, centres)
    return to_host(centres)
