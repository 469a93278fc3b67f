"""The default selector, which fits linear VAEs in closed form from running sums."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Ints, chunk_size, take, to_device, to_host_later
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.networks import Network
from sedem_stream.learner.groups import NONE, Groups
from sedem_stream.learner.selectors import schedule
from sedem_stream.learner.selectors.centres import Centres
from sedem_stream.learner.selectors.covariance import PooledCovariance, whiten
from sedem_stream.learner.selectors.linear_scorer import LinearScorer
from sedem_stream.learner.selectors.loadings import Loadings
from sedem_stream.learner.selectors.sketch import PrincipalDirections, update_sketches
from sedem_stream.learner.selectors.sums import RunningSums, accumulate
from sedem_stream.settings import Settings

# A CPU updates sketches about this many rows at a time, which bounds the working memory.
CHUNK_ROWS = 2048
# These two are judgements, against overfitting. A component gets one direction for so many samples.
SAMPLES_PER_DIRECTION = 4
# With this many samples, its directions have half of the weight that the settings allow.
HALF_WEIGHT_SAMPLES = 200
# Noise alone gives eigenvalues up to an edge (Marchenko and Pastur, 1967), whose directions only
# memorise their samples. One must pass the edge by this factor, to allow for a file taught twice.
NOISE_MARGIN = 1.5


@dataclass
class LinearSelector:
    """Fits one probabilistic PCA for each component (Tipping and Bishop, 1999).

    `LinearScorer` gives the model and its ELBO. It has three parts, which are updated at different
    rates because their costs differ:

    - A component's mean follows every sample.
    - Its loadings are derived from its sketch, whenever that is updated.
    - The pooled covariance is factored most rarely, since all else must then be whitened again.

    `schedule` says when the last two fall due. That depends on sample counts alone, so replaying a
    stream gives the same model.

    Attributes:
        settings: The model's settings.
        scorer: What has been learned so far.
        covariance: The running sums of the pooled covariance.
        sums: Each component's running sums.
        refactor_at: The sample count at which the covariance is next factored.
        noise_margin: How far a direction must stand out from noise. See `NOISE_MARGIN`.
    """

    settings: Settings
    scorer: LinearScorer
    covariance: PooledCovariance
    sums: dict[int, RunningSums] = field(default_factory=dict)
    refactor_at: int = 0
    noise_margin: float = NOISE_MARGIN

    @classmethod
    def blank(cls, width: int, network: Network, settings: Settings, device: torch.device) -> Self:
        scorer = LinearScorer(Centres.blank(width, device))
        return cls(settings, scorer, PooledCovariance.blank(width, device))

    def adapt_to(self, encoder: Encoder) -> None:
        """Keep even the weak directions of pixels' features, which add validation accuracy."""
        self.noise_margin = 0.0 if encoder.reads_pixels else NOISE_MARGIN

    def observe(self, features: Tensor, whitened: Tensor, components: Ints) -> None:
        groups = Groups.by(components)
        seen_before = self.covariance.count
        old_centres = self.scorer.centres
        centres = old_centres.with_samples(whitened, components)
        self.scorer = self.scorer.centred_on(centres, groups.keys)
        # These are read last, so that they come with any synchronisation in between.
        fetch_residuals = to_host_later(centres.squared_residuals(whitened, components))

        sums = [self._sums_for(component, features) for component in groups.keys.tolist()]
        for each in sums:
            each.last_seen = seen_before
        old_means = old_centres.means_of(groups.keys)
        self.covariance.add(accumulate(sums, groups, features, whitened, old_means))

        seen = self.covariance.count
        if seen >= self.refactor_at or schedule.has_outgrown_factor(sums, seen):
            exact_spreads = self._refactor()
        else:
            exact_spreads = self._update_loadings(schedule.due_sketches(self.sums, seen_before))
        centres = self.scorer.centres.with_residuals(fetch_residuals(), components)
        self.scorer = replace(self.scorer, centres=centres.with_spreads(exact_spreads))

    def rehearse(self, expert: int, minibatches: list[Tensor], generator: torch.Generator) -> None:
        """Do nothing, since the ELBO's optimum has a closed form and needs no replay."""

    def unlearn(self, features: Tensor, components: Ints) -> None:
        """Take samples out of the means. The covariance and the loadings keep them.

        A component that would be left with no sample is not changed.
        """
        counts = self.scorer.centres.counts.copy()
        means = self.scorer.centres.means.clone()
        moved = []
        for component, rows in Groups.by(components):
            sums = self.sums.get(component)
            if sums is None or sums.count <= len(rows):
                continue
            sums.remove(take(features, rows))
            counts[component] = sums.count
            means[component] = whiten(sums.mean[None].float(), self.scorer.factor)[0]
            moved.append(component)
        centres = replace(self.scorer.centres, counts=counts, means=means)
        self.scorer = self.scorer.centred_on(centres, np.array(moved, np.int64))

    def retain(self, table: ComponentTable) -> None:
        vacant = table.components_of(NONE)
        dropped = sorted(self.sums.keys() & vacant.tolist())
        for component in dropped:
            del self.sums[component]
        # Pending residuals would reveal the dropped samples, which their sum does not.
        self.covariance.flush()
        scorer = self.scorer.with_loadings(dict.fromkeys(dropped))
        with_a_mean = vacant[vacant < len(scorer.centres.counts)]
        self.scorer = replace(scorer, centres=scorer.centres.without(with_a_mean))

    def _sums_for(self, component: int, features: Tensor) -> RunningSums:
        if component not in self.sums:
            self.sums[component] = RunningSums.blank(features.shape[1], features.device)
        return self.sums[component]

    def _refactor(self) -> dict[int, float]:
        """Factor the covariance, and derive every mean and all loadings again under the new factor.

        Returns:
            The exact spreads, as `_update_loadings` does.
        """
        factor = self.covariance.factor(self.settings.ridge)
        old_centres = self.scorer.centres
        components = list(self.sums)
        factored = np.zeros_like(old_centres.counts)
        for component, sums in self.sums.items():
            factored[component] = sums.count
            sums.factored = sums.count
            sums.whitened = []

        means = torch.zeros_like(old_centres.means)
        raw_means = torch.stack([sums.mean for sums in self.sums.values()]).float()
        means.index_copy_(0, to_device(np.array(components), means.device), raw_means)
        centres = replace(old_centres, means=whiten(means, factor))
        self.scorer = LinearScorer(centres, factor, blocks={}, factored=factored)
        exact_spreads = self._update_loadings(components)
        self.refactor_at = schedule.next_refactoring(self.sums.values(), self.covariance.count)
        return exact_spreads

    def _update_loadings(self, components: list[int]) -> dict[int, float]:
        """Update these components' sketches, and derive their loadings.

        Returns:
            The spreads of those whose sketch still holds every sample, which are known exactly.
        """
        fair_share = max(self.settings.sketch_capacity // len(self.sums), 2)
        sketch_size = min(2 * self.settings.latents, fair_share)
        chunk_rows = chunk_size(CHUNK_ROWS, self.covariance.scatter.device)
        heights = np.array([self.sums[component].height for component in components], np.int64)

        loadings: dict[int, Loadings | None] = {}
        exact_spreads: dict[int, float] = {}
        for _, indices in Groups.by(heights.cumsum() // chunk_rows):
            chunk = np.array(components)[indices]
            sums = [self.sums[component] for component in chunk.tolist()]
            counts = np.array([each.count for each in sums])
            for directions in update_sketches(sums, self.scorer.factor, sketch_size):
                batch = directions.indices
                loadings |= self._loadings(directions, chunk[batch], counts[batch])
                exact_spreads |= _exact_spreads(directions, chunk[batch], counts[batch])
        self.scorer = self.scorer.with_loadings(loadings)
        return exact_spreads

    def _loadings(
        self, directions: PrincipalDirections, components: Ints, counts: Ints
    ) -> dict[int, Loadings | None]:
        """Keep the directions that stand out from noise, and shrink their variances towards 1.

        A direction with singular value s, found from n samples, gets the variance

            v = 1 + direction_weight · n / (n + HALF_WEIGHT_SAMPLES) · (s² / n - 1)
        """
        _, direction_count, width = directions.vectors.shape
        singular_values = directions.singular_values[:, :direction_count]
        scatters = singular_values**2
        samples = counts[:, None]

        noise_variance = np.minimum(self.scorer.centres.spreads[components, None] / width, 1)
        noise_edge = noise_variance * (np.sqrt(samples) + np.sqrt(width)) ** 2
        stands_out = scatters > np.maximum(samples, self.noise_margin * noise_edge)
        has_enough_samples = np.arange(direction_count) < samples // SAMPLES_PER_DIRECTION
        is_kept = stands_out & has_enough_samples

        weights = self.settings.direction_weight * samples / (samples + HALF_WEIGHT_SAMPLES)
        variances = 1 + weights * (scatters / samples - 1) * is_kept
        # Each vector is as long as its singular value, and must become sqrt(1 - 1 / v) long.
        scales = (np.sqrt(1 - 1 / variances) / np.maximum(singular_values, 1)).astype(np.float32)
        matrices = directions.vectors.mul_(to_device(scales[..., None], directions.vectors.device))
        log_determinants = np.log(variances).sum(1).tolist()

        loadings: dict[int, Loadings | None] = dict.fromkeys(components.tolist())
        for index, rank in enumerate(is_kept.sum(1).tolist()):
            if rank:
                loadings[int(components[index])] = Loadings(
                    matrix=matrices[index, :rank],
                    log_determinant=log_determinants[index],
                    scatters=scatters[index, :rank],
                    samples=int(counts[index]),
                )
        return loadings


def _exact_spreads(
    directions: PrincipalDirections, components: Ints, counts: Ints
) -> dict[int, float]:
    """Compute the spreads of the components that have no more samples than singular values."""
    is_exact = (counts > 1) & (counts <= directions.singular_values.shape[1])
    scatters = (directions.singular_values[is_exact] ** 2).sum(1)
    spreads = scatters / (counts[is_exact] - 1)
    return dict(zip(components[is_exact].tolist(), spreads.tolist(), strict=True))
