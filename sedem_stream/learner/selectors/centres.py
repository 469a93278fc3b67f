"""Where each component lies and how widely it spreads, in whitened coordinates."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.state import stored

# A recent mean forgets half of what it knew in this many samples of its component.
HALF_LIFE = 24
DECAY = 0.5 ** (1 / HALF_LIFE)
RECENT_SAMPLES = (1 + DECAY) / (1 - DECAY)
# A spread follows about this many samples, since the whitening changes under it.
SPREAD_WINDOW = 256
# A component's own spread is mixed with this many samples' worth of the usual one.
SPREAD_PRIOR = 2


@stored
@dataclass(frozen=True)
class Centres:
    counts: Tensor
    means: Tensor
    recent: Tensor
    """Like `means`, `[components, width]`, but forgetting."""
    spreads: Tensor
    """The trace of each component's covariance."""

    @classmethod
    def blank(cls, width: int, device: torch.device) -> Self:
        rows = torch.zeros(0, width, device=device)
        return cls(rows.new_zeros(0, dtype=torch.int64), rows, rows, rows.new_zeros(0))

    def including(self, rows: Tensor, components: Tensor) -> "Centres":
        room = max(int(components.max()) + 1 - len(self.counts), 0)
        counts, spreads = (F.pad(each, (0, room)) for each in (self.counts, self.spreads))
        means, recent = (F.pad(each, (0, 0, 0, room)) for each in (self.means, self.recent))

        touched, which, added = components.unique(return_inverse=True, return_counts=True)
        members = F.one_hot(which).T.to(rows.dtype)
        centres = members @ rows / added[:, None]
        before = counts[touched]
        share = added / (before + added)
        shifts = centres - means[touched]
        scatter = members @ (rows - centres[which]).square().sum(1)
        scatter += before * share * shifts.square().sum(1)
        old_freedom = (before - 1).clamp(0, SPREAD_WINDOW)
        freedom = (old_freedom + added - (before == 0).long()).clamp(min=1)

        counts[touched] += added
        spreads[touched] = (old_freedom * spreads[touched] + scatter) / freedom
        means[touched] += share[:, None] * shifts
        recent[touched] = recent[touched].lerp(centres, share.maximum(1 - DECAY**added)[:, None])
        return Centres(counts, means, recent, spreads)

    def without(self, components: Tensor) -> "Centres":
        parts = (self.counts, self.means, self.recent, self.spreads)
        return Centres(*(part.index_fill(0, components, 0) for part in parts))

    def with_spreads(self, spreads: dict[int, Tensor]) -> Self:
        updated = self.spreads.clone()
        for component, spread in spreads.items():
            updated[component] = spread
        return replace(self, spreads=updated)

    def closeness(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Minus half the squared distance to each true mean, and its gain under the recent one."""
        overall = torch.addmm(self._constants[0], rows, self.means.T)
        recent = torch.addmm(self._constants[1], rows, self.recent.T)
        return overall - rows.square().sum(1, keepdim=True) / 2, recent - overall

    @cached_property
    def errors(self) -> Tensor:
        """Each mean's expected squared error, which makes it look further away than it is."""
        freedom = (self.counts - 1).clamp(0, SPREAD_WINDOW)
        usual = (freedom * self.spreads).sum() / freedom.sum().clamp(min=1)
        spreads = (freedom * self.spreads + SPREAD_PRIOR * usual) / (freedom + SPREAD_PRIOR)
        return spreads / self.counts.clamp(min=1)

    @cached_property
    def _constants(self) -> tuple[Tensor, Tensor]:
        recent_errors = self.errors * (self.counts / RECENT_SAMPLES).clamp(min=1)
        return (
            (self.errors - self.means.norm(dim=1).square()) / 2,
            (recent_errors - self.recent.norm(dim=1).square()) / 2,
        )
