"""The default selector's scorer: the ELBO of linear VAEs, with or without a given sample."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, take, to_device, to_host, to_host_later
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE, Groups
from sedem_stream.learner.selectors.centres import SPREAD_WINDOW_SAMPLES, Centres
from sedem_stream.learner.selectors.covariance import whiten
from sedem_stream.learner.selectors.interface import Membership, Scores
from sedem_stream.learner.selectors.loadings import Loadings, LoadingsBlock

# This many components' loadings share a matrix. A change copies one block, and snapshots share the
# rest. The size is a judgement between the cost of that copy and the number of products.
BLOCK_COMPONENTS = 16
# Means move on after the covariance is factored, so a sample's leverage can seem to be 1 or more.
MIN_ONE_MINUS_LEVERAGE = 0.05
# The ELBO of a component whose only sample is left out. It is finite, so that it can be compared.
EMPTY_COMPONENT_ELBO = -1e30


@dataclass(frozen=True)
class LinearScorer:
    """Scores samples under one linear VAE for each component, which is probabilistic PCA.

    A component generates the stem's features h from a latent vector u:

        u ~ N(0, I)        h | u ~ N(mean + A u, covariance)

    All components share the covariance. The best encoder is linear too, and then the ELBO is the
    exact log density (Tipping and Bishop, 1999; Lucas et al., 2019). In whitened coordinates, and
    without the constant that all components share, it is

        ELBO = (|B r|² - |r|² - log det(I + A'A) + error) / 2

    Here r = h - mean, B is the matrix of the component's `Loadings`, and `error` is the expected
    squared error of its mean (see `Centres`).

    Attributes:
        centres: The components' means, whitened.
        factor: `[width, width]`. The covariance's lower Cholesky factor, or None before any sample.
        blocks: The loadings, by `component // BLOCK_COMPONENTS`. A component may have none.
        factored: `[components]`. How many of each component's samples are in `factor`.
    """

    centres: Centres
    factor: Tensor | None = None
    blocks: dict[int, LoadingsBlock] = field(default_factory=dict)
    factored: Ints = field(default_factory=lambda: np.zeros(0, np.int64))

    @property
    def gaussians(self) -> Self:
        return self

    def score(self, samples: Activations, table: ComponentTable) -> Scores:
        """Compute the ELBOs. Expanding |r|² to |h|² - 2 h·mean + |mean|² makes it one product."""
        whitened = whiten(samples.features, self.factor)
        fetch_norms = to_host_later(torch.linalg.vector_norm(whitened, dim=1, keepdim=True))
        fetch_products = to_host_later(F.linear(whitened, self.centres.means))
        fetch_explained = [to_host_later(each.explained(whitened)) for each in self.blocks.values()]
        # If means have moved, this synchronises with the device, which brings the above too.
        offsets = self._offsets

        elbos = fetch_products() - offsets - fetch_norms() ** 2 / 2
        if self.blocks:
            explained = np.concatenate([fetch() for fetch in fetch_explained], 1)
            elbos[:, self._components_with_loadings] += explained / 2
        return Scores(elbos, whitened)

    def leave_one_out_elbos(self, scores: Scores, learned: Membership) -> Floats:
        """Compute leave-one-out ELBOs, `[samples, components]`, with no refitting.

        Each sample, with its copies, is taken out of its own component's mean and loadings, which
        changes that component's ELBO. It is also taken out of the pooled covariance, which changes
        every component's.
        """
        elbos = scores.elbos.copy()
        rows = np.flatnonzero(learned.components != NONE)
        if not len(rows):
            return elbos
        learned = Membership(learned.components[rows], learned.ordinals[rows], learned.copies[rows])
        own = learned.components
        own_entries = (np.arange(len(rows)), own)

        means = self.centres.means
        whitened = take(scores.whitened, rows)
        residuals = whitened - take(means, own)
        # This is r · (h - mean) for every component's mean. For the sample's own, it is |r|².
        products = to_host((whitened * residuals).sum(1, keepdim=True) - residuals @ means.T)
        squared_residuals = products[own_entries]

        # Without the sample, the mean moves away, and the residual is this many times as long.
        counts = self.centres.counts[own]
        stretch = counts / np.maximum(counts - learned.copies, 1)
        explained = self._explained_without(residuals, squared_residuals, learned)
        unexplained = squared_residuals - explained
        own_elbos = stretch * (self.centres.mean_errors[own] - stretch * unexplained) / 2
        own_elbos -= self._penalties[own]
        elbos[rows, own] = np.where(counts > learned.copies, own_elbos, EMPTY_COMPONENT_ELBO)
        products[own_entries] *= stretch

        # The whitened covariance loses w r r'. By the Sherman–Morrison formula, its inverse gains
        # w r r' / (1 - w |r|²), where w |r|² is the sample's leverage.
        weights = self._copies_in_factor(learned) * stretch / max(self.factored.sum(), 1)
        gains = weights / np.maximum(1 - weights * squared_residuals, MIN_ONE_MINUS_LEVERAGE)
        elbos[rows] -= (gains[:, None] * products**2 / 2).astype(np.float32)
        return elbos

    def novelty(self, label_elbos: Floats) -> Floats:
        """Divide each sample's distance from the best label by its distance from the second best.

        The distances are negative ELBOs. A strange sample is about as far from both, and gets 1.
        """
        distances = np.maximum(-label_elbos, 1)
        if distances.shape[1] == 1:
            return distances[:, 0] / self.default_rival_distance(distances[:, 0])
        distances.partition(1)
        return distances[:, 0] / distances[:, 1]

    def default_rival_distance(self, distances: Floats) -> Floats:
        """Stand in for a second label while there is none: it is one unit further on each axis."""
        width = self.centres.means.shape[1]
        return distances + width / 2

    def unwhiten(self, rows: Tensor) -> Tensor:
        """Map whitened rows back to the stem's coordinates."""
        return rows if self.factor is None else rows @ self.factor.T

    def with_provisional_samples(self, features: Tensor, components: Ints) -> Self:
        """Count samples in their components' means, ahead of the step that will learn them."""
        centres = self.centres.with_samples(features, components, self.factor)
        # Whitening each sample is costly, and only a small component's spread moves its ELBO.
        rows = np.flatnonzero(centres.counts[components] < SPREAD_WINDOW_SAMPLES)
        if len(rows):
            whitened = whiten(take(features, rows), self.factor)
            squared_residuals = to_host(centres.squared_residuals(whitened, components[rows]))
            centres = centres.with_residuals(squared_residuals, components[rows])
        return self.centred_on(centres, components)

    def with_loadings(self, changes: dict[int, Loadings | None]) -> Self:
        """Give some components new loadings, or with None take theirs away."""
        blocks = dict(self.blocks)
        changed = np.array(list(changes), np.int64)
        for block_id, indices in Groups.by(changed // BLOCK_COMPONENTS):
            old = blocks.pop(block_id).by_component if block_id in blocks else {}
            new = {component: changes[component] for component in changed[indices].tolist()}
            kept = {component: each for component, each in (old | new).items() if each}
            if kept:
                blocks[block_id] = LoadingsBlock.of(kept, self.centres.means)
        return replace(self, blocks=blocks)

    def centred_on(self, centres: Centres, moved: Ints) -> Self:
        """Adopt `centres`, in which the means of the components `moved` have changed."""
        blocks = dict(self.blocks)
        for block_id in set((moved // BLOCK_COMPONENTS).tolist()) & blocks.keys():
            blocks[block_id] = blocks[block_id].centred_on(centres.means, moved)
        return replace(self, centres=centres, blocks=blocks)

    def loadings_of(self, component: int) -> Loadings | None:
        block = self.blocks.get(component // BLOCK_COMPONENTS)
        return block.by_component.get(component) if block else None

    def _explained_without(
        self, residuals: Tensor, squared_residuals: Floats, learned: Membership
    ) -> Floats:
        """Approximate each sample's |B r|² under loadings that were found without it.

        A principal direction leans towards each of its samples, by that sample's squared residual
        over the direction's scatter. So that share of the sample's projection is discounted.
        """
        fetches = []
        for component, rows in Groups.by(learned.components):
            loadings = self.loadings_of(component)
            if loadings is None:
                continue
            copies = _copies_among(loadings.samples, learned.ordinals[rows], learned.copies[rows])
            own_shares = (copies * squared_residuals[rows])[:, None] / loadings.scatters
            kept_shares = (1 - own_shares).clip(0).astype(np.float32)
            projections = take(residuals, rows) @ loadings.matrix.T
            projections = projections * to_device(kept_shares, residuals.device)
            fetches.append((rows, to_host_later(projections.square().sum(1))))

        explained = np.zeros_like(squared_residuals)
        for rows, fetch in fetches:
            explained[rows] = fetch()
        return explained

    def _copies_in_factor(self, learned: Membership) -> Ints:
        # A component that was opened after the factoring has no entry.
        factored = np.append(self.factored, np.zeros(len(self.centres.counts), np.int64))
        return _copies_among(factored[learned.components], learned.ordinals, learned.copies)

    @cached_property
    def _offsets(self) -> Floats:
        """`[components]`. The terms of the negative ELBO that do not depend on the sample."""
        return (self.centres.squared_norms / 2).astype(np.float32) + self._penalties

    @cached_property
    def _penalties(self) -> Floats:
        """`[components]`. Half of each log determinant, or infinity where there is no sample."""
        penalties = np.where(self.centres.counts > 0, np.float32(0), np.inf)
        for block in self.blocks.values():
            penalties[block.components] = block.penalties / 2
        return penalties

    @cached_property
    def _components_with_loadings(self) -> Ints:
        """The components of all blocks, in the blocks' order."""
        return np.concatenate([block.components for block in self.blocks.values()])


def _copies_among(first_samples: Ints | int, ordinals: Ints, copies: Ints) -> Ints:
    """Count each sample's copies among the `first_samples` that its component learned.

    Only the latest copy's ordinal is known, so the earlier copies are taken to be among them.
    """
    return copies - (ordinals >= first_samples)
