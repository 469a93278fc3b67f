"""The part of a snapshot that answers. What it derives is derived once, when first asked for."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.features.inputs import Schema
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.languages import are_often_foreign
from sedem_stream.learner import label_sets
from sedem_stream.learner.evaluation.prequential import Prequential
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.calibration import Calibration
from sedem_stream.learner.inference.corrections import KeptSets, KnownInputs
from sedem_stream.learner.inference.ensemble import (
    Answers,
    Ensemble,
    FittedEnsemble,
    KeptContext,
    LeftOut,
)
from sedem_stream.learner.inference.fitting import Fit, LazyFit
from sedem_stream.learner.inference.priors import Census, prior_in_force
from sedem_stream.learner.samples.queries import Queries, cells_of, fingerprints_of
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.sources import recent
from sedem_stream.learner.sources.recent import RecentRows
from sedem_stream.learner.sources.router import Router
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.settings import Settings

# A label is mature once it has had this many samples. Those that wait would hardly move its mean.
MATURE_SAMPLES = 64


@dataclass(frozen=True)
class InferenceModel:
    """The learner after its last step, plus the samples that it has not been trained on yet.

    Those are the samples that wait for their step, and any that a drift warning holds back. They
    count provisionally, so that an acknowledged label can be predicted at once: all are counted and
    can be recognised, and those of labels that are not mature also move the selector's means.

    Nothing provisional goes back into the learner, so batch sizes do not change what it learns.
    """

    settings: Settings
    schema: Schema
    encoder: Encoder
    trained_router: Router
    """The experts and the selector, as the last step left them."""
    census: Census
    samples: Samples
    """The store's samples."""
    next_serial: int
    fit: Fit | LazyFit | None
    """It is None if the model keeps no memory."""
    prequential: Prequential | None
    """The test-then-train record of a model that has no memory, or has the prior `recent`."""
    waiting: Rows | None = None
    waiting_fingerprints: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    same_router_as: "InferenceModel | None" = None
    """An earlier model whose router this one reuses. It lacks only samples of mature labels."""
    is_settled: bool = False
    """Whether `trained_router` and `intercepts` already include all that is provisional."""
    intercepts: Floats | None = None
    knows_foreign: bool = False
    """Whether so many samples are foreign to the encoder that the confidence allows for them."""

    def answer(
        self, queries: Queries, prior: str | None = None, left_out: LeftOut | None = None
    ) -> Answers:
        """Answer encoded queries, as `Ensemble.answer` describes."""
        return self.ensemble.answer(queries, self.kept_for(queries), prior, left_out)

    @cached_property
    def ensemble(self) -> Ensemble:
        """Assemble the parts that answer. This makes the fit, if nobody has yet."""
        return Ensemble(
            self._router,
            self._fitted,
            self._census,
            self.prior,
            intercepts=(self.same_router_as or self)._intercepts,
            knows_foreign=self.knows_foreign,
            calibration=self._calibration(),
        )

    @property
    def prior(self) -> str:
        return prior_in_force(self.settings, self.schema)

    @cached_property
    def table(self) -> ComponentTable:
        """Return the components, with a provisional one for each label that has none yet."""
        if self.same_router_as:
            return self.same_router_as.table
        table = self.trained_router.table
        untrained = np.append(self.samples.labels[self._held_back_rows], self._waiting_labels)
        for label in sorted(set(untrained.tolist()).difference(table.known_labels.tolist())):
            table, _ = table.with_new_component(label)
        return table

    def followed_by(self, waiting: Rows) -> "InferenceModel":
        """Add the samples that have arrived since. `waiting` begins with those that wait here."""
        arrived = waiting[len(self.waiting_fingerprints) :]
        if not arrived:
            return self
        cells = cells_of(self.encoder, arrived.inputs, len(arrived))
        fingerprints = fingerprints_of(self.encoder, arrived.features, cells, arrived.wording)
        knows_foreign = self.knows_foreign
        if any(arrived.wording.ngrams):
            are_foreign = np.append(self.samples.are_foreign, waiting.wording.are_foreign)
            knows_foreign = are_often_foreign(are_foreign)
        earlier = self.same_router_as or self
        are_mature = earlier._are_mature(arrived.labels).all()
        keeps_router = are_mature and knows_foreign == self.knows_foreign
        return replace(
            self,
            waiting=waiting,
            waiting_fingerprints=np.concatenate([self.waiting_fingerprints, fingerprints]),
            same_router_as=earlier if keeps_router else None,
            knows_foreign=knows_foreign,
        )

    def settled(self) -> Self:
        """Make a model with the same answers that has nothing left to fit, and no raw inputs."""
        samples = self.samples[:0]
        if self.fit:
            samples = Samples.joined(self.kept) if self.waiting else self.kept[0]
        return replace(
            self,
            trained_router=self._router,
            census=self._census,
            samples=samples,
            next_serial=self.next_serial + len(self._waiting_labels),
            fit=self.fit.get() if self.fit else None,
            waiting=None,
            waiting_fingerprints=self.waiting_fingerprints[:0],
            same_router_as=None,
            is_settled=True,
            intercepts=self.ensemble.intercepts if len(self.table.known_labels) else None,
        )

    def novelty_threshold(self, false_alarm_rate: float) -> float:
        """Find the novelty that this share of the known labels' held-out samples exceed."""
        record = self.fit.get() if self.fit else self.prequential
        assert record
        return record.held_out.novelty_threshold(false_alarm_rate)

    @property
    def mature_labels(self) -> list[int]:
        return list(np.flatnonzero(self._is_mature).tolist())

    # The kept samples: those in the store, and then those that wait.

    @cached_property
    def kept(self) -> list[Samples]:
        """Return the stored samples and then any that wait, with their provisional components."""
        parts = [self.samples]
        if self.waiting:
            parts.append(self._waiting_samples)
        provisional = self._provisional_samples
        if not provisional:
            return parts
        return [part.with_components(provisional.serials, provisional.components) for part in parts]

    @cached_property
    def kept_counts(self) -> Ints:
        """Count the kept samples of each label that a multi-label model can answer with."""
        return np.asarray(label_sets.as_matrix(self._label_sets, self.ensemble.known_labels).sum(0))

    def kept_for(self, queries: Queries) -> KeptContext:
        """Gather what the answers to `queries` need from the kept samples."""
        known_inputs = self._known_inputs if self._has_duplicate_of(queries) else None
        return KeptContext(known_inputs, self._latest_rows)

    def are_taught(self, queries: Queries) -> Mask:
        """Say which queries have been learned, and so are no fair test."""
        if not self._has_duplicate_of(queries):
            return np.zeros(len(queries), bool)
        return self._known_inputs.are_taught(queries)

    def _has_duplicate_of(self, queries: Queries) -> bool:
        """Say quickly whether any query is a kept sample. Few are, so most skip `KnownInputs`."""
        if not self.fit:
            return False
        wanted = queries.fingerprints
        stored = self.samples.sorted_fingerprints
        if len(stored) and (stored.take(stored.searchsorted(wanted), mode="clip") == wanted).any():
            return True
        return not set(wanted.tolist()).isdisjoint(self.waiting_fingerprints.tolist())

    @cached_property
    def _known_inputs(self) -> KnownInputs:
        assert self.fit
        fingerprints = self.samples.fingerprints
        labels = self.samples.labels
        is_correction = self.samples.is_correction
        if self.waiting:
            fingerprints = np.concatenate([fingerprints, self.waiting_fingerprints])
            labels = np.concatenate([labels, self.waiting.labels])
            is_correction = np.concatenate([is_correction, self.waiting.is_correction])
        sets = None
        if self.ensemble.calibration:
            waiting_serials = self.next_serial + np.arange(len(self._waiting_labels))
            serials = np.append(self.samples.serials, waiting_serials)
            sets = KeptSets(self._label_sets, serials, is_correction, self.ensemble.calibration)
        fit = self.fit.get()
        is_table = self.encoder.is_table
        return KnownInputs(
            fingerprints, labels, is_correction, fit.recurring, fit.fingerprints, is_table, sets
        )

    @cached_property
    def _latest_rows(self) -> RecentRows | None:
        stored = (self.same_router_as or self)._latest_stored_rows
        if stored is None or not self.waiting:
            return stored
        return stored.extended(self._waiting_samples.queries, self.waiting.labels)

    @cached_property
    def _latest_stored_rows(self) -> RecentRows | None:
        if not (self.fit and self.prequential):
            return None
        rows = self.samples[-recent.WINDOW :]
        return RecentRows.of(self.encoder, rows.queries, rows.labels, self.prequential.combiner)

    @cached_property
    def _label_sets(self) -> label_sets.LabelSets:
        stored = self.samples.label_sets
        return np.append(stored, self.waiting.label_sets) if self.waiting else stored

    # The parts of the ensemble.

    @cached_property
    def _router(self) -> Router:
        if self.same_router_as:
            return self.same_router_as._router
        scorer = self.trained_router.scorer
        if scorer.gaussians and self._provisional_samples:
            provisional = self._provisional_samples
            scorer = scorer.gaussians.with_provisional_samples(
                provisional.features, provisional.components
            )
        return Router(self.table, scorer)

    @property
    def _fitted(self) -> FittedEnsemble:
        if self.fit:
            return self.fit.get().fitted
        assert self.prequential
        without_sources = FittedEnsemble.unweighted((), self._census.counts)
        return replace(without_sources, expert_combiner=self.prequential.combiner)

    @cached_property
    def _census(self) -> Census:
        return self.census.including(self.waiting.labels) if self.waiting else self.census

    @cached_property
    def _intercepts(self) -> Floats | None:
        if self.intercepts is not None or not self.fit:
            return self.intercepts
        # Mature labels' waiting samples are left out, so that models with one router agree.
        immature = self._waiting_labels[~self._are_mature(self._waiting_labels)]
        census = self.census.including(immature) if len(immature) else self.census
        ensemble = Ensemble(self._router, self._fitted, census, self.prior)
        return ensemble.with_intercepts(self.samples).intercepts

    def _calibration(self) -> Calibration | None:
        """Extend a multi-label model's calibration to the labels that have come since its fit."""
        if not (self.fit and self.settings.multi_label):
            return None
        fit = self.fit.get()
        calibration = fit.fitted.calibration
        assert calibration
        sets_since_fit = self._label_sets[self.samples.serials.searchsorted(fit.next_serial) :]
        labels = np.union1d(calibration.labels, label_sets.distinct_labels(sets_since_fit))
        if not len(labels):
            # Each labelled input has come again with no label, so only the experts know any.
            labels = label_sets.distinct_labels(self._label_sets)
        return calibration.over(labels)

    # The samples that the selector has not been trained on.

    @cached_property
    def _provisional_samples(self) -> Samples | None:
        """Return those that move the selector's means, each with the component that it joins."""
        if self.same_router_as:
            return self.same_router_as._provisional_samples
        parts = []
        if len(self._held_back_rows):
            parts.append(self.samples[self._held_back_rows])
        immature_rows = np.flatnonzero(~self._are_mature(self._waiting_labels))
        if len(immature_rows):
            parts.append(self._encode_waiting(immature_rows))
        if not parts:
            return None
        samples = Samples.joined(parts)
        return replace(samples, components=self._best_components(samples))

    def _best_components(self, samples: Samples) -> Ints:
        by_label = self.table.by_label
        groups = self.table.known_labels.searchsorted(samples.labels)
        # Scoring is costly, and needed only to choose among several components of one label.
        if by_label.sizes[groups].max() == 1:
            return by_label.members[by_label.starts[groups]]
        elbos = self.trained_router.score(Activations(samples.features)).elbos
        return self.table.best_components(samples.labels, elbos)

    def _are_mature(self, labels: Ints) -> Mask:
        return self._is_mature.take(labels, mode="clip")

    @cached_property
    def _is_mature(self) -> Mask:
        """Return a mask by label id. Its last entry stands for all labels that had no step yet."""
        known = self.trained_router.table.known_labels
        is_mature = np.zeros(len(self.census.counts) + 1, bool)
        is_mature[known] = self.census.counts[known] >= MATURE_SAMPLES
        is_mature[self.samples.labels[self._held_back_rows]] = False
        return is_mature

    @cached_property
    def _held_back_rows(self) -> Ints:
        """Find the stored samples that a drift warning holds back from training."""
        if self.is_settled:
            return np.zeros(0, np.int64)
        return np.flatnonzero(self.samples.components == NONE)

    @property
    def _waiting_labels(self) -> Ints:
        return self.waiting.labels if self.waiting else np.zeros(0, np.int64)

    @cached_property
    def _waiting_samples(self) -> Samples:
        return self._encode_waiting(np.arange(len(self._waiting_labels)))

    def _encode_waiting(self, indices: Ints) -> Samples:
        """Turn some of the waiting rows into samples, as their step will."""
        assert self.waiting
        rows = self.waiting[indices]
        features = self.encoder(rows.inputs) if rows.features is None else rows.features
        cells = cells_of(self.encoder, rows.inputs, len(rows))
        queries = Queries(features, cells, self.waiting_fingerprints[indices], rows.wording)
        return replace(Samples.of(rows, queries, 0), serials=self.next_serial + indices)
