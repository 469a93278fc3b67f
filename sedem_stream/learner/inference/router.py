"""SEDEM's own answer: the expert with the highest ELBO takes a sample, and its head has a say."""

from dataclasses import dataclass

import numpy as np

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Later, to_host_later
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.groups import Groups
from sedem_stream.learner.inference.calibration import softmax
from sedem_stream.learner.selectors import Scorer, Scores

# A head puts a label at most this many nats behind its favourite, so that it cannot bury one.
WIDEST_MARGIN = 6.0
# With a lead of this many nats to spare, the runner-up's probability is too small to refine.
DECISIVE = 8.0
# Keeps other experts' labels strictly behind the answer.
TIE_BREAK = 1e-3
# Beyond this factor, two experts' weights differ in earnest: one of them leans on other sources.
MOST_RESCALING = 4.0
# Bounds on a distance over the best one's. They keep its log finite, even for a vacant component.
NEAREST, FURTHEST = 0.1, 1e30


@dataclass(frozen=True)
class Routing:
    places: Ids
    """Where in `ComponentTable.serving` the expert that answers each row stands."""
    evidence: Floats
    """`[source, rows, components]`, for the sources that `Blend` weighs."""
    logits: Floats
    """`[rows, known labels]`. The answer's is zero, and the others' are lower."""
    novelty: Floats


@dataclass(frozen=True)
class Router:
    """Its table must know a label before it is asked for more than scores."""

    table: ComponentTable
    scorer: Scorer

    def score(self, samples: Activations) -> Scores:
        """Every component's ELBO."""
        return self.scorer.score(samples, self.table)

    def route(self, samples: Activations, scores: Scores, places: Ids | None = None) -> Routing:
        """The expert with the highest ELBO, or the one at `places`, ranks each sample's labels."""
        table = self.table
        if places is None:
            places = table.by_owner.reduce(np.add, softmax(scores.elbos)).argmax(1)
        own = table.owners == table.by_owner.keys[places, None]
        by_elbo, by_recency, by_head, rescaling = self._weights[:, places, None]

        evidence = np.zeros((3, *own.shape), np.float32)
        evidence[:2] = _relative(scores)
        plain = by_elbo * evidence[0]
        blended = np.where(own, plain + by_recency * evidence[1], -np.inf)
        # A head costs more than the rest of an answer, so it is asked only where it could matter.
        reach = blended.max(1, keepdims=True) - (DECISIVE + WIDEST_MARGIN * by_head)
        if len(close := np.flatnonzero((blended > reach).sum(1) > 1)):
            heads = [
                (close[rows], self.head_margins(table.serving[place], samples[close[rows]]))
                for place, rows in Groups.by(places[close])
            ]
            for rows, margins in heads:
                evidence[2, rows] = margins()
            blended += by_head * evidence[2]

        blended -= blended.max(1, keepdims=True)
        logits = np.where(own, blended, np.minimum(plain, -TIE_BREAK)) * rescaling
        novelty = self.scorer.novelty(table.by_label.reduce(np.maximum, scores.elbos))
        return Routing(places, evidence, table.by_label.reduce(np.maximum, logits), novelty)

    def expert_elbos(self, scores: Scores) -> Floats:
        """`[rows, serving experts]`: the log-sum-exp of each one's components."""
        return self.table.by_owner.reduce(np.logaddexp, scores.elbos)

    def head_margins(self, expert: Expert, samples: Activations) -> Later[Floats]:
        """How far the head puts each component below its favourite; 0 for one it never learned."""
        margins = np.zeros((len(samples), len(self.table.labels)), np.float32)
        if len(expert.slots) < 2:
            return lambda: margins
        head = to_host_later(expert.logits(samples))

        def filled() -> Floats:
            behind = head() - head().max(1, keepdims=True)
            margins[:, expert.slots] = np.maximum(behind, -WIDEST_MARGIN)
            return margins

        return filled

    @cached_property
    def _weights(self) -> Floats:
        return blend_weights(self.table)


def blend_weights(table: ComponentTable) -> Floats:
    """`[4, serving experts]`: each one's blend, and a factor for its logits."""
    blends = np.array([expert.blend.weights for expert in table.serving], np.float32).T
    # Each expert fits its weights among its own labels. One calibration needs one scale.
    rescaling = (blends[0].mean() / blends[0]).clip(1 / MOST_RESCALING, MOST_RESCALING)
    return np.concatenate([blends, rescaling[None]])


def _relative(scores: Scores) -> tuple[Floats, Floats]:
    """Minus the log of each ELBO over its row's best, and what recency adds to that.

    A sample far from everything has wide gaps between its ELBOs, yet deserves no confidence.
    """
    best = scores.elbos.max(1, keepdims=True)
    magnitudes = np.maximum(-best, 1)
    ratios = np.minimum((best - scores.elbos) / magnitudes + 1, FURTHEST)
    recent_ratios = np.maximum(ratios - scores.recency / magnitudes, NEAREST)
    return -np.log(ratios), np.log(ratios / recent_ratios)
