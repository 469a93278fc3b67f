"""The newest expert's memory: the samples on which it trains, and its diversity is tested."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import IN_PLACE, Floats, Ids, Mask, to_device
from sedem_stream.learner.experts.expert import Activations, Expert


@dataclass
class Buffer:
    """Samples are listed oldest first. Their features stay put, in the rows that `places` names."""

    capacity: int
    features: Tensor = field(metadata=IN_PLACE)
    inherited: dict[int, Tensor] = field(metadata=IN_PLACE)
    """What the expert's frozen parents extract from each sample, which never changes."""
    places: Ids
    components: Ids
    frozen_loss: Floats
    """Each sample's mean cross-entropy under the frozen experts."""
    random_keys: Floats
    """A uniform random number for each sample."""

    @classmethod
    def empty(cls, expert: Expert, width: int, capacity: int, most_added: int) -> Self:
        """A buffer for `expert`, with room for `most_added` newcomers. More make it grow."""
        rows = capacity + most_added
        features = torch.zeros(rows, width, device=expert.weights["head.bias"].device)
        inherited = {id: features.new_zeros(rows, expert.network.width) for id in expert.parents}
        ids, values = np.zeros(0, np.int64), np.zeros(0, np.float32)
        return cls(capacity, features, inherited, ids, ids, values, values)

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, rows: Ids | slice) -> Activations:
        return Activations(self.features, self.inherited)[self.places[rows]]

    def add(
        self, samples: Activations, components: Ids, frozen_loss: Floats, random_keys: Floats
    ) -> None:
        if (lacking := len(self) + len(samples) - len(self.features)) > 0:
            self.features = F.pad(self.features, (0, 0, 0, lacking))
            self.inherited = {id: F.pad(t, (0, 0, 0, lacking)) for id, t in self.inherited.items()}
        places = self._free_places()[: len(samples)]
        index = to_device(places, self.features.device)
        self.features.index_copy_(0, index, samples.features)
        for parent, features in self.inherited.items():
            features.index_copy_(0, index, samples.extracted[parent])
        self.places = np.concatenate([self.places, places])
        self.components = np.concatenate([self.components, components])
        self.frozen_loss = np.concatenate([self.frozen_loss, frozen_loss])
        self.random_keys = np.concatenate([self.random_keys, random_keys])

    def evict(self, priorities: Floats) -> Mask:
        """Keep the highest `priorities`, the newer among equals, and say which were kept."""
        kept = np.ones(len(self), bool)
        kept[priorities.argsort(stable=True)[: -self.capacity]] = False
        self._keep(kept)
        return kept

    def erase(self, components: Ids) -> None:
        self._keep(~np.isin(self.components, components))
        free = to_device(self._free_places(), self.features.device)
        for features in (self.features, *self.inherited.values()):
            features.index_fill_(0, free, 0)

    def _keep(self, kept: Mask) -> None:
        self.places, self.components = self.places[kept], self.components[kept]
        self.frozen_loss, self.random_keys = self.frozen_loss[kept], self.random_keys[kept]

    def _free_places(self) -> Ids:
        return np.flatnonzero(np.bincount(self.places, minlength=len(self.features)) == 0)
