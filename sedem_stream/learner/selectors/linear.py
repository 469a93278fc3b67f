"""The default selector: linear VAEs, fitted in closed form from running sums.

Means follow every sample. A component's directions and the pooled covariance cost far more to
derive, so they advance at fixed sample counts, ever more rarely as their evidence grows.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.learner.device import Floats, Ids, take, to_device
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.networks import Network
from sedem_stream.learner.groups import NONE, Groups
from sedem_stream.learner.selectors import TrainingData
from sedem_stream.learner.selectors.centres import Centres
from sedem_stream.learner.selectors.covariance import PooledCovariance, whiten
from sedem_stream.learner.selectors.decoders import Decoders
from sedem_stream.learner.selectors.loadings import Shape
from sedem_stream.learner.selectors.sums import Sums
from sedem_stream.learner.settings import Settings

# A component's waiting rows are folded once they equal those before them, within these bounds.
FOLD_ROWS = (32, 256)
# Or once it has had no sample for this long, if they are a fair share of what it knows.
IDLE_SAMPLES = 512
# Or, the longest queues first, when this many rows wait over all components.
MOST_WAITING = 8192
# The covariance is refactored when the stream has grown by a quarter, within these bounds.
REFACTOR_SAMPLES = (256, 4096)
# Or sooner, when a component has doubled and holds this many samples and this share of all.
NEWCOMER_SAMPLES = 128
NEWCOMER_SHARE = 1 / 16
# A direction needs this many samples, and directions are half trusted at the second count.
SAMPLES_PER_DIRECTION = 4
HALF_TRUSTED_AT = 200


@dataclass
class LinearSelector:
    settings: Settings
    scorer: Decoders
    covariance: PooledCovariance
    sums: dict[int, Sums] = field(default_factory=dict)
    refactor_at: int = 0

    @classmethod
    def blank(cls, width: int, network: Network, settings: Settings, device: torch.device) -> Self:
        decoders = Decoders(Centres.blank(width, device))
        return cls(settings, decoders, PooledCovariance.blank(width, device))

    def learn(self, data: TrainingData, generator: torch.Generator) -> None:
        """From each sample once: the ELBO's optimum has a closed form, and needs no replay."""
        if data.arrivals is None:
            return
        features, whitened, components, *_ = data.arrivals
        features = self.scorer.read(features)
        self.scorer = self.scorer.including(whitened, components)
        now = self.covariance.count
        for component, rows in Groups.by(components):
            if component not in self.sums:
                self.sums[component] = Sums.blank(features.shape[1], features.device)
            self.covariance.add(self.sums[component].add(take(features, rows), now))
        if self.covariance.count >= self.refactor_at or self._has_newcomer(components):
            self._refactor()
        elif due := self._due_for_folding(now):
            self._fold(due)

    def unlearn(self, features: Tensor, components: Ids) -> None:
        """From the means, unless they are all of one. The covariance and the directions stay."""
        decoders, moved = self.scorer, []
        counts, points = decoders.centres.counts.copy(), decoders.centres.points.clone()
        for component, rows in Groups.by(components):
            if (sums := self.sums.get(component)) and sums.count > len(rows):
                sums.remove(take(decoders.read(features), rows))
                counts[component] = sums.count
                points[component] = whiten(sums.mean[None].float(), decoders.factor)
                moved.append(component)
        centres = replace(decoders.centres, counts=counts, points=points)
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

    def _has_newcomer(self, components: Ids) -> bool:
        """Whether the factor lacks most of a large component, whose samples then look strange."""
        large = max(NEWCOMER_SAMPLES, NEWCOMER_SHARE * self.covariance.count)
        arriving = (self.sums[component] for component in set(components.tolist()))
        return any(sums.count >= max(large, 2 * sums.factored) for sums in arriving)

    def _due_for_folding(self, now: int) -> list[int]:
        fewest, most = FOLD_ROWS
        queues = [(component, sums) for component, sums in self.sums.items() if sums.waiting]
        queues.sort(key=lambda queue: -queue[1].backlog)
        excess, due = sum(sums.backlog for _, sums in queues) - MOST_WAITING, []
        for component, sums in queues:
            idle = now - sums.last_seen >= IDLE_SAMPLES and sums.backlog >= max(8, sums.folded / 8)
            if idle or excess > 0 or sums.backlog >= min(max(sums.folded, fewest), most):
                due.append(component)
                excess -= sums.backlog
        return due

    def _refactor(self) -> None:
        old, factor = self.scorer, self.covariance.factor(self.settings.ridge)
        points, factored = torch.zeros_like(old.centres.points), np.zeros_like(old.centres.counts)
        for component, sums in self.sums.items():
            points[component, 0] = sums.mean
            factored[component] = sums.factored = sums.count
        points[:, 1] = old.unwhiten(old.centres.points[:, 1])
        points = whiten(points.flatten(0, 1), factor).view_as(points)
        self.scorer = Decoders(replace(old.centres, points=points), factor, {}, factored)
        self._fold(list(self.sums))

        # Refactoring whitens every sketch anew. Waiting as many samples keeps that cost flat.
        seen, (soonest, latest) = self.covariance.count, REFACTOR_SAMPLES
        latest = max(latest, sum(len(sums.sketch) for sums in self.sums.values()))
        self.refactor_at = seen + min(max(seen // 4, min(seen, soonest)), latest)

    def _fold(self, components: list[int]) -> None:
        share = max(self.settings.sketch_capacity // len(self.sums), 2)
        size = min(2 * self.settings.latents, share)
        shapes, spreads = {}, {}
        for component in components:
            sums = self.sums[component]
            principal, lengths = sums.fold(self.scorer.factor, size)
            shapes[component] = self._shape(principal, lengths[: size // 2], sums.count)
            if 1 < sums.count <= len(lengths):
                spreads[component] = float(lengths @ lengths) / (sums.count - 1)
        decoders = self.scorer.reshaped(shapes)
        self.scorer = replace(decoders, centres=decoders.centres.with_spreads(spreads))

    def _shape(self, principal: Tensor, lengths: Floats, count: int) -> Shape | None:
        rank = min(np.count_nonzero(lengths**2 > count), count // SAMPLES_PER_DIRECTION)
        if not rank:
            return None
        trust = self.settings.direction_weight * count / (count + HALF_TRUSTED_AT)
        variances = 1 + trust * np.maximum(lengths[:rank] ** 2 / count - 1, 0)
        scales = to_device(np.sqrt(1 - 1 / variances) / lengths[:rank], principal.device)
        return Shape(principal[:rank] * scales[:, None], float(np.log(variances).sum()))
