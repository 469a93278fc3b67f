"""Where each component lies and how widely it spreads, in whitened coordinates."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, take, to_device, to_host
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.selectors.covariance import whiten

# A spread follows about this many samples, since the whitening changes under it.
SPREAD_WINDOW = 256
# A component's own spread is mixed with this many samples' worth of the usual one.
SPREAD_PRIOR = 2
# The latest spread follows about this many samples, of whichever components.
LATEST_WINDOW = 64


@dataclass(frozen=True)
class Centres:
    counts: Ids
    means: Tensor
    spreads: Floats
    """The trace of each component's covariance."""
    latest_spread: float | None = None
    """That of the latest samples. Older ones were measured under a whitening that fitted worse."""

    @classmethod
    def blank(cls, width: int, device: torch.device) -> Self:
        return cls(np.zeros(0, np.int64), torch.zeros(0, width, device=device), np.zeros(0))

    def means_of(self, components: Ids) -> Tensor:
        """Of `components`, ascending. Zero for one that has had no sample."""
        known = take(self.means, components[components < len(self.counts)])
        return F.pad(known, (0, 0, 0, len(components) - len(known)))

    def moved(self, rows: Tensor, components: Ids, factor: Tensor | None = None) -> "Centres":
        """With `rows` in the counts and the means. `factor` whitens them, if they need it."""
        groups, device = Groups.by(components), rows.device
        room = max(int(groups.keys[-1]) + 1 - len(self.counts), 0)
        counts = np.append(self.counts, np.zeros(room, np.int64))
        counts[groups.keys] += groups.sizes

        # A mean is its samples' weighted sum, and whitening is linear: only sums need it.
        members = groups.keys[:, None] == components
        shares = (members / counts[components]).astype(np.float32)
        added = whiten(to_device(shares, device) @ rows, factor)
        means = F.pad(self.means, (0, 0, 0, room))
        kept = take(means, groups.keys) * to_device(1 - shares.sum(1, keepdims=True), device)
        means.index_copy_(0, to_device(groups.keys, device), kept.add_(added))
        spreads = np.append(self.spreads, np.zeros(room))
        return Centres(counts, means, spreads, self.latest_spread)

    def squared_residuals(self, whitened: Tensor, components: Ids) -> Tensor:
        return take(self.means, components).sub_(whitened).square_().sum(1)

    def measured(self, squares: Floats, components: Ids) -> Self:
        """With the squared residuals of samples that are in the means already in the spreads."""
        added, scatter = (np.bincount(components, w, len(self.counts)) for w in (None, squares))
        freedom = added * (1 - 1 / np.maximum(self.counts, 1))
        old_freedom = np.minimum(np.maximum(self.counts - added - 1, 0), SPREAD_WINDOW)
        spreads = (old_freedom * self.spreads + scatter) / np.maximum(old_freedom + freedom, 0.5)
        latest = self.latest_spread
        if total := freedom.sum():
            kept = 0 if latest is None else LATEST_WINDOW
            latest = float((kept * (latest or 0) + scatter.sum()) / (kept + total))
        return replace(self, spreads=spreads, latest_spread=latest)

    def without(self, components: Ids) -> "Centres":
        kept = ~np.isin(np.arange(len(self.counts)), components)
        means = self.means.index_fill(0, to_device(components, self.means.device), 0)
        return Centres(self.counts * kept, means, self.spreads * kept, self.latest_spread)

    def with_spreads(self, spreads: dict[int, float]) -> Self:
        updated = self.spreads.copy()
        updated[list(spreads)] = list(spreads.values())
        return replace(self, spreads=updated)

    @cached_property
    def errors(self) -> Floats:
        """Each mean's expected squared error, which makes it look further away than it is."""
        freedom = np.minimum(np.maximum(self.counts - 1, 0), SPREAD_WINDOW)
        usual = (freedom * self.spreads).sum() / max(freedom.sum(), 1)
        # Too large an allowance would hand a young component other labels' samples.
        usual = usual if self.latest_spread is None else min(usual, self.latest_spread)
        spreads = (freedom * self.spreads + SPREAD_PRIOR * usual) / (freedom + SPREAD_PRIOR)
        return spreads / np.maximum(self.counts, 1)

    @cached_property
    def offsets(self) -> Floats:
        """Each mean's squared length, less its expected squared error."""
        return to_host(self.means.square().sum(1)) - self.errors
