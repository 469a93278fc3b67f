"""Which samples the memory keeps: the latest, the latest mistakes, and a fair draw of the rest."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ids, Mask, Names, take
from sedem_stream.learner.groups import Groups, are_among
from sedem_stream.settings import Settings

# Shares of the capacity.
LATEST, MISTAKES = 1 / 32, 1 / 8
# Evicting costs as much for one sample as for many, so it frees this share at a time.
SLACK = 1 / 32
# A sample's component, random key, two flags and the reference to its id.
BYTES_BESIDE_CODE = 22


@dataclass(frozen=True)
class Memory:
    """Samples are listed oldest first. It never changes, so snapshots share it."""

    codes: Tensor
    components: Ids
    random_keys: Floats
    is_mistake: Mask
    """Whether the model answered the sample wrongly just before it learned it."""
    is_typical: Mask
    """Whether it is in its component's uniform draw, and not kept for another reason alone."""
    ids: Names

    @classmethod
    def of(cls, codes: Tensor, components: Ids, ids: Names) -> Self:
        keys, flags = np.zeros(len(components), np.float32), np.ones(len(components), bool)
        return cls(codes, components, keys, ~flags, flags, ids)

    def __len__(self) -> int:
        return len(self.components)

    @property
    def bytes_per_sample(self) -> int:
        return self.codes.shape[1] * self.codes.element_size() + BYTES_BESIDE_CODE

    def capacity(self, settings: Settings) -> int:
        return min(settings.memory_size, (settings.memory_mib << 20) // self.bytes_per_sample)

    def including(self, new: "Memory", capacity: int) -> "Memory":
        codes, *columns = zip(vars(self).values(), vars(new).values(), strict=True)
        grown = Memory(torch.cat(codes), *map(np.concatenate, columns))
        return grown if len(grown) <= capacity else grown._evicted(capacity)

    def without(self, components: Ids, latest: int | None = None) -> "Memory":
        """Without the samples of `components`, or only their `latest` ones."""
        dropped = np.flatnonzero(np.isin(self.components, components))[-(latest or 0) :]
        return self._only(np.delete(np.arange(len(self)), dropped), self.is_typical)

    def without_ids(self, ids: Names) -> "Memory":
        return self._only(np.flatnonzero(~are_among(self.ids, ids)), self.is_typical)

    def only(self, rows: Ids) -> "Memory":
        return self._only(rows, self.is_typical)

    def _evicted(self, capacity: int) -> "Memory":
        is_special = np.zeros(len(self), bool)
        is_special[::-1][: int(LATEST * capacity)] = True
        is_special[np.flatnonzero(self.is_mistake)[::-1][: int(MISTAKES * capacity)]] = True

        # Each component keeps its highest keys (Vitter, 1985), and the fullest gives way first.
        order = self.random_keys.argsort(stable=True)
        ranks = np.empty(len(self), np.int64)
        ranks[order] = Groups.by(self.components[order]).counts_after()
        others = np.flatnonzero(~is_special)
        room = capacity - int(SLACK * capacity) - int(is_special.sum())
        drawn = others[ranks[others].argsort(stable=True)[:room]]
        is_typical = self.is_typical & (ranks <= ranks[drawn].max(initial=0))
        return self._only(np.union1d(drawn, np.flatnonzero(is_special)), is_typical)

    def _only(self, rows: Ids, is_typical: Mask) -> "Memory":
        _, *columns = vars(replace(self, is_typical=is_typical)).values()
        return Memory(take(self.codes, rows), *(column[rows] for column in columns))
