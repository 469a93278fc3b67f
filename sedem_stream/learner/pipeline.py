"""The learner's parts, and the order in which a step passes through them."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch

from sedem_client.results import Label
from sedem_stream.device import Ids, Mask, Names, take
from sedem_stream.features.inputs import Schema
from sedem_stream.features.stems.languages import are_often_foreign
from sedem_stream.features.stems.misfit import MisfitMonitor, misfits_among
from sedem_stream.learner import label_sets
from sedem_stream.learner.drift import response
from sedem_stream.learner.drift.monitor import DriftMonitor, NewAnswer, Verdict
from sedem_stream.learner.evaluation.prequential import Prequential
from sedem_stream.learner.events import LoggedEvent
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE, are_among, places_of
from sedem_stream.learner.inference.fitting import Basis, FitInputs, LazyFit
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.inference.priors import Census, prior_in_force
from sedem_stream.learner.inference.schedule import is_fit_due, samples_until_fit
from sedem_stream.learner.mixture import Mixture
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.selection import among_corrections, in_memory, memory_capacity
from sedem_stream.learner.samples.store import SLACK
from sedem_stream.learner.selectors import Scores
from sedem_stream.learner.sources import recent
from sedem_stream.learner.sources.names import LabelNames
from sedem_stream.learner.stream.batcher import StepBatcher
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.learner.stream.step_length import step_length
from sedem_stream.settings import Settings


@dataclass
class Pipeline:
    """What exists once a first batch has fixed the kind of input."""

    batcher: StepBatcher
    mixture: Mixture
    prequential: Prequential | None
    census: Census = field(default_factory=Census)
    basis: Basis | None = None
    """What the sources are fitted on. None if the model keeps no memory."""
    drift: DriftMonitor = field(default_factory=DriftMonitor)
    calm: int = 0
    """Samples since a label was last new or drifting."""
    misfit: MisfitMonitor = field(default_factory=MisfitMonitor)

    def __post_init__(self) -> None:
        self._settings, self._store = self.mixture.settings, self.mixture.store
        self._fit: LazyFit | None = None
        self._model: InferenceModel | None = None
        self._names = LabelNames({}, self.batcher.schema.texts)
        if self.basis:
            self._rest_on(self.basis)
        else:
            self._refit()

    @classmethod
    def begin(cls, stream: Rows, schema: Schema, settings: Settings, device: torch.device) -> Self:
        """Fit a stem on the start of `stream`, for a mixture that has learned nothing."""
        batcher = StepBatcher.begin(stream, schema, settings, device)
        return cls(batcher, Mixture.blank(batcher.encoder, settings), Prequential.of(settings))

    def learn(self, rows: Rows, seen: int, replayed: int = 0) -> list[LoggedEvent]:
        """Take the steps that `rows` complete, and return what they changed.

        `seen` counts the stream to the end of `rows`. Steps that end within the first `replayed`
        rows were reported once already, and are left out.
        """
        events: list[LoggedEvent] = []
        short = self._settings.step_size
        for step, still_to_come in self.batcher.steps(rows, self._step_length):
            earlier, now = self.mixture.events, seen - still_to_come - len(step)
            misfits = misfits_among(self.batcher.encoder, step.inputs, step.encoded)
            # If a drift warning cuts the step short, the rest go in short steps.
            for start in range(self._step(step, now), len(step), short):
                self._step(step[start : start + short], now + start)
            self.misfit.count(misfits(), len(step))
            if not replayed or len(rows) - still_to_come > replayed:
                events += self.mixture.events.since(earlier)
        return events

    def use_names(self, labels: Mapping[int, Label]) -> None:
        """Take the learner's own labels, which grow in place. Call it again after a renaming."""
        if not (self.basis and self._names.layouts):
            return
        self._names = self._names.with_labels(labels)
        self._model = None
        self._rest_on(self.basis)

    def widen(self, schema: Schema) -> tuple[str, ...]:
        """Take on the columns that `schema` adds, and name them."""
        added = self.batcher.widen(schema)
        encoder = self.batcher.encoder
        if added and encoder.table:
            self._store.widen(len(encoder.scalers[encoder.table].columns))
        return added

    def amend(self, rows: Rows, into: Rows | None) -> None:
        """Give learned samples the labels of `into`, or with None drop them, approximately."""
        has_waited = are_among(rows.ids, (self.batcher.waiting or rows[:0]).ids)
        self.batcher.amend(rows.ids, into)
        self._model = None
        stepped = rows[np.flatnonzero(~has_waited)]
        if not stepped:
            return
        # To drop samples that came after the basis leaves the fit as it is.
        keeps_fit = into is None and self._are_after_basis(stepped.ids)
        self.census = self.census.without(stepped.labels)
        self._store_again(stepped)
        is_amended = are_among(self._store.samples.ids, stepped.ids)
        serials = self._store.samples.serials[is_amended]
        self.drift.withdraw(serials)
        self.mixture.unlearn(serials)
        if into is None:
            self.mixture.discard(is_amended)
        else:
            new = into[places_of(self._store.samples.ids[is_amended], rows.ids)]
            self._store.update(
                serials, labels=new.labels, label_sets=new.label_sets, is_correction=True
            )
            self.census = self.census.including(into.labels[~has_waited])
            self.mixture.learn_at_once(serials)
        if not keeps_fit:
            self._refit()

    def forget(self, label: int) -> None:
        self.drift.forget(label, self.mixture.table.components_of(label).tolist())
        self.mixture.forget(label)
        self._relabel(label, None)

    def replace_in_sets(self, label: int, into: int | None) -> None:
        """Merge a label of a multi-label model into another, or with None drop it. Samples stay."""
        samples = self._store.samples
        relabelled = label_sets.relabelled(samples.label_sets, label, into)
        self._store.update(samples.serials, label_sets=relabelled)
        self.batcher.relabel_sets(label, into)
        self.merge_label(label, label_sets.UNLABELLED if into is None else into)

    def kept_labels(self) -> Rows:
        """Return the ids and labels of the stored and the waiting samples."""
        samples, waiting = self._store.samples, self.batcher.waiting
        parts = [Rows(samples.labels, ids=samples.ids, label_sets=samples.label_sets)]
        if waiting:
            parts.append(Rows(waiting.labels, ids=waiting.ids, label_sets=waiting.label_sets))
        return Rows.joined(parts)

    def merge_label(self, label: int, into: int) -> None:
        table, samples = self.mixture.table, self._store.samples
        self.mixture.table = table.relabelled(table.components_of(label), into)
        self.drift.forget(label, [])
        is_own = samples.labels == label
        self._store.update(samples.serials[is_own], labels=into)
        self.mixture.learn_at_once(samples.serials[is_own & (samples.components == NONE)])
        self._relabel(label, into)

    def for_inference(self) -> InferenceModel:
        """Freeze the model as it is now, with the samples that wait for their step."""
        if self._model is None or self._model.schema is not self.batcher.schema:
            self._model = self._frozen()
        if self.batcher.waiting:
            self._model = self._model.followed_by(self.batcher.waiting)
        return self._model

    @property
    def fit_inputs(self) -> FitInputs | None:
        return self._inputs_on(self.basis) if self.basis else None

    def take_fit_from(self, other: "Pipeline") -> None:
        """Share the fit of a pipeline that has the same `fit_inputs`."""
        self._fit, self._model = other._fit, None

    @property
    def samples_until_step(self) -> int:
        """Count the samples that would complete the next step, if none of them is strange."""
        waiting = self.batcher.waiting_labels
        return self._step_length(waiting) - len(waiting)

    @property
    def are_foreign(self) -> Mask:
        """Say which of the stored and waiting samples with texts the encoder cannot read."""
        stored, waiting = self._store.samples.are_foreign, self.batcher.waiting
        return np.append(stored, waiting.wording.are_foreign) if waiting else stored

    def _frozen(self) -> InferenceModel:
        return InferenceModel(
            settings=self._settings,
            schema=self.batcher.schema,
            encoder=self.batcher.encoder,
            committed=self.mixture.router,
            census=self.census,
            samples=self._store.samples,
            next_serial=self._store.next_serial,
            fit=self._fit,
            prequential=self.prequential,
            knows_foreign=are_often_foreign(self._store.samples.are_foreign),
        )

    def _step(self, rows: Rows, now: int) -> int:
        """Watch, test, store, learn, and do what falls due. Return how many of `rows` it took."""
        self._model = None
        self.mixture.now, before = now, self.mixture.router
        samples = Activations(rows.encoded)
        scores = before.score(samples)
        is_held = self._watch(rows.labels, scores)
        if len(is_held) < len(rows):
            rows, scores = rows[: len(is_held)], scores.first(len(is_held))
            samples = Activations(rows.encoded)

        queries = Queries.of(self.batcher.encoder, rows.inputs, rows.encoded, rows.wording)
        self._test(queries, rows.labels, scores)
        serials = self._store.add(rows, queries)
        self.census = self.census.including(rows.labels)
        has_new_label = self._train(serials, samples, rows.labels, scores, is_held)

        verdicts = self.drift.verdicts(before, self._store)
        for verdict in verdicts:
            self._follow(verdict)
        is_unsettled = has_new_label or self.drift.suspects_any(rows.labels)
        self.calm = 0 if is_unsettled else self.calm + len(rows)
        has_drifted = any(verdict.drift for verdict in verdicts)
        stored = self._store.next_serial
        if self.basis and (has_drifted or is_fit_due(self.basis, self.census, stored)):
            self._refit()
        elif len(self._store) >= self._store.full_at:
            self._drop_unselected(protected=self.basis.size if self.basis else 0)
        return len(rows)

    def _watch(self, labels: Ids, scores: Scores) -> Mask:
        """Say which samples wait for a verdict of drift. A warning leaves out the later ones."""
        router, settings = self.mixture.router, self._settings
        if not settings.watches_for_drift or not len(router.table.known):
            return np.zeros(len(labels), bool)
        return self.drift.watch(labels, self._store.next_serial, scores, router, settings.step_size)

    def _test(self, queries: Queries, labels: Ids, scores: Scores) -> None:
        """Answer samples before they are learned, if the model cannot leave them out later."""
        if not self.prequential or not len(self.mixture.table.known):
            return
        model = self._frozen()
        ensemble, kept = model.ensemble, model.kept_for(queries)
        if kept.latest:
            kept = kept._replace(latest=kept.latest.followed_by(labels))
        # Samples that wait for a verdict of drift count provisionally, and so change the scores.
        is_unchanged = ensemble.router.scorer is self.mixture.selector.scorer
        answers = ensemble.answer(queries, kept, scores=scores if is_unchanged else None)
        serials = self._store.next_serial + np.arange(len(labels))
        self.prequential = self.prequential.after(answers, ensemble.known, labels, serials)

    def _train(
        self, serials: Ids, samples: Activations, labels: Ids, scores: Scores, is_held: Mask
    ) -> bool:
        """Expand, assign and train, as SEDEM does. Return whether a label was new."""
        mixture, deferred = self.mixture, self._deferred_labels()
        has_new_label = bool(mixture.labels_without_component(labels, deferred))
        if mixture.expand_if_due(has_new_label):
            samples = Activations(samples.features)  # The last passes changed what was extracted.
        components = np.where(is_held, NONE, mixture.assign(labels, scores, deferred))
        rows = np.flatnonzero(components != NONE)
        mixture.train(serials[rows], samples[rows], take(scores.whitened, rows), components[rows])
        return has_new_label

    def _follow(self, verdict: Verdict) -> None:
        self.census = response.follow(verdict, self.mixture, self.drift, self.census)
        if self.prequential and isinstance(verdict.drift, NewAnswer):
            self.prequential = self.prequential.reset()

    def _refit(self) -> None:
        """Have the sources fitted on the memory as it is now, when an answer next needs them."""
        self._model = None
        if not self._settings.keeps_memory:
            return
        # Dropping copies the rest, so it waits until there is much to drop.
        capacity = memory_capacity(self._store.samples, self._settings)
        if len(self._store) > (1 + SLACK) * capacity + self._settings.buffer_capacity:
            self._drop_unselected(protected=0)
        router, encoder = self.mixture.router, self.batcher.encoder
        held = np.flatnonzero(self._store.samples.components == NONE)
        self._rest_on(
            Basis(router, encoder, self.census, len(self._store), self._store.next_serial, held)
        )

    def _rest_on(self, basis: Basis) -> None:
        self.basis = basis
        self._fit = LazyFit(self._inputs_on(basis))

    def _inputs_on(self, basis: Basis) -> FitInputs:
        prior = prior_in_force(self._settings, self.batcher.schema)
        samples = basis.samples_among(self._store.samples)
        names = self._names.with_labels(dict(self._names.labels))
        return FitInputs(basis, samples, names, self._settings, prior)

    def _are_after_basis(self, ids: Names) -> bool:
        """Say whether these learned samples are all among those that the basis lacks."""
        if self.basis is None:
            return False
        earlier, later = np.split(self._store.samples.ids, [self.basis.size])
        return bool(are_among(ids, later).all() and not are_among(ids, earlier).any())

    def _drop_unselected(self, protected: int) -> None:
        """Drop the samples that no part of the learner refers to, other than the first few."""
        samples, settings = self._store.samples, self._settings
        is_kept = in_memory(samples, settings) | among_corrections(samples, settings)
        is_kept[samples.rows_of(self.mixture.trainer.buffer.serials)] = True
        is_kept[samples.rows_of(self.drift.watched)] = True
        is_kept[:protected] = True
        if settings.prior == "recent":
            is_kept[-recent.WINDOW :] = True
        self._store.keep(is_kept)

    def _store_again(self, rows: Rows) -> None:
        """Bring learned samples back that have left the store, if they have their features."""
        rows = rows[np.flatnonzero(~are_among(rows.ids, self._store.samples.ids))]
        if rows.features is None or not rows or not len(self.mixture.table.known):
            return
        elbos = self.mixture.router.score(Activations(rows.features)).elbos
        queries = Queries.of(self.batcher.encoder, rows.inputs, rows.features, rows.wording)
        serials = self._store.add(rows, queries)
        self._store.update(serials, components=self.mixture.table.best_own(rows.labels, elbos))

    def _relabel(self, label: int, into: int | None) -> None:
        self.batcher.relabel(label, into)
        self.census = self.census.moved(label, into)
        self.prequential = self.prequential and self.prequential.relabelled(label, into)
        self._refit()

    def _deferred_labels(self) -> Collection[int]:
        """A label that drift has left with no component waits for its verdict.

        With no component at all to judge by, that would never come.
        """
        return self.drift.windows if len(self.mixture.table.known) else ()

    def _step_length(self, upcoming: Ids) -> int:
        length = step_length(upcoming, self.mixture.table.known, self.calm, self._settings)
        if not self.basis:
            return length
        seen, encoder = self._store.next_serial, self.batcher.encoder
        until_fit = samples_until_fit(seen, encoder)
        # No query comes between the samples that the stem was fitted on, so none needs a fit. Wide
        # features still take those in short steps, or the selector misjudges their spread.
        if encoder.is_table:
            until_fit = max(until_fit, self.batcher.fitted_on - seen)
        return min(length, until_fit)
