"""Labelled samples on their way to a step."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.learner.device import Ids, take
from sedem_stream.learner.stems.scaling import with_missing_columns


@dataclass(frozen=True)
class Rows:
    labels: Ids
    inputs: dict[str, Tensor] = field(default_factory=dict)
    """By field, for as long as something needs them."""
    features: Tensor | None = None
    """Once they are encoded."""

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: slice) -> "Rows":
        return self._mapped(self.labels[rows], lambda values: values[rows])

    @property
    def encoded(self) -> Tensor:
        assert self.features is not None
        return self.features

    @classmethod
    def joined(cls, parts: list["Rows"]) -> "Rows":
        """A copy, so that a few rows do not keep a large batch alive."""
        last = parts[-1]
        return Rows(
            np.concatenate([part.labels for part in parts]),
            {name: torch.cat([part.inputs[name] for part in parts]) for name in last.inputs},
            None if last.features is None else torch.cat([part.encoded for part in parts]),
        )

    def after(self, earlier: "Rows | None") -> "Rows":
        return Rows.joined([earlier, self] if earlier else [self])

    def relabelled(self, label: int, into: int | None) -> "Rows":
        """With the samples of `label` given another, or with None dropped."""
        if into is None:
            kept = np.flatnonzero(self.labels != label)
            return self._mapped(self.labels[kept], lambda values: take(values, kept))
        return replace(self, labels=np.where(self.labels == label, into, self.labels))

    def widened(self, name: str, columns: int) -> Self:
        cells = with_missing_columns(self.inputs[name], columns)
        return replace(self, inputs=self.inputs | {name: cells})

    def _mapped(self, labels: Ids, select: Callable[[Tensor], Tensor]) -> "Rows":
        inputs = {name: select(values) for name, values in self.inputs.items()}
        return Rows(labels, inputs, None if self.features is None else select(self.features))
