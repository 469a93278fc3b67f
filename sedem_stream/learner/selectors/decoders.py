"""The default selector's decoders, and their ELBO.

Each component is a VAE with a linear decoder: u ~ N(0, I) and h | u ~ N(mean + A u, covariance).
Its best encoder is linear too and the bound is tight (Tipping and Bishop, 1999; Lucas et al.,
2019), so in whitened coordinates, with r = h - mean, the ELBO less its constant is

    (|B r|² - |r|² - log det(I + A'A)) / 2

where B, the loadings, are A's directions, each scaled by sqrt(1 - 1 / its variance).
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, take, to_device, to_host, to_host_later
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE, Groups
from sedem_stream.learner.selectors import Learned, Scores
from sedem_stream.learner.selectors.centres import SPREAD_WINDOW, Centres
from sedem_stream.learner.selectors.covariance import whiten
from sedem_stream.learner.selectors.loadings import Block, Shape

# Components whose loadings share a matrix. A change copies one block; snapshots share the rest.
BLOCK = 16
# Means move on after a factoring, so a leverage can seem to be 1 or more.
LEAST_SLACK = 0.05
# The ELBO of a component whose only sample is left out. It is finite, so that it can be compared.
NO_FIT = -1e30


@dataclass(frozen=True)
class Decoders:
    centres: Centres
    factor: Tensor | None = None
    blocks: dict[int, Block] = field(default_factory=dict)
    factored: Ids = field(default_factory=lambda: np.zeros(0, np.int64))
    """How many of each component's samples are in `factor`."""

    @property
    def gaussians(self) -> Self:
        return self

    def score(self, samples: Activations, table: ComponentTable) -> Scores:
        whitened = whiten(samples.features, self.factor)
        lengths = to_host_later(torch.linalg.vector_norm(whitened, dim=1, keepdim=True))
        products = to_host_later(F.linear(whitened, self.centres.means))
        explained = [to_host_later(block.explained(whitened)) for block in self.blocks.values()]
        # Means that have moved must be measured, and one wait serves both.
        offsets = self._offsets
        elbos = products() - offsets - lengths() ** 2 / 2
        if explained:
            elbos[:, self._shaped] += np.concatenate([part() for part in explained], 1) / 2
        return Scores(elbos, whitened)

    def left_out(self, scores: Scores, learned: Learned) -> Floats:
        """Compute the ELBOs that samples would have if each, with its copies, were not learned.

        A sample leaves its component's mean and directions and, by Sherman and Morrison's formula,
        the covariance.
        """
        elbos = scores.elbos.copy()
        rows = np.flatnonzero(learned.components != NONE)
        if not len(rows):
            return elbos
        own, ordinals, copies = (column[rows] for column in learned)
        means, counts = self.centres.means, self.centres.counts[own]
        whitened = take(scores.whitened, rows)
        residuals = whitened - take(means, own)
        # This is each residual's product with the sample's offset from every mean.
        along = to_host((whitened * residuals).sum(1, keepdim=True) - residuals @ means.T)
        squares = along[np.arange(len(rows)), own]

        # Without the sample, its residual from the mean is this many times as long.
        stretch = counts / np.maximum(counts - copies, 1)
        unexplained = squares - self._explained_without(residuals, squares, own, ordinals, copies)
        fits = stretch * (self.centres.errors[own] - stretch * unexplained) / 2
        elbos[rows, own] = np.where(counts > copies, fits - self._penalties[own], NO_FIT)
        along[np.arange(len(rows)), own] *= stretch

        factored = np.append(self.factored, np.zeros(len(means), np.int64))
        share = _copies_among(factored[own], ordinals, copies) * stretch / max(factored.sum(), 1)
        gain = share / np.maximum(1 - share * squares, LEAST_SLACK)
        elbos[rows] -= (gain[:, None] * along**2 / 2).astype(np.float32)
        return elbos

    def novelty(self, label_elbos: Floats) -> Floats:
        """A strange sample is about as far from the second-best label as from the best."""
        if label_elbos.shape[1] == 1:
            nearest = np.maximum(-label_elbos[:, 0], 1)
            return nearest / self.imagined_rival(nearest)
        distances = np.maximum(-label_elbos, 1)
        distances.partition(1)
        return distances[:, 0] / distances[:, 1]

    def imagined_rival(self, magnitudes: Floats) -> Floats:
        """Stands in for a second label while there is none: one unit further on each axis."""
        return magnitudes + self.centres.means.shape[1] / 2

    def unwhiten(self, rows: Tensor) -> Tensor:
        return rows if self.factor is None else rows @ self.factor.T

    def anticipating(self, features: Tensor, components: Ids) -> Self:
        """With these samples in the means too, which is as much as can be learned at once."""
        centres = self.centres.moved(features, components, self.factor)
        # Whitening a sample is dear, and an older component's spread hardly moves an ELBO.
        if len(young := np.flatnonzero(centres.counts[components] < SPREAD_WINDOW)):
            whitened = whiten(take(features, young), self.factor)
            squares = to_host(centres.squared_residuals(whitened, components[young]))
            centres = centres.measured(squares, components[young])
        return self.centred_on(centres, components)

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

    def _explained_without(
        self, residuals: Tensor, squares: Floats, own: Ids, ordinals: Ids, copies: Ids
    ) -> Floats:
        """Measure how much of each residual its component's directions would explain without it.

        A direction leans towards each of its samples, by that sample's share of its scatter.
        """
        pending = []
        for component, rows in Groups.by(own):
            block = self.blocks.get(component // BLOCK)
            if block and (shape := block.shapes.get(component)):
                weights = _copies_among(shape.samples, ordinals[rows], copies[rows])
                leaning = (weights * squares[rows])[:, None] / shape.scatters
                kept = to_device((1 - leaning).clip(0).astype(np.float32), residuals.device)
                projected = take(residuals, rows) @ shape.loadings.T * kept
                pending.append((rows, to_host_later(projected.square().sum(1))))
        explained = np.zeros_like(squares)
        for rows, fetched in pending:
            explained[rows] = fetched()
        return explained

    @cached_property
    def _offsets(self) -> Floats:
        return (self.centres.offsets / 2).astype(np.float32) + self._penalties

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


def _copies_among(first: Ids | int, ordinals: Ids, copies: Ids) -> Ids:
    """Count a sample's copies among its component's `first`, from the latest copy's ordinal."""
    return copies - (ordinals >= first)
