"""For rows with several fields: a selector of the whole row, and one of each field alone.

The first routes, and watches for drift. The others let an answer weigh each field by what it has
been worth, and leave out those that a row lacks.
"""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from sedem_stream.device import Ids
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.networks import Network
from sedem_stream.learner.selectors.covariance import whiten
from sedem_stream.learner.selectors.decoders import Decoders
from sedem_stream.learner.selectors.linear import LinearSelector
from sedem_stream.settings import Settings


@dataclass
class FieldwiseSelector:
    whole: LinearSelector
    fields: list[LinearSelector]
    """Each learns from the samples that have its field."""
    scorer: Decoders = field(init=False)

    def __post_init__(self) -> None:
        self._gather()

    @classmethod
    def of(cls, widths: list[int], network: Network, settings: Settings, on: torch.device) -> Self:
        whole, *fields = (
            LinearSelector.blank(width, network, settings, on) for width in (sum(widths), *widths)
        )
        return cls(whole, fields)

    def observe(self, features: Tensor, whitened: Tensor, components: Ids) -> None:
        self.whole.observe(features, whitened, components)
        for selector, (rows, own) in zip(self.fields, self.scorer.by_field(features), strict=True):
            if len(rows):
                decoders = selector.scorer
                selector.observe(own, whiten(decoders.read(own), decoders.factor), components[rows])
        self._gather()

    def rehearse(self, expert: int, minibatches: list[Tensor], generator: torch.Generator) -> None:
        """Its optimum has a closed form, and needs no replay."""

    def unlearn(self, features: Tensor, components: Ids) -> None:
        self.whole.unlearn(features, components)
        for selector, (rows, own) in zip(self.fields, self.scorer.by_field(features), strict=True):
            if len(rows):
                selector.unlearn(own, components[rows])
        self._gather()

    def retain(self, table: ComponentTable) -> None:
        for selector in (self.whole, *self.fields):
            selector.retain(table)
        self._gather()

    def _gather(self) -> None:
        self.scorer = replace(self.whole.scorer, fields=tuple(each.scorer for each in self.fields))
