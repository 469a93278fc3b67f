"""Selectors: the VAEs whose ELBOs say which expert a sample belongs to."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from sedem_stream.learner.expert import ALL, Activations, RowIndex
from sedem_stream.learner.roster import Roster


@dataclass(frozen=True)
class Scores:
    elbos: Tensor
    """`[rows, components]`, without the constant term; minus infinity for a vacant component."""
    recency: Tensor
    """What each ELBO would gain if its component remembered only its recent samples."""
    whitened: Tensor
    """The samples in the selector's own coordinates."""

    def __getitem__(self, rows: RowIndex) -> "Scores":
        if rows is ALL:
            return self
        return Scores(self.elbos[rows], self.recency[rows], self.whitened[rows])

    def relative(self, elbos: Tensor) -> Tensor:
        """Minus the log of each of `elbos` over its row's best.

        A sample far from everything has wide gaps between its ELBOs, yet deserves no confidence.
        """
        best = self.elbos.amax(1, keepdim=True)
        return -((best - elbos) / (-best).clamp(min=1)).clamp(min=-0.9).log1p()


class Scorer(Protocol):
    """A selector at one moment. It never changes, so any thread may use it."""

    def score(self, samples: Activations, roster: Roster) -> Scores: ...

    def novelty(self, label_elbos: Tensor) -> Tensor:
        """From 0 to 1 for each row; higher is stranger."""

    def including(self, whitened: Tensor, components: Tensor) -> "Scorer":
        """A scorer that has also seen these samples, as far as that can be done at once."""


class Selector(Protocol):
    """A selector as it learns: from every sample once, or by gradient from the buffer."""

    @property
    def scorer(self) -> Scorer: ...

    def observe(self, features: Tensor, whitened: Tensor, components: Tensor) -> None:
        """Learn from samples as they arrive."""

    def train(self, expert_id: int, extracted: Tensor, generator: torch.Generator) -> None:
        """Learn from what the newest expert extracts from a minibatch of its buffer."""

    def retain(self, roster: Roster) -> None:
        """Drop whatever belongs to components and experts that `roster` no longer has."""
