"""Fitting the combiners, and a multi-label model's calibration, to held-out scores."""

import math
from dataclasses import replace

import numpy as np

from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner.inference.combiner import Examples
from sedem_stream.learner.inference.ensemble import Ensemble, FittedEnsemble, SourceScores
from sedem_stream.learner.sources.targets import Targets

# A combiner has few weights, so with many labels it can be fitted on fewer rows.
MOST_ROWS_TIMES_LABELS = 1 << 19


def fit_combiners(
    ensemble: Ensemble, chunks: list[SourceScores], targets: Targets, is_recognisable: Mask
) -> FittedEnsemble:
    """Return the ensemble's sources, with combiners that are fitted to their held-out scores.

    Args:
        ensemble: The ensemble that gave the scores.
        chunks: The scores of some samples that were each left out, a few rows at a time.
        targets: Those samples' labels.
        is_recognisable: Whether the routed expert knows each sample's label from other samples.
    """
    fitted = ensemble.fitted
    log_prior = ensemble.log_prior("observed")
    truths = ensemble.lead_labels.searchsorted(targets.lead_labels)
    stride = math.ceil(len(truths) * len(ensemble.known_labels) / MOST_ROWS_TIMES_LABELS)
    is_used = np.concatenate([np.arange(len(chunk.scores)) % stride == 0 for chunk in chunks])
    weights = _stream_weights(truths[is_used], log_prior)

    expert_scores = np.concatenate([chunk.routing.scores[::stride] for chunk in chunks])
    row_weights = weights * is_recognisable[is_used]
    examples = Examples(expert_scores, truths[is_used], row_weights, log_prior)
    fitted = replace(fitted, expert_combiner=fitted.expert_combiner.fitted(examples))
    if not fitted.sources:
        return fitted

    scores = np.concatenate([chunk.scores[::stride] for chunk in chunks])
    if not fitted.calibration:
        return replace(fitted, combiner=fitted.combiner.fitted(examples._replace(scores=scores)))

    assert targets.is_evidence is not None
    base_logits = fitted.calibration.base_logits
    pair_weights = weights[:, None] * targets.is_evidence[is_used]
    pairs = Examples.binary(scores, targets.is_present[is_used], pair_weights, base_logits)
    combiner = fitted.combiner.fitted(pairs)

    # Each label has its own intercept and threshold, so those need every row.
    logits = np.concatenate([combiner(chunk.scores) for chunk in chunks]) + base_logits
    pair_weights = _stream_weights(truths, log_prior)[:, None] * targets.is_evidence
    calibration = fitted.calibration.fitted(logits, targets.is_present, pair_weights)
    return replace(fitted, combiner=combiner, calibration=calibration)


def _stream_weights(truths: Ints, log_prior: Floats) -> Floats:
    """Weight rows so that their labels are as frequent as in the stream.

    The weights add up to the rows' effective sample size (Kish, 1965).
    """
    weights: Floats = np.exp(log_prior)[truths] / np.bincount(truths)[truths]
    return weights * (weights.sum() / np.square(weights).sum())
