"""The default selector: linear VAEs, fitted in closed form from running sums.

Means follow every sample. A component's directions and the pooled covariance cost far more to
derive, so they advance at fixed sample counts, ever more rarely as their evidence grows.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Ids, chunk_size, take, to_device, to_host_later
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.networks import Network
from sedem_stream.learner.groups import NONE, Groups
from sedem_stream.learner.selectors.centres import Centres
from sedem_stream.learner.selectors.covariance import PooledCovariance, whiten
from sedem_stream.learner.selectors.decoders import Decoders
from sedem_stream.learner.selectors.loadings import Shape
from sedem_stream.learner.selectors.sums import Directions, Sums, add, fold
from sedem_stream.settings import Settings

# A component's waiting rows are folded once they equal those before them, within these bounds.
FOLD_ROWS = (32, 256)
# Or once it has had no sample for this long, if they are a fair share of what it knows.
IDLE_SAMPLES = 512
# Or, the longest queues first, when this many rows wait over all components.
MOST_WAITING = 8192
# Rows folded at a time: it bounds the working memory.
CHUNK = 2048
# The covariance is refactored when the stream has grown by a quarter, within these bounds.
REFACTOR_SAMPLES = (256, 4096)
# Or sooner, when a component has doubled and holds this many samples and this share of all.
NEWCOMER_SAMPLES = 128
NEWCOMER_SHARE = 1 / 16
# A direction needs this many samples, and directions are half trusted at the second count.
SAMPLES_PER_DIRECTION = 4
HALF_TRUSTED_AT = 200
# Noise alone gives directions up to an edge (Marchenko and Pastur, 1967), and they only learn their
# samples by heart. One must pass it by this factor, which allows for a file that is taught twice.
NOISE_MARGIN = 1.5


@dataclass
class LinearSelector:
    settings: Settings
    scorer: Decoders
    covariance: PooledCovariance
    sums: dict[int, Sums] = field(default_factory=dict)
    refactor_at: int = 0
    noise_margin: float = NOISE_MARGIN

    @classmethod
    def blank(cls, width: int, network: Network, settings: Settings, device: torch.device) -> Self:
        decoders = Decoders(Centres.blank(width, device))
        return cls(settings, decoders, PooledCovariance.blank(width, device))

    def adapt_to(self, encoder: Encoder) -> None:
        """Keep weak directions of pixels' features. On validation rows, even those add accuracy."""
        self.noise_margin = 0.0 if encoder.reads_pixels else NOISE_MARGIN

    def observe(self, features: Tensor, whitened: Tensor, components: Ids) -> None:
        groups = Groups.by(components)
        arriving, before, now = groups.keys.tolist(), self.scorer.centres, self.covariance.count
        centres = before.moved(whitened, components)
        # They are read last, so that a fold's wait brings them too.
        squares = to_host_later(centres.squared_residuals(whitened, components))
        self.scorer = self.scorer.centred_on(centres, groups.keys)

        for component in arriving:
            if component not in self.sums:
                self.sums[component] = Sums.blank(features.shape[1], features.device)
            self.sums[component].last_seen = now
        sums, means = [self.sums[each] for each in arriving], before.means_of(groups.keys)
        self.covariance.add(add(sums, groups, features, whitened, means))
        if self.covariance.count >= self.refactor_at or self._has_newcomer(arriving):
            spreads = self._refactor()
        else:
            spreads = self._fold(self._due_for_folding(now))
        centres = self.scorer.centres.measured(squares(), components).with_spreads(spreads)
        self.scorer = replace(self.scorer, centres=centres)

    def rehearse(self, expert: int, minibatches: list[Tensor], generator: torch.Generator) -> None:
        """The ELBO's optimum has a closed form, and needs no replay."""

    def unlearn(self, features: Tensor, components: Ids) -> None:
        """From the means, unless they are all of one. The covariance and the directions stay."""
        decoders, moved = self.scorer, []
        counts, means = decoders.centres.counts.copy(), decoders.centres.means.clone()
        for component, rows in Groups.by(components):
            if (sums := self.sums.get(component)) and sums.count > len(rows):
                sums.remove(take(features, rows))
                counts[component] = sums.count
                means[component] = whiten(sums.mean[None].float(), decoders.factor)[0]
                moved.append(component)
        centres = replace(decoders.centres, counts=counts, means=means)
        self.scorer = decoders.centred_on(centres, np.array(moved, np.int64))

    def retain(self, table: ComponentTable) -> None:
        vacant = table.components_of(NONE)
        gone = sorted(self.sums.keys() & vacant.tolist())
        for component in gone:
            del self.sums[component]
        # Once added to the scatter, their residuals can no longer be told apart.
        self.covariance.flush()
        decoders = self.scorer.reshaped(dict.fromkeys(gone))
        self.scorer = replace(
            decoders,
            centres=decoders.centres.without(vacant[vacant < len(decoders.centres.counts)]),
        )

    def _has_newcomer(self, components: list[int]) -> bool:
        """Whether the factor lacks most of a large component, whose samples then look strange."""
        large = max(NEWCOMER_SAMPLES, NEWCOMER_SHARE * self.covariance.count)
        arriving = (self.sums[component] for component in components)
        return any(sums.count >= max(large, 2 * sums.factored) for sums in arriving)

    def _due_for_folding(self, now: int) -> list[int]:
        fewest, most = FOLD_ROWS
        queues = [(c, s.count, s.folded, s.last_seen) for c, s in self.sums.items() if s.waiting]
        components, counts, folded, last_seen = np.array(queues).T
        backlogs = counts - folded
        is_full = backlogs >= folded.clip(fewest, most)
        is_idle = (now - last_seen >= IDLE_SAMPLES) & (backlogs >= np.maximum(8, folded / 8))
        is_crowding, shortest_first = np.zeros_like(is_full), (-backlogs).argsort(stable=True)[::-1]
        is_crowding[shortest_first] = backlogs[shortest_first].cumsum() > MOST_WAITING
        return list(map(int, components[is_full | is_idle | is_crowding]))

    def _refactor(self) -> dict[int, float]:
        """Factor the covariance, and fold every component under it."""
        old, factor = self.scorer, self.covariance.factor(self.settings.ridge)
        components, factored = list(self.sums), np.zeros_like(old.centres.counts)
        for component, sums in self.sums.items():
            factored[component] = sums.factored = sums.count
            sums.whitened = []
        means, index = torch.zeros_like(old.centres.means), np.array(components)
        exact = [sums.mean for sums in self.sums.values()]
        means.index_copy_(0, to_device(index, means.device), torch.stack(exact).float())
        centres = replace(old.centres, means=whiten(means, factor))
        self.scorer = Decoders(centres, factor, {}, factored)
        spreads = self._fold(components)

        # Refactoring whitens every sketch anew. Waiting as many samples keeps that cost flat.
        seen, (soonest, latest) = self.covariance.count, REFACTOR_SAMPLES
        latest = max(latest, sum(sums.height for sums in self.sums.values()))
        self.refactor_at = seen + min(max(seen // 4, min(seen, soonest)), latest)
        return spreads

    def _fold(self, components: list[int]) -> dict[int, float]:
        """Give them new directions. Returns the spreads of those whose sketch has every sample."""
        share = max(self.settings.sketch_capacity // len(self.sums), 2)
        size, sums = min(2 * self.settings.latents, share), [self.sums[c] for c in components]
        ids, counts = np.array(components), np.array([each.count for each in sums])
        ends = np.cumsum([each.height for each in sums], dtype=np.int64)
        shapes, spreads = dict[int, Shape | None](), dict[int, float]()
        for _, chunk in Groups.by(ends // chunk_size(CHUNK, self.covariance.scatter.device)):
            for found in fold([sums[place] for place in chunk], self.scorer.factor, size):
                own, count = ids[chunk[found.places]], counts[chunk[found.places]]
                shapes.update(zip(own.tolist(), self._shapes(found, own, count), strict=True))
                is_whole = (count > 1) & (count <= found.lengths.shape[1])
                traces = (found.lengths[is_whole] ** 2).sum(1) / (count[is_whole] - 1)
                spreads.update(zip(own[is_whole].tolist(), traces.tolist(), strict=True))
        self.scorer = self.scorer.reshaped(shapes)
        return spreads

    def _shapes(self, directions: Directions, components: Ids, counts: Ids) -> list[Shape | None]:
        longest, counts = directions.longest, counts[:, None]
        lengths = directions.lengths[:, : longest.shape[1]]
        is_allowed = np.arange(lengths.shape[1]) < counts // SAMPLES_PER_DIRECTION
        width = longest.shape[2]
        variance = np.minimum(self.scorer.centres.spreads[components, None] / width, 1)
        noise_edge = variance * (np.sqrt(counts) + np.sqrt(width)) ** 2
        is_kept = is_allowed & (lengths**2 > np.maximum(counts, self.noise_margin * noise_edge))
        trust = self.settings.direction_weight * counts / (counts + HALF_TRUSTED_AT)
        variances = 1 + trust * (lengths**2 / counts - 1) * is_kept
        scales = (np.sqrt(1 - 1 / variances) / np.maximum(lengths, 1)).astype(np.float32)
        loadings = longest.mul_(to_device(scales[..., None], longest.device))
        penalties = np.log(variances).sum(1).tolist()
        shapes: list[Shape | None] = []
        for place, rank in enumerate(is_kept.sum(1).tolist()):
            scatters = lengths[place, :rank] ** 2
            shape = Shape(loadings[place, :rank], penalties[place], scatters, int(counts[place, 0]))
            shapes.append(shape if rank else None)
        return shapes
