"""Leave-one-out predictions for learned samples, by a model as it stands between two fits."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sedem_client.results import Label
from sedem_stream.device import Ints
from sedem_stream.learner.evaluation.held_out import HeldOutPredictions, held_out_predictions
from sedem_stream.learner.evaluation.scorecard import Scorecard
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE, Groups, last_indices
from sedem_stream.learner.inference.ensemble import LeftOut
from sedem_stream.learner.inference.fitting import Fit
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.samples.selection import newest_of_each_label
from sedem_stream.learner.selectors import Membership
from sedem_stream.learner.sources.names import are_descriptions

# About this many of the samples since the last fit are tested, so that a new label shows in Status
# at once. The value is a judgement, which bounds what a Status costs.
TESTED_SINCE_FIT = 192


def kept_column(model: InferenceModel, name: str) -> NDArray[Any]:
    """Join one column of `Samples` over the model's stored samples and those that wait."""
    return np.concatenate([getattr(part, name) for part in model.kept])


def leave_out(model: InferenceModel, queries: Queries, labels: Ints) -> LeftOut:
    """Find where the model has learned these samples and their copies, so it can leave them out."""
    # A copy has the same input and the same label. Fingerprints are hashes, so a sum is a key.
    keys = queries.fingerprints + labels
    kept_keys = kept_column(model, "fingerprints") + kept_column(model, "labels")
    rows = last_indices(keys, kept_keys)
    # A row of NONE reads the value that is appended.
    components = np.append(kept_column(model, "components"), NONE)[rows]
    ordinals = np.append(kept_column(model, "ordinals"), 0)[rows]
    if (rows == NONE).any():
        # A sample that has left the memory is still in its component's sums.
        elbos = model.ensemble.router.score(Activations(queries.features)).elbos
        components = np.where(rows == NONE, model.table.best_components(labels, elbos), components)

    sorted_keys = np.sort(kept_keys)
    copies = sorted_keys.searchsorted(keys, "right") - sorted_keys.searchsorted(keys, "left")
    copies = copies.clip(min=1)
    fitted_rows = np.full(len(labels), NONE)
    if model.fit:
        # Each sample of a recurring input is evidence of its own, so the others stay in.
        fit = model.fit.get()
        recurs = np.isin(queries.fingerprints, fit.recurring)
        copies[recurs] = 1
        fitted_rows[~recurs] = last_indices(queries.fingerprints[~recurs], fit.fingerprints)
    return LeftOut(Membership(components, ordinals, copies), fitted_rows)


def scorecard_of(model: InferenceModel, labels: Mapping[int, Label]) -> Scorecard | None:
    """Score the model's held-out predictions, or return None if it has none yet."""
    if model.prequential:
        predictions = model.prequential.held_out
        stream_counts = None
    else:
        assert model.fit
        fit = model.fit.get()
        predictions = HeldOutPredictions.joined(
            [fit.held_out, _predictions_since(fit, model, labels)]
        )
        stream_counts = model.ensemble.census.counts
    return Scorecard.of(predictions, stream_counts) if len(predictions) else None


def _predictions_since(
    fit: Fit, model: InferenceModel, labels: Mapping[int, Label]
) -> HeldOutPredictions:
    """Test the newest of the samples that came after a fit, other than labels' descriptions."""
    ensemble = model.ensemble
    counts = ensemble.census.counts
    samples = Samples.joined([_newest_since(fit, part, counts) for part in model.kept])
    samples = samples[np.flatnonzero(~are_descriptions(samples, labels))]
    if not (len(samples) and len(ensemble.known_labels)):
        return HeldOutPredictions.none()

    left_out = leave_out(model, samples.queries, samples.labels)
    answers = model.answer(samples.queries, left_out=left_out)
    predictions = held_out_predictions(
        samples, ensemble, answers.probabilities, answers.source_scores
    )
    # Left out, a label's only sample has nothing to be recognised by. With several labels, it is
    # still a test of the others.
    if ensemble.calibration and len(fit.held_out):
        return predictions
    return predictions[counts[samples.labels] > left_out.membership.copies]


def _newest_since(fit: Fit, samples: Samples, stream_counts: Ints) -> Samples:
    """Select each label's newest samples since a fit, other than duplicates."""
    start = int(samples.serials.searchsorted(fit.next_serial))
    fingerprints = samples.fingerprints[start:]
    _, inputs = np.unique(fingerprints, return_inverse=True)
    has_later_copy = Groups.by(inputs).counts_after() > 0
    is_duplicate = has_later_copy | np.isin(fingerprints, fit.fingerprints)
    rows = start + np.flatnonzero(~is_duplicate | np.isin(fingerprints, fit.recurring))
    is_newest = newest_of_each_label(samples.labels[rows], stream_counts, TESTED_SINCE_FIT)
    return samples[rows[is_newest]]
