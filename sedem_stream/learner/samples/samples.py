"""Learned samples, column by column."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Mask, Names, take
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner.groups import NONE, last_places
from sedem_stream.learner.label_sets import LabelSets
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.stream.rows import Rows


@dataclass(frozen=True)
class Samples:
    """Samples, oldest first. They never change, so snapshots share them."""

    features: Tensor
    cells: Floats
    fingerprints: Ids
    serials: Ids
    """Each one's place in the stream. It is how the learner's parts refer to a sample."""
    ids: Names
    labels: Ids
    """Of a sample that has several, its lead label."""
    label_sets: LabelSets
    components: Ids
    """NONE for a sample that the selector has not learned yet."""
    ordinals: Ids
    """How many samples its component had learned before it."""
    is_correction: Mask
    """Whether it came by feedback or by a relabelling."""
    is_approximate: Mask
    """Whether its features were reconstructed from a shorter form, by a migration."""
    ngrams: NDArray[np.object_]
    is_foreign: Mask
    """These two are the columns of a `Wording`."""

    @classmethod
    def of(cls, rows: Rows, queries: Queries, first_serial: int) -> Self:
        """Number samples that have just arrived."""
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

    def __getitem__(self, rows: Ids | slice) -> "Samples":
        features = self.features[rows] if isinstance(rows, slice) else take(self.features, rows)
        return Samples(features, **{name: getattr(self, name)[rows] for name in HOST_COLUMNS})

    @property
    def queries(self) -> Queries:
        wording = Wording(self.ngrams, self.is_foreign)
        return Queries(self.features, self.cells, self.fingerprints, wording)

    @cached_property
    def are_foreign(self) -> Mask:
        return self.queries.wording.are_foreign

    @cached_property
    def sorted_fingerprints(self) -> Ids:
        return np.sort(self.fingerprints)

    @cached_property
    def bytes_per_sample(self) -> int:
        """The mean, since texts differ in length."""
        columns = (getattr(self, name) for name in HOST_COLUMNS)
        on_host = sum(each.itemsize * int(np.prod(each.shape[1:])) for each in columns)
        in_ngrams = sum(map(len, self.ngrams.tolist())) // max(len(self), 1)
        return on_host + in_ngrams + self.features.shape[1] * self.features.element_size()

    def with_components(self, serials: Ids, components: Ids) -> "Samples":
        """Count those of `serials` that are among these in the means of `components` alone."""
        places = last_places(self.serials, serials)
        is_placed = places != NONE
        # No covariance and no direction has been found from them.
        ordinals = np.where(is_placed, np.iinfo(np.int64).max, self.ordinals)
        components = np.where(is_placed, components[places], self.components)
        return replace(self, components=components, ordinals=ordinals)

    def rows_of(self, serials: Ids) -> Ids:
        """Find samples that are known to be among these."""
        return self.serials.searchsorted(serials)


HOST_COLUMNS = [field.name for field in fields(Samples) if field.name != "features"]
