"""Fitting the sources to the memory, and the combiner to their honest answers.

A fit depends on nothing but its basis and the labels' names, and nothing that is learned later
depends on an earlier fit. So a fit is made only when an answer first needs it, and a checkpoint
need not hold one.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from sedem_stream.device import Floats, Ids, Mask, finish_work
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.scaling import ColumnScaler
from sedem_stream.learner.evaluation.trials import Trials, trials_of
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.calibration import Calibration
from sedem_stream.learner.inference.combiner import Examples
from sedem_stream.learner.inference.ensemble import Ensemble, Evidence, Fitted, LeftOut
from sedem_stream.learner.inference.priors import Census
from sedem_stream.learner.samples.copies import find_copies
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.samples.selection import in_memory, newest_of_each_label
from sedem_stream.learner.selectors import Learned
from sedem_stream.learner.sources import FittedSource
from sedem_stream.learner.sources.kernel import KernelRidge
from sedem_stream.learner.sources.local_kernel import LocalKernel
from sedem_stream.learner.sources.names import LabelNames, are_descriptions
from sedem_stream.learner.sources.points import ColumnPoints, FeaturePoints, has_categories
from sedem_stream.learner.sources.router import Router
from sedem_stream.learner.sources.targets import Targets
from sedem_stream.learner.sources.trees import BoostedTrees
from sedem_stream.settings import Settings

# So many honest answers put the standard error of an accuracy under one point.
TRIALS = 3072
# Samples are answered this many at a time, which bounds the working memory.
CHUNK = 256
# The combiner has few weights, so with many labels it is fitted on fewer rows.
MOST_ROWS_TIMES_LABELS = 1 << 19
# The kernel has a coefficient for each sample and label. Past this, the routed expert answers.
MOST_KERNEL_LABELS = 512
# In a table's kernel, a column counts by this power of its gain in the trees, and its categories
# share this many values. Both were chosen on validation rows.
GAIN_POWER = 0.25
CATEGORY_WIDTH = 256
# Its columns are scaled on so many rows, which is enough to see one that is nearly constant vary.
SCALED_ROWS = 2048
# Until a text model has been tried, it keeps this share of its logits. From the labels' names
# alone, that brought mean confidence to about the accuracy, or below it, on six sets of texts.
UNTRIED_TRUST = 0.4
TRUST_HALF_LIFE_TRIALS = 16


@dataclass(frozen=True)
class Basis:
    """The model at the moment that a fit fell due."""

    router: Router
    encoder: Encoder
    census: Census
    size: int
    """The store's first so many samples are those that it had then."""
    at: int
    """The serial of the next sample to arrive."""
    held: Ids = field(default_factory=lambda: np.zeros(0, np.int64))
    """The rows of the samples that waited for a verdict of drift, and may be learned since."""

    def samples_among(self, stored: Samples) -> Samples:
        """Return the store's samples as they were then, whenever it is asked."""
        samples = stored[: self.size]
        components, ordinals = samples.components.copy(), samples.ordinals.copy()
        components[self.held] = NONE
        ordinals[self.held] = 0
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
    fitted: Fitted
    trials: Trials
    """The honest answers to the newest samples of each label."""
    fingerprints: Ids
    """Of the samples that the sources were fitted on."""
    recurring: Ids
    at: int
    """The serial of the first sample that came after it."""

    is_made = True

    def get(self) -> "Fit":
        return self


class LazyFit:
    """Makes a fit once, on whichever thread first asks. Snapshots share it until the next."""

    def __init__(self, inputs: FitInputs) -> None:
        self._fit: Callable[[], Fit] | Fit = partial(fit, *inputs)
        self._device = inputs.basis.encoder.device
        self._lock = threading.Lock()

    @property
    def is_made(self) -> bool:
        return isinstance(self._fit, Fit)

    def get(self) -> Fit:
        with self._lock:
            if not isinstance(self._fit, Fit):
                with torch.inference_mode(False), torch.no_grad():
                    fitted = self._fit()
                # The learner and its readers work on different streams of a GPU, and both read it.
                finish_work(self._device)
                self._fit = fitted
            return self._fit

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())


def fit(basis: Basis, samples: Samples, names: LabelNames, settings: Settings, prior: str) -> Fit:
    is_usable = in_memory(samples, settings) & np.isin(samples.labels, basis.router.table.known)
    if not is_usable.any():
        nothing = np.zeros(0, np.int64)
        _, calibration = _targets(samples[:0], basis.census, settings)
        fitted = Fitted.unweighted((), nothing, calibration)
        return Fit(fitted, Trials.none(), nothing, nothing, basis.at)
    if not is_usable.all():
        samples = samples[np.flatnonzero(is_usable)]
    copies = find_copies(samples, basis.encoder.is_table)
    multiplicities = copies.multiplicities[copies.is_distinct]
    if not copies.is_distinct.all():
        samples = samples[np.flatnonzero(copies.is_distinct)]
    counts = np.bincount(samples.labels)
    targets, calibration = _targets(samples, basis.census, settings)
    sources: tuple[FittedSource, ...] = ()
    if targets.is_varied:
        sources = _fit_sources(samples, targets, basis.encoder, names, settings)
    fitted = Fitted.unweighted(sources, counts, calibration)
    ensemble = Ensemble(basis.router, fitted, basis.census, prior, calibration=calibration)

    # Left out, a label's only sample would have nothing to be recognised by. With several labels,
    # it is still a test of the others.
    has_others = basis.census.counts[samples.labels] > multiplicities
    is_like_a_query = ~samples.is_approximate & ~are_descriptions(samples, names.labels)
    rows = np.flatnonzero((has_others | settings.multi_label) & is_like_a_query)
    rows = rows[newest_of_each_label(samples.labels[rows], basis.census.counts, TRIALS)]
    trust = _trust_after(len(rows)) if names.layouts and not settings.multi_label else 1.0
    if not (has_others[rows].any() and len(targets.labels)):
        fitted = fitted.tempered(trust)
        return Fit(fitted, Trials.none(), samples.fingerprints, copies.recurring, basis.at)
    chunks = np.split(rows, range(CHUNK, len(rows), CHUNK))
    evidence = []
    for chunk in chunks:
        tried = samples[chunk]
        learned = Learned(tried.components, tried.ordinals, multiplicities[chunk])
        evidence.append(ensemble.evidence(tried.queries, LeftOut(learned, chunk)))

    tried_targets = targets.select(rows, targets.counts > 0)
    fitted = _weighted(ensemble, evidence, tried_targets, has_others[rows]).tempered(trust)
    ensemble = replace(ensemble, fitted=fitted, calibration=fitted.calibration)
    ensemble = ensemble.with_intercepts(samples)
    trials = [
        trials_of(samples[chunk], ensemble, ensemble.probabilities(each, prior), each)
        for chunk, each in zip(chunks, evidence, strict=True)
    ]
    return Fit(
        ensemble.fitted, Trials.joined(trials), samples.fingerprints, copies.recurring, basis.at
    )


def _trust_after(trials: int) -> float:
    """Say how much of its logits a text model keeps, once so many honest answers have tried it."""
    return float(1 - (1 - UNTRIED_TRUST) * 0.5 ** (trials / TRUST_HALF_LIFE_TRIALS))


def _targets(
    samples: Samples, census: Census, settings: Settings
) -> tuple[Targets, Calibration | None]:
    """Say what the sources are to learn, and for a multi-label model each label's rate."""
    if not settings.multi_label:
        return Targets.of_labels(samples.labels), None
    targets = Targets.of_sets(samples.labels, samples.label_sets, samples.is_correction)
    in_stream = np.maximum(census.counts[samples.labels], 1)
    weights = in_stream / np.bincount(samples.labels)[samples.labels]
    return targets, Calibration.prior(targets, samples.serials, weights)


def _fit_sources(
    samples: Samples, targets: Targets, encoder: Encoder, names: LabelNames, settings: Settings
) -> tuple[FittedSource, ...]:
    """Fit a table's trees, a kernel for each field, and the labels' names for each text."""
    sources: list[FittedSource] = []
    spaces: list[ColumnPoints | FeaturePoints] = []
    if encoder.table:
        columns = encoder.scalers[encoder.table].columns
        cells = samples.cells[:, : len(columns)]
        trees = None
        if settings.tree_rounds:
            trees = BoostedTrees.fit(cells, targets, settings.tree_rounds, settings.seed)
        if trees:
            sources.append(trees)
        spaces.append(_column_space(cells, columns, trees))
    # The routed expert answers with one label, so several always need the kernel.
    if settings.multi_label or not encoder.reads_pixels:
        for place, span in enumerate(encoder.embedded_spans):
            spaces.append(FeaturePoints(span.start, samples.features[:, span].mean(0), place))

    has_few_labels = len(targets.labels) <= MOST_KERNEL_LABELS
    if settings.kernel_block and (has_few_labels or settings.multi_label):
        kernels = (_fit_kernel(space, samples, targets, settings.kernel_block) for space in spaces)
        sources += filter(None, kernels)
    embedded = (space for space in spaces if isinstance(space, FeaturePoints))
    sources += filter(None, (names.fit(space, targets, settings) for space in embedded))
    return tuple(sources)


def _column_space(
    cells: Floats, columns: tuple[str, ...], trees: BoostedTrees | None
) -> ColumnPoints:
    """Scale a table's columns, and weigh each by what it gains the trees."""
    # The stem's scales are those of the stream's first rows, which may all have one label.
    drawn = np.random.default_rng(0).permutation(len(cells))[:SCALED_ROWS]
    scaler = ColumnScaler.fit(torch.from_numpy(cells[drawn]), columns)
    gains = trees.gains(len(columns)) if trees else np.zeros(len(columns))
    importances = np.ones(len(columns))
    if gains.any():
        importances = (gains / gains.max() + 1e-4) ** GAIN_POWER
    return ColumnPoints(scaler, importances, CATEGORY_WIDTH * has_categories(cells))


def _fit_kernel(
    space: ColumnPoints | FeaturePoints, samples: Samples, targets: Targets, block: int
) -> FittedSource | None:
    """Fit on the samples that have the space's field, unless they are all labelled alike."""
    is_usable = space.has_field(samples.queries)
    if isinstance(space, FeaturePoints):
        is_usable = is_usable & ~samples.is_approximate
    rows = np.flatnonzero(is_usable)
    if not targets[rows].is_varied:
        return None
    if isinstance(space, ColumnPoints):
        return LocalKernel.fit(space, samples.queries, targets, rows, block)
    return KernelRidge.fit(space, samples.queries, targets, rows, block)


def _weighted(
    ensemble: Ensemble, evidence: list[Evidence], targets: Targets, has_others: Mask
) -> Fitted:
    """Fit both combiners. Each label's rows are weighted back to its share of the stream."""
    fitted, log_prior = ensemble.fitted, ensemble.log_prior("observed")
    truths = ensemble.leads.searchsorted(targets.leads)
    stride = -(-len(truths) * len(ensemble.known) // MOST_ROWS_TIMES_LABELS)
    is_taken = np.arange(len(truths)) % CHUNK % stride == 0
    weights = _stream_weights(truths[is_taken], log_prior)
    of_expert = np.concatenate([each.routing.scores[::stride] for each in evidence])
    examples = Examples(of_expert, truths[is_taken], weights * has_others[is_taken], log_prior)
    fitted = replace(fitted, expert_combiner=fitted.expert_combiner.fitted(examples))
    if not fitted.sources:
        return fitted
    scores = np.concatenate([each.scores[::stride] for each in evidence])
    if not fitted.calibration:
        return replace(fitted, combiner=fitted.combiner.fitted(examples._replace(scores=scores)))

    is_present, is_evidence = targets.is_present, targets.is_evidence
    assert is_evidence is not None
    base_logits = fitted.calibration.base_logits
    by_pair = weights[:, None] * is_evidence[is_taken]
    pairs = Examples.binary(scores, is_present[is_taken], by_pair, base_logits)
    combiner = fitted.combiner.fitted(pairs)
    logits = np.concatenate([combiner(each.scores) for each in evidence]) + base_logits
    by_pair = _stream_weights(truths, log_prior)[:, None] * is_evidence
    calibration = fitted.calibration.fitted(logits, is_present, by_pair)
    return replace(fitted, combiner=combiner, calibration=calibration)


def _stream_weights(truths: Ids, log_prior: Floats) -> Floats:
    """Weigh rows so that their labels come as in the stream. The sum is their effective number."""
    weights: Floats = np.exp(log_prior)[truths] / np.bincount(truths)[truths]
    return weights * (weights.sum() / np.square(weights).sum())
