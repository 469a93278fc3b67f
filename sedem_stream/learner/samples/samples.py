"""Learned samples, column by column."""

import math
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, Mask, SampleIds, take
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner.groups import NONE, last_indices
from sedem_stream.learner.label_sets import LabelSets
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.stream.rows import Rows


@dataclass(frozen=True)
class Samples:
    """Samples, oldest first. They never change, so snapshots share them.

    Each attribute has one row for each sample. `features` is on the device, and the rest are on
    the host.

    Attributes:
        features: As in `Queries`.
        cells: As in `Queries`.
        fingerprints: As in `Queries`.
        serials: The sample's position in the stream, by which the learner's parts refer to it.
        ids: The id that the caller gave it.
        labels: Its label's id or, if it has several labels, its lead label's.
        label_sets: All of its labels, in a multi-label model.
        components: The component that learned it, or NONE while it is held back.
        ordinals: How many samples that component had learned before it.
        is_correction: Whether its label came by feedback or by a relabelling.
        is_approximate: Whether a migration reconstructed its features from a compressed form.
        ngrams: As in `Wording`.
        is_foreign: As in `Wording`.
    """

    features: Tensor
    cells: Floats
    fingerprints: Ints
    serials: Ints
    ids: SampleIds
    labels: Ints
    label_sets: LabelSets
    components: Ints
    ordinals: Ints
    is_correction: Mask
    is_approximate: Mask
    ngrams: NDArray[np.object_]
    is_foreign: Mask

    @classmethod
    def of(cls, rows: Rows, queries: Queries, first_serial: int) -> Self:
        """Give serials to samples that have just arrived, and that no component has learned."""
        count = len(rows)
        return cls(
            features=queries.features,
            cells=queries.cells,
            fingerprints=queries.fingerprints,
            serials=np.arange(first_serial, first_serial + count),
            ids=rows.ids,
            labels=rows.labels,
            label_sets=rows.label_sets,
            components=np.full(count, NONE),
            ordinals=np.zeros(count, np.int64),
            is_correction=rows.is_correction,
            is_approximate=np.zeros(count, bool),
            ngrams=queries.wording.ngrams,
            is_foreign=queries.wording.is_foreign,
        )

    @classmethod
    def joined(cls, parts: list["Samples"]) -> Self:
        features = torch.cat([part.features for part in parts])
        columns = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in HOST_COLUMNS
        }
        return cls(features, **columns)

    def __len__(self) -> int:
        return len(self.serials)

    def __getitem__(self, rows: Ints | slice) -> "Samples":
        features = self.features[rows] if isinstance(rows, slice) else take(self.features, rows)
        return Samples(features, **{name: getattr(self, name)[rows] for name in HOST_COLUMNS})

    @property
    def queries(self) -> Queries:
        wording = Wording(self.ngrams, self.is_foreign)
        return Queries(self.features, self.cells, self.fingerprints, wording)

    @cached_property
    def are_foreign(self) -> Mask:
        """For each sample that has a text, whether the encoder cannot read its language."""
        return self.queries.wording.are_foreign

    @cached_property
    def sorted_fingerprints(self) -> Ints:
        return np.sort(self.fingerprints)

    @cached_property
    def bytes_per_sample(self) -> int:
        """The mean size of a sample. Only the n-grams of texts differ in size."""
        columns = [getattr(self, name) for name in HOST_COLUMNS]
        host_bytes = sum(column.itemsize * math.prod(column.shape[1:]) for column in columns)
        ngram_bytes = sum(map(len, self.ngrams.tolist())) // max(len(self), 1)
        feature_bytes = self.features.shape[1] * self.features.element_size()
        return host_bytes + ngram_bytes + feature_bytes

    def with_components(self, serials: Ints, components: Ints) -> "Samples":
        """Give provisional components to those of `serials` that are among these samples."""
        indices = last_indices(self.serials, serials)
        is_provisional = indices != NONE
        # Such a sample is in its component's mean alone. The highest ordinal tells leave-one-out
        # that it is in neither the covariance nor the loadings.
        ordinals = np.where(is_provisional, np.iinfo(np.int64).max, self.ordinals)
        components = np.where(is_provisional, components[indices], self.components)
        return replace(self, components=components, ordinals=ordinals)

    def rows_of(self, serials: Ints) -> Ints:
        """Find the rows of samples that are known to be among these."""
        return self.serials.searchsorted(serials)


HOST_COLUMNS = [field.name for field in fields(Samples) if field.name != "features"]
