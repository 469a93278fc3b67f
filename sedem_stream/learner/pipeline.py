"""The learner's parts, and the order in which a step passes through them."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch

from sedem_stream.device import Ids, Mask, take
from sedem_stream.features.inputs import Schema
from sedem_stream.features.stems.misfit import MisfitMonitor, misfits_among
from sedem_stream.learner.drift import response
from sedem_stream.learner.drift.monitor import DriftMonitor, Verdict
from sedem_stream.learner.evaluation.evaluator import Evaluator
from sedem_stream.learner.events import LoggedEvent
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE, are_among
from sedem_stream.learner.inference.ensemble import Ensemble
from sedem_stream.learner.inference.model import InferenceModel, Recalibration
from sedem_stream.learner.inference.router import Router
from sedem_stream.learner.memory.recent import RecentRows
from sedem_stream.learner.mixture import Mixture
from sedem_stream.learner.selectors import Arrivals, Scores
from sedem_stream.learner.stream.batcher import StepBatcher
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.learner.stream.step_length import step_length
from sedem_stream.learner.training.blending import reweighed
from sedem_stream.settings import Settings

MIXED_SHARE = 0.7
# Waiting samples count towards the calibration while they are this share of the rest.
MUCH = 0.25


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
    latest: RecentRows | None = None
    """Under the prior `recent`."""

    @classmethod
    def begin(cls, stream: Rows, schema: Schema, settings: Settings, device: torch.device) -> Self:
        """A stem fitted on the start of `stream`, and a mixture that has learned nothing."""
        batcher = StepBatcher.begin(stream, schema, settings, device)
        mixture, latest = Mixture.blank(batcher.encoder, settings), None
        if settings.prior == "recent" and mixture.memory is not None:
            points = mixture.coding.points(mixture.memory.codes, None)
            latest = RecentRows(points, np.zeros(0, np.int64))
        evaluator = Evaluator.of(Ensemble(mixture.router, mixture.indexes, latest), settings)
        return cls(batcher, mixture, evaluator, latest=latest)

    @property
    def ensemble(self) -> Ensemble:
        return Ensemble(self.mixture.router, self.mixture.indexes, self.latest)

    def learn(self, rows: Rows, seen: int, replayed: int = 0) -> list[LoggedEvent]:
        """Take the steps that `rows` complete, and return what they changed.

        `seen` counts the stream to the end of `rows`. Steps that end within the first `replayed`
        rows were reported once already, and are left out.
        """
        events, short = list[LoggedEvent](), self.mixture.settings.step_size
        for step, still_to_come in self.batcher.steps(rows, self._step_length):
            earlier, now = self.mixture.events, seen - still_to_come - len(step)
            misfits = misfits_among(self.batcher.encoder, step.inputs, step.encoded)
            # If a drift warning cuts the step short, the rest go in short steps.
            for start in range(self._advance(step, now), len(step), short):
                self._advance(step[start : start + short], now + start)
            self.misfit.count(misfits(), len(step))
            if not replayed or len(rows) - still_to_come > replayed:
                events += self.mixture.events.since(earlier)
        return events

    def step(self, rows: Rows, scores: Scores, is_held: Mask) -> tuple[Ids, bool]:
        """Test, expand, assign, train. Returns the components, and whether a label was new."""
        samples, labels = Activations(rows.encoded), rows.labels
        mixture, deferred = self.mixture, self._deferred_labels()
        if not mixture.replay:
            mixture.table.newest.inherited_features(samples)  # For both its head and its buffer.
        is_mistake = self._test(samples, labels, scores, is_held)
        has_new_label = bool(mixture.labels_without_component(labels, deferred))
        if mixture.expand_if_due(has_new_label):
            samples = Activations(samples.features)  # The last passes changed what was extracted.
        components = np.where(is_held, NONE, mixture.assign(labels, scores, deferred))
        is_probe = self.evaluator.probes.hold_out(samples.features, components)
        kept = np.flatnonzero((components != NONE) & ~is_probe)
        samples, whitened = samples[kept], take(scores.whitened, kept)
        arrivals = Arrivals(
            samples.features, whitened, components[kept], is_mistake[kept], rows.ids[kept]
        )
        mixture.train(samples, arrivals)
        return components, has_new_label

    def forget(self, label: int) -> None:
        components = self.mixture.table.components_of(label)
        self._relabel_waiting(label, None)
        self.mixture.forget(components)
        self.drift.forget(label, components.tolist())
        self.evaluator.probes.erase(components.tolist())
        self.evaluator.evaluate(self.ensemble, self.mixture.now)

    def amend(self, rows: Rows, into: Ids | None) -> None:
        """Give learned samples the labels `into`, or with None drop them, as nearly as can be."""
        has_waited = are_among(rows.ids, (self.batcher.waiting or rows[:0]).ids)
        is_learned = ~has_waited
        for held in self.drift.held_back(self.mixture.table.known).values():
            is_learned &= ~are_among(rows.ids, held.ids)
        self.batcher.amend(rows.ids, into)
        self.drift.withdraw(rows.ids)
        if is_learned.any():
            self.mixture.unlearn(rows[np.flatnonzero(is_learned)])
        if into is not None and rows.features is not None and not has_waited.all():
            self.mixture.learn_at_once(replace(rows, labels=into)[np.flatnonzero(~has_waited)])

    def merge_label(self, label: int, into: int) -> None:
        table = self.mixture.table
        if held_back := self.drift.held_back(table.known).get(label):
            held_back = held_back.relabelled(label, into)
        self._relabel_waiting(label, into)
        self.mixture.table = table.relabelled(table.components_of(label), into)
        self.drift.forget(label, [])
        response.follow(Verdict(into, None, held_back), self.mixture, self.evaluator, self.drift)
        self.evaluator.evaluate(self.ensemble, self.mixture.now)

    def for_inference(self) -> InferenceModel:
        batcher, evaluator, waiting = self.batcher, self.evaluator, self.batcher.waiting
        if held := list(self.drift.held_back(self.mixture.table.known).values()):
            latest = [replace(batcher.encoded(waiting), inputs={})] if waiting else []
            waiting = Rows.joined(held + latest)
        # Steps are long only once the model is past its first samples.
        fresh, recalibration = min(len(waiting or ()), batcher.settings.step_size), None
        if evaluator.weighting and fresh > MUCH * len(self.mixture.memory or ()):
            recalibration = Recalibration(evaluator.cases(), evaluator.weighting)
        fitted = batcher.schema, batcher.encoder, self.ensemble, evaluator.calibration
        return InferenceModel(*fitted, waiting, recalibration, sum(map(len, held)), self.calm > 0)

    def _advance(self, rows: Rows, now: int) -> int:
        """One step, and what falls due after it. Returns how many of `rows` it took."""
        self.mixture.now, before = now, self.mixture.router
        rows, scores, is_held = self._watch(before, rows)
        (components, has_new_label), labels = self.step(rows, scores, is_held), rows.labels
        if self.latest:
            self.latest = self.latest.including(self.ensemble.plain_points(rows.encoded), labels)
        for verdict in self.drift.verdicts(before):
            response.follow(verdict, self.mixture, self.evaluator, self.drift)
        is_unsettled = has_new_label or self.drift.suspects_any(labels)
        self.calm = 0 if is_unsettled else self.calm + len(labels)
        if self.evaluator.is_due(now, components):
            self.evaluator.evaluate(self.ensemble, now, is_routine=True)
        self.evaluator.plot(now + len(labels))
        return len(labels)

    def _watch(self, router: Router, rows: Rows) -> tuple[Rows, Scores, Mask]:
        """Score the samples, and watch them for drift. A warning leaves out the later ones."""
        scores, settings = router.score(Activations(rows.encoded)), self.mixture.settings
        if not settings.watches_for_drift or not len(router.table.known):
            return rows, scores, np.zeros(len(rows), bool)
        is_held = self.drift.watch(rows, scores, router, at_least=settings.step_size)
        return rows[: len(is_held)], scores.first(len(is_held)), is_held

    def _test(self, samples: Activations, labels: Ids, scores: Scores, is_held: Mask) -> Mask:
        """Answer the samples before learning them, and say which answers were wrong."""
        mixture, ensemble = self.mixture, self.ensemble
        if not len(mixture.table.known):
            return np.zeros(len(labels), bool)
        is_equal = mixture.settings.prior_for(bool(self.batcher.schema.columns)) == "equal"
        log_prior = np.zeros(1) if is_equal else np.log(ensemble.counts)
        routing, is_mistake = self.evaluator.test(
            ensemble, samples, scores, labels, log_prior, is_held, self._is_mixed(labels)
        )
        mixture.table = reweighed(mixture.table, routing, labels)
        return is_mistake

    def _is_mixed(self, labels: Ids) -> bool:
        """Whether a step's labels are those of most of the stream, and not a run of a few."""
        known = self.mixture.table.known
        if not len(known):
            return False
        counts = self.ensemble.counts
        return bool(counts[np.isin(known, labels)].sum() > MIXED_SHARE * counts.sum())

    def _relabel_waiting(self, label: int, into: int | None) -> None:
        self.batcher.relabel(label, into)
        self.latest = self.latest and self.latest.relabelled(label, into)

    def _deferred_labels(self) -> Collection[int]:
        """A label that drift has left with no component waits for its verdict.

        With no component at all to judge by, that would never come.
        """
        return self.drift.windows if len(self.mixture.table.known) else ()

    def _step_length(self, upcoming: Ids) -> int:
        return step_length(upcoming, self.mixture.table.known, self.calm, self.mixture.settings)
