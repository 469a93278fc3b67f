"""Training the newest expert, by gradient, on its buffer."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from sedem_stream.device import Floats, Ints, Mask, to_device, to_host
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.experts.layers import Weights, copied
from sedem_stream.learner.training.buffer import Buffer
from sedem_stream.learner.training.eviction import POLICIES, Overflow
from sedem_stream.learner.training.optimizer import Adam, gradients
from sedem_stream.settings import Settings

# MIR measures interference by a virtual step of plain gradient descent. This rate is a judgement.
MIR_LEARNING_RATE = 0.1
# A long step makes one update for this many new samples. It is a judgement between speed and
# accuracy, since fewer updates leave the head weaker.
NEW_SAMPLES_PER_UPDATE = 64


@dataclass
class Trainer:
    """Trains one expert by experience replay, for as long as that expert is the newest.

    Each minibatch has new samples, and is filled up with uniform draws from the buffer. Samples of
    frozen experts' components may be in the buffer, but the head has no output for them, so they
    are never drawn.

    Attributes:
        settings: The model's settings.
        generator: The model's source of randomness, which passes from trainer to trainer.
        buffer: The expert's replay buffer.
        optimizer: The expert's optimizer.
        loss: The cross-entropy of the latest minibatch, for Status.
    """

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
        self, expert: Expert, samples: Activations, serials: Ints, frozen_loss: Floats
    ) -> int:
        """Offer new samples to the buffer, and return how many of them it keeps."""
        expert.inherited_features(samples)  # This fills the cache that the buffer copies.
        random_keys = to_host(torch.rand(len(samples), generator=self.generator))
        self.buffer.add(samples, serials, frozen_loss, random_keys)
        if len(self.buffer) <= self.buffer.capacity:
            return len(samples)
        interference = partial(self._interference, expert, len(samples))
        overflow = Overflow(self.buffer, len(samples), self.generator, interference)
        priorities = POLICIES[self.settings.selection](overflow)
        is_kept = self.buffer.evict(priorities)
        return int(is_kept[-len(samples) :].sum())

    def train(self, expert: Expert, new_samples: int) -> tuple[Expert, list[Tensor]]:
        """Train on the buffer's last `new_samples` samples, mixed with older ones.

        Returns:
            The trained expert, and the features that it extracted from each minibatch, from which
            the paper's selector learns.
        """
        trainable = self._trainable_rows(expert)
        if not len(trainable):
            return expert, []
        return self._train_on(expert, self._draw_minibatches(trainable, new_samples))

    def train_one_pass(self, expert: Expert) -> tuple[Expert, list[Tensor]]:
        """Train for one epoch over the buffer, and return what `train` does."""
        trainable = self._trainable_rows(expert)
        shuffled = trainable[to_host(torch.randperm(len(trainable), generator=self.generator))]
        size = self.settings.minibatch
        minibatches = [shuffled[start : start + size] for start in range(0, len(shuffled), size)]
        return self._train_on(expert, minibatches)

    def reset_optimizer(self) -> None:
        self.optimizer = Adam(self.settings.learning_rate)

    def _draw_minibatches(self, trainable: Ints, new_samples: int) -> list[Ints]:
        """Share the new samples out among minibatches, and fill each up from `trainable`."""
        settings = self.settings
        # Minibatches have one size in short steps and one in long ones, so that shapes repeat.
        extra = 0
        if new_samples > settings.step_size:
            extra = max(NEW_SAMPLES_PER_UPDATE - settings.step_size, 0)
        size = settings.minibatch + extra
        parts = max(math.ceil(new_samples / (settings.step_size + extra)), 1)

        def draw(count: int) -> Ints:
            indices = torch.randint(len(trainable), (count,), generator=self.generator)
            return trainable[to_host(indices)]

        new_rows = trainable[trainable >= len(self.buffer) - new_samples]
        minibatches = []
        for part in np.array_split(new_rows, parts):
            newest = part[-size:]
            minibatches.append(np.append(newest, draw(size - len(newest))))
            minibatches += [draw(size) for _ in range(settings.updates_per_step - 1)]
        return minibatches

    def _train_on(self, expert: Expert, minibatches: list[Ints]) -> tuple[Expert, list[Tensor]]:
        expert = replace(expert, weights=copied(expert.weights))
        extracted = [self._update(expert, rows) for rows in minibatches]
        return expert, extracted

    def _update(self, expert: Expert, rows: Ints) -> Tensor:
        """Take one gradient step in place, and return the features that the expert extracted."""
        samples = self.buffer[rows]
        device = samples.features.device
        one_hot = self._one_hot_targets(expert, rows)
        targets = to_device(one_hot.argmax(1), device)
        # Balanced softmax (Ren et al., 2020): with the minibatch's log prior added to the logits,
        # the head itself learns none.
        log_prior: Tensor | float = 0.0
        if self.settings.head_loss == "balanced":
            log_prior = to_device(one_hot.sum(0, np.float32), device).log()

        def loss(weights: Weights) -> Tensor:
            own_features = expert.network.extract(weights, samples.features, training=True)
            samples.extracted[expert.id] = own_features.detach()
            logits = expert.classify(weights, own_features, samples)
            return F.cross_entropy(logits + log_prior, targets)

        # Adam's best rate grows with the square root of the minibatch (Malladi et al., 2022).
        rate_scale = max(len(rows) / self.settings.minibatch, 1) ** 0.5
        self.loss = self.optimizer.descend(expert.weights, loss, rate_scale)
        return samples.extracted[expert.id]

    def _interference(self, expert: Expert, new_samples: int, rows: Ints) -> Floats:
        """Measure how much a virtual step on the new samples would raise the loss of `rows`."""
        trainable = self._trainable_rows(expert)
        if not len(trainable):
            return self.buffer.frozen_loss[rows]
        new_rows = trainable[trainable >= len(self.buffer) - new_samples]

        def new_loss(weights: Weights) -> Tensor:
            return self._losses(expert, weights, new_rows).sum() / new_samples

        grads, _ = gradients(expert.weights, new_loss)
        stepped = dict(expert.weights)
        for name, grad in grads.items():
            stepped[name] = stepped[name] - MIR_LEARNING_RATE * grad
        rise = self._losses(expert, stepped, rows) - self._losses(expert, expert.weights, rows)
        return np.where(np.isin(rows, trainable), to_host(rise), -np.inf)

    def _losses(self, expert: Expert, weights: Weights, rows: Ints) -> Tensor:
        """Compute the cross-entropy of each of the buffer's `rows` under `weights`."""
        samples = self.buffer[rows]
        own_features = expert.network.extract(weights, samples.features)
        logits = expert.classify(weights, own_features, samples)
        targets = to_device(self._one_hot_targets(expert, rows).argmax(1), logits.device)
        return F.cross_entropy(logits, targets, reduction="none")

    def _trainable_rows(self, expert: Expert) -> Ints:
        """Find the buffer's rows for whose components the expert's head has an output."""
        return np.flatnonzero(np.isin(self.buffer.components, expert.slots))

    def _one_hot_targets(self, expert: Expert, rows: Ints) -> Mask:
        """Mark the right output for each of the buffer's `rows`, as `[rows, outputs]`."""
        components = self.buffer.store.components_of(self.buffer.serials[rows])
        return components[:, None] == expert.slots
