"""The learner's parts, and the order in which a step passes through them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch

from sedem_client.results import Label
from sedem_stream.device import Ints, Mask, SampleIds, take
from sedem_stream.features.inputs import Schema
from sedem_stream.features.stems.languages import are_often_foreign
from sedem_stream.features.stems.misfit import MisfitMonitor, misfits_among
from sedem_stream.learner import label_sets
from sedem_stream.learner.drift import response
from sedem_stream.learner.drift.monitor import ConceptDrift, DriftMonitor
from sedem_stream.learner.evaluation.prequential import Prequential
from sedem_stream.learner.events import LoggedEvent
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE, are_among, indices_of
from sedem_stream.learner.inference.fitting import Basis, FitInputs, LazyFit
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.inference.priors import Census, prior_in_force
from sedem_stream.learner.inference.schedule import (
    is_fit_due,
    samples_until_doubling,
    samples_until_fit,
)
from sedem_stream.learner.mixture import Mixture
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.selection import among_corrections, in_memory, memory_capacity
from sedem_stream.learner.samples.store import GROWTH_SHARE
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.sources import recent
from sedem_stream.learner.sources.names import LabelNames
from sedem_stream.learner.sources.router import Router
from sedem_stream.learner.stream.batcher import StepBatcher
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.learner.stream.step_length import step_length
from sedem_stream.settings import Settings


@dataclass
class Pipeline:
    """All of the learner that exists once a first batch has fixed the kind of input.

    Labels are integer ids here. `_step` is the whole of learning.
    """

    batcher: StepBatcher
    mixture: Mixture
    prequential: Prequential | None
    """The test-then-train record of a model that has no memory, or has the prior `recent`."""
    census: Census = field(default_factory=Census)
    basis: Basis | None = None
    """What the sources are fitted on. It is None if the model keeps no memory."""
    drift: DriftMonitor = field(default_factory=DriftMonitor)
    calm_samples: int = 0
    """How many samples have come since a label was last new or under a drift warning."""
    misfit: MisfitMonitor = field(default_factory=MisfitMonitor)

    def __post_init__(self) -> None:
        self._settings = self.mixture.settings
        self._store = self.mixture.store
        self._fit: LazyFit | None = None
        self._model: InferenceModel | None = None
        self._names = LabelNames({}, self.batcher.schema.texts)
        if self.basis:
            self._set_basis(self.basis)
        else:
            self._schedule_fit()

    @classmethod
    def begin(cls, stream: Rows, schema: Schema, settings: Settings, device: torch.device) -> Self:
        """Fit a stem on the start of `stream`, for a mixture that has learned nothing."""
        batcher = StepBatcher.begin(stream, schema, settings, device)
        return cls(batcher, Mixture.blank(batcher.encoder, settings), Prequential.of(settings))

    # Learning.

    def learn(self, rows: Rows, seen: int, replayed: int = 0) -> list[LoggedEvent]:
        """Take the steps that `rows` complete, and return their events.

        Args:
            rows: The stream's next samples.
            seen: The length of the stream, to the end of `rows`.
            replayed: How many of the first rows were learned before, by a pipeline that this one
                replaces. The events of their steps have been reported, and are left out.
        """
        events: list[LoggedEvent] = []
        short_step = self._settings.step_size
        for step, rows_to_come in self.batcher.steps(rows, self._step_length):
            earlier_events = self.mixture.events
            now = seen - rows_to_come - len(step)
            fetch_misfits = misfits_among(self.batcher.encoder, step.inputs, step.encoded)
            taken = self._step(step, now)
            # If a drift warning has cut the step short, the rest go in short steps.
            for start in range(taken, len(step), short_step):
                self._step(step[start : start + short_step], now + start)
            self.misfit.count(fetch_misfits(), len(step))
            if not replayed or len(rows) - rows_to_come > replayed:
                events += self.mixture.events.since(earlier_events)
        return events

    def _step(self, rows: Rows, now: int) -> int:
        """Learn one step's samples, which follow the first `now`. Return how many it took."""
        self._model = None
        self.mixture.samples_before_step = now
        router = self.mixture.router
        samples = Activations(rows.encoded)
        scores = router.score(samples)

        is_held_back = self._watch_for_drift(rows.labels, scores)
        taken = len(is_held_back)
        if taken < len(rows):
            rows = rows[:taken]
            scores = scores.first(taken)
            samples = Activations(rows.encoded)

        queries = Queries.of(self.batcher.encoder, rows.inputs, rows.encoded, rows.wording)
        self._test_before_training(queries, rows.labels, scores)
        serials = self._store.add(rows, queries)
        self.census = self.census.including(rows.labels)
        has_new_label = self._train(serials, samples, rows.labels, scores, is_held_back)
        has_drifted = self._respond_to_drift(router)

        is_unsettled = has_new_label or self.drift.is_any_unstable(rows.labels)
        self.calm_samples = 0 if is_unsettled else self.calm_samples + taken
        seen = self._store.next_serial
        if self.basis and (
            has_drifted or is_fit_due(self.basis, self.census, seen, self._settings)
        ):
            self._schedule_fit()
        elif len(self._store) >= self._store.full_at:
            self._drop_unselected(protected=self.basis.size if self.basis else 0)
        return taken

    def _watch_for_drift(self, labels: Ints, scores: Scores) -> Mask:
        """Say which samples a drift warning holds back from training.

        A new warning ends the step, and the result is then shorter than `labels`.
        """
        router = self.mixture.router
        if not self._settings.watches_for_drift or not len(router.table.known_labels):
            return np.zeros(len(labels), bool)
        first_serial = self._store.next_serial
        return self.drift.watch(labels, first_serial, scores, router, self._settings.step_size)

    def _test_before_training(self, queries: Queries, labels: Ints, scores: Scores) -> None:
        """Predict samples before they are learned, if the model cannot leave them out later."""
        if not self.prequential or not len(self.mixture.table.known_labels):
            return
        model = self._frozen()
        ensemble = model.ensemble
        kept = model.kept_for(queries)
        if kept.latest:
            kept = kept._replace(latest=kept.latest.followed_by(labels))
        # Samples that are held back count provisionally, and so may have changed the scores.
        are_scores_valid = ensemble.router.scorer is self.mixture.selector.scorer
        answers = ensemble.answer(
            queries, kept, selector_scores=scores if are_scores_valid else None
        )
        serials = self._store.next_serial + np.arange(len(labels))
        self.prequential = self.prequential.after(answers, ensemble.known_labels, labels, serials)

    def _train(
        self, serials: Ints, samples: Activations, labels: Ints, scores: Scores, is_held_back: Mask
    ) -> bool:
        """Expand, assign and train, as SEDEM does. Return whether a label was new."""
        mixture = self.mixture
        deferred = self._labels_awaiting_diagnosis()
        has_new_label = bool(mixture.labels_without_component(labels, deferred))
        if mixture.expand_if_due(has_new_label):
            # The frozen expert's final passes have outdated the cached activations.
            samples = Activations(samples.features)
        components = np.where(is_held_back, NONE, mixture.assign(labels, scores, deferred))
        rows = np.flatnonzero(components != NONE)
        mixture.train(serials[rows], samples[rows], take(scores.whitened, rows), components[rows])
        return has_new_label

    def _labels_awaiting_diagnosis(self) -> Collection[int]:
        """List the labels under a drift warning, which get no new component until its diagnosis.

        With no component at all to compare with, a diagnosis would never come.
        """
        return self.drift.windows if len(self.mixture.table.known_labels) else ()

    def _respond_to_drift(self, router_before: Router) -> bool:
        """Act on each warning that can now be diagnosed. Return whether any was real drift."""
        diagnoses = self.drift.diagnose(router_before, self._store)
        for diagnosis in diagnoses:
            self.census = response.respond(diagnosis, self.mixture, self.drift, self.census)
            if self.prequential and isinstance(diagnosis.drift, ConceptDrift):
                self.prequential = self.prequential.reset()
        return any(diagnosis.drift for diagnosis in diagnoses)

    def _drop_unselected(self, protected: int) -> None:
        """Drop the stored samples that no part of the learner needs, but the first `protected`."""
        samples = self._store.samples
        is_kept = in_memory(samples, self._settings) | among_corrections(samples, self._settings)
        is_kept[samples.rows_of(self.mixture.trainer.buffer.serials)] = True
        is_kept[samples.rows_of(self.drift.serials_in_windows)] = True
        is_kept[:protected] = True
        if self._settings.prior == "recent":
            is_kept[-recent.WINDOW :] = True
        self._store.keep(is_kept)

    def _step_length(self, upcoming: Ints) -> int:
        """Choose the length of the step that starts with `upcoming`. A fit that is due ends it."""
        length = step_length(
            upcoming, self.mixture.table.known_labels, self.calm_samples, self._settings
        )
        if not self.basis:
            return length
        seen = self._store.next_serial
        until_fit = samples_until_fit(seen, self.batcher.encoder)
        # No query comes between the samples that the stem was fitted on, so none needs a fit. Wide
        # features still take those in short steps, or the selector misjudges their variance.
        if self.batcher.encoder.is_table:
            until_fit = max(until_fit, self.batcher.fitted_on - seen)
        length = min(length, until_fit)
        labels = upcoming[:length]
        return samples_until_doubling(self.basis, self.census, labels, self._settings) or length

    @property
    def samples_until_step(self) -> int:
        """Count the samples that would complete the next step, if all have known labels."""
        waiting = self.batcher.waiting_labels
        return self._step_length(waiting) - len(waiting)

    def widen(self, schema: Schema) -> tuple[str, ...]:
        """Take on the columns that `schema` adds, and name them."""
        added = self.batcher.widen(schema)
        encoder = self.batcher.encoder
        if added and encoder.table:
            self._store.widen(len(encoder.scalers[encoder.table].columns))
        return added

    # The model that answers, and its fit.

    def for_inference(self) -> InferenceModel:
        """Freeze the model as it is now, with the samples that wait for their step."""
        if self._model is None or self._model.schema is not self.batcher.schema:
            self._model = self._frozen()
        if self.batcher.waiting:
            self._model = self._model.followed_by(self.batcher.waiting)
        return self._model

    @property
    def fit_inputs(self) -> FitInputs | None:
        return self._fit_inputs_on(self.basis) if self.basis else None

    def take_fit_from(self, other: "Pipeline") -> None:
        """Share the fit of a pipeline that has the same `fit_inputs`."""
        self._fit = other._fit
        self._model = None

    def use_names(self, labels: Mapping[int, Label]) -> None:
        """Take the learner's own labels, which grow in place. Call it again after a renaming."""
        if not (self.basis and self._names.layouts):
            return
        self._names = self._names.with_labels(labels)
        self._model = None
        self._set_basis(self.basis)

    @property
    def are_foreign(self) -> Mask:
        """Say which of the stored and waiting samples with texts the encoder cannot read."""
        stored = self._store.samples.are_foreign
        waiting = self.batcher.waiting
        return np.append(stored, waiting.wording.are_foreign) if waiting else stored

    def _frozen(self) -> InferenceModel:
        return InferenceModel(
            settings=self._settings,
            schema=self.batcher.schema,
            encoder=self.batcher.encoder,
            trained_router=self.mixture.router,
            census=self.census,
            samples=self._store.samples,
            next_serial=self._store.next_serial,
            fit=self._fit,
            prequential=self.prequential,
            knows_foreign=are_often_foreign(self._store.samples.are_foreign),
        )

    def _schedule_fit(self) -> None:
        """Have the sources fitted on the memory as it is now, when an answer next needs them."""
        self._model = None
        if not self._settings.keeps_memory:
            return
        # Dropping samples copies the rest, so it waits until there is much to drop.
        capacity = memory_capacity(self._store.samples, self._settings)
        if len(self._store) > (1 + GROWTH_SHARE) * capacity + self._settings.buffer_capacity:
            self._drop_unselected(protected=0)
        basis = Basis(
            self.mixture.router,
            self.batcher.encoder,
            self.census,
            size=len(self._store),
            next_serial=self._store.next_serial,
            held_back=np.flatnonzero(self._store.samples.components == NONE),
        )
        self._set_basis(basis)

    def _set_basis(self, basis: Basis) -> None:
        self.basis = basis
        self._fit = LazyFit(self._fit_inputs_on(basis))

    def _fit_inputs_on(self, basis: Basis) -> FitInputs:
        prior = prior_in_force(self._settings, self.batcher.schema)
        samples = basis.samples_among(self._store.samples)
        # The labels are copied, since the fit may be made after they have changed.
        names = self._names.with_labels(dict(self._names.labels))
        return FitInputs(basis, samples, names, self._settings, prior)

    # Edits of what was learned.

    def amend(self, rows: Rows, into: Rows | None) -> None:
        """Give learned samples the labels of `into`, or with None drop them, approximately."""
        waiting = self.batcher.waiting or rows[:0]
        is_waiting = are_among(rows.ids, waiting.ids)
        self.batcher.amend(rows.ids, into)
        self._model = None
        trained = rows[np.flatnonzero(~is_waiting)]
        if not trained:
            return
        keeps_fit = into is None and self._came_after_basis(trained.ids)

        self.census = self.census.without(trained.labels)
        self._store_again(trained)
        is_amended = are_among(self._store.samples.ids, trained.ids)
        serials = self._store.samples.serials[is_amended]
        self.drift.withdraw(serials)
        self.mixture.unlearn(serials)
        if into is None:
            self.mixture.discard(is_amended)
        else:
            new = into[indices_of(self._store.samples.ids[is_amended], rows.ids)]
            self._store.update(
                serials, labels=new.labels, label_sets=new.label_sets, is_correction=True
            )
            self.census = self.census.including(into.labels[~is_waiting])
            self.mixture.learn_at_once(serials)
        if not keeps_fit:
            self._schedule_fit()

    def forget(self, label: int) -> None:
        """Drop a label, with its components and its samples."""
        self.drift.forget(label, self.mixture.table.components_of(label).tolist())
        self.mixture.forget(label)
        self._move_counts(label, None)

    def merge_label(self, label: int, into: int) -> None:
        """Give a label's components and samples to another label."""
        table = self.mixture.table
        samples = self._store.samples
        self.mixture.table = table.relabelled(table.components_of(label), into)
        self.drift.forget(label, [])
        has_label = samples.labels == label
        self._store.update(samples.serials[has_label], labels=into)
        # Its drift warning has gone, so nothing else would release the samples that it held back.
        self.mixture.learn_at_once(samples.serials[has_label & (samples.components == NONE)])
        self._move_counts(label, into)

    def replace_in_sets(self, label: int, into: int | None) -> None:
        """Merge a label of a multi-label model into another, or with None drop it. Samples stay."""
        samples = self._store.samples
        relabelled = label_sets.relabelled(samples.label_sets, label, into)
        self._store.update(samples.serials, label_sets=relabelled)
        self.batcher.relabel_sets(label, into)
        self.merge_label(label, label_sets.UNLABELLED if into is None else into)

    def kept_labels(self) -> Rows:
        """Return the ids and labels of the stored and the waiting samples."""
        samples = self._store.samples
        parts = [Rows(samples.labels, ids=samples.ids, label_sets=samples.label_sets)]
        if waiting := self.batcher.waiting:
            parts.append(Rows(waiting.labels, ids=waiting.ids, label_sets=waiting.label_sets))
        return Rows.joined(parts)

    def _came_after_basis(self, ids: SampleIds) -> bool:
        """Say whether all these stored samples came after the basis, so that the fit lacks them."""
        if self.basis is None:
            return False
        earlier, later = np.split(self._store.samples.ids, [self.basis.size])
        return bool(are_among(ids, later).all() and not are_among(ids, earlier).any())

    def _store_again(self, rows: Rows) -> None:
        """Bring back learned samples that have left the store, so that they can be unlearned."""
        rows = rows[np.flatnonzero(~are_among(rows.ids, self._store.samples.ids))]
        if rows.features is None or not rows or not len(self.mixture.table.known_labels):
            return
        elbos = self.mixture.router.score(Activations(rows.features)).elbos
        queries = Queries.of(self.batcher.encoder, rows.inputs, rows.features, rows.wording)
        serials = self._store.add(rows, queries)
        self._store.update(
            serials, components=self.mixture.table.best_components(rows.labels, elbos)
        )

    def _move_counts(self, label: int, into: int | None) -> None:
        """Finish merging or dropping a label, in the waiting samples and in every count."""
        self.batcher.relabel(label, into)
        self.census = self.census.moved(label, into)
        if self.prequential:
            self.prequential = self.prequential.relabelled(label, into)
        self._schedule_fit()
