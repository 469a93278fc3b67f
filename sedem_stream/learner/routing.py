"""Answering: the expert with the highest ELBO takes each sample, and its head has a say."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sedem_stream.learner.expert import ALL, Activations, Expert, RowIndex
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.selectors import Scorer, Scores

# A head's objection to a label counts for at most this many nats, so that it cannot bury one.
STRONGEST_OBJECTION = 6.0
# With a lead of this many nats to spare, the runner-up's probability is too small to refine.
DECISIVE = 8.0
# A label that is this rare in a step, beside the commonest, is a stray and not one now arriving.
ARRIVING_SHARE = 1 / 6
# Keeps other experts' labels strictly behind the answer.
TIE_BREAK = 1e-3
# Beyond this factor, two experts' weights differ in earnest: one of them leans on other sources.
MOST_RESCALING = 4.0


@dataclass(frozen=True)
class Opinion:
    """What one expert makes of some samples."""

    expert: Expert
    components: Tensor
    evidence: Tensor
    """`[rows, components, source]`, for the sources that `Blend` weighs."""

    @property
    def logits(self) -> Tensor:
        logits = self.evidence @ self.expert.blend.weights
        return logits - logits.amax(1, keepdim=True)


@dataclass(frozen=True)
class Routing:
    scores: Scores
    expert_elbos: Tensor
    """`[rows, experts]`."""
    experts: Tensor
    """The id of the expert that answers each row."""
    opinions: list[tuple[RowIndex, Opinion]]
    """Each answering expert's rows, and its opinion of them."""
    logits: Tensor
    """`[rows, known labels]`. The answer's is zero, and the others' are lower."""
    answers: Tensor
    novelty: Tensor


@dataclass(frozen=True)
class Router:
    roster: Roster
    scorer: Scorer

    def score(self, samples: Activations) -> Scores:
        return self.scorer.score(samples, self.roster)

    def route(self, samples: Activations, scores: Scores) -> Routing:
        """Answer `samples`. The roster must know at least one label."""
        roster = self.roster
        expert_elbos = roster.by_expert(scores.elbos)
        winners = expert_elbos.argmax(1)
        logits, opinions = scores.relative(scores.elbos), []
        for winner, rows in _groups(winners):
            opinion = self.consult(roster.experts[winner], samples[rows], scores[rows])
            logits[rows] = _among_all(opinion, logits[rows], roster.usual_elbo_weight)
            opinions.append((rows, opinion))
        return Routing(
            scores=scores,
            expert_elbos=expert_elbos,
            experts=roster.expert_ids[winners],
            opinions=opinions,
            logits=roster.by_label(logits),
            answers=roster.labels[logits.argmax(1)],
            novelty=self.scorer.novelty(roster.by_label(scores.elbos)),
        )

    def consult(self, expert: Expert, samples: Activations, scores: Scores) -> Opinion:
        components = self.roster.components_in(expert)
        elbos = scores.elbos[:, components]
        overall = scores.relative(elbos)
        recent = scores.relative(elbos + scores.recency[:, components]) - overall
        evidence = torch.stack([overall, recent, torch.zeros_like(overall)], 2)
        if len(expert.slots) > 1 and (rows := _close_calls(evidence, expert)) is not None:
            evidence[rows, :, 2] = self.objections(expert, samples[rows])
        return Opinion(expert, components, evidence)

    def objections(self, expert: Expert, samples: Activations) -> Tensor:
        """How far the head puts each of the expert's components below its favourite."""
        # A component that the head was never trained on meets no objection from it.
        objections = samples.features.new_zeros(len(samples), len(self.roster.labels))
        if len(expert.slots):
            head = expert.logits(samples)
            objections[:, expert.slots] = head - head.amax(1, keepdim=True)
        return objections[:, self.roster.components_in(expert)].clamp_(min=-STRONGEST_OBJECTION)


def reweighed(roster: Roster, routing: Routing, labels: Tensor) -> Roster:
    """Let each expert that answered learn, from the true `labels`, how to blend its sources."""
    for rows, opinion in routing.opinions:
        correct = roster.labels[opinion.components] == labels[rows, None]
        # Only labels now arriving compete, or a source would earn trust by forgetting the others.
        counts = correct.sum(0)
        candidates = counts > ARRIVING_SHARE * counts.max()
        judged = (correct & candidates).any(1)
        if len(labels[rows][judged].unique()) > 1:
            expert = opinion.expert
            blend = expert.blend.updated(opinion.evidence[judged], candidates, correct[judged])
            roster = roster.with_expert(replace(expert, blend=blend))
    return roster


def _groups(winners: Tensor) -> list[tuple[int, RowIndex]]:
    places = set(winners.tolist())
    if len(places) == 1:
        return [(places.pop(), ALL)]
    return [(place, (winners == place).nonzero()[:, 0]) for place in sorted(places)]


def _close_calls(evidence: Tensor, expert: Expert) -> RowIndex | None:
    """The rows on which the head could matter. It costs more than the rest of an answer."""
    weights = expert.blend.weights
    best, second = (evidence @ weights).topk(2).values.unbind(1)
    rows = (best - second < DECISIVE + STRONGEST_OBJECTION * weights[2]).nonzero()[:, 0]
    return None if not len(rows) else ALL if len(rows) == len(evidence) else rows


def _among_all(opinion: Opinion, relative_elbos: Tensor, usual_weight: Tensor) -> Tensor:
    """Logits for every component: the answering expert's own, then the rest by their ELBOs."""
    weight = opinion.expert.blend.weights[0]
    logits = (weight * relative_elbos).clamp_(max=-TIE_BREAK)
    logits.index_copy_(1, opinion.components, opinion.logits)
    # Each expert fits its weights among its own labels. One calibration needs them on one scale.
    return logits * (usual_weight / weight).clamp(1 / MOST_RESCALING, MOST_RESCALING)
