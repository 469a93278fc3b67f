"""Kernel ridge regression on the features of a text, a photo or an embedding.

A query costs one row of the kernel and one product. A large memory is dealt into blocks that are
solved apart and averaged (Zhang et al., 2013), so the cost of a fit grows only linearly.

The kernel is Gaussian. For a text, it is averaged with the cosine of the sparse n-grams.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, take, to_device, to_host
from sedem_stream.features.stems.ngram_index import NgramIndex
from sedem_stream.features.stems.sparse_ngrams import unpacked
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources import WeightPrior, ridge
from sedem_stream.learner.sources.points import FeaturePoints
from sedem_stream.learner.sources.targets import Targets

# The kernel is exp(-gamma * distance²), on points of unit length. Both values were chosen on the
# validation rows of six sets of embeddings.
FEATURE_GAMMA = 1.0
FEATURE_RIDGE = 0.3
# This is the n-grams' share of a text's kernel. It is not tuned.
NGRAM_SHARE = 0.5


@dataclass(frozen=True)
class KernelRidge:
    """Scores a label by the regression and its log, as `ridge.as_scores` describes."""

    space: FeaturePoints
    labels: Ints
    frequencies: Floats
    """Each label's share of the samples, by which its target was centred."""
    points: Tensor
    coefficients: Tensor
    """`[points, labels]`."""
    leave_out: Tensor
    """For each point, the multiple of its coefficients that leaves it out."""
    point_indices: Ints
    """For each fitted sample, its index among the points, or NONE if it lacks the field."""
    ngrams: NDArray[np.object_] | None = None
    """Each point's packed n-grams, if the field is a text."""

    @classmethod
    def fit(
        cls, space: FeaturePoints, queries: Queries, targets: Targets, rows: Ints, block: int
    ) -> Self:
        """Fit on the `rows` of `queries`, in blocks of at most `block` samples."""
        points = take(space(queries), rows)
        targets = targets[rows]
        ngrams = queries.wording.ngrams[rows]
        is_text = unpacked(ngrams[:1], space.field).nnz > 0
        coefficients = points.new_zeros(len(rows), len(targets.labels))
        leave_out_columns = len(targets.labels) if targets.is_multi_label else 1
        leave_out = points.new_zeros(len(rows), leave_out_columns)

        blocks = _stratified_blocks(targets.lead_labels, block)
        for members in blocks:
            block_points = take(points, members)
            gram = _gaussian(block_points, block_points)
            if is_text:
                vectors = unpacked(ngrams[members], space.field)
                gram.lerp_(NgramIndex(vectors, gram.device).cosines(vectors), NGRAM_SHARE)
            solution = ridge.solve(gram, FEATURE_RIDGE, targets, members)
            index = to_device(members, points.device)
            coefficients.index_copy_(0, index, solution.coefficients / len(blocks))
            leave_out.index_copy_(0, index, solution.leave_out)

        point_indices = np.full(len(queries), NONE)
        point_indices[rows] = np.arange(len(rows))
        return cls(
            space,
            targets.labels,
            targets.frequencies.astype(np.float32),
            points,
            coefficients,
            leave_out,
            point_indices,
            ngrams if is_text else None,
        )

    @property
    def weights(self) -> list[WeightPrior]:
        """Hold the first weight firmly, since leaving out one of a few samples underrates it."""
        return [WeightPrior(7.0, 1.0), WeightPrior(0.2, 0.3)]

    def scores(self, queries: Queries, excluded_rows: Ints | None) -> Floats:
        kernel = _gaussian(self.space(queries), self.points)
        if self.ngrams is not None:
            vectors = unpacked(queries.wording.ngrams, self.space.field)
            kernel.lerp_(self._ngram_index.cosines(vectors), NGRAM_SHARE)
        regression = kernel @ self.coefficients
        if excluded_rows is not None:
            regression += self._leave_out_terms(excluded_rows)
        scores = ridge.as_scores(to_host(regression), self.frequencies)
        scores[~self.space.has_field(queries)] = 0
        return scores

    def _leave_out_terms(self, excluded_rows: Ints) -> Tensor:
        """Compute what takes each query's own sample out of its regression."""
        indices = np.where(excluded_rows == NONE, NONE, self.point_indices[excluded_rows])
        is_point = to_device(indices != NONE, self.points.device)
        indices = indices.clip(0)
        multiples = take(self.leave_out, indices) * is_point[:, None]
        return multiples * take(self.coefficients, indices)

    @cached_property
    def _ngram_index(self) -> NgramIndex:
        assert self.ngrams is not None
        return NgramIndex(unpacked(self.ngrams, self.space.field), self.points.device)


def _stratified_blocks(labels: Ints, most_rows: int) -> list[Ints]:
    """Deal rows into blocks that each have their share of every label, newest row first."""
    count = math.ceil(len(labels) / most_rows)
    by_label = labels.argsort(stable=True)
    return [np.sort(by_label[first::count])[::-1].copy() for first in range(count)]


def _gaussian(queries: Tensor, points: Tensor) -> Tensor:
    """Compute the kernel. For points of unit length, distance² is 2 less twice their product."""
    return F.linear(queries, points).sub_(1).mul_(2 * FEATURE_GAMMA).exp_()
