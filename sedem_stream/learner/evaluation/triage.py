"""What needs a human: samples whose labels look wrong, and inputs that are worth a label."""

import heapq
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from sedem_stream.device import Floats, Ids, Mask, take, to_host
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
# Only so many of the worthiest inputs are compared with each other.
CANDIDATES = 1536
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
        evidence = ensemble.evidence(samples[close], logits[close], calibration, is_kept=True)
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
    """In turn, the input that is like the most priority that no earlier one is as like.

    That is greedy facility location (Wei et al., 2015). The most uncertain inputs alone are mostly
    oddities, whose labels say little of any other.
    """
    rows = (-assessed.priority).argsort(stable=True)[:CANDIDATES]
    points = F.normalize(torch.from_numpy(assessed.points[rows]))
    likeness = to_host((points @ points.T).clamp_(min=0).square_())
    # Even a sure answer has some worth, so that copies come last.
    worth, covered = assessed.priority[rows] + np.float32(1e-4), np.zeros(len(rows), np.float32)
    queue, chosen = sorted(zip(-likeness @ worth, range(len(rows)), strict=True)), list[int]()
    # A gain only ever falls, so a stale one that is behind need not be brought up to date.
    while queue and len(chosen) < count:
        _, best = heapq.heappop(queue)
        gain = np.maximum(likeness[best] - covered, 0) @ worth
        if queue and gain < -queue[0][0]:
            heapq.heappush(queue, (-gain, best))
        else:
            chosen.append(best)
            covered = np.maximum(covered, likeness[best])
    return rows[chosen]


def _left_out(router: Router, samples: Activations, labels: Ids) -> Scores:
    scores, gaussians = router.score(samples), router.scorer.gaussians
    if gaussians is None:
        return scores
    components = router.table.best_own(labels, scores.elbos)
    counts = gaussians.centres.counts[components]
    rows = np.flatnonzero((components != NONE) & (counts > 1) & (counts < AMPLE))
    some = Scores(scores.elbos[rows], scores.recency[rows], take(scores.whitened, rows))
    # They stay in the covariance, since taking out one that is not in it yet would accuse it.
    unfactored = np.full(len(rows), np.iinfo(np.int64).max)
    some = gaussians.leaving_out(some, components[rows], unfactored)
    scores.elbos[rows], scores.recency[rows] = some.elbos, some.recency
    return scores


def _lag(logits: Floats, is_own: Mask) -> Floats:
    """A label that drift has left with no component cannot be judged, and counts as clear."""
    own, rival = (np.where(each, logits, -np.inf).max(1) for each in (is_own, ~is_own))
    return np.where(is_own.any(1), rival - np.where(is_own.any(1), own, 0), -np.inf)
