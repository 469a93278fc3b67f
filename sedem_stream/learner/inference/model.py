"""The part of a snapshot that answers. What it derives is derived once, when first asked for."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids
from sedem_stream.features.inputs import Schema
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner import label_sets
from sedem_stream.learner.evaluation.prequential import Prequential
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.calibration import Calibration
from sedem_stream.learner.inference.corrections import Corrections, KeptSets
from sedem_stream.learner.inference.ensemble import Ensemble, Fitted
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
    stepped: "InferenceModel | None" = None
    """The same model with nothing waiting. The snapshots between two steps share it."""
    is_settled: bool = False
    """Whether `committed` and `intercepts` already hold all that is provisional."""
    intercepts: Floats | None = None
    knows_foreign: bool = False
    """Whether so many samples are foreign to the encoder that its confidence allows for them."""

    @property
    def prior(self) -> str:
        return prior_in_force(self.settings, self.schema)

    @cached_property
    def table(self) -> ComponentTable:
        """The components, with one more for each label that has none yet."""
        table = self.committed.table
        labels = np.append(self.samples.labels[self._held], self._waiting_labels)
        for label in sorted(set(labels.tolist()).difference(table.known.tolist())):
            table, _ = table.opened(label)
        return table

    @cached_property
    def ensemble(self) -> Ensemble:
        census = self.census.including(self._waiting_labels) if self.waiting else self.census
        if self.fit is None:
            assert self.prequential
            fitted = Fitted.unweighted((), census.counts)
            fitted = replace(fitted, expert_combiner=self.prequential.combiner)
            return Ensemble(
                self._router, fitted, census, self.prior, knows_foreign=self.knows_foreign
            )
        fit = self.fit.get()
        calibration = self._calibration(fit)
        corrections = self._corrections(fit, calibration)
        latest, intercepts = self._latest(), self.intercepts
        if self.stepped and not self._young:
            intercepts = self.stepped.ensemble.intercepts
        ensemble = Ensemble(
            self._router,
            fit.fitted,
            census,
            self.prior,
            corrections,
            latest,
            intercepts,
            self.knows_foreign,
            calibration,
        )
        return ensemble.with_intercepts(self.samples) if intercepts is None else ensemble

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
            census=self.census.including(self._waiting_labels),
            samples=samples,
            next_serial=self.next_serial + len(self._waiting_labels),
            fit=self.fit and self.fit.get(),
            waiting=None,
            stepped=None,
            is_settled=True,
            intercepts=self.ensemble.intercepts if len(self.table.known) else None,
        )

    @cached_property
    def _router(self) -> Router:
        scorer = self.committed.scorer
        if scorer.gaussians and (young := self._young):
            scorer = scorer.gaussians.anticipating(young.features, young.components)
        return Router(self.table, scorer)

    @cached_property
    def _young(self) -> Samples | None:
        """The samples that the selector has yet to learn, of new, young or drifting labels."""
        known, counts = self.committed.table.known, self.census.counts
        drifting = self.samples.labels[self._held]
        mature = np.setdiff1d(known[counts[known] >= MATURE_SAMPLES], drifting)
        parts = []
        if len(self._held):
            parts.append(self.samples[self._held])
        if len(rows := np.flatnonzero(~np.isin(self._waiting_labels, mature))):
            parts.append(self._waiting_samples[rows])
        if not parts:
            return None
        young = Samples.joined(parts)
        return replace(young, components=self._best_components(young))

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
        return calibration.over(np.union1d(calibration.labels, label_sets.members(since)[1]))

    @cached_property
    def _label_sets(self) -> label_sets.LabelSets:
        """Those of the stored samples, and then of any that wait."""
        stored = self.samples.label_sets
        return np.append(stored, self.waiting.label_sets) if self.waiting else stored

    def _corrections(self, fit: Fit, calibration: Calibration | None) -> Corrections:
        fingerprints, labels = self.samples.fingerprints, self.samples.labels
        is_correction = self.samples.is_correction
        if self.waiting:
            fingerprints = np.append(fingerprints, self._waiting_fingerprints(self.waiting))
            labels = np.append(labels, self.waiting.labels)
            is_correction = np.append(is_correction, self.waiting.is_correction)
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

    def _latest(self) -> RecentRows | None:
        if not self.prequential:
            return None
        rows = self.samples[-recent.WINDOW :]
        if self.waiting:
            rows = Samples.joined([rows, self._waiting_samples])[-recent.WINDOW :]
        return RecentRows.of(self.encoder, rows.queries, rows.labels, self.prequential.combiner)

    def _waiting_fingerprints(self, waiting: Rows) -> Ids:
        """Hash the waiting rows. Those of a table need not be encoded for that."""
        cells = cells_of(self.encoder, waiting.inputs, len(waiting))
        return fingerprints_of(self.encoder, waiting.features, cells, waiting.wording)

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
        rows = self.waiting
        assert rows
        features = self.encoder(rows.inputs) if rows.features is None else rows.features
        queries = Queries.of(self.encoder, rows.inputs, features, rows.wording)
        return Samples.of(rows, queries, self.next_serial)
