"""Training the newest expert, by gradient, on its buffer."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Ids, to_device, to_host
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.experts.layers import Weights, copied
from sedem_stream.learner.training.buffer import Buffer
from sedem_stream.learner.training.eviction import POLICIES, Overflow
from sedem_stream.learner.training.optimizer import Adam, gradients
from sedem_stream.settings import Settings

# The size of MIR's trial step of plain gradient descent.
TRIAL_RATE = 0.1
# A long step makes an update for each so many newcomers. Fewer updates leave the head weaker.
NEWCOMERS_PER_UPDATE = 64


@dataclass
class Trainer:
    """Lives as long as its expert is the newest."""

    settings: Settings
    generator: torch.Generator
    buffer: Buffer
    optimizer: Adam
    loss: Tensor | None = None

    @classmethod
    def of(cls, expert: Expert, settings: Settings, generator: torch.Generator) -> Self:
        buffer = Buffer.empty(expert, settings.buffer_capacity)
        return cls(settings, generator, buffer, Adam(settings.learning_rate))

    def select(
        self, expert: Expert, samples: Activations, serials: Ids, frozen_loss: Floats
    ) -> int:
        """Offer samples to the buffer, and return how many of them it keeps."""
        expert.inherited_features(samples)
        random_keys = to_host(torch.rand(len(samples), generator=self.generator))
        self.buffer.add(samples, serials, frozen_loss, random_keys)
        if len(self.buffer) <= self.buffer.capacity:
            return len(samples)
        interference = partial(self._interference, expert, len(samples))
        overflow = Overflow(self.buffer, len(samples), self.generator, interference)
        kept = self.buffer.evict(POLICIES[self.settings.selection](overflow))
        return int(kept[-len(samples) :].sum())

    def train(self, expert: Expert, newcomers: int) -> tuple[Expert, list[Tensor]]:
        """Update `expert` on the newcomers, joined by samples from the buffer."""
        own, settings, minibatches = self._rows_of(expert), self.settings, []
        if not len(own):
            return expert, []
        # Minibatches have one size in short steps and one in long ones, so that shapes repeat.
        extra = max(NEWCOMERS_PER_UPDATE - settings.step_size, 0) * (newcomers > settings.step_size)
        turns = max(math.ceil(newcomers / (settings.step_size + extra)), 1)
        size = settings.minibatch + extra
        for latest in np.array_split(own[own >= len(self.buffer) - newcomers], turns):
            for rows in [latest[-size:]] + [latest[:0]] * (settings.updates_per_step - 1):
                drawn = torch.randint(len(own), (size - len(rows),), generator=self.generator)
                minibatches.append(np.append(rows, own[to_host(drawn)]))
        return self._train_on(expert, minibatches)

    def train_one_pass(self, expert: Expert) -> tuple[Expert, list[Tensor]]:
        """Over the whole buffer, for an expert that is about to be frozen."""
        own, size = self._rows_of(expert), self.settings.minibatch
        order = own[to_host(torch.randperm(len(own), generator=self.generator))]
        return self._train_on(expert, [order[at : at + size] for at in range(0, len(own), size)])

    def reset_optimizer(self) -> None:
        self.optimizer = Adam(self.settings.learning_rate)

    def _train_on(self, expert: Expert, minibatches: list[Ids]) -> tuple[Expert, list[Tensor]]:
        """Also returns what the expert extracted from each minibatch, for its selector."""
        expert = replace(expert, weights=copied(expert.weights))
        return expert, [self._update(expert, rows) for rows in minibatches]

    def _update(self, expert: Expert, rows: Ids) -> Tensor:
        samples, targets = self.buffer[rows], self._targets(expert, rows)
        # Adding the minibatch's log prior leaves the head itself without one (Ren et al., 2020).
        is_balanced = self.settings.head_loss == "balanced"
        counts = (self.buffer.components[rows, None] == expert.slots).sum(0, np.float32)
        prior = to_device(counts, targets.device).log() if is_balanced else 0.0

        def loss(weights: Weights) -> Tensor:
            own = expert.network.extract(weights, samples.features, training=True)
            samples.extracted[expert.id] = own.detach()
            return F.cross_entropy(expert.classify(weights, own, samples) + prior, targets)

        # Adam's best rate grows with the root of the minibatch (Malladi et al., 2022).
        stride = max(len(rows) / self.settings.minibatch, 1) ** 0.5
        self.loss = self.optimizer.descend(expert.weights, loss, stride)
        return samples.extracted[expert.id]

    def _interference(self, expert: Expert, newcomers: int, rows: Ids) -> Floats:
        def losses(weights: Weights, rows: Ids) -> Tensor:
            samples = self.buffer[rows]
            own = expert.network.extract(weights, samples.features)
            logits = expert.classify(weights, own, samples)
            return F.cross_entropy(logits, self._targets(expert, rows), reduction="none")

        own = self._rows_of(expert)
        if not len(own):
            return self.buffer.frozen_loss[rows]
        latest = own[own >= len(self.buffer) - newcomers]
        grads, _ = gradients(expert.weights, lambda w: losses(w, latest).sum() / newcomers)
        trial = {name: expert.weights[name] - TRIAL_RATE * grad for name, grad in grads.items()}
        harm = losses(expert.weights | trial, rows) - losses(expert.weights, rows)
        return np.where(np.isin(rows, own), to_host(harm), -np.inf)

    def _rows_of(self, expert: Expert) -> Ids:
        return np.flatnonzero(np.isin(self.buffer.components, expert.slots))

    def _targets(self, expert: Expert, rows: Ids) -> Tensor:
        slots = (self.buffer.components[rows, None] == expert.slots).argmax(1)
        return to_device(slots, expert.weights["head.bias"].device)
