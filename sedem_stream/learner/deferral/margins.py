"""Deferring the answers whose margin over the runner-up is too small (Scheffer et al., 2001).

With many labels, a confidence is lowered by a long tail of labels that are never right. On HWU64
and Banking77, ranking by the margin left a twentieth to a fifth fewer errors among as many answers.
"""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sedem_client.results import Prediction
from sedem_stream.device import Floats
from sedem_stream.learner.deferral.track_record import TrackRecord

# A margin needs the likeliest two labels.
RANKED_LABELS = 2
# Probabilities are raised to this, so that a margin is finite.
MIN_PROBABILITY = 1e-9


@dataclass(frozen=True)
class PredictionWithDeferrals(Prediction):
    """A prediction whose `deferred` has been set for a target accuracy.

    Attributes:
        margins: `[samples]`. The log odds of each answer against the next likeliest label. For a
            set of labels, they are against all other sets.
    """

    margins: Floats = field(kw_only=True)


def with_deferrals(
    prediction: Prediction, top_k: int, record: TrackRecord | None, target_accuracy: float
) -> PredictionWithDeferrals:
    """Mark the unknown and the unsure answers as deferred, or all of them if there is no `record`.

    `prediction` must rank at least `RANKED_LABELS` labels, if the model has so many. The result
    keeps only the first `top_k`.
    """
    margins = _margins(prediction)
    threshold = record.threshold(target_accuracy) if record else math.inf
    columns: dict[str, Any] = vars(prediction) | {
        "top_labels": [row[:top_k] for row in prediction.top_labels],
        "top_probabilities": prediction.top_probabilities[:, :top_k],
        "deferred": (margins < threshold) | prediction.unknown,
    }
    return PredictionWithDeferrals(**columns, margins=margins)


def _margins(prediction: Prediction) -> Floats:
    confidences = prediction.confidences
    are_sets = isinstance(prediction.labels[0], tuple)
    if are_sets or prediction.top_probabilities.shape[1] < RANKED_LABELS:
        rivals = 1 - confidences
    else:
        rivals = prediction.top_probabilities[:, 1]
    return np.log(confidences.clip(MIN_PROBABILITY) / rivals.clip(MIN_PROBABILITY))
