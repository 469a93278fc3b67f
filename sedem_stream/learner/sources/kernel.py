"""Kernel ridge regression on the features of a text, a photo or an embedding.

A query costs one row of the kernel and one product. A large memory is dealt into blocks that are
solved apart and averaged (Zhang et al., 2013), so the cost of a fit grows only linearly.

The kernel of a text is the mean of two: that of its features, and the cosine of its n-grams.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, take, to_device, to_host
from sedem_stream.features.stems.ngram_index import NgramIndex
from sedem_stream.features.stems.sparse_ngrams import unpacked
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.sources import Weight, ridge
from sedem_stream.learner.sources.points import FeaturePoints
from sedem_stream.learner.sources.targets import Targets

# The kernel is Gaussian, on points of unit length. These were chosen on the validation rows of six
# sets of embeddings.
FEATURE_SHARPNESS = 1.0
FEATURE_RIDGE = 0.3
# The n-grams' share of a text's kernel. It is not tuned.
NGRAM_SHARE = 0.5


@dataclass(frozen=True)
class KernelRidge:
    space: FeaturePoints
    labels: Ids
    frequencies: Floats
    """Each label's share of the samples. The regression is on the departures from these."""
    points: Tensor
    coefficients: Tensor
    """`[points, labels]`."""
    leave_out: Tensor
    """For each point, as in `ridge.Solution`."""
    places: Ids
    """For each fitted sample, its place among the points; NONE if it lacks the field."""
    ngrams: NDArray[np.object_] | None = None
    """Each point's, if the field is a text."""

    @classmethod
    def fit(
        cls, space: FeaturePoints, queries: Queries, targets: Targets, rows: Ids, block: int
    ) -> Self:
        """Fit on the `rows` of `queries`, in blocks of at most `block`."""
        points, targets = take(space(queries), rows), targets[rows]
        ngrams = queries.wording.ngrams[rows]
        is_text = bool(unpacked(ngrams[:1], space.field).nnz)
        coefficients = points.new_zeros(len(rows), len(targets.labels))
        columns = 1 if targets.is_evidence is None else len(targets.labels)
        leave_out = points.new_zeros(len(rows), columns)

        # Dealt label by label, so that every block has its share of each.
        blocks = math.ceil(len(rows) / block)
        order = targets.leads.argsort(stable=True)
        for first in range(blocks):
            members = np.sort(order[first::blocks])[::-1].copy()
            own = take(points, members)
            gram = _gaussian(own, own)
            if is_text:
                vectors = unpacked(ngrams[members], space.field)
                gram.lerp_(NgramIndex(vectors, gram.device).cosines(vectors), NGRAM_SHARE)
            solution = ridge.solve(gram, FEATURE_RIDGE, targets, members)
            index = to_device(members, points.device)
            coefficients.index_copy_(0, index, solution.coefficients / blocks)
            leave_out.index_copy_(0, index, solution.leave_out)

        places = np.full(len(queries), NONE)
        places[rows] = np.arange(len(rows))
        frequencies = targets.frequencies.astype(np.float32)
        kept_ngrams = ngrams if is_text else None
        return cls(
            space, targets.labels, frequencies, points, coefficients, leave_out, places, kept_ngrams
        )

    @property
    def weights(self) -> list[Weight]:
        """The regression itself suits many labels, and its log suits long odds between a few."""
        # With a few samples a label, left-out answers underrate it, so this belief is firm.
        return [Weight(7.0, 1.0), Weight(0.2, 0.3)]

    def scores(self, queries: Queries, left_out: Ids | None) -> Floats:
        kernel = _gaussian(self.space(queries), self.points)
        if self.ngrams is not None:
            vectors = unpacked(queries.wording.ngrams, self.space.field)
            kernel.lerp_(self._ngram_index.cosines(vectors), NGRAM_SHARE)
        regression = kernel @ self.coefficients
        if left_out is not None:
            places = np.where(left_out == NONE, NONE, self.places[left_out])
            is_fitted = to_device(places != NONE, regression.device)
            places = places.clip(0)
            shares = take(self.leave_out, places) * is_fitted[:, None]
            regression += shares * take(self.coefficients, places)
        scores = ridge.as_scores(to_host(regression), self.frequencies)
        return scores * self.space.has_field(queries)[:, None, None]

    @cached_property
    def _ngram_index(self) -> NgramIndex:
        assert self.ngrams is not None
        return NgramIndex(unpacked(self.ngrams, self.space.field), self.points.device)


def _gaussian(queries: Tensor, points: Tensor) -> Tensor:
    """Between points of unit length, a squared distance is 2 less twice their product."""
    return F.linear(queries, points).sub_(1).mul_(2 * FEATURE_SHARPNESS).exp_()
