"""From features to answers, as in `inference/ensemble.py`."""

from typing import NamedTuple

import numpy as np

from sedem_stream.device import Floats, Ids
from sedem_stream.errors import InvalidInput
from sedem_stream.learner.fused import recent
from sedem_stream.learner.fused.arrays import DAMAGED
from sedem_stream.learner.fused.compiler import entry_point, kernel
from sedem_stream.learner.fused.linalg import dot, product, zero_matrix, zeros
from sedem_stream.learner.fused.neighbours import (
    CodingArrays,
    MemoryArrays,
    NeighbourVotes,
    Waiting,
    code_of,
    point_of,
    votes,
)
from sedem_stream.learner.fused.routing import Experts, Gaussians, head, largest, route, score
from sedem_stream.learner.fused.search import QuantizedPoints, smallest
from sedem_stream.learner.fused.shortlist import Labels, Shortlist, shortlist
from sedem_stream.learner.fused.whitening import whiten
from sedem_stream.learner.groups import NONE
from sedem_stream.learner.inference.calibration import FURTHEST, HOPELESS
from sedem_stream.learner.inference.ensemble import (
    COPIES,
    DOUBT,
    FIRST_SAY,
    FULL_SAY,
    LOG_COUNT,
    NEAR_COPIES,
    NEIGHBOURS,
    NETWORK,
    ROUTED,
    SCARCE,
    SOURCES,
)


class Calibrated(NamedTuple):
    sharpness: float
    power: float
    sources: Floats
    """Empty for a model with no memory."""


class LabelStats(NamedTuple):
    """What follows from how many samples each label has."""

    shares: Floats
    """Of the commonest label's count."""
    say: Floats
    """Empty unless the network has a say."""
    scarcity: Floats


class Ranking(NamedTuple):
    labels: Ids
    probabilities: Floats
    experts: Ids
    novelty: Floats
    has_copies: bool
    """Whether the trust in copies made any difference."""


@entry_point
def answer(
    features: Floats,
    gaussians: Gaussians,
    experts: Experts,
    labels: Labels,
    means: QuantizedPoints,
    coding: CodingArrays,
    kept: MemoryArrays,
    waiting: Waiting,
    latest: recent.Latest,
    weights: Calibrated,
    log_prior: Floats,
    trust_in_copies: float,
    top_k: int,
) -> Ranking:
    """Labels are places among the known ones, and experts among the serving ones."""
    rows, width, has_copies = len(features), gaussians.points.shape[1] // 2, False
    best, probabilities = np.zeros((rows, top_k), np.int64), zero_matrix(rows, top_k)
    places, novelty = np.zeros(rows, np.int64), zeros(rows)
    stats = _label_stats(labels, gaussians.counts, kept.counts, waiting, experts.columns > 0)
    # Stage by stage, so that what one reads is still in the cache for the next sample.
    all_whitened = whiten(features, gaussians.factor)
    codes = [code_of(coding, features[row]) for row in range(rows)]
    all_votes = [votes(coding, kept, waiting, code) for code in codes]
    for row in range(rows):
        sample, code, voted = features[row], codes[row], all_votes[row]
        whitened = all_whitened[row, :width]
        listed = shortlist(labels, means, whitened, voted.components)

        elbos, recency = score(gaussians, whitened, listed.components)
        places[row], routed = route(experts, sample, listed.components, elbos, recency)
        novelty[row], logits = _novelty(_by_label(listed, elbos), width), _by_label(listed, routed)
        for at in range(len(logits)):
            logits[at] = -min(weights.sharpness * abs(logits[at]) ** weights.power, FURTHEST)

        if len(weights.sources):
            evidence = _evidence(experts, stats, listed, sample, _softened(logits))
            if len(voted.components):
                has_copies |= _add_votes(evidence, voted, labels, stats, listed, trust_in_copies)
            logits = product(evidence, weights.sources[:SOURCES])
        if len(latest.groups):
            sources = recent.evidence(latest, point_of(coding, code, False))
            for at in range(len(sources)):
                if latest.places[at] < len(logits):
                    logits[latest.places[at]] += dot(sources[at], weights.sources[SOURCES:])

        surprise = zeros(len(logits))
        for at in range(len(logits)):
            logits[at] += log_prior[listed.labels[at] if len(log_prior) > 1 else 0]
            # One that stands for others would be listed ahead of likelier ones among them.
            surprise[at] = -logits[at] if listed.stands_for[at] == 1 else np.inf
        shares, order = _softmax(listed, logits), smallest(surprise, top_k)
        for at in range(len(order)):
            best[row, at], probabilities[row, at] = listed.labels[order[at]], shares[order[at]]
    return Ranking(best, probabilities, places, novelty, has_copies)


@kernel
def _label_stats(
    labels: Labels, learned: Ids, kept: Ids, waiting: Waiting, is_table: bool
) -> LabelStats:
    known = len(labels.starts)
    counts, held, say, speaking = zeros(known), zeros(known), zeros(known), 0
    for component in labels.members:
        counts[labels.places[component]] += learned[component]
    for component in range(len(kept)):
        if kept[component]:
            held[_checked_place(labels, component)] += kept[component]
    for label in range(known):
        say[label] = min(max((held[label] - FIRST_SAY) / (FULL_SAY - FIRST_SAY), 0), 1)
        speaking += say[label] > 0
    for component in waiting.components:
        held[_checked_place(labels, component)] += 1
    most_learned, most_held = max(largest(counts), 1), max(largest(held), 1)
    for label in range(known):
        counts[label] = max(counts[label], 1) / most_learned
        held[label] = max(1 - held[label] / (SCARCE * most_held), 0)
    return LabelStats(counts, say[: known if is_table and speaking > 1 else 0], held)


@kernel
def _checked_place(labels: Labels, component: int) -> int:
    if not 0 <= component < len(labels.places) or labels.places[component] == NONE:
        raise InvalidInput(DAMAGED)
    return int(labels.places[component])


@kernel
def _evidence(
    experts: Experts, stats: LabelStats, listed: Shortlist, sample: Floats, routed: Floats
) -> Floats:
    """`[listed labels, SOURCES]`, as yet with no votes."""
    evidence = zero_matrix(len(routed), SOURCES)
    for at in range(len(routed)):
        evidence[at, ROUTED] = routed[at]
        evidence[at, LOG_COUNT] = np.log(stats.shares[listed.labels[at]])
    if len(stats.say):
        logits = _by_label(
            listed, head(experts, len(experts.starts) - 1, sample, listed.components)
        )
        for at in range(len(logits)):
            logits[at] = max(logits[at], -1e4)
        logits, routed_mass, own_mass = _softened(logits), 1e-30, 1e-30
        for at in range(len(logits)):
            say = stats.say[listed.labels[at]] * listed.stands_for[at]
            routed_mass += say * np.exp(routed[at])
            own_mass += say * np.exp(logits[at])
        shift = np.log(routed_mass / own_mass)
        for at in range(len(logits)):
            evidence[at, NETWORK] = stats.say[listed.labels[at]] * (logits[at] + shift - routed[at])
    return evidence


@kernel
def _add_votes(
    evidence: Floats,
    voted: NeighbourVotes,
    labels: Labels,
    stats: LabelStats,
    listed: Shortlist,
    trust: float,
) -> bool:
    """Returns whether any neighbour is nearly a copy."""
    has_copies, routed, proxied = largest(voted.near_copies) > 0.01, zeros(len(evidence)), 0.0
    for at in range(len(voted.components)):
        entry = listed.entries[labels.places[voted.components[at]]]
        evidence[entry, NEIGHBOURS] += voted.regression[at]
        if at < len(voted.copies):
            evidence[entry, COPIES] += voted.copies[at]
            evidence[entry, NEAR_COPIES] += voted.near_copies[at]
    for at in range(len(evidence)):
        routed[at] = evidence[at, ROUTED]
    proxies = _softmax(listed, routed)
    for at in range(len(evidence)):
        proxies[at] *= stats.scarcity[listed.labels[at]]
        proxied += proxies[at] * listed.stands_for[at]
    for at in range(len(evidence)):
        evidence[at, NEIGHBOURS] = evidence[at, NEIGHBOURS] * (1 - proxied) + proxies[at]
        doubt = -min(routed[at], routed[at] + evidence[at, NETWORK])
        gain = max(doubt / DOUBT, 1) * (trust if has_copies else 1)
        evidence[at, COPIES] *= gain
        evidence[at, NEAR_COPIES] *= gain
    return has_copies


@kernel
def _by_label(listed: Shortlist, values: Floats) -> Floats:
    """The largest of each label's components."""
    best = zeros(len(listed.labels))
    for at in range(len(values)):
        entry = listed.component_entries[at]
        is_first = at == 0 or entry != listed.component_entries[at - 1]
        best[entry] = values[at] if is_first else max(best[entry], values[at])
    return best


@kernel
def _novelty(elbos: Floats, width: int) -> float:
    first = second = np.inf
    for elbo in elbos:
        first, second = min(first, max(-elbo, 1)), min(second, max(first, max(-elbo, 1)))
    return first / (second if len(elbos) > 1 else first + width / 2)


@kernel
def _softened(logits: Floats) -> Floats:
    softened, best = zeros(len(logits)), largest(logits)
    for at in range(len(logits)):
        softened[at] = DOUBT * np.arcsinh((logits[at] - best) / DOUBT)
    return softened


@kernel
def _softmax(listed: Shortlist, logits: Floats) -> Floats:
    odds, best = zeros(len(logits)), largest(logits)
    for at in range(len(logits)):
        odds[at] = np.exp(-min(best - logits[at], HOPELESS))
    total = dot(odds, listed.stands_for)
    for at in range(len(logits)):
        odds[at] /= total
    return odds
