"""Labelled samples on their way to a step."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_client.batch import Table
from sedem_stream.device import Ids, Mask, Names, take
from sedem_stream.features.stems.scaling import with_missing_columns
from sedem_stream.features.stems.wording import Wording
from sedem_stream.learner import label_sets as sets
from sedem_stream.learner.groups import are_among, places_of, unnamed
from sedem_stream.learner.label_sets import LabelSets


@dataclass(frozen=True)
class Rows:
    labels: Ids
    """Of a sample that has several, its lead label."""
    inputs: dict[str, Tensor] = field(default_factory=dict)
    """By field and on the host, for as long as something needs them."""
    features: Tensor | None = None
    """Once they are encoded."""
    ids: Names = field(default_factory=lambda: unnamed(0))
    table: Table | None = None
    """As sent, but for photos and embeddings, while its columns may yet be read otherwise."""
    is_correction: Mask = field(default_factory=lambda: np.zeros(0, bool))
    """Whether each label came by feedback or by a relabelling."""
    wording: Wording = field(default_factory=lambda: Wording.blank(0))
    label_sets: LabelSets = field(default_factory=lambda: sets.blank(0))

    def __post_init__(self) -> None:
        if not len(self.ids):
            object.__setattr__(self, "ids", unnamed(len(self)))
        if not len(self.is_correction):
            object.__setattr__(self, "is_correction", np.zeros(len(self), bool))
        if not self.wording:
            object.__setattr__(self, "wording", Wording.blank(len(self)))
        if not len(self.label_sets):
            object.__setattr__(self, "label_sets", sets.blank(len(self)))
        # A restored model's tensors all arrive on its device.
        self.inputs.update(
            {name: each.cpu() for name, each in self.inputs.items() if not each.is_cpu}
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice | Ids) -> "Rows":
        if isinstance(rows, slice) and rows.indices(len(self)) == (0, len(self), 1):
            return self

        def select(values: Tensor) -> Tensor:
            return values[rows] if isinstance(rows, slice) else take(values, rows)

        inputs = {name: select(values) for name, values in self.inputs.items()}
        features = None if self.features is None else select(self.features)
        table = self.table and self.table.take(np.arange(len(self))[rows].tolist())
        ids, is_correction = self.ids[rows], self.is_correction[rows]
        labels, label_sets, wording = self.labels[rows], self.label_sets[rows], self.wording[rows]
        return Rows(labels, inputs, features, ids, table, is_correction, wording, label_sets)

    @property
    def encoded(self) -> Tensor:
        assert self.features is not None
        return self.features

    @classmethod
    def joined(cls, parts: list["Rows"]) -> "Rows":
        """A copy, so that a few rows do not keep a large batch alive."""
        last, tables = parts[-1], [part.table for part in parts if part.table]
        return Rows(
            np.concatenate([part.labels for part in parts]),
            {name: torch.cat([part.inputs[name] for part in parts]) for name in last.inputs},
            None if last.features is None else torch.cat([part.encoded for part in parts]),
            np.concatenate([part.ids for part in parts]),
            Table.joined(tables) if len(tables) == len(parts) else None,
            np.concatenate([part.is_correction for part in parts]),
            Wording.joined([part.wording for part in parts]),
            np.concatenate([part.label_sets for part in parts]),
        )

    def after(self, earlier: "Rows | None") -> "Rows":
        return Rows.joined([earlier, self] if earlier else [self])

    def relabelled(self, label: int, into: int | None) -> "Rows":
        """With the samples of `label` given another, or with None dropped."""
        if into is None:
            return self[np.flatnonzero(self.labels != label)]
        return replace(self, labels=np.where(self.labels == label, into, self.labels))

    def with_sets_relabelled(self, label: int, into: int | None) -> "Rows":
        return replace(self, label_sets=sets.relabelled(self.label_sets, label, into))

    def amended(self, ids: Names, into: "Rows | None") -> "Rows":
        """Give the samples of `ids` the labels of the rows `into`, or with None drop them."""
        is_amended = are_among(self.ids, ids)
        if into is None:
            return self[np.flatnonzero(~is_amended)]
        places = places_of(self.ids[is_amended], ids)
        labels, label_sets = self.labels.copy(), self.label_sets.copy()
        labels[is_amended], label_sets[is_amended] = into.labels[places], into.label_sets[places]
        is_correction = self.is_correction | is_amended
        return replace(self, labels=labels, label_sets=label_sets, is_correction=is_correction)

    def widened(self, name: str, columns: int) -> Self:
        cells = with_missing_columns(self.inputs[name], columns)
        return replace(self, inputs=self.inputs | {name: cells})
