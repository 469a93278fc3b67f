"""The part of a snapshot that answers. What it derives is derived once, when first asked for."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.features.inputs import Schema
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.languages import are_often_foreign
from sedem_stream.learner import label_sets
from sedem_stream.learner.evaluation.prequential import Prequential
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.calibration import Calibration
from sedem_stream.learner.inference.corrections import Corrections, KeptSets
from sedem_stream.learner.inference.ensemble import Answers, Ensemble, Fitted, Kept, LeftOut
from sedem_stream.learner.inference.fitting import Fit, LazyFit
from sedem_stream.learner.inference.priors import Census, prior_in_force
from sedem_stream.learner.samples.queries import Queries, cells_of, fingerprints_of
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.sources import recent
from sedem_stream.learner.sources.recent import RecentRows
from sedem_stream.learner.sources.router import Router
from sedem_stream.learner.stream.rows import Rows
from sedem_stream.settings import Settings

# Once a label has had this many samples, those that wait would hardly move its mean.
MATURE_SAMPLES = 64


@dataclass(frozen=True)
class InferenceModel:
    """The learner after its last step, plus the samples that wait for its next one.

    Those count provisionally, so that an acknowledged label can be predicted at once. Nothing
    provisional goes back into the learner, which is why batch sizes do not change what it learns.
    """

    settings: Settings
    schema: Schema
    encoder: Encoder
    committed: Router
    census: Census
    samples: Samples
    next_serial: int
    fit: Fit | LazyFit | None
    """None if the model keeps no memory."""
    prequential: Prequential | None
    waiting: Rows | None = None
    waiting_fingerprints: Ids = field(default_factory=lambda: np.zeros(0, np.int64))
    earlier: "InferenceModel | None" = None
    """A model that lacks only some waiting samples of mature labels, and so has the same router."""
    is_settled: bool = False
    """Whether `committed` and `intercepts` already hold all that is provisional."""
    intercepts: Floats | None = None
    knows_foreign: bool = False
    """Whether so many samples are foreign to the encoder that its confidence allows for them."""

    @property
    def prior(self) -> str:
        return prior_in_force(self.settings, self.schema)

    def followed_by(self, waiting: Rows) -> "InferenceModel":
        """Add the samples that have arrived since. `waiting` begins with those that wait here."""
        arrived = waiting[len(self.waiting_fingerprints) :]
        if not arrived:
            return self
        # A table's rows need not be encoded for this.
        cells = cells_of(self.encoder, arrived.inputs, len(arrived))
        fingerprints = fingerprints_of(self.encoder, arrived.features, cells, arrived.wording)
        knows_foreign = self.knows_foreign
        if any(arrived.wording.ngrams):
            are_foreign = np.append(self.samples.are_foreign, waiting.wording.are_foreign)
            knows_foreign = are_often_foreign(are_foreign)
        earlier = self.earlier or self
        is_alike = knows_foreign == self.knows_foreign and earlier._are_mature(arrived.labels).all()
        return replace(
            self,
            waiting=waiting,
            waiting_fingerprints=np.concatenate([self.waiting_fingerprints, fingerprints]),
            earlier=earlier if is_alike else None,
            knows_foreign=knows_foreign,
        )

    @cached_property
    def table(self) -> ComponentTable:
        """The components, with one more for each label that has none yet."""
        if self.earlier:
            return self.earlier.table
        table = self.committed.table
        labels = np.append(self.samples.labels[self._held], self._waiting_labels)
        for label in sorted(set(labels.tolist()).difference(table.known.tolist())):
            table, _ = table.opened(label)
        return table

    @cached_property
    def ensemble(self) -> Ensemble:
        census, fitted, calibration = self._census, self._fitted, None
        if self.fit:
            calibration = self._calibration(self.fit.get())
        intercepts = (self.earlier or self)._intercepts
        return Ensemble(
            self._router, fitted, census, self.prior, intercepts, self.knows_foreign, calibration
        )

    def answer(
        self, queries: Queries, prior: str | None = None, left_out: LeftOut | None = None
    ) -> Answers:
        return self.ensemble.answer(queries, self.kept_for(queries), prior, left_out)

    def kept_for(self, queries: Queries) -> Kept:
        return Kept(self._corrections if self._has_copy_of(queries) else None, self._latest)

    def are_taught(self, queries: Queries) -> Mask:
        """Say which queries have a learned copy, and so are no fair test."""
        if not self._has_copy_of(queries):
            return np.zeros(len(queries), bool)
        return self._corrections.are_taught(queries)

    @cached_property
    def kept(self) -> list[Samples]:
        """The stored samples and then any that wait, with their provisional components."""
        parts = [self.samples, *([self._waiting_samples] if self.waiting else [])]
        if not (young := self._young):
            return parts
        return [part.with_components(young.serials, young.components) for part in parts]

    @cached_property
    def kept_counts(self) -> Ids:
        """Count the kept samples of each label that a multi-label model can answer with."""
        return np.asarray(label_sets.as_matrix(self._label_sets, self.ensemble.known).sum(0))

    @property
    def mature_labels(self) -> list[int]:
        return list(np.flatnonzero(self._is_mature).tolist())

    def novelty_threshold(self, false_alarm_rate: float) -> float:
        """Find the novelty that this share of the known labels' samples exceed."""
        judge = self.fit.get() if self.fit else self.prequential
        assert judge
        return judge.trials.novelty_threshold(false_alarm_rate)

    def settled(self) -> Self:
        """Make a model with the same answers that has nothing left to fit, and no raw inputs."""
        samples = self.samples[:0]
        if self.fit:
            samples = Samples.joined(self.kept) if self.waiting else self.kept[0]
        return replace(
            self,
            committed=self._router,
            census=self._census,
            samples=samples,
            next_serial=self.next_serial + len(self._waiting_labels),
            fit=self.fit and self.fit.get(),
            waiting=None,
            waiting_fingerprints=self.waiting_fingerprints[:0],
            earlier=None,
            is_settled=True,
            intercepts=self.ensemble.intercepts if len(self.table.known) else None,
        )

    @property
    def _fitted(self) -> Fitted:
        if self.fit:
            return self.fit.get().fitted
        assert self.prequential
        fitted = Fitted.unweighted((), self._census.counts)
        return replace(fitted, expert_combiner=self.prequential.combiner)

    @cached_property
    def _intercepts(self) -> Floats | None:
        if self.intercepts is not None or not self.fit:
            return self.intercepts
        # Mature labels' waiting samples are left out, so that a model and its `earlier` agree.
        young = self._waiting_labels[~self._are_mature(self._waiting_labels)]
        census = self.census.including(young) if len(young) else self.census
        ensemble = Ensemble(self._router, self._fitted, census, self.prior)
        return ensemble.with_intercepts(self.samples).intercepts

    @cached_property
    def _census(self) -> Census:
        return self.census.including(self.waiting.labels) if self.waiting else self.census

    @cached_property
    def _router(self) -> Router:
        if self.earlier:
            return self.earlier._router
        scorer = self.committed.scorer
        if scorer.gaussians and (young := self._young):
            scorer = scorer.gaussians.anticipating(young.features, young.components)
        return Router(self.table, scorer)

    @cached_property
    def _young(self) -> Samples | None:
        """The samples that the selector has yet to learn, of new, young or drifting labels."""
        if self.earlier:
            return self.earlier._young
        parts = []
        if len(self._held):
            parts.append(self.samples[self._held])
        rows = np.flatnonzero(~self._are_mature(self._waiting_labels))
        if len(rows):
            parts.append(self._waiting_at(rows))
        if not parts:
            return None
        young = Samples.joined(parts)
        return replace(young, components=self._best_components(young))

    def _are_mature(self, labels: Ids) -> Mask:
        return self._is_mature.take(labels, mode="clip")

    @cached_property
    def _is_mature(self) -> Mask:
        """It is indexed by label. Its last entry stands for all that have had no step yet."""
        known, counts = self.committed.table.known, self.census.counts
        is_mature = np.zeros(len(counts) + 1, bool)
        is_mature[known] = counts[known] >= MATURE_SAMPLES
        is_mature[self.samples.labels[self._held]] = False
        return is_mature

    def _best_components(self, samples: Samples) -> Ids:
        groups = self.table.by_label
        places = self.table.known.searchsorted(samples.labels)
        # Scoring is dear, and needed only to choose among the looks of one label.
        if groups.sizes[places].max() == 1:
            return groups.members[groups.starts[places]]
        elbos = self.committed.score(Activations(samples.features)).elbos
        return self.table.best_own(samples.labels, elbos)

    def _calibration(self, fit: Fit) -> Calibration | None:
        """Extend a multi-label model's calibration to the labels that have come since its fit."""
        calibration = fit.fitted.calibration
        if calibration is None:
            return None
        since = self._label_sets[self.samples.serials.searchsorted(fit.at) :]
        labels = np.union1d(calibration.labels, label_sets.members(since)[1])
        if not len(labels):
            # Each labelled input has come again with no label, so only the experts know any.
            labels = np.unique(label_sets.members(self._label_sets)[1])
        return calibration.over(labels)

    @cached_property
    def _label_sets(self) -> label_sets.LabelSets:
        """Those of the stored samples, and then of any that wait."""
        stored = self.samples.label_sets
        return np.append(stored, self.waiting.label_sets) if self.waiting else stored

    def _has_copy_of(self, queries: Queries) -> bool:
        """Few queries have one, so the others are spared the corrections."""
        if not self.fit:
            return False
        wanted, stored = queries.fingerprints, self.samples.sorted_fingerprints
        if len(stored) and (stored.take(stored.searchsorted(wanted), mode="clip") == wanted).any():
            return True
        return not set(wanted.tolist()).isdisjoint(self.waiting_fingerprints.tolist())

    @cached_property
    def _corrections(self) -> Corrections:
        assert self.fit
        fit, calibration = self.fit.get(), self.ensemble.calibration
        fingerprints, labels = self.samples.fingerprints, self.samples.labels
        is_correction = self.samples.is_correction
        if self.waiting:
            fingerprints = np.concatenate([fingerprints, self.waiting_fingerprints])
            labels = np.concatenate([labels, self.waiting.labels])
            is_correction = np.concatenate([is_correction, self.waiting.is_correction])
        is_table = self.encoder.is_table
        is_binding = is_correction if is_table else np.ones(len(labels), bool)
        sets = None
        if calibration:
            waiting_serials = self.next_serial + np.arange(len(self._waiting_labels))
            serials = np.append(self.samples.serials, waiting_serials)
            sets = KeptSets(self._label_sets, serials, is_correction, calibration)
        return Corrections(
            fingerprints, labels, is_binding, fit.recurring, fit.fingerprints, is_table, sets
        )

    @cached_property
    def _latest(self) -> RecentRows | None:
        stored = (self.earlier or self)._latest_stored
        if stored is None or not self.waiting:
            return stored
        return stored.extended(self._waiting_samples.queries, self.waiting.labels)

    @cached_property
    def _latest_stored(self) -> RecentRows | None:
        if not (self.fit and self.prequential):
            return None
        rows = self.samples[-recent.WINDOW :]
        return RecentRows.of(self.encoder, rows.queries, rows.labels, self.prequential.combiner)

    @cached_property
    def _held(self) -> Ids:
        """The rows of the stored samples that wait for a verdict of drift."""
        if self.is_settled:
            return np.zeros(0, np.int64)
        return np.flatnonzero(self.samples.components == NONE)

    @property
    def _waiting_labels(self) -> Ids:
        return self.waiting.labels if self.waiting else np.zeros(0, np.int64)

    @cached_property
    def _waiting_samples(self) -> Samples:
        return self._waiting_at(np.arange(len(self._waiting_labels)))

    def _waiting_at(self, places: Ids) -> Samples:
        """Encode some of the waiting samples."""
        assert self.waiting
        rows = self.waiting[places]
        features = self.encoder(rows.inputs) if rows.features is None else rows.features
        cells = cells_of(self.encoder, rows.inputs, len(rows))
        queries = Queries(features, cells, self.waiting_fingerprints[places], rows.wording)
        return replace(Samples.of(rows, queries, 0), serials=self.next_serial + places)
