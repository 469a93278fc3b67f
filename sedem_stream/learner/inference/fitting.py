"""Fitting the sources to the memory, and the combiner to their honest answers.

A fit depends on nothing but its basis, and nothing that is learned later depends on an earlier
fit. So a fit is made only when an answer first needs it, and a checkpoint need not hold one.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import torch

from sedem_stream.device import Floats, Ids
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.features.stems.scaling import ColumnScaler
from sedem_stream.learner.evaluation.trials import Trials
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.combiner import Examples, probabilities_of
from sedem_stream.learner.inference.ensemble import Ensemble, Evidence, Fitted, LeftOut
from sedem_stream.learner.inference.priors import Census
from sedem_stream.learner.samples.copies import find_copies
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.samples.selection import in_memory, newest_of_each_label
from sedem_stream.learner.selectors import Learned
from sedem_stream.learner.sources import FittedSource
from sedem_stream.learner.sources.kernel import KernelRidge
from sedem_stream.learner.sources.points import ColumnPoints, FeaturePoints, has_categories
from sedem_stream.learner.sources.router import Router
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

    def __init__(self, basis: Basis, samples: Samples, settings: Settings, prior: str) -> None:
        self._fit: Callable[[], Fit] | Fit = partial(fit, basis, samples, settings, prior)
        self._lock = threading.Lock()

    @property
    def is_made(self) -> bool:
        return isinstance(self._fit, Fit)

    def get(self) -> Fit:
        with self._lock:
            if not isinstance(self._fit, Fit):
                with torch.inference_mode(False), torch.no_grad():
                    self._fit = self._fit()
            return self._fit

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, _lock=threading.Lock())


def fit(basis: Basis, samples: Samples, settings: Settings, prior: str) -> Fit:
    is_usable = in_memory(samples, settings) & np.isin(samples.labels, basis.router.table.known)
    if not is_usable.any():
        nothing = np.zeros(0, np.int64)
        return Fit(Fitted.unweighted((), nothing), Trials.none(), nothing, nothing, basis.at)
    if not is_usable.all():
        samples = samples[np.flatnonzero(is_usable)]
    copies = find_copies(samples, basis.encoder.is_table)
    multiplicities = copies.multiplicities[copies.is_distinct]
    if not copies.is_distinct.all():
        samples = samples[np.flatnonzero(copies.is_distinct)]
    counts = np.bincount(samples.labels)
    sources = _fit_sources(samples, basis.encoder, settings) if len(counts.nonzero()[0]) > 1 else ()
    ensemble = Ensemble(basis.router, Fitted.unweighted(sources, counts), basis.census, prior)

    # Left out, a label's only sample would have nothing to be recognised by.
    has_others = basis.census.counts[samples.labels] > multiplicities
    rows = np.flatnonzero(has_others & ~samples.is_approximate)
    rows = rows[newest_of_each_label(samples.labels[rows], basis.census.counts, TRIALS)]
    if not len(rows):
        return Fit(ensemble.fitted, Trials.none(), samples.fingerprints, copies.recurring, basis.at)
    chunks = np.split(rows, range(CHUNK, len(rows), CHUNK))
    evidence = []
    for chunk in chunks:
        tried = samples[chunk]
        learned = Learned(tried.components, tried.ordinals, multiplicities[chunk])
        evidence.append(ensemble.evidence(tried.queries, LeftOut(learned, chunk)))

    ensemble = replace(ensemble, fitted=_weighted(ensemble, evidence, samples.labels[rows]))
    ensemble = ensemble.with_intercepts(samples)
    trials = [
        Trials.of(
            probabilities_of(ensemble.weigh(each) + ensemble.log_prior(prior)),
            each.routing.novelty,
            ensemble.known,
            samples.labels[chunk],
            samples.serials[chunk],
        )
        for chunk, each in zip(chunks, evidence, strict=True)
    ]
    return Fit(
        ensemble.fitted, Trials.joined(trials), samples.fingerprints, copies.recurring, basis.at
    )


def _fit_sources(
    samples: Samples, encoder: Encoder, settings: Settings
) -> tuple[FittedSource, ...]:
    """Fit a table's trees, and a kernel for each field."""
    sources: list[FittedSource] = []
    spaces: list[ColumnPoints | FeaturePoints] = []
    if encoder.table:
        columns = encoder.scalers[encoder.table].columns
        cells = samples.cells[:, : len(columns)]
        trees = None
        if settings.tree_rounds:
            trees = BoostedTrees.fit(cells, samples.labels, settings.tree_rounds, settings.seed)
        if trees:
            sources.append(trees)
        spaces.append(_column_space(cells, columns, trees))
    if not encoder.reads_pixels:
        for place, span in enumerate(encoder.embedded_spans):
            spaces.append(FeaturePoints(span.start, samples.features[:, span].mean(0), place))

    if settings.kernel_block and len(np.unique(samples.labels)) <= MOST_KERNEL_LABELS:
        kernels = (_fit_kernel(space, samples, settings.kernel_block) for space in spaces)
        sources += filter(None, kernels)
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
    space: ColumnPoints | FeaturePoints, samples: Samples, block: int
) -> KernelRidge | None:
    """Fit on the samples that have the space's field, unless they all have one label."""
    is_usable = space.has_field(samples.queries)
    if isinstance(space, FeaturePoints):
        is_usable = is_usable & ~samples.is_approximate
    rows = np.flatnonzero(is_usable)
    if len(np.unique(samples.labels[rows])) < 2:
        return None
    return KernelRidge.fit(space, samples.queries, samples.labels, rows, block)


def _weighted(ensemble: Ensemble, evidence: list[Evidence], labels: Ids) -> Fitted:
    """Fit both combiners. Each label's rows are weighted back to its share of the stream."""
    known, fitted = ensemble.known, ensemble.fitted
    stride = -(-len(labels) * len(known) // MOST_ROWS_TIMES_LABELS)
    scores = np.concatenate([each.scores[::stride] for each in evidence])
    is_taken = np.arange(len(labels)) % CHUNK % stride == 0
    truths = known.searchsorted(labels[is_taken])
    log_prior = ensemble.log_prior("observed")
    weights: Floats = np.exp(log_prior)[truths] / np.bincount(truths)[truths]
    weights *= weights.sum() / np.square(weights).sum()  # Their sum is the effective sample size.

    examples = Examples(scores, truths, weights, log_prior)
    of_expert = examples._replace(scores=scores[..., : len(fitted.expert_combiner.weights)])
    fitted = replace(fitted, expert_combiner=fitted.expert_combiner.fitted(of_expert))
    return replace(fitted, combiner=fitted.combiner.fitted(examples)) if fitted.sources else fitted
