"""Ranking samples for a person: likely label errors to check, and inputs that are worth a label."""

import heapq
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from sedem_stream.device import Floats, Ints, Mask, to_host
from sedem_stream.learner import label_sets
from sedem_stream.learner.evaluation.leave_one_out import kept_column, leave_out
from sedem_stream.learner.groups import NONE, last_indices
from sedem_stream.learner.inference.combiner import softmax
from sedem_stream.learner.inference.model import InferenceModel
from sedem_stream.learner.label_sets import UNLABELLED, LabelSets
from sedem_stream.learner.samples.queries import Queries

# An unknown input has at least this priority, where a tie between two labels has 1. It is a
# judgement. The false alarm rate for unknown inputs is a prediction's default.
UNKNOWN_PRIORITY = 0.5
FALSE_ALARM_RATE = 0.05
# Only this many inputs of the highest priority are compared, since that cost is quadratic.
MAX_CANDIDATES = 1536
# This is added to each priority, so that even a sure input is chosen before a duplicate.
BASE_PRIORITY = np.float32(1e-4)
# This is added to a probability, so that its log is finite.
TINY_PROBABILITY = 1e-30


class Assessment(NamedTuple):
    """How much each of some samples needs a person. Each attribute has one row for each.

    Attributes:
        priority: The higher, the greater the need.
        answers: The label, or the set of labels, that the model suggests.
        confidences: The model's confidence in that suggestion.
        is_unknown: Whether an unlabelled input is unlike any known label's samples.
        points: The features of unlabelled inputs, by which a diverse batch is chosen. For labelled
            samples it has no columns.
    """

    priority: Floats
    answers: Ints | LabelSets
    confidences: Floats
    is_unknown: Mask
    points: Floats


def assess_labelled(model: InferenceModel, queries: Queries, labels: Ints) -> Assessment:
    """Find likely label errors: learned samples whose leave-one-out prediction is another label.

    Such a sample's priority is the negative log probability of its own label (Northcutt et al.,
    2021). That is taken without the prior, or every sample of a rare label would come first. Any
    other sample's priority is zero.
    """
    ensemble = model.ensemble
    left_out = leave_out(model, queries, labels)
    prior = "observed" if ensemble.prior == "recent" else ensemble.prior
    probabilities = model.answer(queries, prior, left_out).probabilities
    is_own = ensemble.known_labels == labels[:, None]
    own_probabilities = (probabilities * is_own).sum(1)
    rivals = np.where(is_own, -1, probabilities).argmax(1)
    rival_probabilities = probabilities[np.arange(len(labels)), rivals]

    # A label's only sample cannot be tested, and nor can a label that has no component.
    label_counts = (is_own * ensemble.census.counts[ensemble.known_labels]).sum(1)
    is_testable = label_counts > left_out.membership.copies
    is_doubted = is_testable & (rival_probabilities > own_probabilities)

    without_prior = softmax(np.log(probabilities) - ensemble.log_prior(prior))
    losses = -np.log((without_prior * is_own).sum(1) + TINY_PROBABILITY)
    priority = np.where(is_doubted, losses, 0)
    return _labelled_assessment(priority, ensemble.known_labels[rivals], rival_probabilities)


def assess_label_sets(model: InferenceModel, queries: Queries, sets: LabelSets) -> Assessment:
    """Find likely errors in learned label sets.

    A sample's priority is its highest log loss among the labels on which its set and its
    leave-one-out prediction differ.
    """
    ensemble = model.ensemble
    calibration = ensemble.calibration
    assert calibration
    # A sample that has left the memory reads the appended values, so it counts as the oldest.
    rows = last_indices(queries.fingerprints, kept_column(model, "fingerprints"))
    serials = np.append(kept_column(model, "serials"), 0)[rows]
    leads = np.append(kept_column(model, "labels"), UNLABELLED)[rows]
    leads = np.where(np.isin(leads, ensemble.lead_labels), leads, NONE)
    left_out = leave_out(model, queries, leads)
    probabilities = model.answer(queries, left_out=left_out).probabilities

    # A sample is not tested on a label that first appeared after it, nor on one that only it has.
    is_own = label_sets.as_matrix(sets, ensemble.known_labels)
    has_other_samples = model.kept_counts > is_own
    is_tested = (calibration.is_evidence(serials) | is_own) & has_other_samples
    probabilities = np.where(is_tested, probabilities, is_own)

    is_predicted, confidences = calibration.choose(probabilities)
    losses = -np.log(np.where(is_own, probabilities, 1 - probabilities) + TINY_PROBABILITY)
    priority = (losses * (is_predicted != is_own)).max(1)
    answers = label_sets.of_matrix(is_predicted, ensemble.known_labels)
    return _labelled_assessment(priority, answers, confidences)


def assess_unlabelled(model: InferenceModel, queries: Queries) -> Assessment:
    """Rank inputs for active learning, by margin sampling (Scheffer et al., 2001).

    An input's priority is 1 less the gap between its two likeliest labels' probabilities. With
    several labels, the gap is that of its least certain label against that label's absence.
    """
    ensemble = model.ensemble
    answered = model.answer(queries)
    probabilities = answered.probabilities
    is_novel = answered.source_scores.routing.novelty > model.novelty_threshold(FALSE_ALARM_RATE)
    is_unknown = is_novel | ensemble.are_unreadable(queries)

    answers: Ints | LabelSets
    if ensemble.calibration:
        is_predicted, confidences = ensemble.calibration.choose(probabilities)
        answers = label_sets.of_matrix(is_predicted, ensemble.known_labels)
        margins = np.abs(2 * probabilities - 1).min(1)
    else:
        # A column of zeros is the runner-up if there is only one label.
        ascending = np.sort(np.pad(probabilities, ((0, 0), (1, 0))))
        confidences = ascending[:, -1]
        answers = ensemble.known_labels[probabilities.argmax(1)]
        margins = confidences - ascending[:, -2]
    priority = np.maximum(1 - margins, UNKNOWN_PRIORITY * is_unknown)
    return Assessment(priority, answers, confidences, is_unknown, to_host(queries.features))


def select_diverse(assessed: Assessment, count: int) -> Ints:
    """Choose a diverse batch of inputs, by greedy facility location (Wei et al., 2015).

    The most uncertain inputs alone are mostly outliers, whose labels say little of any other. So
    each choice is the input that adds most to

        Σ priority(i) · max over the chosen j of similarity(i, j)

    Returns:
        At most `count` of the assessment's rows, best first.
    """
    rows = (-assessed.priority).argsort(stable=True)[:MAX_CANDIDATES]
    priorities = assessed.priority[rows] + BASE_PRIORITY
    points = F.normalize(torch.from_numpy(assessed.points[rows]))
    similarities = to_host((points @ points.T).clamp_(min=0).square_())

    # The heap holds negative gains. A gain can only fall, so only the top one need be up to date.
    heap = sorted(zip(-similarities @ priorities, range(len(rows)), strict=True))
    best_similarities = np.zeros(len(rows), np.float32)
    chosen: list[int] = []
    while heap and len(chosen) < count:
        _, candidate = heapq.heappop(heap)
        gain = np.maximum(similarities[candidate] - best_similarities, 0) @ priorities
        if heap and gain < -heap[0][0]:
            heapq.heappush(heap, (-gain, candidate))
        else:
            chosen.append(candidate)
            best_similarities = np.maximum(best_similarities, similarities[candidate])
    return rows[chosen]


def _labelled_assessment(
    priority: Floats, answers: Ints | LabelSets, confidences: Floats
) -> Assessment:
    count = len(priority)
    return Assessment(priority, answers, confidences, np.zeros(count, bool), np.zeros((count, 0)))
