"""What every selector offers: a `Selector` that learns, and an immutable `Scorer` that answers."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Protocol

import torch
from torch import Tensor

from sedem_stream.device import Floats, Ints
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations

if TYPE_CHECKING:
    from sedem_stream.learner.selectors.linear_scorer import LinearScorer


@dataclass(frozen=True)
class Scores:
    """How well each component explains each of some samples.

    Attributes:
        elbos: `[samples, components]`. The ELBOs, without the constant that all components share.
            A vacant component has minus infinity.
        whitened: `[samples, width]`. The samples in the selector's own coordinates, which are
            kept so that learning the same samples need not compute them again.
    """

    elbos: Floats
    whitened: Tensor

    def first(self, rows: int) -> "Scores":
        """Return the scores of the first `rows` samples."""
        return Scores(self.elbos[:rows], self.whitened[:rows])


class Membership(NamedTuple):
    """Where a selector has learned some samples, which it must know to leave each of them out.

    Attributes:
        components: `[samples]`. The component that learned each sample, or NONE if none did.
        ordinals: `[samples]`. How many samples that component had learned before this one.
        copies: `[samples]`. How many times the sample was learned.
    """

    components: Ints
    ordinals: Ints
    copies: Ints


class Scorer(Protocol):
    """A selector at one moment. It never changes, so any thread may use it."""

    @property
    def gaussians(self) -> "LinearScorer | None":
        """The components as Gaussians, or None if the selector has no closed form.

        Leave-one-out predictions, drift detection and counting a sample before its step all
        need the closed form.
        """

    def score(self, samples: Activations, table: ComponentTable) -> Scores:
        """Compute each sample's ELBO under each component."""

    def novelty(self, label_elbos: Floats) -> Floats:
        """Turn `[samples, labels]` ELBOs into an out-of-distribution score from 0 to 1."""


class Selector(Protocol):
    """A selector as it learns. Only the learner's one writer uses it."""

    @property
    def scorer(self) -> Scorer:
        """What it has learned so far."""

    def observe(self, features: Tensor, whitened: Tensor, components: Ints) -> None:
        """Learn samples as they arrive. `whitened` comes from the current scorer's `Scores`."""

    def rehearse(self, expert: int, minibatches: list[Tensor], generator: torch.Generator) -> None:
        """Learn the features that an expert has just extracted from minibatches of its buffer."""

    def unlearn(self, features: Tensor, components: Ints) -> None:
        """Take learned samples out again, as far as that can be done without retraining."""

    def retain(self, table: ComponentTable) -> None:
        """Drop whatever belongs to the components and experts that `table` no longer has."""
