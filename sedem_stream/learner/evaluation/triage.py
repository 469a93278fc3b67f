"""What needs a human: samples whose labels look wrong, and inputs that are worth a label."""

import heapq
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from sedem_stream.device import Floats, Ids, Mask, to_host
from sedem_stream.learner import label_sets
from sedem_stream.learner.evaluation.leaving_out import leave_out
from sedem_stream.learner.groups import NONE, last_places
from sedem_stream.learner.inference.combiner import probabilities_of
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.label_sets import UNLABELLED, LabelSets
from sedem_stream.learner.samples.queries import Queries

# What an unknown input is worth at least, beside a tie between two labels.
UNKNOWN_WORTH = 0.5
# Only so many of the worthiest inputs are compared with each other.
CANDIDATES = 1536
FALSE_ALARM_RATE = 0.05


class Assessment(NamedTuple):
    """Of some samples, each the higher in `priority` the more it needs a human."""

    priority: Floats
    answers: Ids | LabelSets
    confidences: Floats
    is_unknown: Mask
    points: Floats
    """Of unlabelled ones, for telling them apart."""


def of_learned(model: InferenceModel, queries: Queries, labels: Ids) -> Assessment:
    """Answer each sample as if it had not been learned, and doubt it if it gets another label.

    Its priority is then how unlikely its own label is (Northcutt et al., 2021). That ignores the
    prior, or every sample of a rare label would come first.
    """
    ensemble = model.ensemble
    left_out = leave_out(model, queries, labels)
    prior = "observed" if ensemble.prior == "recent" else ensemble.prior
    probabilities = model.answer(queries, prior, left_out).probabilities
    is_own = ensemble.known == labels[:, None]
    rivals = np.where(is_own, -1, probabilities).argmax(1)
    confidences = probabilities[np.arange(len(labels)), rivals]

    log_likelihoods = np.log(probabilities) - ensemble.log_prior(prior)
    without_prior = probabilities_of(log_likelihoods)
    surprise = -np.log((without_prior * is_own).sum(1) + 1e-30)
    # A label's only sample has nothing to be judged by, and nor has a label with no component.
    has_others = (is_own * ensemble.census.counts[ensemble.known]).sum(1) > left_out.learned.copies
    is_doubted = has_others & (confidences > (probabilities * is_own).sum(1))
    return Assessment(
        priority=np.where(is_doubted, surprise, 0),
        answers=ensemble.known[rivals],
        confidences=confidences,
        is_unknown=np.zeros(len(labels), bool),
        points=np.zeros((len(labels), 0)),
    )


def of_learned_sets(model: InferenceModel, queries: Queries, sets: LabelSets) -> Assessment:
    """Doubt a sample by the likeliest label that its set lacks, or the least likely that it has."""
    ensemble, calibration = model.ensemble, model.ensemble.calibration
    assert calibration
    is_own = label_sets.as_matrix(sets, ensemble.known)
    fingerprints, kept_leads, kept_serials = (
        np.concatenate([getattr(part, name) for part in model.kept])
        for name in ("fingerprints", "labels", "serials")
    )
    rows = last_places(queries.fingerprints, fingerprints)
    # A sample that has left the memory is taken to be as old as any.
    leads, serials = np.append(kept_leads, UNLABELLED)[rows], np.append(kept_serials, 0)[rows]
    left_out = leave_out(model, queries, np.where(np.isin(leads, ensemble.leads), leads, NONE))
    probabilities = model.answer(queries, left_out=left_out).probabilities

    # A label's only sample has nothing to be judged by.
    is_judged = (calibration.is_evidence(serials) | is_own) & (model.kept_counts > is_own)
    probabilities = np.where(is_judged, probabilities, is_own)
    is_chosen, confidences = calibration.choose(probabilities)
    surprises = -np.log(np.where(is_own, probabilities, 1 - probabilities) + 1e-30)
    return Assessment(
        priority=(surprises * (is_chosen != is_own)).max(1),
        answers=label_sets.of_matrix(is_chosen, ensemble.known),
        confidences=confidences,
        is_unknown=np.zeros(len(sets), bool),
        points=np.zeros((len(sets), 0)),
    )


def of_unlabelled(model: InferenceModel, queries: Queries) -> Assessment:
    """Give a priority near 1 to an input for which two answers tie (Scheffer et al., 2001)."""
    probabilities, evidence, _ = model.answer(queries)
    is_unknown = evidence.routing.novelty > model.novelty_threshold(FALSE_ALARM_RATE)
    is_unknown |= model.ensemble.are_unreadable(queries)
    known, calibration = model.ensemble.known, model.ensemble.calibration
    answers: Ids | LabelSets
    if calibration:
        is_chosen, confidences = calibration.choose(probabilities)
        answers = label_sets.of_matrix(is_chosen, known)
        margins = np.abs(2 * probabilities - 1).min(1)
    else:
        second, confidences = np.sort(np.pad(probabilities, ((0, 0), (1, 0))))[:, -2:].T
        answers = known[probabilities.argmax(1)]
        margins = confidences - second
    priority = np.maximum(1 - margins, UNKNOWN_WORTH * is_unknown)
    return Assessment(priority, answers, confidences, is_unknown, to_host(queries.features))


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
