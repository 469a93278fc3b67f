"""SEDEM's own answer: the expert with the highest ELBO takes a sample, and ranks its labels."""

from dataclasses import dataclass

import numpy as np

from sedem_stream.device import Floats, Ids, Later, to_host_later
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.selectors import Scorer, Scores
from sedem_stream.learner.sources import Weight

# The three scores of a `Routing`. Wide features have narrow gaps, whose weight is in the hundreds.
# No weight reaches zero, so on their own they always answer with a label of the routed expert.
WEIGHTS = [Weight(10.0, 60.0, 0.01), Weight(2.0, 6.0), Weight(0.05, 0.3, 0.01)]
# The paper's VAE knows no labels, so within an expert the head alone tells them apart.
HEAD_ALONE_WEIGHTS = [*WEIGHTS[:2], Weight(1.0, 0.5, 0.01)]
# A head puts a label at most this many nats behind its favourite, so that it cannot bury one.
WIDEST_MARGIN_NATS = 6.0
# A head costs more than the ELBOs, so it is asked only if two of its labels are within this gap.
CLOSE_GAP = 0.1
# This keeps other experts' labels strictly behind the answer.
TIE_BREAK = 1e-5
# This keeps a gap finite, even for a vacant component.
WIDEST_RATIO = 1e30


@dataclass(frozen=True)
class Routing:
    places: Ids
    """Where in `ComponentTable.serving` the expert that answers each row stands."""
    scores: Floats
    """`[rows, known labels, 3]`: how far each label trails by its ELBO, by the root of that gap,
    and by the expert's head."""
    novelty: Floats


@dataclass(frozen=True)
class Router:
    """Its table must know a label before it is asked for more than scores."""

    table: ComponentTable
    scorer: Scorer

    def score(self, samples: Activations) -> Scores:
        """Compute every component's ELBO."""
        return self.scorer.score(samples, self.table)

    def route(
        self, samples: Activations | None, elbos: Floats, places: Ids | None = None
    ) -> Routing:
        """Let the expert with the highest ELBO, or the one at `places`, score each row's labels.

        Without `samples` the head is silent. It cannot answer a sample as if it had not learned it.
        """
        table, gaps = self.table, _gaps(elbos)
        if places is None:
            places = self._likeliest_experts(elbos)
        is_own = table.ownership[places]
        if len(table.serving) > 1:
            best_own = np.where(is_own, gaps, np.inf).min(1, keepdims=True)
            gaps = np.where(is_own, gaps - best_own, np.maximum(gaps, TIE_BREAK))

        scores = np.zeros((len(gaps), len(table.known), len(WEIGHTS)), gaps.dtype)
        by_label = table.by_label.reduce(np.minimum, gaps)
        scores[..., 0], scores[..., 1] = -by_label, -np.sqrt(by_label)
        if samples is not None:
            close = ((is_own & (gaps < CLOSE_GAP)).sum(1) > 1).nonzero()[0]
            for rows, fetched in self._ask_heads(samples, close, places[close]):
                # A label has the margin of its own components in this expert, if it has any.
                own = np.where(is_own[rows], fetched(), -np.inf)
                margins = table.by_label.reduce(np.maximum, own)
                margins[margins == -np.inf] = 0
                scores[rows, :, 2] = margins
        novelty = self.scorer.novelty(table.by_label.reduce(np.maximum, elbos))
        return Routing(places, scores, novelty)

    def expert_elbos(self, elbos: Floats) -> Floats:
        """Compute `[rows, serving experts]`: the log-sum-exp of each one's components."""
        return self.table.by_owner.reduce(np.logaddexp, elbos)

    def head_margins(self, expert: Expert, samples: Activations) -> Later[Floats]:
        """Say how far the head puts each component below its favourite; 0 if it has no output."""
        margins = np.zeros((len(samples), len(self.table.labels)), np.float32)
        if len(expert.slots) < 2:
            return lambda: margins
        head = to_host_later(expert.logits(samples))

        def filled() -> Floats:
            logits = head()
            behind = logits - logits.max(1, keepdims=True)
            margins[:, expert.slots] = np.maximum(behind, -WIDEST_MARGIN_NATS)
            return margins

        return filled

    def _likeliest_experts(self, elbos: Floats) -> Ids:
        if len(self.table.serving) == 1:
            return np.zeros(len(elbos), np.int64)
        likelihoods = np.exp(elbos - elbos.max(1, keepdims=True))
        return np.asarray(self.table.by_owner.reduce(np.add, likelihoods).argmax(1))

    def _ask_heads(
        self, samples: Activations, rows: Ids, places: Ids
    ) -> list[tuple[Ids, Later[Floats]]]:
        """Have the expert at each of `places` give the margins of its own `rows`."""
        asked = []
        for place in set(places.tolist()):
            own = rows[places == place]
            inputs = samples if len(own) == len(samples) else samples[own]
            asked.append((own, self.head_margins(self.table.serving[place], inputs)))
        return asked


def _gaps(elbos: Floats) -> Floats:
    """Take the log of each ELBO over its row's best.

    A sample far from everything has wide differences between its ELBOs, yet deserves no confidence.
    """
    best = elbos.max(1, keepdims=True)
    return np.log1p(np.minimum((best - elbos) / np.maximum(-best, 1), WIDEST_RATIO))
