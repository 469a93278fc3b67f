"""Labelled samples on their way to a step."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import Table
from sedem_stream.device import Ints, Mask, SampleIds, take
from sedem_stream.features.stems.scaling import with_missing_columns
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner import label_sets as sets
from sedem_stream.learner.groups import are_among, blank_ids, indices_of
from sedem_stream.learner.label_sets import LabelSets


@dataclass(frozen=True)
class Rows:
    """Labelled samples, as columns. Any column that is left out is filled with blanks."""

    labels: Ints
    """Each sample's label or, if it has several, its lead label."""
    inputs: dict[str, Tensor] = field(default_factory=dict)
    """Each field's input to its stem. They stay on the host, for as long as anything needs them."""
    features: Tensor | None = None
    """It is None until the rows are encoded."""
    ids: SampleIds = field(default_factory=lambda: blank_ids(0))
    table: Table | None = None
    """The cells as they were sent, but for photos and embeddings, while the warm-up lasts."""
    is_correction: Mask = field(default_factory=lambda: np.zeros(0, bool))
    """Whether each label came by feedback or by a relabelling."""
    wording: Wording = field(default_factory=lambda: Wording.blank(0))
    label_sets: LabelSets = field(default_factory=lambda: sets.blank(0))

    def __post_init__(self) -> None:
        if not len(self.ids):
            object.__setattr__(self, "ids", blank_ids(len(self)))
        if not len(self.is_correction):
            object.__setattr__(self, "is_correction", np.zeros(len(self), bool))
        if not self.wording:
            object.__setattr__(self, "wording", Wording.blank(len(self)))
        if not len(self.label_sets):
            object.__setattr__(self, "label_sets", sets.blank(len(self)))
        # A restored model's tensors all arrive on its device.
        for name, values in self.inputs.items():
            if not values.is_cpu:
                self.inputs[name] = values.cpu()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Ints) -> "Rows":
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self

        def select(values: Tensor) -> Tensor:
            return values[rows] if isinstance(rows, slice) else take(values, rows)

        return Rows(
            labels=self.labels[rows],
            inputs={name: select(values) for name, values in self.inputs.items()},
            features=None if self.features is None else select(self.features),
            ids=self.ids[rows],
            table=self.table and self.table.take(np.arange(len(self))[rows].tolist()),
            is_correction=self.is_correction[rows],
            wording=self.wording[rows],
            label_sets=self.label_sets[rows],
        )

    @property
    def encoded(self) -> Tensor:
        """Return the features of rows that are known to have them."""
        assert self.features is not None
        return self.features

    @classmethod
    def joined(cls, parts: list["Rows"]) -> "Rows":
        """Join rows into a copy, so that a few rows do not keep a large batch alive."""
        last = parts[-1]
        tables = [part.table for part in parts if part.table]
        return Rows(
            labels=np.concatenate([part.labels for part in parts]),
            inputs={name: torch.cat([part.inputs[name] for part in parts]) for name in last.inputs},
            features=None if last.features is None else torch.cat([part.encoded for part in parts]),
            ids=np.concatenate([part.ids for part in parts]),
            table=Table.joined(tables) if len(tables) == len(parts) else None,
            is_correction=np.concatenate([part.is_correction for part in parts]),
            wording=Wording.joined([part.wording for part in parts]),
            label_sets=np.concatenate([part.label_sets for part in parts]),
        )

    def after(self, earlier: "Rows | None") -> "Rows":
        """Append these rows to any earlier ones."""
        return Rows.joined([earlier, self] if earlier else [self])

    def relabelled(self, label: int, into: int | None) -> "Rows":
        """Give the samples of `label` another label, or with None drop them."""
        if into is None:
            return self[np.flatnonzero(self.labels != label)]
        return replace(self, labels=np.where(self.labels == label, into, self.labels))

    def with_sets_relabelled(self, label: int, into: int | None) -> "Rows":
        """Put `into` in the place of `label` in every set, or with None leave it out."""
        return replace(self, label_sets=sets.relabelled(self.label_sets, label, into))

    def with_leads_of(self, others: "Rows") -> "Rows":
        """Give each sample the lead label that it has among `others`, if its id is there."""
        is_there = are_among(self.ids, others.ids)
        labels = self.labels.copy()
        labels[is_there] = others.labels[indices_of(self.ids[is_there], others.ids)]
        return replace(self, labels=labels)

    def amended(self, ids: SampleIds, into: "Rows | None") -> "Rows":
        """Give the samples of `ids` the labels of the rows `into`, or with None drop them."""
        is_amended = are_among(self.ids, ids)
        if into is None:
            return self[np.flatnonzero(~is_amended)]
        indices = indices_of(self.ids[is_amended], ids)
        labels = self.labels.copy()
        labels[is_amended] = into.labels[indices]
        label_sets = self.label_sets.copy()
        label_sets[is_amended] = into.label_sets[indices]
        is_correction = self.is_correction | is_amended
        return replace(self, labels=labels, label_sets=label_sets, is_correction=is_correction)

    def widened(self, name: str, columns: int) -> Self:
        """Pad the table field `name` with missing cells, to this many columns."""
        cells = with_missing_columns(self.inputs[name], columns)
        return replace(self, inputs=self.inputs | {name: cells})
