"""Selectors: the VAEs whose ELBOs say which expert a sample belongs to."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import torch
from torch import Tensor

from sedem_stream.device import Floats, Ids
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations

if TYPE_CHECKING:
    from sedem_stream.learner.selectors.decoders import Decoders


@dataclass(frozen=True)
class Scores:
    elbos: Floats
    """`[rows, components]`, without the constant term; minus infinity for a vacant component."""
    whitened: Tensor
    """The samples in the selector's own coordinates."""

    def first(self, rows: int) -> "Scores":
        return Scores(self.elbos[:rows], self.whitened[:rows])


class Learned(NamedTuple):
    """How a selector has learned some samples, so that it can leave each of them out."""

    components: Ids
    """NONE for a sample that it has not learned."""
    ordinals: Ids
    """How many samples its component had learned before it."""
    copies: Ids
    """How many times it was learned."""


class Scorer(Protocol):
    """A selector at one moment. It never changes, so any thread may use it."""

    @property
    def gaussians(self) -> "Decoders | None":
        """The components as Gaussians, if it has a closed form.

        Only then can a sample count before its step, or drift be judged by the components' means.
        """

    def score(self, samples: Activations, table: ComponentTable) -> Scores: ...

    def novelty(self, label_elbos: Floats) -> Floats:
        """From 0 to 1 for each row; higher is stranger."""


class Selector(Protocol):
    """A selector as it learns."""

    @property
    def scorer(self) -> Scorer: ...

    def observe(self, features: Tensor, whitened: Tensor, components: Ids) -> None:
        """Learn from samples as they arrive."""

    def rehearse(self, expert: int, minibatches: list[Tensor], generator: torch.Generator) -> None:
        """Learn from what the newest expert has just extracted from minibatches of its buffer."""

    def unlearn(self, features: Tensor, components: Ids) -> None:
        """Take learned samples out again, as far as that can be done at once."""

    def retain(self, table: ComponentTable) -> None:
        """Drop whatever belongs to components and experts that `table` no longer has."""
