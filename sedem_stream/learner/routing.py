"""Answering: the expert with the highest ELBO takes each sample, and its head has a say."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from sedem_stream.learner.expert import Activations, Expert
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.selectors import Scorer, Scores

# A head's objection to a label counts for at most this many nats, so that it cannot bury one.
STRONGEST_OBJECTION = 6.0
# A label that is this rare in a step, beside the commonest, is a stray and not one now arriving.
ARRIVING_SHARE = 1 / 6
# Keeps other experts' labels strictly behind the answer.
TIE_BREAK = 1e-3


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
    opinions: list[tuple[Tensor, Opinion]]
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
        ids = roster.owners.new_tensor([expert.id for expert in roster.experts])
        owned = roster.owners == ids[:, None]
        expert_elbos = _log_sum_exp(scores.elbos, owned)
        winners = expert_elbos.argmax(1)

        logits, opinions = torch.empty_like(scores.elbos), []
        for winner in winners.unique().tolist():
            rows = (winners == winner).nonzero()[:, 0]
            opinion = self.consult(roster.experts[winner], samples[rows], scores[rows])
            logits[rows] = _among_all(opinion, scores[rows])
            opinions.append((rows, opinion))
        return Routing(
            scores=scores,
            expert_elbos=expert_elbos,
            experts=ids[winners],
            opinions=opinions,
            logits=roster.by_label(logits),
            answers=roster.labels[logits.argmax(1)],
            novelty=self.scorer.novelty(roster.by_label(scores.elbos)),
        )

    def consult(self, expert: Expert, samples: Activations, scores: Scores) -> Opinion:
        components = (self.roster.owners == expert.id).nonzero()[:, 0]
        # A component that the head was never trained on meets no objection from it.
        objections = torch.zeros_like(scores.elbos)
        if len(expert.slots) > 1:
            head = expert.logits(samples)
            objections[:, expert.slots] = head - head.amax(1, keepdim=True)
        elbos = scores.elbos[:, components]
        overall = scores.relative(elbos)
        sources = [
            overall,
            scores.relative(elbos + scores.recency[:, components]) - overall,
            objections[:, components].clamp(min=-STRONGEST_OBJECTION),
        ]
        return Opinion(expert, components, torch.stack(sources, 2))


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


def _log_sum_exp(elbos: Tensor, owned: Tensor) -> Tensor:
    """Each expert's ELBO, `[rows, experts]`, from its components'."""
    return elbos[:, None].masked_fill(~owned, -math.inf).logsumexp(2)


def _among_all(opinion: Opinion, scores: Scores) -> Tensor:
    """Logits for every component: the answering expert's own, then the rest by their ELBOs."""
    logits = opinion.expert.blend.weights[0] * scores.relative(scores.elbos)
    return logits.clamp_(max=-TIE_BREAK).index_copy_(1, opinion.components, opinion.logits)
