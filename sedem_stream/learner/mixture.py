"""SEDEM itself: a growing mixture of experts, of which only the newest is trained."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from sedem_stream.device import Ids, to_host
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.events import EventLog, Kind, LoggedEvent
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expansion import RULES, diversity, most_redundant
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.experts.networks import network_for
from sedem_stream.learner.groups import NONE, unnamed
from sedem_stream.learner.inference.router import Router
from sedem_stream.learner.memory.codes import Coding, coding_for
from sedem_stream.learner.memory.neighbours import Index
from sedem_stream.learner.memory.samples import Memory
from sedem_stream.learner.selectors import Arrivals, Scores, Selector
from sedem_stream.learner.selectors.fieldwise import FieldwiseSelector
from sedem_stream.learner.selectors.linear import LinearSelector
from sedem_stream.learner.selectors.neural import NeuralSelector
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.learner.training.eviction import frozen_loss
from sedem_stream.learner.training.kept_cells import KeptCells
from sedem_stream.learner.training.replay import Replay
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
    events: EventLog = field(default_factory=EventLog)
    now: int = 0
    """The samples seen before the step in hand."""
    signal: float = 1.0
    """The newest expert's diversity, when it was last measured."""
    signal_at: int = 0
    selector_loss: float | None = None
    memory: Memory | None = None
    replay: Replay | None = None
    """If the experts' network reads the memory, which it then trains on in place of its buffer."""

    def __post_init__(self) -> None:
        self._rule = RULES[self.settings.expansion](self.settings)
        self._index: Index | None = None

    @classmethod
    def blank(cls, encoder: Encoder, settings: Settings) -> Self:
        """One untrained expert, for the features of `encoder`."""
        generator, device = torch.Generator().manual_seed(settings.seed), encoder.device
        network = network_for(encoder.shape, settings, encoder.columns)
        width = math.prod(encoder.shape)
        first = Expert.after([], network, 0, settings, generator, device)
        if len(encoder.fields) > 1 and settings.keeps_memory:
            selector: Selector = FieldwiseSelector.of(encoder.widths, network, settings, device)
        else:
            selector = SELECTORS[settings.selector].blank(width, network, settings, device)
        trainer = Trainer.of(first, width + 2 * encoder.columns, settings, generator)
        mixture = cls(settings, ComponentTable.of(first), selector, trainer)
        if settings.keeps_memory:
            codes = torch.zeros(0, mixture.coding.width, device=device)
            mixture.memory = Memory.of(codes, np.zeros(0, np.int64), unnamed(0))
            mixture.replay = Replay.of(first) if mixture.coding.is_replayed else None
        return mixture

    @property
    def router(self) -> Router:
        return Router(self.table, self.selector.scorer)

    @property
    def coding(self) -> Coding:
        gaussians, width = self.selector.scorer.gaussians, self.trainer.buffer.features.shape[1]
        return coding_for(
            self.table.newest.network, width, gaussians.field_widths if gaussians else []
        )

    @property
    def indexes(self) -> tuple[Index, ...]:
        """The memory's, if there is one. It is kept for as long as it stands."""
        if self.memory is None:
            return ()
        weights, index = self.table.newest.weights if self.replay else {}, self._index
        if not (
            index and index.memory is self.memory and (not weights or index.weights is weights)
        ):
            index = self._index = Index(self.memory, self.coding, weights)
        return (index,)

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

    def train(self, samples: Activations, arrivals: Arrivals) -> None:
        """Every sample reaches the selector; gradients reach the newest expert alone."""
        if not len(samples):
            return
        components, expert = arrivals.components, self.table.newest
        self._remember(arrivals)
        losses = frozen_loss(self.table, samples, self.table.labels[components])
        cells = None
        if self.replay and self.memory and len(expert.slots) > 1:
            cells = KeptCells.of(self.memory, expert)
        # If the selector waits for the device, that brings the two above as well.
        self.selector.observe(arrivals.features, arrivals.whitened, components)
        newcomers = self.trainer.select(expert, samples, components, losses())
        own, generator = int(np.isin(components, expert.slots).sum()), self.trainer.generator
        if self.replay and self.memory and cells:
            expert, self.trainer.loss = self.replay.train(
                expert, self.memory, cells(), len(samples), generator
            )
        elif own and not self.replay:
            expert, minibatches = self.trainer.train(expert, newcomers)
            self.selector.rehearse(expert.id, minibatches, generator)
        self.table = self.table.with_expert(replace(expert, samples=expert.samples + own))

    def learn_at_once(self, rows: Rows, component: int | None = None) -> None:
        """Between two steps, with no test. Each goes to `component`, or to its label's best."""
        scores = self.router.score(samples := Activations(rows.encoded))
        if component is None:
            components = self.assign(rows.labels, scores, deferred=())
        else:
            components = np.full(len(rows), component)
        is_mistake = np.ones(len(rows), bool)
        if scores.elbos.size:
            is_mistake = scores.elbos.argmax(1) != components
        self.train(
            samples, Arrivals(rows.encoded, scores.whitened, components, is_mistake, rows.ids)
        )

    def unlearn(self, rows: Rows) -> None:
        """Out of the memory and, if they have their features, the means. The networks keep them."""
        if self.memory is not None:
            self.memory = self.memory.without_ids(rows.ids)
        if rows.features is not None and len(self.table.known):
            elbos = self.router.score(Activations(rows.features)).elbos
            self.selector.unlearn(rows.features, self.table.best_own(rows.labels, elbos))

    def forget(self, components: Ids) -> None:
        self.table = self.table.without(components)
        self.selector.retain(self.table)
        self.trainer.erase(components)
        if self.memory is not None:
            self.memory = self.memory.without(components)
        if self.replay:
            self.replay = Replay.of(self.table.newest)

    def record(self, kind: Kind, expert: int, label: int | None = None) -> None:
        self.events = self.events.including(LoggedEvent(kind, self.now, expert, label))

    def _expand(self) -> None:
        settings, generator = self.settings, self.trainer.generator
        for _ in range(settings.final_passes):
            expert, minibatches = self.trainer.train_one_pass(self.table.newest)
            self.table = self.table.with_expert(expert)
            self.selector.rehearse(expert.id, minibatches, generator)
        older, features = self.table.experts, self.trainer.buffer.features
        expert = Expert.after(
            older, older[-1].network, self.now, settings, generator, features.device
        )
        if self.replay:
            expert = expert.starting_from(older[-1])
            self.replay.student = expert.starting_from(self.replay.student)
        if len(older) == settings.max_experts:
            retiring, heir = most_redundant(self.table)
            self.table = self.table.merged(retiring, heir)
            self.selector.retain(self.table)
            self.record("merge", retiring.id)
        self.table = self.table.with_expert(expert)
        self.trainer = Trainer.of(expert, features.shape[1], settings, generator)
        self.record("expansion", expert.id)

    def _remember(self, arrivals: Arrivals) -> None:
        if self.memory is None:
            return
        new = replace(
            Memory.of(self.coding.codes(arrivals.features), arrivals.components, arrivals.ids),
            random_keys=to_host(
                torch.rand(len(arrivals.features), generator=self.trainer.generator)
            ),
            is_mistake=arrivals.is_mistake,
        )
        self.memory = self.memory.including(new, self.memory.capacity(self.settings))
