"""The samples on which the newest expert trains, and on which its diversity is tested."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import IN_PLACE, Floats, Ints, Mask, take, to_device
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.samples.store import SampleStore


@dataclass
class Buffer:
    """SEDEM's replay buffer (Ye and Bors, 2023): a selection from the store, oldest first.

    The samples' features stay in the store. The buffer caches what frozen experts make of each
    sample, since that never changes.

    Attributes:
        capacity: The paper's λ. The buffer exceeds it only between `add` and `evict`.
        inherited: The cache of what each parent extracts, `[rows, network.width]`, by expert id.
            An evicted sample's row is used again.
        cache_rows: `[samples]`. Each sample's row in that cache.
        serials: `[samples]`. Each sample's serial in the store.
        frozen_loss: `[samples]`. Each sample's mean cross-entropy under the frozen experts.
        random_keys: `[samples]`. A uniform random number for each, for reservoir sampling.
        store: The model's samples. The mixture sets this, so that a checkpoint has them only once.
    """

    capacity: int
    inherited: dict[int, Tensor] = field(metadata=IN_PLACE)
    cache_rows: Ints
    serials: Ints
    frozen_loss: Floats
    random_keys: Floats
    store: SampleStore = field(init=False, repr=False)

    @classmethod
    def empty(cls, expert: Expert, capacity: int) -> Self:
        bias = expert.weights["head.bias"]
        cache_shape = (capacity, expert.network.width)
        return cls(
            capacity=capacity,
            inherited={parent: bias.new_zeros(cache_shape) for parent in expert.parents},
            cache_rows=np.zeros(0, np.int64),
            serials=np.zeros(0, np.int64),
            frozen_loss=np.zeros(0, np.float32),
            random_keys=np.zeros(0, np.float32),
        )

    def __len__(self) -> int:
        return len(self.serials)

    def __getitem__(self, rows: Ints | slice) -> Activations:
        """Gather some samples' features, with what the parents extract from them."""
        cache_rows = self.cache_rows[rows]
        extracted = {parent: take(cache, cache_rows) for parent, cache in self.inherited.items()}
        return Activations(self.store.features_of(self.serials[rows]), extracted)

    @property
    def is_full(self) -> bool:
        return len(self) == self.capacity

    @property
    def components(self) -> Ints:
        """`[samples]`. Each sample's component, which is looked up in the store."""
        return self.store.components_of(self.serials)

    def add(
        self, samples: Activations, serials: Ints, frozen_loss: Floats, random_keys: Floats
    ) -> None:
        """Append stored samples. `samples` must hold what each parent extracts from them."""
        cache_rows = self._free_cache_rows(len(self) + len(serials))[: len(serials)]
        for parent, cache in self.inherited.items():
            shortfall = int(cache_rows[-1]) + 1 - len(cache)
            if shortfall > 0:
                cache = F.pad(cache, (0, 0, 0, shortfall))
                self.inherited[parent] = cache
            cache.index_copy_(0, to_device(cache_rows, cache.device), samples.extracted[parent])
        self.cache_rows = np.concatenate([self.cache_rows, cache_rows])
        self.serials = np.concatenate([self.serials, serials])
        self.frozen_loss = np.concatenate([self.frozen_loss, frozen_loss])
        self.random_keys = np.concatenate([self.random_keys, random_keys])

    def evict(self, priorities: Floats) -> Mask:
        """Keep the `capacity` highest priorities, the newer among equals. Say which were kept."""
        is_kept = np.ones(len(self), bool)
        is_kept[priorities.argsort(stable=True)[: -self.capacity]] = False
        self._keep(is_kept)
        return is_kept

    def erase(self, serials: Ints) -> None:
        """Drop samples, and wipe the cached features of all that have ever left."""
        self._keep(~np.isin(self.serials, serials))
        for cache in self.inherited.values():
            free_rows = to_device(self._free_cache_rows(len(cache)), cache.device)
            cache.index_fill_(0, free_rows, 0)

    def _keep(self, is_kept: Mask) -> None:
        self.cache_rows = self.cache_rows[is_kept]
        self.serials = self.serials[is_kept]
        self.frozen_loss = self.frozen_loss[is_kept]
        self.random_keys = self.random_keys[is_kept]

    def _free_cache_rows(self, cache_size: int) -> Ints:
        return np.flatnonzero(np.bincount(self.cache_rows, minlength=cache_size) == 0)
