"""Answering: the expert with the highest ELBO takes each sample, and its head has a say."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from sedem_stream.learner.device import Floats, Ids, to_host
from sedem_stream.learner.expert import Activations, Expert
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.roster import Roster
from sedem_stream.learner.selectors import Scorer, Scores
from sedem_stream.learner.state import stored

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
class Routing:
    scores: Scores
    places: Ids
    """Where in `Roster.serving` the expert that answers each row stands."""
    evidence: Floats
    """`[source, rows, components]`, for the sources that `Blend` weighs."""
    logits: Floats
    """`[rows, known labels]`. The answer's is zero, and the others' are lower."""
    novelty: Floats


@stored
@dataclass(frozen=True)
class Router:
    roster: Roster
    scorer: Scorer

    def score(self, samples: Activations) -> Scores:
        return self.scorer.score(samples, self.roster)

    def expert_elbos(self, scores: Scores) -> Floats:
        """`[rows, serving experts]`: the log-sum-exp of each one's components."""
        return self.roster.by_owner.reduce(np.logaddexp, scores.elbos)

    def route(self, samples: Activations, scores: Scores, places: Ids | None = None) -> Routing:
        """Answer `samples`, by the experts at `places` if given. The roster must know a label."""
        roster = self.roster
        places = self.expert_elbos(scores).argmax(1) if places is None else places
        own = roster.owners == roster.by_owner.keys[places, None]
        by_elbo, by_recency, by_head, rescaling = self._weights[:, places, None]

        evidence = np.zeros((3, *own.shape), np.float32)
        evidence[:2] = scores.relative()
        plain = by_elbo * evidence[0]
        blended = np.where(own, plain + by_recency * evidence[1], -np.inf)
        # A head costs more than the rest of an answer, so it is asked only where it could matter.
        reach = blended.max(1, keepdims=True) - (DECISIVE + STRONGEST_OBJECTION * by_head)
        if len(close := np.flatnonzero((blended > reach).sum(1) > 1)):
            for place, members in Groups.by(places[close]):
                rows = close[members]
                evidence[2, rows] = self.objections(roster.serving[place], samples[rows])
            blended += by_head * evidence[2]

        blended -= blended.max(1, keepdims=True)
        logits = np.where(own, blended, np.minimum(plain, -TIE_BREAK)) * rescaling
        novelty = self.scorer.novelty(roster.by_label.reduce(np.maximum, scores.elbos))
        return Routing(
            scores, places, evidence, roster.by_label.reduce(np.maximum, logits), novelty
        )

    def opinions(self, samples: Activations, routing: Routing) -> tuple[Floats, Ids, Ids, Ids]:
        """For each row: every expert's ELBO and label; the routed head's label; the selector's."""
        roster, scores, blended, by_head = self.roster, routing.scores, [], []
        for place, (_, components) in enumerate(roster.by_owner):
            alone = self.route(samples, scores, np.full(len(samples), place))
            blended.append(roster.known[alone.logits.argmax(1)])
            objections = self.objections(roster.serving[place], samples)[:, components]
            by_head.append(roster.labels[components[objections.argmax(1)]])
        heads = np.stack(by_head)[routing.places, np.arange(len(samples))]
        selected = roster.labels[scores.elbos.argmax(1)]
        return self.expert_elbos(scores), np.stack(blended, 1), heads, selected

    def objections(self, expert: Expert, samples: Activations) -> Floats:
        """How far the head puts each component below its favourite; 0 for one it never learned."""
        objections = np.zeros((len(samples), len(self.roster.labels)), np.float32)
        if len(expert.slots) > 1:
            head = to_host(expert.logits(samples))
            behind = head - head.max(1, keepdims=True)
            objections[:, expert.slots] = np.maximum(behind, -STRONGEST_OBJECTION)
        return objections

    @cached_property
    def _weights(self) -> Floats:
        """`[4, serving experts]`: each one's blend, and a factor for its logits."""
        blends = np.array([expert.blend.weights for expert in self.roster.serving], np.float32).T
        # Each expert fits its weights among its own labels. One calibration needs one scale.
        rescaling = (blends[0].mean() / blends[0]).clip(1 / MOST_RESCALING, MOST_RESCALING)
        return np.concatenate([blends, rescaling[None]])


def reweighed(roster: Roster, routing: Routing, labels: Ids) -> Roster:
    """Let each expert that answered learn, from the true `labels`, how to blend its sources."""
    serving = roster.serving
    for place, rows in Groups.by(routing.places):
        expert = serving[place]
        components = np.flatnonzero(roster.owners == expert.id)
        correct = roster.labels[components] == labels[rows, None]
        # Only labels now arriving compete, or a source would earn trust by forgetting the others.
        counts = correct.sum(0)
        arriving = counts > ARRIVING_SHARE * counts.max()
        judged = correct[:, arriving].any(1)
        if len(set(labels[rows[judged]].tolist())) > 1:
            evidence = routing.evidence[:, rows[judged, None], components[arriving]]
            truth = correct[judged][:, arriving]
            blend = expert.blend.updated(np.moveaxis(evidence, 0, 2), truth, len(labels))
            roster = roster.with_expert(replace(expert, blend=blend))
    return roster
