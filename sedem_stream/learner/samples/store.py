"""Where learned samples are kept. Every other part of the learner holds only their serials."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Floats, Ids, Mask, take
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
            # A young store only doubles, since a daemon may hold hundreds that stay small.
            self._reserve(min(2 * end, max(end, self.full_at) + LEAST_GROWTH))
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
        if not is_kept.all():
            self._adopt(self.samples[np.flatnonzero(is_kept)])
        self.full_at = len(self) + max(int(SLACK * len(self)), LEAST_GROWTH)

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

    def _reserve(self, rows: int) -> None:
        features, cells = self.samples.features, self.samples.cells
        self._features = features.new_empty(rows, features.shape[1])
        self._features[: len(features)] = features
        self._cells = np.empty((rows, *cells.shape[1:]))
        self._cells[: len(cells)] = cells
