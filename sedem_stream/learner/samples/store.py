"""Where learned samples are kept. Every other part of the learner holds only their serials."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ids, Mask, take, to_device
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner.label_sets import LabelSets
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import HOST_COLUMNS, Samples
from sedem_stream.learner.stream.rows import Rows

# Dropping samples copies the rest, so the store first grows by this share, or by this many.
SLACK = 1 / 4
LEAST_GROWTH = 256


@dataclass
class SampleStore:
    """Its features and cells lie at the start of larger arrays, so an append copies neither."""

    samples: Samples
    next_serial: int = 0
    full_at: int = LEAST_GROWTH
    """The size at which samples that nothing selects should be dropped."""

    def __post_init__(self) -> None:
        self._adopt(self.samples)

    @classmethod
    def blank(cls, encoder: Encoder) -> Self:
        features = torch.zeros(0, sum(encoder.widths), device=encoder.device)
        columns = len(encoder.scalers[encoder.table].columns) if encoder.table else 0
        nothing = np.zeros(0, np.int64)
        queries = Queries(features, np.zeros((0, columns, 2)), nothing, Wording.blank(0))
        return cls(Samples.of(Rows(nothing), queries, 0))

    def __len__(self) -> int:
        return len(self.samples)

    def add(self, rows: Rows, queries: Queries) -> Ids:
        """Keep samples that have just arrived, and return their serials."""
        new = Samples.of(rows, queries, self.next_serial)
        start = len(self)
        end = start + len(new)
        if end > len(self._features):
            self._reallocate(np.arange(start), end)
        # Snapshots see only the rows before `start`.
        self._features[start:end] = new.features
        self._cells[start:end] = new.cells
        columns = {
            name: np.concatenate([getattr(self.samples, name), getattr(new, name)])
            for name in HOST_COLUMNS
            if name != "cells"
        }
        self.samples = Samples(self._features[:end], self._cells[:end], **columns)
        self.next_serial += len(new)
        return new.serials

    def features_of(self, serials: Ids) -> Tensor:
        return take(self.samples.features, self.samples.rows_of(serials))

    def components_of(self, serials: Ids) -> Ids:
        return self.samples.components[self.samples.rows_of(serials)]

    def update(self, serials: Ids, **columns: Ids | Mask | LabelSets | int) -> None:
        """Give these samples new values, such as of `labels`."""
        rows = self.samples.rows_of(serials)
        changed = {name: getattr(self.samples, name).copy() for name in columns}
        for name, values in columns.items():
            changed[name][rows] = values
        self.samples = replace(self.samples, **changed)

    def keep(self, is_kept: Mask) -> None:
        """Drop the other samples."""
        rows = np.flatnonzero(is_kept)
        self.full_at = len(rows) + max(int(SLACK * len(rows)), LEAST_GROWTH)
        if len(rows) < len(self):
            self._reallocate(rows, len(rows))

    def widen(self, columns: int) -> None:
        """Give every sample empty cells in the columns that a table has gained."""
        cells = self.samples.cells
        padding = ((0, 0), (0, columns - cells.shape[1]), (0, 0))
        self._adopt(replace(self.samples, cells=np.pad(cells, padding, constant_values=np.nan)))

    def _adopt(self, samples: Samples) -> None:
        """Take `samples` with no room to spare, so that the next append makes new arrays."""
        self.samples = samples
        self._features: Tensor = samples.features
        self._cells: Floats = samples.cells

    def _reallocate(self, rows: Ids, needed: int) -> None:
        """Move the samples at `rows` to new arrays, with room for `needed` samples and more."""
        old = self.samples
        # A small store only doubles, since a daemon may hold hundreds that stay small.
        capacity = min(2 * needed, max(needed, self.full_at) + LEAST_GROWTH)
        self._features = old.features.new_empty(capacity, old.features.shape[1])
        self._cells = np.empty((capacity, *old.cells.shape[1:]))
        features = self._features[: len(rows)]
        torch.index_select(old.features, 0, to_device(rows, features.device), out=features)
        self._cells[: len(rows)] = old.cells[rows]
        columns = {name: getattr(old, name)[rows] for name in HOST_COLUMNS if name != "cells"}
        self.samples = Samples(features, self._cells[: len(rows)], **columns)
