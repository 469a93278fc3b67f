"""SEDEM itself: a growing mixture of experts, of which only the newest is trained."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Ints, Mask
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.events import EventKind, EventLog, LoggedEvent
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expansion import RULES, diversity, most_redundant
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.experts.networks import network_for
from sedem_stream.learner.groups import NONE, Groups
from sedem_stream.learner.samples.store import SampleStore
from sedem_stream.learner.selectors import Scores, Selector
from sedem_stream.learner.selectors.linear import LinearSelector
from sedem_stream.learner.selectors.neural import NeuralSelector
from sedem_stream.learner.sources.router import Router
from sedem_stream.learner.training.eviction import frozen_loss
from sedem_stream.learner.training.trainer import Trainer
from sedem_stream.settings import Settings

SELECTORS: dict[str, type[LinearSelector | NeuralSelector]] = {
    "linear": LinearSelector,
    "neural": NeuralSelector,
}


@dataclass
class Mixture:
    """The experts, their selector, the newest expert's trainer, and the samples that they share.

    A component models one cluster of one label, and belongs to one expert. Each sample is assigned
    to a component of its label. A step calls `expand_if_due`, `assign` and `train`, in that order.
    """

    settings: Settings
    table: ComponentTable
    selector: Selector
    trainer: Trainer
    store: SampleStore
    events: EventLog = field(default_factory=EventLog)
    samples_before_step: int = 0
    """How many samples came before the current step."""
    signal: float = 1.0
    """The expansion signal, which is the newest expert's diversity when it was last measured."""
    signal_at: int = 0
    """The count of samples at which the signal is next measured."""
    selector_loss: float | None = None
    """The latest step's mean negative ELBO, for the metrics."""

    def __post_init__(self) -> None:
        self._rule = RULES[self.settings.expansion](self.settings)
        self.trainer.buffer.store = self.store

    @classmethod
    def blank(cls, encoder: Encoder, settings: Settings) -> Self:
        """Start with one untrained expert, for the features of `encoder`."""
        generator = torch.Generator().manual_seed(settings.seed)
        network = network_for(encoder.shape, settings)
        first = Expert.untrained([], network, 0, settings, generator, encoder.device)
        width = math.prod(encoder.shape)
        selector = SELECTORS[settings.selector].blank(width, network, settings, encoder.device)
        if isinstance(selector, LinearSelector):
            selector.adapt_to(encoder)
        trainer = Trainer.of(first, settings, generator)
        store = SampleStore.blank(encoder)
        return cls(settings, ComponentTable.of(first), selector, trainer, store)

    @property
    def router(self) -> Router:
        """Return the experts and the selector as they are now. Training does not change it."""
        return Router(self.table, self.selector.scorer)

    def expand_if_due(self, has_new_material: bool) -> bool:
        """Run the diversity test if it is due, and say whether it added an expert.

        If the newest expert answers differently enough from every frozen one, it is frozen too.
        `has_new_material` says that a new label or a new cluster has arrived.
        """
        settings = self.settings
        buffer = self.trainer.buffer
        is_signal_due = self.samples_before_step >= self.signal_at
        is_test_due = self._rule.is_test_due(
            self.table, buffer, self.samples_before_step, has_new_material, is_signal_due
        )
        if is_test_due or is_signal_due:
            self.signal = diversity(self.table, buffer)
            self.signal_at = self.samples_before_step + settings.signal_interval
        is_first = len(self.table.experts) == 1
        is_diverse = is_first or self.signal >= settings.diversity_threshold
        if not (is_test_due and is_diverse and settings.max_experts > 1):
            return False
        self._expand()
        return True

    def assign(self, labels: Ints, scores: Scores, deferred: Collection[int]) -> Ints:
        """Give each sample the likeliest component of its label.

        A label that has no component gets one. If it is `deferred`, its samples get NONE.
        """
        for label in self.labels_without_component(labels, deferred):
            self.open_component(label)
        components = self.table.best_components(
            labels, scores.elbos, self._rule.eligible(self.table)
        )
        self._note_selector_loss(scores, components)
        return components

    def train(
        self, serials: Ints, samples: Activations, whitened: Tensor, components: Ints
    ) -> None:
        """Learn stored samples. The selector learns all, and only the newest network is trained."""
        if not len(serials):
            return
        self.store.update(serials, components=components, ordinals=self._ordinals(components))
        expert = self.table.newest
        fetch_losses = frozen_loss(self.table, samples, self.table.labels[components])
        # If the selector waits for the device, that brings the losses as well.
        self.selector.observe(samples.features, whitened, components)
        buffered = self.trainer.select(expert, samples, serials, fetch_losses())
        own_samples = int(np.isin(components, expert.slots).sum())
        if own_samples:
            expert, minibatches = self.trainer.train(expert, buffered)
            self.selector.rehearse(expert.id, minibatches, self.trainer.generator)
        self.table = self.table.with_expert(replace(expert, samples=expert.samples + own_samples))

    def labels_without_component(self, labels: Ints, deferred: Collection[int]) -> list[int]:
        """List those of `labels` that need a new component now."""
        with_component = self.table.labels[self._rule.eligible(self.table)].tolist()
        return sorted(set(labels.tolist()).difference(with_component, deferred))

    def open_component(self, label: int) -> int:
        """Add a component of `label` to the newest expert, whose head gains an output for it."""
        table, component = self.table.with_new_component(label)
        self.table = table.with_expert(table.newest.with_output(component))
        return component

    def learn_at_once(self, serials: Ints, component: int | None = None) -> None:
        """Learn stored samples between two steps, in `component` or in their labels' best."""
        if not len(serials):
            return
        samples = Activations(self.store.features_of(serials))
        scores = self.router.score(samples)
        if component is None:
            labels = self.store.samples.labels[self.store.samples.rows_of(serials)]
            components = self.assign(labels, scores, deferred=())
        else:
            components = np.full(len(serials), component)
        self.train(serials, samples, scores.whitened, components)

    def unlearn(self, serials: Ints) -> None:
        """Take stored samples out of the buffer and the means. The networks keep their trace."""
        self.selector.unlearn(self.store.features_of(serials), self.store.components_of(serials))
        self.trainer.buffer.erase(serials)
        self.store.update(serials, components=NONE)

    def discard(self, is_unwanted: Mask) -> None:
        """Drop samples from the store, and so from the buffer and the memory."""
        self.trainer.buffer.erase(self.store.samples.serials[is_unwanted])
        self.store.keep(~is_unwanted)

    def forget(self, label: int) -> None:
        """Drop a label's components and samples."""
        self.table = self.table.without(self.table.components_of(label))
        self.selector.retain(self.table)
        self.discard(self.store.samples.labels == label)
        self.trainer.reset_optimizer()

    def record(self, kind: EventKind, expert: int, label: int | None = None) -> None:
        """Log an event, for receipts and Status."""
        self.events = self.events.including(
            LoggedEvent(kind, self.samples_before_step, expert, label)
        )

    def _expand(self) -> None:
        """Give the newest expert its final passes, freeze it, and add another."""
        settings = self.settings
        generator = self.trainer.generator
        for _ in range(settings.final_passes):
            expert, minibatches = self.trainer.train_one_pass(self.table.newest)
            self.table = self.table.with_expert(expert)
            self.selector.rehearse(expert.id, minibatches, generator)

        frozen = self.table.experts
        device = self.store.samples.features.device
        expert = Expert.untrained(
            frozen, frozen[-1].network, self.samples_before_step, settings, generator, device
        )
        if len(frozen) == settings.max_experts:
            retired, successor = most_redundant(self.table)
            self.table = self.table.merged(retired, successor)
            self.selector.retain(self.table)
            self.record("merge", retired.id)
        self.table = self.table.with_expert(expert)
        self.trainer = Trainer.of(expert, settings, generator)
        self.trainer.buffer.store = self.store
        self.record("expansion", expert.id)

    def _note_selector_loss(self, scores: Scores, components: Ints) -> None:
        # A component that has just been opened was not scored.
        is_scored = (components != NONE) & (components < scores.elbos.shape[1])
        elbos = scores.elbos[is_scored, components[is_scored]]
        elbos = elbos[np.isfinite(elbos)]
        if len(elbos):
            self.selector_loss = -float(elbos.mean())

    def _ordinals(self, components: Ints) -> Ints:
        """Count, for each of some new samples, those that its component learns before it."""
        gaussians = self.selector.scorer.gaussians
        totals = np.bincount(components, minlength=len(self.table.labels))
        if gaussians:
            totals[: len(gaussians.centres.counts)] += gaussians.centres.counts
        return totals[components] - 1 - Groups.by(components).counts_after()
