"""Kernel ridge regression on the whole memory.

A query costs one row of the kernel and one product. A sample's answer as if it had not been
learned has a closed form (Rifkin and Lippert, 2007). A large memory is dealt into blocks that are
solved apart and averaged (Zhang et al., 2013), so the cost of a fit grows only linearly.

Where samples have several labels, each label is fitted on the samples since its debut. With the
newest first, those are a leading block of the matrix, so one Cholesky factor serves all labels.

The kernel of a text is the mean of two: that of its features, and the cosine of its n-grams.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import csr_array
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, take, to_device, to_host
from sedem_stream.features.stems.ngram_index import NgramIndex
from sedem_stream.features.stems.sparse_ngrams import unpacked
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources import Weight
from sedem_stream.learner.sources.points import ColumnPoints, FeaturePoints
from sedem_stream.learner.sources.targets import Targets

# Both kernels were chosen on validation rows, of ten tables and of six sets of embeddings.
# A table's is Laplacian, and falls by this many nats over the usual distance between two rows.
COLUMN_SHARPNESS = 2.0
COLUMN_RIDGE = 0.1
# That of other fields is Gaussian, on points of unit length.
FEATURE_SHARPNESS = 1.0
FEATURE_RIDGE = 0.3
# The n-grams' share of a text's kernel. It is not tuned.
NGRAM_SHARE = 0.5
# The regression estimates probabilities, but may undershoot zero. This keeps their logs finite.
PROBABILITY_FLOOR = 0.01
# Values nearer to zero would be subnormal floats, which are slow.
LEAST_EXPONENT = -60.0
# Below this share of the usual one, a query's squared distance is rounding, which a root magnifies.
SAME_POINT = 1e-5
# Columns of an inverse that are found at a time.
PANEL = 512


@dataclass(frozen=True)
class KernelRidge:
    space: ColumnPoints | FeaturePoints
    labels: Ids
    frequencies: Floats
    """Each label's share of the samples. The regression is on the departures from these."""
    points: Tensor
    scale: float
    """The usual distance between two of the points."""
    coefficients: Tensor
    """`[points, labels]`."""
    leave_out: Tensor
    """For each point, the multiple of its coefficients that takes it out of its own scores.

    It has a column for each label if their samples differ, and otherwise one."""
    places: Ids
    """For each fitted sample, its place among the points; NONE if it lacks the field."""
    ngrams: NDArray[np.object_] | None = None
    """Each point's, if the field is a text."""

    @classmethod
    def fit(
        cls,
        space: ColumnPoints | FeaturePoints,
        queries: Queries,
        targets: Targets,
        rows: Ids,
        block: int,
    ) -> Self:
        """Fit on the `rows` of `queries`, in blocks of at most `block`."""
        points = take(space(queries), rows)
        targets = targets[rows]
        known, frequencies = targets.labels, targets.frequencies.astype(np.float32)
        is_evidence = targets.is_evidence
        scale = math.sqrt(2 * float(points.var(0, correction=0).sum())) or 1.0
        places = np.full(len(queries), NONE)
        places[rows] = np.arange(len(rows))
        coefficients = points.new_zeros(len(rows), len(known))
        leave_out = points.new_zeros(len(rows), 1 if is_evidence is None else len(known))
        ngrams = queries.wording.ngrams[rows]
        is_text = isinstance(space, FeaturePoints) and unpacked(ngrams[:1], space.field).nnz
        fitted = cls(space, known, frequencies, points, scale, coefficients, leave_out, places)
        if is_text:
            fitted = replace(fitted, ngrams=ngrams)

        # Dealt label by label, so that every block has its share of each.
        blocks = math.ceil(len(rows) / block)
        order = targets.leads.argsort(stable=True)
        for first in range(blocks):
            members = np.sort(order[first::blocks])[::-1].copy()
            departures = targets.is_present[members] - frequencies
            counts = np.ones((len(members), 1)) if is_evidence is None else is_evidence[members]
            solved, own_share = fitted._solve(members, departures, counts.astype(np.float32))
            index = to_device(members, points.device)
            coefficients.index_copy_(0, index, solved / blocks)
            leave_out.index_copy_(0, index, own_share)
        return replace(fitted, coefficients=coefficients, leave_out=leave_out)

    @property
    def weights(self) -> list[Weight]:
        """The regression itself suits many labels, and its log suits long odds between a few."""
        if isinstance(self.space, ColumnPoints):
            return [Weight(5.0, 5.0), Weight(0.2, 0.4)]
        # With a few samples a label, left-out answers underrate it, so this belief is firm.
        return [Weight(7.0, 1.0), Weight(0.2, 0.3)]

    def scores(self, queries: Queries, left_out: Ids | None) -> Floats:
        kernel = self._kernel(self.space(queries), self.points, self._lengths, SAME_POINT)
        if self.ngrams is not None:
            cosines = self._ngram_index.cosines(self._vectors(queries.wording.ngrams))
            kernel.lerp_(cosines.to(kernel.device), NGRAM_SHARE)
        regression = kernel @ self.coefficients
        if left_out is not None:
            places = np.where(left_out == NONE, NONE, self.places[left_out])
            is_fitted = to_device(places != NONE, regression.device)
            places = places.clip(0)
            shares = take(self.leave_out, places) * is_fitted[:, None]
            regression += shares * take(self.coefficients, places)
        departures = to_host(regression)
        probabilities = np.maximum(departures + self.frequencies, 0)
        log_ratios = np.log(
            (probabilities + PROBABILITY_FLOOR) / (self.frequencies + PROBABILITY_FLOOR)
        )
        return np.stack([departures, log_ratios], 2) * self.space.has_field(queries)[:, None, None]

    def _solve(self, members: Ids, targets: Floats, counts: Floats) -> tuple[Tensor, Tensor]:
        """Solve one block. Each column of `counts` is 1 for a label's members, and then 0."""
        ridge = COLUMN_RIDGE if isinstance(self.space, ColumnPoints) else FEATURE_RIDGE
        points = take(self.points, members)
        gram = self._kernel(points, points, points.square().sum(1))
        if self.ngrams is not None:
            vectors = self._vectors(self.ngrams[members])
            gram.lerp_(NgramIndex(vectors).cosines(vectors).to(gram.device), NGRAM_SHARE)
        gram.diagonal().fill_(1 + ridge)
        factor = torch.linalg.cholesky(gram)
        counted, right_side = to_device(counts, factor.device), to_device(targets, factor.device)
        halfway = torch.linalg.solve_triangular(factor, right_side, upper=False).mul_(counted)
        coefficients = torch.linalg.solve_triangular(factor.T, halfway, upper=True)
        # A sample's score is its target less ridge * c, and left out, less c / its diagonal entry.
        diagonals = _inverse_diagonals(factor, counted)
        return coefficients, torch.where(counted > 0, ridge - 1 / diagonals, 0)

    def _kernel(self, queries: Tensor, points: Tensor, lengths: Tensor, same: float = 0) -> Tensor:
        squares = torch.addmm(lengths, queries, points.T, alpha=-2)
        squares.add_(queries.square().sum(1, keepdim=True)).clamp_(min=0)
        if isinstance(self.space, ColumnPoints):
            torch.threshold_(squares, same * self.scale**2, 0)
            exponents = squares.sqrt_().mul_(-COLUMN_SHARPNESS / self.scale)
        else:
            exponents = squares.mul_(-FEATURE_SHARPNESS)
        return exponents.clamp_(min=LEAST_EXPONENT).exp_()

    def _vectors(self, ngrams: NDArray[np.object_]) -> csr_array:
        assert isinstance(self.space, FeaturePoints)
        return unpacked(ngrams, self.space.field)

    @cached_property
    def _ngram_index(self) -> NgramIndex:
        assert self.ngrams is not None
        return NgramIndex(self._vectors(self.ngrams))

    @cached_property
    def _lengths(self) -> Tensor:
        return self.points.square().sum(1)


def _inverse_diagonals(factor: Tensor, counted: Tensor) -> Tensor:
    """Find the diagonal of the inverse of each leading block that a column of `counted` marks.

    Each entry is a squared column of the Cholesky factor's inverse. That is zero above its
    diagonal, so this takes half of an inverse's time.
    """
    parts = []
    for start in range(0, len(factor), PANEL):
        corner = factor[start:, start:]
        identity = torch.eye(len(corner), min(PANEL, len(corner)), device=factor.device)
        columns = torch.linalg.solve_triangular(corner, identity, upper=False)
        parts.append(columns.square_().T @ counted[start:])
    return torch.cat(parts)
