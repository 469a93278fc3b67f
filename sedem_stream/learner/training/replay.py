"""Training a table's network on the memory, so that it tells all labels apart, old and new."""

import math
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Ids, to_device, to_host
from sedem_stream.learner.experts.column_network import ColumnNetwork
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.experts.layers import Weights, copied
from sedem_stream.learner.memory.samples import Memory
from sedem_stream.learner.training.kept_cells import KeptCells, Minibatch
from sedem_stream.learner.training.optimizer import Adam

LEARNING_RATE, WEIGHT_DECAY = 0.01, 0.05
MINIBATCH, NEWCOMERS_PER_UPDATE = 256, 16
# A component's growth is its newcomers over its samples, with this many added to those.
GROWTH_OFFSET = 64
# A young label has only its first samples in which to be learned, so growth earns updates too.
UPDATES_PER_GROWTH = 32
# The first so many updates come twice as fast, or a small table would end before it was learned.
EARLY_UPDATES = 256
# The group lasso's weight, over the root of the number of samples.
PENALTY = 0.25
# A component with n samples is drawn as if it had n to this power, so that rare ones are learned.
DRAW_POWER = 0.75
# A rare category, such as an id, lets the network learn its rows by heart. So one with fewer rows
# than the first of these is never shown, and one with fewer than the second only at times.
FEWEST_REPEATS, ENOUGH_REPEATS = 6, 96
# What answers is a moving average of the weights, which moves this share of the way at each update.
AVERAGING = 0.03
# Or, over a step, this many times the fastest growth. Otherwise it would not know a new label yet.
AVERAGING_PER_GROWTH = 4


@dataclass
class Replay:
    """Lives on when its expert is frozen, since the next one starts from the same weights."""

    student: Expert
    """The newest expert, with the weights that gradients move."""
    optimizer: Adam
    updates: int = 0

    @classmethod
    def of(cls, expert: Expert) -> Self:
        return cls(expert, Adam(LEARNING_RATE, weight_decay=WEIGHT_DECAY))

    def train(
        self,
        expert: Expert,
        memory: Memory,
        cells: KeptCells,
        newcomers: int,
        generator: torch.Generator,
    ) -> tuple[Expert, Tensor]:
        """`expert` after updates on the memory, whose last rows are `newcomers`; and the loss."""
        for component in expert.slots[len(self.student.slots) :].tolist():
            self.student = self.student.with_slot(component)
        slots = np.zeros(expert.slots.max() + 1, np.int64)
        slots[expert.slots] = np.arange(len(expert.slots))
        targets, typical = slots[memory.components], np.flatnonzero(memory.is_typical)
        typical = typical if len(typical) else np.arange(len(memory))
        counts = np.bincount(targets[typical], minlength=len(expert.slots))
        chances = (counts[targets[typical]] ** (DRAW_POWER - 1)).cumsum()
        drawn_shares = counts**DRAW_POWER / chances[-1]

        newcomers = min(newcomers, len(memory))
        arrived = np.bincount(targets[-newcomers:], minlength=len(counts))
        growth = float((arrived / (counts + GROWTH_OFFSET)).max())
        turns = math.ceil(max(newcomers / NEWCOMERS_PER_UPDATE, UPDATES_PER_GROWTH * growth))
        turns *= 2 if self.updates < EARLY_UPDATES else 1
        averaging = max(AVERAGING, AVERAGING_PER_GROWTH * growth / turns)
        # With no category to learn from, their vectors would be most of the weights, and all idle.
        names = [n for n in expert.weights if n != "categories" or cells.buckets is not None]
        weights, average = (
            copied({name: each.weights[name] for name in names}) for each in (self.student, expert)
        )
        for latest in np.array_split(np.arange(len(memory))[-newcomers:], turns):
            draws = to_host(torch.rand(MINIBATCH - len(latest), generator=generator))
            rows = np.append(latest, typical[chances[:-1].searchsorted(draws * chances[-1])])
            shares = len(draws) * drawn_shares + np.bincount(targets[latest], None, len(counts))
            least = FEWEST_REPEATS * (ENOUGH_REPEATS / FEWEST_REPEATS) ** float(draws[0])
            minibatch = cells.minibatch(rows, least)
            loss = self._update(weights, minibatch, targets[rows], shares, len(typical))
            self.updates += 1
            for name, weight in weights.items():
                average[name].lerp_(weight, max(averaging, 4 / (self.updates + 3)))
        self.student = replace(self.student, weights=self.student.weights | weights)
        return replace(expert, weights=expert.weights | average), loss

    def _update(
        self, weights: Weights, cells: Minibatch, targets: Ids, shares: Floats, seen: int
    ) -> Tensor:
        student, device = self.student, cells.numbers.device
        network = cast(ColumnNetwork, student.network)
        inherited = {id: network.read(frozen, *cells) for id, frozen in student.parents.items()}
        samples = Activations(cells.numbers, inherited)
        # Adding the minibatch's log prior leaves the head itself without one (Ren et al., 2020).
        prior = to_device(np.log(shares + 1e-9).astype(np.float32), device)
        truths, plain = to_device(targets, device), []

        def loss(weights: Weights) -> Tensor:
            logits = student.classify(weights, network.read(weights, *cells), samples)
            plain.append(F.cross_entropy(logits + prior, truths))
            return plain[0] + PENALTY / seen**0.5 * network.column_norms(weights).sum()

        self.optimizer.descend(weights, loss)
        return plain[0].detach()
