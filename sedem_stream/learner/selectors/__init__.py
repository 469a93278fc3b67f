"""Selectors: the VAEs whose ELBOs say which expert a sample belongs to."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from sedem_stream.learner.device import Floats, Ids
from sedem_stream.learner.expert import Activations
from sedem_stream.learner.roster import Roster

# Bounds on a distance over the best one's. They keep its log finite, even for a vacant component.
NEAREST, FURTHEST = 0.1, 1e30


@dataclass(frozen=True)
class Scores:
    elbos: Floats
    """`[rows, components]`, without the constant term; minus infinity for a vacant component."""
    recency: Floats
    """What each ELBO would gain if its component remembered only its recent samples."""
    whitened: Tensor
    """The samples in the selector's own coordinates."""

    def first(self, rows: int) -> "Scores":
        return Scores(self.elbos[:rows], self.recency[:rows], self.whitened[:rows])

    def relative(self) -> tuple[Floats, Floats]:
        """Minus the log of each ELBO over its row's best, and what `recency` adds to that.

        A sample far from everything has wide gaps between its ELBOs, yet deserves no confidence.
        """
        best = self.elbos.max(1, keepdims=True)
        magnitudes = np.maximum(-best, 1)
        ratios = np.minimum((best - self.elbos) / magnitudes + 1, FURTHEST)
        recent_ratios = np.maximum(ratios - self.recency / magnitudes, NEAREST)
        return -np.log(ratios), np.log(ratios / recent_ratios)


class Scorer(Protocol):
    """A selector at one moment. It never changes, so any thread may use it."""

    def score(self, samples: Activations, roster: Roster) -> Scores: ...

    def novelty(self, label_elbos: Floats) -> Floats:
        """From 0 to 1 for each row; higher is stranger."""

    def anticipating(self, features: Tensor, components: Ids) -> "Scorer":
        """A scorer that has also seen these samples, as far as that can be done at once."""


class Selector(Protocol):
    """A selector as it learns: from every sample once, or by gradient from the buffer."""

    @property
    def scorer(self) -> Scorer: ...

    def observe(self, features: Tensor, whitened: Tensor, components: Ids) -> None:
        """Learn from samples as they arrive."""

    def train(self, expert_id: int, extracted: Tensor, generator: torch.Generator) -> None:
        """Learn from what the newest expert extracts from a minibatch of its buffer."""

    def retain(self, roster: Roster) -> None:
        """Drop whatever belongs to components and experts that `roster` no longer has."""
