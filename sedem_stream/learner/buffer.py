"""The newest expert's memory: the samples on which it trains, and its diversity is tested."""

from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor

from sedem_stream.learner.expert import Activations, Expert
from sedem_stream.learner.state import IN_PLACE, stored


@stored
@dataclass
class Buffer:
    """Samples are listed oldest first. Their features stay put, in the rows that `places` names."""

    capacity: int
    features: Tensor = field(metadata=IN_PLACE)
    inherited: dict[int, Tensor] = field(metadata=IN_PLACE)
    """What the expert's frozen parents extract from each sample, which never changes."""
    places: Tensor
    components: Tensor
    surprise: Tensor
    """Each sample's mean cross-entropy under the frozen experts."""
    lottery: Tensor
    """A uniform random number for each sample."""

    @classmethod
    def empty(cls, expert: Expert, width: int, capacity: int, most_added: int) -> Self:
        """A buffer for `expert`, with room to hold `most_added` newcomers until it has evicted."""
        rows, nothing = capacity + most_added, expert.slots[:0]
        features = torch.zeros(rows, width, device=nothing.device)
        inherited = {id: features.new_zeros(rows, expert.network.width) for id in expert.parents}
        return cls(
            capacity, features, inherited, nothing, nothing, nothing.float(), nothing.float()
        )

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Tensor | slice) -> Activations:
        return Activations(self.features, self.inherited)[self.places[rows]]

    def add(
        self, samples: Activations, components: Tensor, surprise: Tensor, lottery: Tensor
    ) -> None:
        places = self._free_places()[: len(samples)]
        self.features[places] = samples.features
        for parent, features in self.inherited.items():
            features[places] = samples.extracted[parent]
        self.places = torch.cat([self.places, places])
        self.components = torch.cat([self.components, components])
        self.surprise = torch.cat([self.surprise, surprise])
        self.lottery = torch.cat([self.lottery, lottery])

    def evict(self, priorities: Tensor) -> Tensor:
        """Keep the highest `priorities`, the newer among equals, and say which were kept."""
        kept = torch.ones_like(priorities, dtype=torch.bool)
        kept[priorities.argsort(stable=True)[: -self.capacity]] = False
        self._keep(kept)
        return kept

    def erase(self, components: Tensor) -> None:
        self._keep(~torch.isin(self.components, components))
        for features in (self.features, *self.inherited.values()):
            features[self._free_places()] = 0

    def _keep(self, kept: Tensor) -> None:
        self.places, self.components = self.places[kept], self.components[kept]
        self.surprise, self.lottery = self.surprise[kept], self.lottery[kept]

    def _free_places(self) -> Tensor:
        free = self.places.new_ones(len(self.features), dtype=torch.bool)
        return free.index_fill_(0, self.places, False).nonzero()[:, 0]
