"""Training the newest expert, by gradient, on its buffer."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.learner.buffer import Buffer
from sedem_stream.learner.drift import EVIDENCE_ROWS
from sedem_stream.learner.expert import Activations, Expert
from sedem_stream.learner.networks import Weights
from sedem_stream.learner.optimizer import Adam, gradients
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.selection import POLICIES, Overflow, surprise
from sedem_stream.learner.selectors import Selector
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import stored

# The size of MIR's trial step of plain gradient descent.
TRIAL_RATE = 0.1


@stored
@dataclass
class Trainer:
    """Lives as long as its expert is the newest."""

    settings: Settings
    generator: torch.Generator
    buffer: Buffer
    optimizer: Adam
    loss: float | None = None

    @classmethod
    def of(cls, expert: Expert, width: int, settings: Settings, generator: torch.Generator) -> Self:
        most_added = max(settings.step_size, EVIDENCE_ROWS)
        buffer = Buffer.empty(expert, width, settings.buffer_capacity, most_added)
        return cls(settings, generator, buffer, Adam(settings.learning_rate))

    def select(self, roster: Roster, samples: Activations, components: Tensor) -> int:
        """Offer samples to the buffer, and return how many of them it keeps."""
        roster.newest.inherited_features(samples)
        lottery = torch.rand(len(samples), generator=self.generator).to(components.device)
        novelty = surprise(roster, samples, roster.labels[components])
        self.buffer.add(samples, components, novelty, lottery)
        if len(self.buffer) <= self.buffer.capacity:
            return len(samples)
        interference = partial(self._interference, roster.newest, len(samples))
        overflow = Overflow(self.buffer, len(samples), self.generator, interference)
        kept = self.buffer.evict(POLICIES[self.settings.selection](overflow))
        return int(kept[-len(samples) :].sum())

    def train(self, expert: Expert, selector: Selector, newcomers: int) -> Expert:
        """Update `expert` and its selector. The first minibatch leads with the newcomers."""
        own = torch.isin(self.buffer.components, expert.slots).nonzero()[:, 0]
        if not len(own):
            return expert
        rows = own[own >= len(self.buffer) - newcomers][-self.settings.minibatch :]
        for _ in range(self.settings.updates_per_step):
            drawn = torch.randint(
                len(own), (self.settings.minibatch - len(rows),), generator=self.generator
            )
            expert = self._update(expert, selector, torch.cat([rows, own[drawn.to(own.device)]]))
            rows = rows[:0]
        return expert

    def finish(self, expert: Expert, selector: Selector) -> Expert:
        """The last passes of an expert that is about to be frozen."""
        own = torch.isin(self.buffer.components, expert.slots).nonzero()[:, 0]
        for _ in range(self.settings.final_passes if len(own) else 0):
            shuffled = own[torch.randperm(len(own), generator=self.generator).to(own.device)]
            for rows in shuffled.split(self.settings.minibatch):
                expert = self._update(expert, selector, rows)
        return expert

    def erase(self, components: Tensor) -> None:
        self.buffer.erase(components)
        self.optimizer = Adam(self.settings.learning_rate)

    def _update(self, expert: Expert, selector: Selector, rows: Tensor) -> Expert:
        samples, targets = self.buffer[rows], self._targets(expert, rows)
        # Adding the minibatch's log prior leaves the head itself without one (Ren et al., 2020).
        counts = targets.bincount(minlength=len(expert.slots))
        prior = counts.log() if self.settings.head_loss == "balanced" else 0.0

        def loss(weights: Weights) -> Tensor:
            own = expert.network.extract(weights, samples.features, training=True)
            samples.extracted[expert.id] = own.detach()
            return F.cross_entropy(expert.classify(weights, own, samples) + prior, targets)

        weights, self.loss = self.optimizer.descend(expert.weights, loss)
        selector.train(expert.id, samples.extracted[expert.id], self.generator)
        return replace(expert, weights=weights)

    def _interference(self, expert: Expert, newcomers: int, rows: Tensor) -> Tensor:
        def losses(weights: Weights, rows: Tensor) -> Tensor:
            samples = self.buffer[rows]
            own = expert.network.extract(weights, samples.features)
            logits = expert.classify(weights, own, samples)
            return F.cross_entropy(logits, self._targets(expert, rows), reduction="none")

        own = torch.isin(self.buffer.components, expert.slots)
        if not own.any():
            return self.buffer.surprise[rows]
        latest = torch.arange(len(self.buffer) - newcomers, len(self.buffer), device=rows.device)
        grads, _ = gradients(expert.weights, lambda w: (losses(w, latest) * own[latest]).mean())
        trial = {name: expert.weights[name] - TRIAL_RATE * grad for name, grad in grads.items()}
        harm = losses(expert.weights | trial, rows) - losses(expert.weights, rows)
        return harm.masked_fill(~own[rows], -math.inf)

    def _targets(self, expert: Expert, rows: Tensor) -> Tensor:
        return (self.buffer.components[rows, None] == expert.slots).byte().argmax(1)
