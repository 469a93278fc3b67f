"""Answering learned samples as if they were new, in a model as it stands between two fits."""

from collections.abc import Mapping

import numpy as np

from sedem_client.results import Label
from sedem_stream.device import Ids
from sedem_stream.learner.evaluation.scorecard import Scorecard
from sedem_stream.learner.evaluation.trials import Trials, trials_of
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE, Groups, last_places
from sedem_stream.learner.inference.ensemble import LeftOut
from sedem_stream.learner.inference.fitting import Fit
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.samples.selection import newest_of_each_label
from sedem_stream.learner.selectors import Learned
from sedem_stream.learner.sources.names import are_descriptions

# About this many of the samples since the last fit are tried, so that a new label shows at once.
LATEST_TRIALS = 192


def leave_out(model: InferenceModel, queries: Queries, labels: Ids) -> LeftOut:
    """Find where the model has learned these samples, and their copies."""
    fingerprints, kept_labels, components, ordinals = (
        np.concatenate([getattr(part, name) for part in model.kept])
        for name in ("fingerprints", "labels", "components", "ordinals")
    )
    keys, kept_keys = queries.fingerprints + labels, fingerprints + kept_labels
    rows = last_places(keys, kept_keys)
    components = np.append(components, NONE)[rows]
    if (rows == NONE).any():
        # A sample that has left the memory is still in its component's sums.
        elbos = model.ensemble.router.score(Activations(queries.features)).elbos
        components = np.where(rows == NONE, model.table.best_own(labels, elbos), components)

    ordered = np.sort(kept_keys)
    copies = (ordered.searchsorted(keys, "right") - ordered.searchsorted(keys)).clip(1)
    fitted_rows = np.full(len(labels), NONE)
    if model.fit:
        fit = model.fit.get()
        recurs = np.isin(queries.fingerprints, fit.recurring)
        copies[recurs] = 1
        fitted_rows[~recurs] = last_places(queries.fingerprints[~recurs], fit.fingerprints)
    return LeftOut(Learned(components, np.append(ordinals, 0)[rows], copies), fitted_rows)


def scorecard_of(model: InferenceModel, labels: Mapping[int, Label]) -> Scorecard | None:
    """Gather the model's honest answers, if it has any."""
    if model.prequential:
        trials = model.prequential.trials
        return Scorecard.of(trials, None) if len(trials) else None
    assert model.fit
    fit = model.fit.get()
    trials = Trials.joined([fit.trials, _trials_since(fit, model, labels)])
    return Scorecard.of(trials, model.ensemble.census.counts) if len(trials) else None


def _trials_since(fit: Fit, model: InferenceModel, labels: Mapping[int, Label]) -> Trials:
    """Try the newest of the samples that came after a fit, other than copies and descriptions."""
    ensemble, chosen = model.ensemble, []
    counts = ensemble.census.counts
    for part in model.kept:
        start = int(part.rows_of(np.array([fit.at]))[0])
        inputs = np.unique(part.fingerprints[start:], return_inverse=True)[1]
        is_copy = np.isin(part.fingerprints[start:], fit.fingerprints)
        is_copy |= Groups.by(inputs).counts_after() > 0
        rows = start + np.flatnonzero(~is_copy | np.isin(part.fingerprints[start:], fit.recurring))
        chosen.append(part[rows[newest_of_each_label(part.labels[rows], counts, LATEST_TRIALS)]])
    samples = Samples.joined(chosen)
    samples = samples[np.flatnonzero(~are_descriptions(samples, labels))]
    if not (len(samples) and len(ensemble.known)):
        return Trials.none()
    left_out = leave_out(model, samples.queries, samples.labels)
    probabilities, evidence, _ = model.answer(samples.queries, left_out=left_out)
    trials = trials_of(samples, ensemble, probabilities, evidence)
    # Left out, a label's only sample has nothing to be recognised by.
    has_others = counts[samples.labels] > left_out.learned.copies
    return trials if ensemble.calibration and len(fit.trials) else trials[has_others]
