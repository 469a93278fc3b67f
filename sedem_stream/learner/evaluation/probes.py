"""Samples held out of learning, so that testing on them shows forgetting and cannot flatter."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Ids, Mask, take
from sedem_stream.learner.groups import NONE, Groups

# A component gives up no sample before it has had this many, so a few-shot label loses nothing.
FIRST = 100
# From then on it gives every so-many-th, whatever the sample looks like, until it has its share.
INTERVAL = 50
MOST_PER_COMPONENT = 64
# Drift takes up to about this many intervals to find.
SUSPECT = 2
# Samples of younger components, over all of them, that are kept to be tried by leaving each out.
MOST_FIRST = 768


@dataclass
class Probes:
    capacity: int
    held: dict[int, Tensor] = field(default_factory=dict)
    """Each component's earliest probes: the ones that forgetting would hit first."""
    offered: dict[int, int] = field(default_factory=dict)
    keeps_first: bool = False
    first: dict[int, Tensor] = field(default_factory=dict)
    """The first samples of each component that has no probe yet. These are learned."""

    def __len__(self) -> int:
        return sum(map(len, self.held.values()))

    def hold_out(self, features: Tensor, components: Ids) -> Mask:
        """Take some samples as probes, and say which."""
        if self.keeps_first:
            self._keep_first(features, components)
        taken = np.zeros(len(components), bool)
        for row, component in enumerate(components.tolist()):
            if component != NONE:
                count = self.offered[component] = self.offered.get(component, 0) + 1
                if count > FIRST and count % INTERVAL == 1:
                    taken[row] = self._take(component, features[row : row + 1])
        return taken

    def any_young(self, components: Ids) -> bool:
        """Whether one of them has had too few samples to give up a probe."""
        return any(self.offered.get(each, 0) <= FIRST for each in set(components.tolist()) - {NONE})

    def retract(self, components: list[int]) -> None:
        """Drop the latest probes, which may have been taken after drift had begun."""
        for component in self.held.keys() & components:
            self.held[component] = self.held[component][:-SUSPECT].clone()

    def erase(self, components: list[int]) -> None:
        for component in components:
            self.held.pop(component, None)
            self.offered.pop(component, None)
            self.first.pop(component, None)

    def _keep_first(self, features: Tensor, components: Ids) -> None:
        groups, before = Groups.by(components), self._first_share
        for component, rows in groups:
            offered, kept = self.offered.get(component, 0), self.first.get(component, features[:0])
            if offered + len(rows) > FIRST:
                self.first.pop(component, None)
            elif len(kept) == offered:
                self.first[component] = torch.cat([kept, take(features, rows)])
        for oldest in list(self.first)[:-MOST_FIRST]:
            del self.first[oldest]
        share = self._first_share
        for component in self.first.keys() & (
            self.first if share < before else groups.keys.tolist()
        ):
            if len(self.first[component]) > share:
                self.first[component] = self.first[component][:share].clone()

    @property
    def _first_share(self) -> int:
        return MOST_FIRST // max(len(self.first), 1)

    def _take(self, component: int, probe: Tensor) -> bool:
        held = self.held.get(component, probe[:0])
        if len(held) >= min(MOST_PER_COMPONENT, self.capacity // len(self.offered)):
            return False
        if len(self) >= self.capacity:
            richest = max(self.held, key=lambda each: len(self.held[each]))
            self.held[richest] = self.held[richest][:-1].clone()
        self.held[component] = torch.cat([held, probe])
        return True
