"""SEDEM itself: a growing mixture of experts that learns from stem features, a step at a time."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.learner.calibration import Trials
from sedem_stream.learner.device import Ids, take
from sedem_stream.learner.drift import DriftWatch, NewAnswer, NewLook
from sedem_stream.learner.examiner import Examiner
from sedem_stream.learner.expansion import RULES, diversity, most_redundant
from sedem_stream.learner.expert import Activations, Expert
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.history import Change, History
from sedem_stream.learner.networks import network_for
from sedem_stream.learner.pace import step_length
from sedem_stream.learner.probes import Probes
from sedem_stream.learner.reports import Kind
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.routing import Router, reweighed
from sedem_stream.learner.selectors import Scores, Selector
from sedem_stream.learner.selectors.decoders import Decoders
from sedem_stream.learner.selectors.linear import LinearSelector
from sedem_stream.learner.selectors.neural import NeuralSelector
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.state import stored
from sedem_stream.learner.trainer import Trainer


@stored
@dataclass
class Mixture:
    settings: Settings
    roster: Roster
    selector: Selector
    trainer: Trainer
    examiner: Examiner
    drift: DriftWatch = field(default_factory=DriftWatch)
    history: History = field(default_factory=History)
    now: int = 0
    """The samples seen before the step in hand."""
    calm: int = 0
    """Samples since a label was last new or restless."""
    signal: float = 1.0
    signal_at: int = 0
    selector_loss: float | None = None

    def __post_init__(self) -> None:
        self._rule = RULES[self.settings.expansion](self.settings)

    @classmethod
    def blank(cls, shape: tuple[int, ...], settings: Settings, device: torch.device) -> Self:
        """One untrained expert, for stem features of `shape`."""
        generator = torch.Generator().manual_seed(settings.seed)
        network, width = network_for(shape, settings), math.prod(shape)
        first = Expert.after([], network, 0, settings, generator, device)
        selector: Selector = (
            LinearSelector.blank(width, settings, device)
            if settings.selector == "linear"
            else NeuralSelector.blank(network.width, settings)
        )
        trainer = Trainer.of(first, width, settings, generator)
        examiner = Examiner(Probes(settings.probe_capacity))
        return cls(settings, Roster.of(first), selector, trainer, examiner)

    @property
    def router(self) -> Router:
        return Router(self.roster, self.selector.scorer)

    @property
    def displaced(self) -> dict[int, list[Tensor]]:
        """The features of labels that drift has left with no component, until its inquiry ends."""
        known, inquiries = self.roster.known, self.drift.inquiries
        gathered = {label: inquiry.features for label, inquiry in inquiries.items()}
        return {label: rows for label, rows in gathered.items() if rows and label not in known}

    def step_length(self, upcoming: Ids) -> int:
        return step_length(upcoming, self.roster.known, self.calm, self.settings)

    def learn(self, features: Tensor, labels: Ids, now: int) -> None:
        """Take one step's samples. If drift cuts it short, the rest go in short steps."""
        size = self.settings.step_size
        for start in range(self.step(features, labels, now), len(labels), size):
            self.step(features[start : start + size], labels[start : start + size], now + start)

    def step(self, features: Tensor, labels: Ids, now: int) -> int:
        """Learn from `features[rows, width]` with label ids `labels[rows]`; return how many."""
        self.now, before = now, self.router
        samples, labels, scores = self._watch(Activations(features), labels)
        self._test(samples, labels, scores)
        novel = bool(self._homeless(labels))
        if self._expand_if_due(novel):
            samples = Activations(samples.features)  # The last passes changed what was extracted.
        components = self._assign(labels, scores)
        kept = self._hold_out_probes(samples, components)
        self._select_and_train(samples[kept], take(scores.whitened, kept), components[kept])
        self._follow_drift(before)
        self.calm = 0 if novel or self.drift.is_restless(labels) else self.calm + len(labels)
        if self.examiner.is_due(now, components):
            self.examiner.audit(self.router, now)
        return len(labels)

    def forget(self, label: int) -> None:
        components = self.roster.components_of(label)
        self.roster = self.roster.without(components)
        self.selector.retain(self.roster)
        self.trainer.erase(components)
        self.drift.forget(label, components.tolist())
        self.examiner.probes.erase(components.tolist())
        self.examiner.audit(self.router, self.now)

    def merge_label(self, label: int, into: int) -> None:
        self.roster = self.roster.relabelled(self.roster.components_of(label), into)
        self.drift.forget(label, [])
        self.examiner.audit(self.router, self.now)

    def _watch(self, samples: Activations, labels: Ids) -> tuple[Activations, Ids, Scores]:
        """Score the samples, and watch them for drift. An alarm leaves out the later ones."""
        scores, decoders = self.router.score(samples), self.selector.scorer
        # Drift is judged by components' means, which the published method does not have or keep.
        is_blind = self.settings.expansion == "published" or not len(self.roster.known)
        if is_blind or not isinstance(decoders, Decoders):
            return samples, labels, scores
        features, size = samples.features, self.settings.step_size
        rows = self.drift.watch(features, labels, scores, self.roster, decoders, at_least=size)
        return Activations(features[:rows]), labels[:rows], scores.first(rows)

    def _test(self, samples: Activations, labels: Ids, scores: Scores) -> None:
        """Answer the samples before learning them, and keep the score."""
        if len(self.roster.known):
            routing = self.router.route(samples, scores)
            self.examiner.note(Trials.of(routing, labels, self.roster.known))
            self.roster = reweighed(self.roster, routing, labels)

    def _homeless(self, labels: Ids) -> list[int]:
        """The labels that need a component."""
        housed = self.roster.labels[self._rule.eligible(self.roster)].tolist()
        # A displaced label waits for its inquiry, which cannot end with no component to judge by.
        displaced = self.drift.inquiries if len(self.roster.known) else {}
        return sorted(set(labels.tolist()).difference(housed, displaced))

    def _expand_if_due(self, novel: bool) -> bool:
        buffer, routine = self.trainer.buffer, self.now >= self.signal_at
        ripe = self._rule.is_ripe(self.roster, buffer, self.now, novel, routine)
        if ripe or routine:
            self.signal = diversity(self.roster, buffer)
            self.signal_at = self.now + self.settings.signal_interval
        is_first = len(self.roster.experts) == 1
        is_diverse = is_first or self.signal >= self.settings.diversity_threshold
        if due := ripe and is_diverse and self.settings.max_experts > 1:
            self._expand()
        return due

    def _expand(self) -> None:
        finished = self.trainer.finish(self.roster.newest, self.selector)
        self.roster = self.roster.with_expert(finished)
        settings, generator, elders = self.settings, self.trainer.generator, self.roster.experts
        features = self.trainer.buffer.features
        expert = Expert.after(
            elders, elders[-1].network, self.now, settings, generator, features.device
        )
        if len(elders) == settings.max_experts:
            retiring, heir = most_redundant(self.roster)
            self.roster = self.roster.merged(retiring, heir)
            self.selector.retain(self.roster)
            self._record("merge", retiring.id)
        self.roster = self.roster.with_expert(expert)
        self.trainer = Trainer.of(expert, features.shape[1], settings, generator)
        self._record("expansion", expert.id)

    def _assign(self, labels: Ids, scores: Scores) -> Ids:
        """Each sample's component, opened in the newest expert if its label has none."""
        for label in self._homeless(labels):
            self._open(label)
        components = self.roster.best_own(labels, scores.elbos, self._rule.eligible(self.roster))
        scored = (components != NONE) & (components < scores.elbos.shape[1])
        elbos = scores.elbos[scored, components[scored]]
        if len(elbos := elbos[np.isfinite(elbos)]):
            self.selector_loss = -float(elbos.mean())
        return components

    def _open(self, label: int) -> int:
        roster, component = self.roster.opened(label)
        self.roster = roster.with_expert(roster.newest.with_slot(component))
        return component

    def _hold_out_probes(self, samples: Activations, components: Ids) -> Ids:
        """The rows that are left to learn."""
        probes = self.examiner.probes.hold_out(samples.features, components)
        return np.flatnonzero((components != NONE) & ~probes)

    def _select_and_train(self, samples: Activations, whitened: Tensor, components: Ids) -> None:
        """Every sample reaches its component's sums; gradients reach the newest expert alone."""
        if not len(samples):
            return
        self.selector.observe(samples.features, whitened, components)
        newcomers = self.trainer.select(self.roster, samples, components)
        expert = self.roster.newest
        if own := int(np.isin(components, expert.slots).sum()):
            expert = self.trainer.train(expert, self.selector, newcomers)
            self.roster = self.roster.with_expert(replace(expert, samples=expert.samples + own))

    def _follow_drift(self, before: Router) -> None:
        if not isinstance(before.scorer, Decoders):
            return
        for finding in list(self.drift.findings(before.roster, before.scorer)):
            self.examiner.probes.retract(self.roster.components_of(finding.label).tolist())
            self.roster = self.roster.unblended(finding.label)
            match finding:
                case NewLook(label, evidence):
                    self._add_look(label, Activations(evidence))
                case NewAnswer(label, component):
                    self._change_answer(label, component)

    def _add_look(self, label: int, evidence: Activations) -> None:
        if len(self.roster.components_of(label)) >= self.settings.max_looks:
            return
        self._expand_if_due(novel=True)
        whitened = self.router.score(evidence).whitened
        components = np.full(len(evidence), self._open(label))
        self._select_and_train(evidence, whitened, components)
        self._record("new_look", self.roster.newest.id, label)

    def _change_answer(self, label: int, component: int) -> None:
        displaced = int(self.roster.labels[component])
        self.examiner.probes.retract([component])
        self.roster = self.roster.relabelled(np.array([component]), label)
        self.roster = self.roster.unblended(label)
        if displaced not in self.roster.known:
            self.drift.inquire(displaced)
        self._record("new_answer", int(self.roster.owners[component]), label)
        self.examiner.audit_at = self.now

    def _record(self, kind: Kind, expert: int, label: int | None = None) -> None:
        self.history = self.history.including(Change(kind, self.now, expert, label))
