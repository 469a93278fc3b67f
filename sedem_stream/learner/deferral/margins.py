"""Deferring the answers that lead their runner-up by too little (Scheffer et al., 2001).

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
LEAST_PROBABILITY = 1e-9


@dataclass(frozen=True)
class Screened(Prediction):
    """Answers that have been held against a target accuracy."""

    margins: Floats = field(kw_only=True)
    """The log odds against the next likeliest label or, for a set, against all others."""


def screened(
    prediction: Prediction, top_k: int, record: TrackRecord | None, target_accuracy: float
) -> Screened:
    """Defer the unknown and the unsure answers. Of the ranked labels, only `top_k` are kept."""
    margins = _margins(prediction)
    threshold = record.threshold(target_accuracy) if record else math.inf
    columns: dict[str, Any] = vars(prediction) | {
        "top_labels": [row[:top_k] for row in prediction.top_labels],
        "top_probabilities": prediction.top_probabilities[:, :top_k],
        "deferred": (margins < threshold) | prediction.unknown,
    }
    return Screened(**columns, margins=margins)


def _margins(prediction: Prediction) -> Floats:
    ranked, confidences = prediction.top_probabilities, prediction.confidences
    are_sets = isinstance(prediction.labels[0], tuple)
    rivals = 1 - confidences if are_sets or ranked.shape[1] < RANKED_LABELS else ranked[:, 1]
    return np.log(confidences.clip(LEAST_PROBABILITY) / rivals.clip(LEAST_PROBABILITY))
