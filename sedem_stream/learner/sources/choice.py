"""Which sources a model gets, by the kinds of its input. A new source is added here."""

import numpy as np

from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.sources import FittedSource
from sedem_stream.learner.sources.kernel import KernelRidge
from sedem_stream.learner.sources.local_kernel import LocalKernel
from sedem_stream.learner.sources.names import LabelNames
from sedem_stream.learner.sources.points import ColumnPoints, FeaturePoints, has_cells
from sedem_stream.learner.sources.targets import Targets
from sedem_stream.learner.sources.trees import BoostedTrees
from sedem_stream.settings import Settings

# A kernel has a coefficient for each sample and label. Past this, the routed expert answers.
MOST_KERNEL_LABELS = 512


def fit_sources(
    samples: Samples, targets: Targets, encoder: Encoder, names: LabelNames, settings: Settings
) -> tuple[FittedSource, ...]:
    """Fit trees and a kernel on a table, a kernel on each other field, and names on each text.

    A source is left out if the samples give it nothing to learn.
    """
    if not targets.is_varied:
        return ()
    sources: list[FittedSource | None] = []
    if encoder.table:
        columns = encoder.scalers[encoder.table].columns
        sources += _fit_on_table(samples, targets, columns, settings)

    spaces = _feature_spaces(samples, encoder, settings)
    if _uses_kernels(targets, settings):
        for space in spaces:
            sources.append(_fit_on_features(space, samples, targets, settings))
    for space in spaces:
        sources.append(names.fit(space, targets, settings))
    return tuple(source for source in sources if source is not None)


def is_expert_alone(encoder: Encoder, settings: Settings) -> bool:
    """Say whether a model gets no fitted source, as one on a built-in image stem does not.

    The routed expert answers with only one label, so a multi-label model always needs a kernel.
    """
    return encoder.reads_pixels and not settings.multi_label


def _fit_on_table(
    samples: Samples, targets: Targets, columns: tuple[str, ...], settings: Settings
) -> list[FittedSource | None]:
    """Fit the trees first, since their gains tell the kernel which columns matter."""
    cells = samples.cells[:, : len(columns)]
    trees = None
    if settings.tree_rounds:
        trees = BoostedTrees.fit(cells, targets, settings.tree_rounds, settings.seed)

    rows = np.flatnonzero(has_cells(samples.cells))
    if not (_uses_kernels(targets, settings) and targets[rows].is_varied):
        return [trees]
    gains = trees.gains(len(columns)) if trees else np.zeros(len(columns))
    space = ColumnPoints.fit(cells, columns, gains)
    return [trees, LocalKernel.fit(space, samples.queries, targets, rows, settings.kernel_block)]


def _fit_on_features(
    space: FeaturePoints, samples: Samples, targets: Targets, settings: Settings
) -> KernelRidge | None:
    rows = np.flatnonzero(space.has_field(samples.queries) & ~samples.is_approximate)
    if not targets[rows].is_varied:
        return None
    return KernelRidge.fit(space, samples.queries, targets, rows, settings.kernel_block)


def _feature_spaces(samples: Samples, encoder: Encoder, settings: Settings) -> list[FeaturePoints]:
    """Make a space for each text, photo or embedding of a sample."""
    if is_expert_alone(encoder, settings):
        return []
    spaces = []
    for field, span in enumerate(encoder.embedded_spans):
        centre = samples.features[:, span].mean(0)
        spaces.append(FeaturePoints(span.start, centre, field))
    return spaces


def _uses_kernels(targets: Targets, settings: Settings) -> bool:
    has_few_labels = len(targets.labels) <= MOST_KERNEL_LABELS
    return settings.kernel_block > 0 and (has_few_labels or settings.multi_label)
