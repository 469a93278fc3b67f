"""SEDEM's own answer: the expert with the highest ELBO takes a sample, and ranks its labels."""

from dataclasses import dataclass

import numpy as np

from sedem_stream.device import Floats, Ints, Later, Mask, to_host_later
from sedem_stream.learner.experts.components import ComponentTable
from sedem_stream.learner.experts.expert import Activations, Expert
from sedem_stream.learner.selectors import Scorer, Scores
from sedem_stream.learner.sources import WeightPrior

# These index the three scores of a `Routing`.
GAP = 0
ROOT_OF_GAP = 1
HEAD_MARGIN = 2
# Wide features have narrow gaps, whose weight is in the hundreds. Two of the weights cannot reach
# zero, so that on their own the scores always choose a label of the routed expert.
WEIGHTS = [WeightPrior(10.0, 60.0, 0.01), WeightPrior(2.0, 6.0), WeightPrior(0.05, 0.3, 0.01)]
# The paper's VAE knows no labels, so within an expert the head alone tells them apart.
HEAD_ALONE_WEIGHTS = [WEIGHTS[GAP], WEIGHTS[ROOT_OF_GAP], WeightPrior(1.0, 0.5, 0.01)]
# A head puts a label at most this many nats behind its favourite, so that it cannot rule one out.
WIDEST_MARGIN_NATS = 6.0
# A head costs more than the ELBOs, so it is run only if two of its components are within this gap.
CLOSE_GAP = 0.1
# Other experts' components get at least this gap, which keeps them strictly behind the answer.
TIE_BREAK = 1e-5
# This keeps a gap finite, even for a component that has no samples.
WIDEST_RATIO = 1e30


@dataclass(frozen=True)
class Routing:
    """Which expert answers each row, and how it scores the labels."""

    expert_indices: Ints
    """For each row, the index of its expert among the active ones."""
    scores: Floats
    """`[rows, known labels, 3]`. Each score is 0 for the best label, and negative for the rest.

    They are the gap by which a label's ELBO trails, the root of that gap, and the head's margin."""
    novelty: Floats
    """For each row, how unlike every known label it is."""


@dataclass(frozen=True)
class Router:
    """The experts and their selector, frozen. It can route only once it knows a label."""

    table: ComponentTable
    scorer: Scorer

    def score(self, samples: Activations) -> Scores:
        """Compute every component's ELBO."""
        return self.scorer.score(samples, self.table)

    def route(
        self, samples: Activations | None, elbos: Floats, experts: Ints | None = None
    ) -> Routing:
        """Give each row to an expert, and score the labels as that expert ranks them.

        Args:
            samples: The rows, for the experts' heads. Pass None to leave the heads out. A held-out
                prediction must do so, since a network cannot unlearn one sample.
            elbos: `[rows, components]`.
            experts: The index of each row's expert. By default it is the one with the best ELBO.
        """
        table = self.table
        if experts is None:
            experts = self._likeliest_experts(elbos)
        is_routed = table.ownership[experts]
        gaps = _relative_gaps(elbos)
        if len(table.active_experts) > 1:
            least_routed_gap = np.where(is_routed, gaps, np.inf).min(1, keepdims=True)
            gaps = np.where(is_routed, gaps - least_routed_gap, np.maximum(gaps, TIE_BREAK))

        label_gaps = table.by_label.reduce(np.minimum, gaps)
        scores = np.zeros((*label_gaps.shape, len(WEIGHTS)), gaps.dtype)
        scores[..., GAP] = -label_gaps
        scores[..., ROOT_OF_GAP] = -np.sqrt(label_gaps)
        if samples is not None:
            contenders = (is_routed & (gaps < CLOSE_GAP)).sum(1)
            close_rows = (contenders > 1).nonzero()[0]
            for rows, fetch in self._run_heads(samples, close_rows, experts[close_rows]):
                scores[rows, :, HEAD_MARGIN] = self._margins_by_label(fetch(), is_routed[rows])

        novelty = self.scorer.novelty(table.by_label.reduce(np.maximum, elbos))
        return Routing(experts, scores, novelty)

    def expert_elbos(self, elbos: Floats) -> Floats:
        """Compute `[rows, active experts]`: the log-sum-exp of each expert's components."""
        return self.table.by_owner.reduce(np.logaddexp, elbos)

    def head_margins(self, expert: Expert, samples: Activations) -> Later[Floats]:
        """Compute how far an expert's head puts each component below its favourite.

        The result is `[rows, components]`. A component that the head has no output for gets 0.
        """
        margins = np.zeros((len(samples), len(self.table.labels)), np.float32)
        if len(expert.slots) < 2:
            return lambda: margins
        fetch_logits = to_host_later(expert.logits(samples))

        def fetch() -> Floats:
            logits = fetch_logits()
            behind = logits - logits.max(1, keepdims=True)
            margins[:, expert.slots] = np.maximum(behind, -WIDEST_MARGIN_NATS)
            return margins

        return fetch

    def _likeliest_experts(self, elbos: Floats) -> Ints:
        if len(self.table.active_experts) == 1:
            return np.zeros(len(elbos), np.int64)
        likelihoods = np.exp(elbos - elbos.max(1, keepdims=True))
        return np.asarray(self.table.by_owner.reduce(np.add, likelihoods).argmax(1))

    def _run_heads(
        self, samples: Activations, rows: Ints, experts: Ints
    ) -> list[tuple[Ints, Later[Floats]]]:
        """Start each expert's head on its share of `rows`, before any result is waited for."""
        pending = []
        for expert in set(experts.tolist()):
            its_rows = rows[experts == expert]
            inputs = samples if len(its_rows) == len(samples) else samples[its_rows]
            pending.append((its_rows, self.head_margins(self.table.active_experts[expert], inputs)))
        return pending

    def _margins_by_label(self, margins: Floats, is_routed: Mask) -> Floats:
        """Give each label the best margin of its components in the routed expert, or else 0."""
        by_label = self.table.by_label.reduce(np.maximum, np.where(is_routed, margins, -np.inf))
        by_label[by_label == -np.inf] = 0
        return by_label


def _relative_gaps(elbos: Floats) -> Floats:
    """Take the log of the ratio of each ELBO to its row's best.

    A ratio is used because a sample that is far from everything has wide differences between its
    ELBOs, yet deserves no confidence.
    """
    best = elbos.max(1, keepdims=True)
    excess = (best - elbos) / np.maximum(-best, 1)
    return np.log1p(np.minimum(excess, WIDEST_RATIO))
