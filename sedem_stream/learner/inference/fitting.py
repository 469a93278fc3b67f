"""Fitting the sources to the memory, and the combiners to their held-out predictions.

A fit depends on nothing but its `FitInputs`, and nothing that is learned later depends on a fit.
So a fit is made only when an answer first needs it, and a checkpoint need not hold one.
"""

import threading
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import torch

from sedem_stream.device import Ints, Mask, finish_work
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.evaluation.held_out import HeldOutPredictions, held_out_predictions
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.calibration import Calibration
from sedem_stream.learner.inference.ensemble import Ensemble, FittedEnsemble, LeftOut, SourceScores
from sedem_stream.learner.inference.priors import Census
from sedem_stream.learner.inference.stacking import fit_combiners
from sedem_stream.learner.samples.duplicates import find_duplicates
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.samples.selection import in_memory, newest_of_each_label
from sedem_stream.learner.selectors import Membership
from sedem_stream.learner.sources.choice import fit_sources
from sedem_stream.learner.sources.names import LabelNames, are_descriptions
from sedem_stream.learner.sources.router import Router
from sedem_stream.learner.sources.targets import Targets
from sedem_stream.settings import Settings

# This many held-out predictions put the standard error of an accuracy under one point.
HELD_OUT_SAMPLES = 3072
# Samples are predicted this many at a time, which bounds the working memory.
CHUNK_ROWS = 256
# A text model with no held-out predictions keeps this share of its logits. From the labels' names
# alone, that brought mean confidence to about the accuracy, or below it, on six sets of texts.
UNTESTED_LOGIT_SHARE = 0.4
# Each time that it gains this many held-out predictions, it gets half of the rest back.
TEMPERING_HALF_LIFE_SAMPLES = 16


@dataclass(frozen=True)
class Basis:
    """The state of the learner at the moment that a fit fell due."""

    router: Router
    encoder: Encoder
    census: Census
    size: int
    """How many samples the store had. They remain its first, until the next basis."""
    next_serial: int
    """The serial of the next sample to arrive."""
    held_back: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    """The rows that a drift warning held back from training. They may have been learned since."""

    def samples_among(self, stored: Samples) -> Samples:
        """Return the store's samples as they were at that moment."""
        samples = stored[: self.size]
        components = samples.components.copy()
        components[self.held_back] = NONE
        ordinals = samples.ordinals.copy()
        ordinals[self.held_back] = 0
        return replace(samples, components=components, ordinals=ordinals)


class FitInputs(NamedTuple):
    """All that a fit depends on."""

    basis: Basis
    samples: Samples
    names: LabelNames
    settings: Settings
    prior: str


@dataclass(frozen=True)
class Fit:
    """A finished fit. It has the interface of a `LazyFit`, whose place it takes in an export."""

    fitted: FittedEnsemble
    held_out: HeldOutPredictions
    """The held-out predictions of the newest samples of each label."""
    fingerprints: Ints
    """The fingerprints of the samples that the sources were fitted on."""
    recurring: Ints
    """The fingerprints of the inputs that the stream keeps bringing."""
    next_serial: int
    """The serial of the first sample that came after its basis."""

    is_made = True

    def get(self) -> "Fit":
        return self


class LazyFit:
    """Makes a fit once, on whichever thread first asks. Snapshots share it until the next."""

    def __init__(self, inputs: FitInputs) -> None:
        self._inputs_or_fit: FitInputs | Fit = inputs
        self._lock = threading.Lock()

    @property
    def is_made(self) -> bool:
        return isinstance(self._inputs_or_fit, Fit)

    def get(self) -> Fit:
        """Return the fit, which takes up to seconds the first time."""
        with self._lock:
            if isinstance(self._inputs_or_fit, FitInputs):
                inputs = self._inputs_or_fit
                with torch.inference_mode(False), torch.no_grad():
                    made = fit(*inputs)
                # The learner and its readers work on different streams of a GPU, and both read it.
                finish_work(inputs.basis.encoder.device)
                self._inputs_or_fit = made
            return self._inputs_or_fit

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())


def fit(basis: Basis, samples: Samples, names: LabelNames, settings: Settings, prior: str) -> Fit:
    """Fit the sources on the memory's distinct samples, and then the combiners on the newest."""
    is_known = np.isin(samples.labels, basis.router.table.known_labels)
    samples = _selected(samples, is_known & in_memory(samples, settings))
    if not len(samples):
        return _empty_fit(basis, samples, settings)
    copies = find_duplicates(samples, basis.encoder.is_table)
    multiplicities = copies.multiplicities[copies.is_distinct]
    samples = _selected(samples, copies.is_distinct)

    targets, calibration = _targets_of(samples, basis.census, settings)
    sources = fit_sources(samples, targets, basis.encoder, names, settings)
    fitted = FittedEnsemble.unweighted(sources, np.bincount(samples.labels), calibration)

    # Left out, a label's only sample would have nothing to be recognised by.
    is_recognisable = basis.census.counts[samples.labels] > multiplicities
    rows = _rows_to_hold_out(samples, is_recognisable, basis.census, names, settings)
    logit_share = _logit_share(len(rows), names, settings)
    if not (is_recognisable[rows].any() and len(targets.labels)):
        fitted = fitted.tempered(logit_share)
        return Fit(
            fitted,
            HeldOutPredictions.none(),
            samples.fingerprints,
            copies.recurring,
            basis.next_serial,
        )

    ensemble = Ensemble(basis.router, fitted, basis.census, prior, calibration=calibration)
    chunks = np.split(rows, range(CHUNK_ROWS, len(rows), CHUNK_ROWS))
    scored = [_score_held_out(ensemble, samples, multiplicities, chunk) for chunk in chunks]
    held_out_targets = targets.select(rows, targets.counts > 0)
    fitted = fit_combiners(ensemble, scored, held_out_targets, is_recognisable[rows])
    fitted = fitted.tempered(logit_share)

    ensemble = replace(ensemble, fitted=fitted, calibration=fitted.calibration)
    ensemble = ensemble.with_intercepts(samples)
    predictions = []
    for chunk, scored_chunk in zip(chunks, scored, strict=True):
        probabilities = ensemble.probabilities(scored_chunk, prior)
        predictions.append(
            held_out_predictions(samples[chunk], ensemble, probabilities, scored_chunk)
        )
    held_out = HeldOutPredictions.joined(predictions)
    return Fit(fitted, held_out, samples.fingerprints, copies.recurring, basis.next_serial)


def _selected(samples: Samples, is_wanted: Mask) -> Samples:
    """Select samples, without a copy if all are wanted."""
    return samples if is_wanted.all() else samples[np.flatnonzero(is_wanted)]


def _empty_fit(basis: Basis, no_samples: Samples, settings: Settings) -> Fit:
    nothing = np.zeros(0, np.int64)
    _, calibration = _targets_of(no_samples, basis.census, settings)
    fitted = FittedEnsemble.unweighted((), nothing, calibration)
    return Fit(fitted, HeldOutPredictions.none(), nothing, nothing, basis.next_serial)


def _targets_of(
    samples: Samples, census: Census, settings: Settings
) -> tuple[Targets, Calibration | None]:
    """Return what the sources are to learn and, for a multi-label model, each label's rate."""
    if not settings.multi_label:
        return Targets.of_labels(samples.labels), None
    targets = Targets.of_sets(samples.labels, samples.label_sets, samples.is_correction)
    counts_in_stream = np.maximum(census.counts[samples.labels], 1)
    counts_in_memory = np.bincount(samples.labels)[samples.labels]
    return targets, Calibration.prior(targets, samples.serials, counts_in_stream / counts_in_memory)


def _rows_to_hold_out(
    samples: Samples,
    is_recognisable: Mask,
    census: Census,
    names: LabelNames,
    settings: Settings,
) -> Ints:
    """Choose the newest samples of each label, among those that are a fair test."""
    is_like_a_query = ~samples.is_approximate & ~are_descriptions(samples, names.labels)
    # With several labels, a lead label's only sample is still a test of the other labels.
    rows = np.flatnonzero(is_like_a_query & (is_recognisable | settings.multi_label))
    return rows[newest_of_each_label(samples.labels[rows], census.counts, HELD_OUT_SAMPLES)]


def _score_held_out(
    ensemble: Ensemble, samples: Samples, multiplicities: Ints, rows: Ints
) -> SourceScores:
    """Score each of the fitted `rows` as if neither it nor its duplicates had been learned."""
    held_out = samples[rows]
    learned = Membership(held_out.components, held_out.ordinals, multiplicities[rows])
    return ensemble.score(held_out.queries, LeftOut(learned, rows))


def _logit_share(held_out_count: int, names: LabelNames, settings: Settings) -> float:
    """Find the share of its logits that a model keeps. Only a new text model loses any."""
    if not names.layouts or settings.multi_label:
        return 1.0
    untested = 0.5 ** (held_out_count / TEMPERING_HALF_LIFE_SAMPLES)
    return float(1 - (1 - UNTESTED_LOGIT_SHARE) * untested)
