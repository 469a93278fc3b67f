"""SEDEM itself: a growing mixture of experts, of which only the newest is trained."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.device import Ids, Mask
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.events import EventLog, Kind, LoggedEvent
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
    settings: Settings
    table: ComponentTable
    selector: Selector
    trainer: Trainer
    store: SampleStore
    events: EventLog = field(default_factory=EventLog)
    now: int = 0
    """The samples seen before the step in hand."""
    signal: float = 1.0
    """The newest expert's diversity, when it was last measured."""
    signal_at: int = 0
    selector_loss: float | None = None

    def __post_init__(self) -> None:
        self._rule = RULES[self.settings.expansion](self.settings)
        self.trainer.buffer.store = self.store

    @classmethod
    def blank(cls, encoder: Encoder, settings: Settings) -> Self:
        """Start with one untrained expert, for the features of `encoder`."""
        generator, device = torch.Generator().manual_seed(settings.seed), encoder.device
        network = network_for(encoder.shape, settings)
        first = Expert.after([], network, 0, settings, generator, device)
        width = math.prod(encoder.shape)
        selector = SELECTORS[settings.selector].blank(width, network, settings, device)
        if isinstance(selector, LinearSelector):
            selector.adapt_to(encoder)
        trainer = Trainer.of(first, settings, generator)
        store = SampleStore.blank(encoder)
        return cls(settings, ComponentTable.of(first), selector, trainer, store)

    @property
    def router(self) -> Router:
        return Router(self.table, self.selector.scorer)

    def labels_without_component(self, labels: Ids, deferred: Collection[int]) -> list[int]:
        placed = self.table.labels[self._rule.eligible(self.table)].tolist()
        return sorted(set(labels.tolist()).difference(placed, deferred))

    def expand_if_due(self, has_new_material: bool) -> bool:
        """The diversity test: freeze the newest expert and add another, if it differs enough."""
        buffer, routine = self.trainer.buffer, self.now >= self.signal_at
        is_tested = self._rule.is_test_due(self.table, buffer, self.now, has_new_material, routine)
        if is_tested or routine:
            self.signal = diversity(self.table, buffer)
            self.signal_at = self.now + self.settings.signal_interval
        is_first = len(self.table.experts) == 1
        is_diverse = is_first or self.signal >= self.settings.diversity_threshold
        if expands := is_tested and is_diverse and self.settings.max_experts > 1:
            self._expand()
        return expands

    def assign(self, labels: Ids, scores: Scores, deferred: Collection[int]) -> Ids:
        """Each sample's component. A label with none gets one, unless it is `deferred`."""
        for label in self.labels_without_component(labels, deferred):
            self.open_component(label)
        components = self.table.best_own(labels, scores.elbos, self._rule.eligible(self.table))
        scored = (components != NONE) & (components < scores.elbos.shape[1])
        elbos = scores.elbos[scored, components[scored]]
        if len(elbos := elbos[np.isfinite(elbos)]):
            self.selector_loss = -float(elbos.mean())
        return components

    def open_component(self, label: int) -> int:
        """In the newest expert, whose head gains an output for it."""
        table, component = self.table.opened(label)
        self.table = table.with_expert(table.newest.with_slot(component))
        return component

    def train(self, serials: Ids, samples: Activations, whitened: Tensor, components: Ids) -> None:
        """Learn stored samples. All reach the selector, and gradients the newest expert alone."""
        if not len(serials):
            return
        self.store.update(serials, components=components, ordinals=self._ordinals(components))
        expert = self.table.newest
        losses = frozen_loss(self.table, samples, self.table.labels[components])
        # If the selector waits for the device, that brings the losses as well.
        self.selector.observe(samples.features, whitened, components)
        newcomers = self.trainer.select(expert, samples, serials, losses())
        own = int(np.isin(components, expert.slots).sum())
        if own:
            expert, minibatches = self.trainer.train(expert, newcomers)
            self.selector.rehearse(expert.id, minibatches, self.trainer.generator)
        self.table = self.table.with_expert(replace(expert, samples=expert.samples + own))

    def learn_at_once(self, serials: Ids, component: int | None = None) -> None:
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

    def unlearn(self, serials: Ids) -> None:
        """Take stored samples out of the buffer and the means. The networks keep their trace."""
        self.selector.unlearn(self.store.features_of(serials), self.store.components_of(serials))
        self.trainer.buffer.erase(serials)
        self.store.update(serials, components=NONE)

    def discard(self, is_unwanted: Mask) -> None:
        """Drop samples from the store, and so from every selection."""
        self.trainer.buffer.erase(self.store.samples.serials[is_unwanted])
        self.store.keep(~is_unwanted)

    def forget(self, label: int) -> None:
        self.table = self.table.without(self.table.components_of(label))
        self.selector.retain(self.table)
        self.discard(self.store.samples.labels == label)
        self.trainer.reset_optimizer()

    def record(self, kind: Kind, expert: int, label: int | None = None) -> None:
        self.events = self.events.including(LoggedEvent(kind, self.now, expert, label))

    def _expand(self) -> None:
        settings, generator = self.settings, self.trainer.generator
        for _ in range(settings.final_passes):
            expert, minibatches = self.trainer.train_one_pass(self.table.newest)
            self.table = self.table.with_expert(expert)
            self.selector.rehearse(expert.id, minibatches, generator)
        older, device = self.table.experts, self.store.samples.features.device
        expert = Expert.after(older, older[-1].network, self.now, settings, generator, device)
        if len(older) == settings.max_experts:
            retiring, heir = most_redundant(self.table)
            self.table = self.table.merged(retiring, heir)
            self.selector.retain(self.table)
            self.record("merge", retiring.id)
        self.table = self.table.with_expert(expert)
        self.trainer = Trainer.of(expert, settings, generator)
        self.trainer.buffer.store = self.store
        self.record("expansion", expert.id)

    def _ordinals(self, components: Ids) -> Ids:
        """Count, for each of some new samples, those that its component learns before it."""
        gaussians = self.selector.scorer.gaussians
        totals = np.bincount(components, minlength=len(self.table.labels))
        if gaussians:
            totals[: len(gaussians.centres.counts)] += gaussians.centres.counts
        return totals[components] - 1 - Groups.by(components).counts_after()
