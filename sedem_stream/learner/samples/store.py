"""Where learned samples are kept. Every other part of the learner holds only their serials."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ints, Mask, take, to_device
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner.label_sets import LabelSets
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import HOST_COLUMNS, Samples
from sedem_stream.learner.stream.rows import Rows

# Dropping samples copies the rest. So the store first grows by this share of its size, and by at
# least this many samples. Both are judgements between the cost of copying and the memory used.
GROWTH_SHARE = 1 / 4
MIN_GROWTH_SAMPLES = 256
# These columns are small enough to be copied whole at every append.
_SMALL_COLUMNS = [name for name in HOST_COLUMNS if name != "cells"]


@dataclass
class SampleStore:
    """The one copy of every sample that the buffer, the memory or a drift warning needs.

    The features and the cells are views of the first rows of larger arrays. An append writes
    beyond those rows, so it copies neither, and leaves what snapshots see unchanged.

    Attributes:
        samples: The samples that it holds now.
        next_serial: The serial of the next sample to arrive.
        full_at: The size at which the samples that nothing needs should be dropped.
    """

    samples: Samples
    next_serial: int = 0
    full_at: int = MIN_GROWTH_SAMPLES

    def __post_init__(self) -> None:
        self._adopt(self.samples)

    @classmethod
    def blank(cls, encoder: Encoder) -> Self:
        features = torch.zeros(0, sum(encoder.widths), device=encoder.device)
        columns = len(encoder.scalers[encoder.table].columns) if encoder.table else 0
        cells = np.zeros((0, columns, 2))
        empty = np.zeros(0, np.int64)
        queries = Queries(features, cells, fingerprints=empty, wording=Wording.blank(0))
        return cls(Samples.of(Rows(labels=empty), queries, first_serial=0))

    def __len__(self) -> int:
        return len(self.samples)

    def add(self, rows: Rows, queries: Queries) -> Ints:
        """Keep samples that have just arrived, and return their serials."""
        new = Samples.of(rows, queries, self.next_serial)
        start = len(self)
        end = start + len(new)
        if end > len(self._features):
            self._reallocate(np.arange(start), end)
        self._features[start:end] = new.features
        self._cells[start:end] = new.cells
        columns = {
            name: np.concatenate([getattr(self.samples, name), getattr(new, name)])
            for name in _SMALL_COLUMNS
        }
        self.samples = Samples(self._features[:end], self._cells[:end], **columns)
        self.next_serial += len(new)
        return new.serials

    def features_of(self, serials: Ints) -> Tensor:
        return take(self.samples.features, self.samples.rows_of(serials))

    def components_of(self, serials: Ints) -> Ints:
        return self.samples.components[self.samples.rows_of(serials)]

    def update(self, serials: Ints, **columns: Ints | Mask | LabelSets | int) -> None:
        """Set some columns of `Samples`, such as `labels`, for the samples `serials`."""
        rows = self.samples.rows_of(serials)
        changed = {name: getattr(self.samples, name).copy() for name in columns}
        for name, values in columns.items():
            changed[name][rows] = values
        self.samples = replace(self.samples, **changed)

    def keep(self, is_kept: Mask) -> None:
        """Drop the samples for which `is_kept` is false, and set the next `full_at`."""
        rows = np.flatnonzero(is_kept)
        self.full_at = len(rows) + max(int(GROWTH_SHARE * len(rows)), MIN_GROWTH_SAMPLES)
        if len(rows) < len(self):
            self._reallocate(rows, len(rows))

    def widen(self, columns: int) -> None:
        """Give every sample empty cells in the columns that a table has gained."""
        added = columns - self.samples.cells.shape[1]
        cells = np.pad(self.samples.cells, ((0, 0), (0, added), (0, 0)), constant_values=np.nan)
        self._adopt(replace(self.samples, cells=cells))

    def _adopt(self, samples: Samples) -> None:
        """Take `samples` with no room to spare, so that the next append makes new arrays."""
        self.samples = samples
        self._features: Tensor = samples.features
        self._cells: Floats = samples.cells

    def _reallocate(self, rows: Ints, needed: int) -> None:
        """Move the samples at `rows` to new arrays, with room for `needed` samples and more."""
        old = self.samples
        # A small store only doubles, since a daemon may hold hundreds that stay small.
        capacity = min(2 * needed, max(needed, self.full_at) + MIN_GROWTH_SAMPLES)
        self._features = old.features.new_empty(capacity, old.features.shape[1])
        self._cells = np.empty((capacity, *old.cells.shape[1:]))
        features = self._features[: len(rows)]
        torch.index_select(old.features, 0, to_device(rows, features.device), out=features)
        self._cells[: len(rows)] = old.cells[rows]
        columns = {name: getattr(old, name)[rows] for name in _SMALL_COLUMNS}
        self.samples = Samples(features, self._cells[: len(rows)], **columns)
