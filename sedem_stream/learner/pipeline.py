"""The learner's parts, and the order in which a step passes through them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from torch import Tensor

from sedem_stream.learner.device import Ids, take
from sedem_stream.learner.drift import response
from sedem_stream.learner.drift.monitor import DriftMonitor
from sedem_stream.learner.evaluation.evaluator import Evaluator
from sedem_stream.learner.evaluation.probes import Probes
from sedem_stream.learner.events import LoggedEvent
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.inference.router import Router
from sedem_stream.learner.inputs import Schema
from sedem_stream.learner.mixture import Mixture
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.settings import Settings
from sedem_stream.learner.stems.misfit import MisfitMonitor
from sedem_stream.learner.stream.batcher import StepBatcher
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.learner.stream.step_length import step_length
from sedem_stream.learner.training.blending import reweighed


@dataclass
class Pipeline:
    """What exists once a first batch has fixed the kind of input."""

    batcher: StepBatcher
    mixture: Mixture
    evaluator: Evaluator
    drift: DriftMonitor = field(default_factory=DriftMonitor)
    calm: int = 0
    """Samples since a label was last new or drifting."""
    misfit: MisfitMonitor = field(default_factory=MisfitMonitor)

    @classmethod
    def begin(cls, stream: Rows, schema: Schema, settings: Settings) -> Self:
        """A stem fitted on the start of `stream`, and a mixture that has learned nothing."""
        batcher = StepBatcher.begin(stream, schema, settings)
        mixture = Mixture.blank(batcher.encoder.shape, settings, batcher.encoder.device)
        return cls(batcher, mixture, Evaluator(Probes(settings.probe_capacity)))

    def learn(self, rows: Rows, seen: int, replayed: int = 0) -> list[LoggedEvent]:
        """Take the steps that `rows` complete, and return what they changed.

        `seen` counts the stream to the end of `rows`. Steps that end within the first `replayed`
        rows were reported once already, and are left out.
        """
        events, short = list[LoggedEvent](), self.mixture.settings.step_size
        for step, still_to_come in self.batcher.steps(rows, self._step_length):
            earlier, now = self.mixture.events, seen - still_to_come - len(step)
            self.misfit.watch(self.batcher.encoder, step.inputs, step.encoded)
            # If a drift warning cuts the step short, the rest go in short steps.
            for start in range(self._advance(step, now), len(step), short):
                self._advance(step[start : start + short], now + start)
            if not replayed or len(rows) - still_to_come > replayed:
                events += self.mixture.events.since(earlier)
        return events

    def step(self, samples: Activations, labels: Ids, scores: Scores) -> tuple[Ids, bool]:
        """Test, expand, assign, train. Returns the components, and whether a label was new."""
        mixture, deferred = self.mixture, self._deferred_labels()
        if len(mixture.table.known):
            routing = mixture.router.route(samples, scores)
            self.evaluator.record(routing, labels, mixture.table.known)
            mixture.table = reweighed(mixture.table, routing, labels)
        has_new_label = bool(mixture.labels_without_component(labels, deferred))
        if mixture.expand_if_due(has_new_label):
            samples = Activations(samples.features)  # The last passes changed what was extracted.
        components = mixture.assign(labels, scores, deferred)
        is_probe = self.evaluator.probes.hold_out(samples.features, components)
        kept = np.flatnonzero((components != NONE) & ~is_probe)
        mixture.train(samples[kept], take(scores.whitened, kept), components[kept])
        return components, has_new_label

    def forget(self, label: int) -> None:
        components = self.mixture.table.components_of(label)
        self.batcher.relabel(label, None)
        self.mixture.forget(components)
        self.drift.forget(label, components.tolist())
        self.evaluator.probes.erase(components.tolist())
        self.evaluator.evaluate(self.mixture.router, self.mixture.now)

    def merge_label(self, label: int, into: int) -> None:
        table = self.mixture.table
        self.batcher.relabel(label, into)
        self.mixture.table = table.relabelled(table.components_of(label), into)
        self.drift.forget(label, [])
        self.evaluator.evaluate(self.mixture.router, self.mixture.now)

    def for_inference(self) -> InferenceModel:
        waiting = self.batcher.waiting
        waiting = Rows(waiting.labels, features=waiting.features) if waiting else None
        for label, rows in self.drift.gathered_for_unknown(self.mixture.table.known).items():
            waiting = Rows(np.full(len(rows), label), features=torch.stack(rows)).after(waiting)
        return InferenceModel(
            self.batcher.schema, self.batcher.encoder, self.mixture.router, waiting
        )

    def _advance(self, rows: Rows, now: int) -> int:
        """One step, and what falls due after it. Returns how many of `rows` it took."""
        self.mixture.now, before = now, self.mixture.router
        samples, labels, scores = self._watch(before, rows.encoded, rows.labels)
        components, has_new_label = self.step(samples, labels, scores)
        for verdict in self.drift.verdicts(before):
            response.follow(verdict, self.mixture, self.evaluator, self.drift)
        is_unsettled = has_new_label or self.drift.suspects_any(labels)
        self.calm = 0 if is_unsettled else self.calm + len(labels)
        if self.evaluator.is_due(now, components):
            self.evaluator.evaluate(self.mixture.router, now)
        return len(labels)

    def _watch(
        self, router: Router, features: Tensor, labels: Ids
    ) -> tuple[Activations, Ids, Scores]:
        """Score the samples, and watch them for drift. A warning leaves out the later ones."""
        samples, settings = Activations(features), self.mixture.settings
        scores = router.score(samples)
        if not settings.watches_for_drift or not len(router.table.known):
            return samples, labels, scores
        rows = self.drift.watch(features, labels, scores, router, at_least=settings.step_size)
        return Activations(features[:rows]), labels[:rows], scores.first(rows)

    def _deferred_labels(self) -> Collection[int]:
        """A label that drift has left with no component waits for its verdict.

        With no component at all to judge by, that would never come.
        """
        return self.drift.windows if len(self.mixture.table.known) else ()

    def _step_length(self, upcoming: Ids) -> int:
        return step_length(upcoming, self.mixture.table.known, self.calm, self.mixture.settings)
