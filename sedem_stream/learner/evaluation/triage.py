"""What needs a human: samples whose labels look wrong, and inputs that are worth a label."""

from typing import NamedTuple

import numpy as np
import torch

from sedem_stream.learner.device import Floats, Ids, Mask, take, to_host
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.calibration import softmax
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.inference.router import Router
from sedem_stream.learner.memory.codes import FeatureCoding
from sedem_stream.learner.selectors import Scores

# A sample whose label its expert puts this many nats ahead needs no second look.
CLEAR_LEAD = 2.0
# So that a label that is far behind many others ranks above a close call between two.
TEMPERATURE = 3.0
# One sample hardly moves a component that has this many.
AMPLE = 512
# What an unknown input is worth at least, beside a tie between two labels.
UNKNOWN_WORTH = 0.5
# For each input that is wanted, so many of the worthiest are candidates.
CANDIDATES = 8
FALSE_ALARM_RATE = 0.05


class Assessment(NamedTuple):
    """Of some samples, each the higher in `priority` the more it needs a human."""

    priority: Floats
    answers: Ids
    confidences: Floats
    is_unknown: Mask
    points: Floats
    """Of unlabelled ones, for telling them apart."""


def of_learned(model: InferenceModel, samples: Activations, labels: Ids) -> Assessment:
    """Each is answered as if it had not been learned. Unless that answer is another label, its
    priority is 0; else it is how unlikely its own label is (Northcutt et al., 2021).
    """
    ensemble, calibration, known = model.ensemble, model.calibration, model.table.known
    is_own = known == labels[:, None]
    routing = ensemble.router.route(samples, _left_out(ensemble.router, samples, labels))
    logits = calibration.logits(routing.logits)
    if ensemble.indexes and len(close := np.flatnonzero(_lag(logits, is_own) > -CLEAR_LEAD)):
        evidence = ensemble.evidence(samples[close], logits[close], is_kept=True)
        logits[close] = evidence @ calibration.weights
    if model.schema.columns:
        logits = logits + np.log(ensemble.counts)
    rivals = np.where(is_own, -np.inf, logits).argmax(1)
    confidences = softmax(logits)[np.arange(len(labels)), rivals]
    is_unknown, points = np.zeros(len(labels), bool), np.zeros((len(labels), 0))
    surprise = -np.log((softmax(logits / TEMPERATURE) * is_own).sum(1) + 1e-30)
    priority = np.where(_lag(logits, is_own) > 0, surprise, 0)
    return Assessment(priority, known[rivals], confidences, is_unknown, points)


def of_unlabelled(model: InferenceModel, samples: Activations, prior: Floats | None) -> Assessment:
    """The priority is near 1 if two labels tie (Scheffer et al., 2001)."""
    logits, routing = model.ensemble.logits(samples, model.calibration, prior)
    second, first = np.sort(np.pad(softmax(logits), ((0, 0), (1, 0))))[:, -2:].T
    is_unknown = routing.novelty > model.calibration.threshold(FALSE_ALARM_RATE)
    priority = np.maximum(1 - (first - second), UNKNOWN_WORTH * is_unknown)
    features = samples.features[:, : np.prod(model.encoder.shape)]
    points = to_host(FeatureCoding(features.shape[1]).codes(features))
    return Assessment(priority, model.table.known[logits.argmax(1)], first, is_unknown, points)


def varied(assessed: Assessment, count: int) -> Ids:
    """The worthiest inputs in turn. Each lowers the worth of those that are like it."""
    rows = (-assessed.priority).argsort(stable=True)[: CANDIDATES * count]
    # Even a sure answer has some worth, so that copies come last.
    worth, points = assessed.priority[rows] + 1e-3, torch.from_numpy(assessed.points[rows])
    points = points - points.mean(0)
    lengths, chosen = points.square().sum(1), list[int]()
    usual = 2 * float(lengths.mean()) + 1e-6
    for _ in range(min(count, len(rows))):
        chosen.append(best := int(worth.argmax()))
        squares = to_host(lengths + lengths[best] - 2 * points @ points[best])
        worth *= (2 * squares / usual).clip(1e-3, 1)
        worth[chosen] = -1
    return rows[chosen]


def _left_out(router: Router, samples: Activations, labels: Ids) -> Scores:
    scores, gaussians = router.score(samples), router.scorer.gaussians
    if gaussians is None:
        return scores
    components = router.table.best_own(labels, scores.elbos)
    counts = gaussians.centres.counts[components]
    rows = np.flatnonzero((components != NONE) & (counts > 1) & (counts < AMPLE))
    some = Scores(scores.elbos[rows], scores.recency[rows], take(scores.whitened, rows))
    some = gaussians.leaving_out(some, components[rows], np.zeros_like(rows))
    scores.elbos[rows], scores.recency[rows] = some.elbos, some.recency
    return scores


def _lag(logits: Floats, is_own: Mask) -> Floats:
    """A label that drift has left with no component cannot be judged, and counts as clear."""
    own, rival = (np.where(each, logits, -np.inf).max(1) for each in (is_own, ~is_own))
    return np.where(is_own.any(1), rival - np.where(is_own.any(1), own, 0), -np.inf)
