"""The default selector's decoders, and their ELBO.

Each component is a VAE with a linear decoder: u ~ N(0, I) and h | u ~ N(mean + A u, covariance).
Its best encoder is linear too and the bound is tight (Tipping and Bishop, 1999; Lucas et al.,
2019), so in whitened coordinates, with r = h - mean, the ELBO less its constant is

    (|B r|² - |r|² - log det(I + A'A)) / 2

where B, the loadings, are A's directions, each scaled by sqrt(1 - 1 / its variance).
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, take, to_host, to_host_later
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.selectors.centres import SPREAD_WINDOW, Centres
from sedem_stream.learner.selectors.covariance import whiten
from sedem_stream.learner.selectors.loadings import Block, Shape

# Components whose loadings share a matrix. A change copies one block; snapshots share the rest.
BLOCK = 16
# Means move on after a factoring, so a leverage can seem to be 1 or more.
LEAST_SLACK = 0.05


@dataclass(frozen=True)
class Decoders:
    centres: Centres
    factor: Tensor | None = None
    blocks: dict[int, Block] = field(default_factory=dict)
    factored: Ids = field(default_factory=lambda: np.zeros(0, np.int64))
    """How many of each component's samples are in `factor`."""
    fields: tuple["Decoders", ...] = ()
    """If samples have several fields, the decoders of each alone."""

    @property
    def gaussians(self) -> Self:
        return self

    def score(self, samples: Activations, table: ComponentTable) -> Scores:
        whitened, count = whiten(self.read(samples.features), self.factor), len(self.centres.counts)
        parts = [
            torch.linalg.vector_norm(whitened, dim=1, keepdim=True),
            whitened @ self._points,
            *(block.explained(whitened) for block in self.blocks.values()),
        ]
        # Means that have moved must be measured, and one wait serves both.
        fetched, offsets = to_host_later(torch.cat(parts, 1)), self._offsets
        products = fetched()
        closeness = products[:, 1 : 1 + 2 * count] - offsets
        overall, recent = closeness[:, 0::2], closeness[:, 1::2]
        elbos = overall - self._penalties - products[:, :1] ** 2 / 2
        elbos[:, self._shaped] += products[:, 1 + 2 * count :] / 2
        return Scores(elbos, recent - overall, whitened)

    def read(self, features: Tensor) -> Tensor:
        """The stem's own features, without any cells that follow them."""
        return features[:, : self.centres.points.shape[2]]

    @property
    def field_widths(self) -> list[int]:
        return [each.centres.points.shape[2] for each in self.fields]

    def by_field(self, features: Tensor) -> Iterator[tuple[Ids, Tensor]]:
        """For each field, the samples that have it and their features. The last keeps any cells."""
        if not self.fields:
            return
        parts = features.tensor_split(list(accumulate(self.field_widths[:-1])), 1)
        flags = [
            to_host_later(part.any(1)) for part in self.read(features).split(self.field_widths, 1)
        ]
        for part, has_field in zip(parts, flags, strict=True):
            rows = np.flatnonzero(has_field())
            yield rows, take(part, rows)

    def leaving_out(self, scores: Scores, components: Ids, ordinals: Ids) -> Scores:
        """The scores that learned samples would have if each alone had not been learned.

        A sample leaves its component's mean and, by Sherman and Morrison's formula, the covariance.
        That component's own directions, which are few while it is young, are set aside.
        """
        rows, means = np.arange(len(components)), self.centres.means
        residuals = scores.whitened - take(means, components)
        along = to_host((scores.whitened * residuals).sum(1, keepdim=True) - residuals @ means.T)
        squares, counts = along[rows, components], self.centres.counts[components]
        stretch = counts / (counts - 1)
        elbos, recency = scores.elbos.copy(), scores.recency.copy()
        elbos[rows, components] = (
            stretch * (self.centres.errors[components] - stretch * squares) / 2
        )
        along[rows, components] *= stretch
        recency[rows, components] = 0

        factored = np.append(self.factored, np.zeros(len(means), np.int64))
        share = (ordinals < factored[components]) * stretch / max(factored.sum(), 1)
        gain = share / np.maximum(1 - share * squares, LEAST_SLACK)
        elbos -= (gain[:, None] * along**2 / 2).astype(np.float32)
        return Scores(elbos, recency, scores.whitened)

    def novelty(self, label_elbos: Floats) -> Floats:
        """A strange sample is about as far from the second-best label as from the best."""
        if label_elbos.shape[1] == 1:
            nearest = np.maximum(-label_elbos[:, 0], 1)
            return nearest / self.imagined_rival(nearest)
        rows, distances = np.arange(len(label_elbos)), np.maximum(-label_elbos, 1)
        nearest = distances[rows, best := distances.argmin(1)]
        distances[rows, best] = np.inf
        return nearest / distances.min(1)

    def imagined_rival(self, magnitudes: Floats) -> Floats:
        """Stands in for a second label while there is none: one unit further on each axis."""
        return magnitudes + self.centres.points.shape[2] / 2

    def unwhiten(self, rows: Tensor) -> Tensor:
        return rows if self.factor is None else rows @ self.factor.T

    def anticipating(self, features: Tensor, components: Ids) -> Self:
        """With these samples in the means too, which is as much as can be learned at once."""
        features = self.read(features)
        fields = tuple(
            each.anticipating(own, components[rows]) if len(rows) else each
            for each, (rows, own) in zip(self.fields, self.by_field(features), strict=True)
        )
        centres = self.centres.moved(features, components, self.factor)
        # Whitening a sample is dear, and an older component's spread hardly moves an ELBO.
        if len(young := np.flatnonzero(centres.counts[components] < SPREAD_WINDOW)):
            whitened = whiten(take(features, young), self.factor)
            squares = to_host(centres.squared_residuals(whitened, components[young]))
            centres = centres.measured(squares, components[young])
        return replace(self.centred_on(centres, components), fields=fields)

    def reshaped(self, shapes: dict[int, Shape | None]) -> Self:
        """Give these components new directions, or none."""
        blocks, changed = dict(self.blocks), np.array(list(shapes), np.int64)
        for index, places in Groups.by(changed // BLOCK):
            old = blocks.pop(index).shapes if index in blocks else {}
            new = {component: shapes[component] for component in changed[places].tolist()}
            if merged := {component: each for component, each in (old | new).items() if each}:
                blocks[index] = Block.of(merged, self.centres.means)
        return replace(self, blocks=blocks)

    def centred_on(self, centres: Centres, components: Ids) -> Self:
        """With `centres`, in which the means of `components` have moved."""
        blocks = dict(self.blocks)
        for index in set((components // BLOCK).tolist()) & blocks.keys():
            blocks[index] = blocks[index].centred_on(centres.means, components)
        return replace(self, centres=centres, blocks=blocks)

    @cached_property
    def _points(self) -> Tensor:
        return self.centres.points.flatten(0, 1).T

    @cached_property
    def _offsets(self) -> Floats:
        return (self.centres.offsets.ravel() / 2).astype(np.float32)

    @cached_property
    def _shaped(self) -> Ids:
        parts = [block.components for block in self.blocks.values()]
        return np.concatenate([np.zeros(0, np.int64), *parts])

    @cached_property
    def _penalties(self) -> Floats:
        penalties = np.where(self.centres.counts > 0, np.float32(0), np.inf)
        if self.blocks:
            penalties[self._shaped] = (
                np.concatenate([b.penalties for b in self.blocks.values()]) / 2
            )
        return penalties
