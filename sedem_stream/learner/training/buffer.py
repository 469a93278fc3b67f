"""The samples on which the newest expert trains, and on which its diversity is tested."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import IN_PLACE, Floats, Ids, Mask, take, to_device
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.samples.store import SampleStore


@dataclass
class Buffer:
    """A selection from the store, oldest first."""

    capacity: int
    inherited: dict[int, Tensor] = field(metadata=IN_PLACE)
    """What the expert's frozen parents extract from each sample, which never changes."""
    places: Ids
    """Each sample's row in `inherited`."""
    serials: Ids
    frozen_loss: Floats
    """Each sample's mean cross-entropy under the frozen experts."""
    random_keys: Floats
    """A uniform random number for each sample."""
    store: SampleStore = field(init=False, repr=False)
    """The mixture sets it, so that it is stored only once."""

    @classmethod
    def empty(cls, expert: Expert, capacity: int) -> Self:
        bias = expert.weights["head.bias"]
        inherited = {id: bias.new_zeros(capacity, expert.network.width) for id in expert.parents}
        ids, values = np.zeros(0, np.int64), np.zeros(0, np.float32)
        return cls(capacity, inherited, ids, ids, values, values)

    def __len__(self) -> int:
        return len(self.serials)

    def __getitem__(self, rows: Ids | slice) -> Activations:
        inherited = {id: take(each, self.places[rows]) for id, each in self.inherited.items()}
        return Activations(self.store.features_of(self.serials[rows]), inherited)

    @property
    def components(self) -> Ids:
        return self.store.components_of(self.serials)

    def add(
        self, samples: Activations, serials: Ids, frozen_loss: Floats, random_keys: Floats
    ) -> None:
        places = self._free_places(len(self) + len(serials))[: len(serials)]
        for parent, features in self.inherited.items():
            if (lacking := places[-1] + 1 - len(features)) > 0:
                features = self.inherited[parent] = F.pad(features, (0, 0, 0, int(lacking)))
            features.index_copy_(0, to_device(places, features.device), samples.extracted[parent])
        self.places = np.concatenate([self.places, places])
        self.serials = np.concatenate([self.serials, serials])
        self.frozen_loss = np.concatenate([self.frozen_loss, frozen_loss])
        self.random_keys = np.concatenate([self.random_keys, random_keys])

    def evict(self, priorities: Floats) -> Mask:
        """Keep the highest `priorities`, the newer among equals, and say which were kept."""
        kept = np.ones(len(self), bool)
        kept[priorities.argsort(stable=True)[: -self.capacity]] = False
        self._keep(kept)
        return kept

    def erase(self, serials: Ids) -> None:
        """Drop samples, and wipe what was extracted from any that have left."""
        self._keep(~np.isin(self.serials, serials))
        for features in self.inherited.values():
            free = to_device(self._free_places(len(features)), features.device)
            features.index_fill_(0, free, 0)

    def _keep(self, kept: Mask) -> None:
        self.places, self.serials = self.places[kept], self.serials[kept]
        self.frozen_loss, self.random_keys = self.frozen_loss[kept], self.random_keys[kept]

    def _free_places(self, rows: int) -> Ids:
        return np.flatnonzero(np.bincount(self.places, minlength=rows) == 0)
