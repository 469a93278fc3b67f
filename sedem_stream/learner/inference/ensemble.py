"""The one way from features to an answer. Prediction and learning both take it.

A fit takes the same way in two halves, `score` and `probabilities`, with the combiners fitted in
between. Its held-out predictions give the Status.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import last_indices
from sedem_stream.learner.inference.calibration import Calibration
from sedem_stream.learner.inference.combiner import Combiner, softmax
from sedem_stream.learner.inference.corrections import KnownInputs
from sedem_stream.learner.inference.priors import Census
from sedem_stream.learner.inference.scarce import are_scarce, fit_intercepts
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.selectors import Membership, Scores
from sedem_stream.learner.sources import FittedSource, WeightPrior, recent, router
from sedem_stream.learner.sources.recent import RecentRows
from sedem_stream.learner.sources.router import Router, Routing

# The last score is the log of each label's share of the memory. It corrects any bias of the other
# scores towards common labels.
FREQUENCY_WEIGHT = WeightPrior(0.0, 0.3, -2.0)
# In a multi-label model the routed expert knows only a sample's lead label, so its weights start
# from zero. The last two scores are then the label's log odds in the stream, and a constant.
LEAD_LABEL_WEIGHTS = [WeightPrior(0.0, 10.0), WeightPrior(0.0, 3.0), WeightPrior(0.0, 0.1)]
BASE_RATE_WEIGHTS = [FREQUENCY_WEIGHT, WeightPrior(0.0, 1.0, -20.0)]
# Under the prior `recent`, the ordinary answer and the observed prior are two more scores.
RECENT_WEIGHTS = [WeightPrior(0.5, 0.3), WeightPrior(0.0, 0.5, -2.0), *recent.WEIGHTS]
# The fitted sources fully cover a label once they have this many of its samples.
AMPLE_SAMPLES = 32
# An unreadable query keeps this share of its answer, which ranks the labels and promises nothing.
UNREADABLE_SHARE = 1e-3
# This keeps a logarithm finite.
TINY = 1e-26


@dataclass(frozen=True)
class FittedEnsemble:
    """The sources that were fitted on the memory, and the combiners that weigh all scores."""

    sources: tuple[FittedSource, ...]
    counts: Ints
    """How many samples the sources were fitted on, indexed by label."""
    combiner: Combiner
    """It weighs the routed expert's scores, then each source's, then the labels' own."""
    expert_combiner: Combiner
    """It weighs the routed expert's scores alone, for labels that the sources do not cover."""
    calibration: Calibration | None = None
    """Only a multi-label model has one."""

    @classmethod
    def unweighted(
        cls, sources: tuple[FittedSource, ...], counts: Ints, calibration: Calibration | None = None
    ) -> "FittedEnsemble":
        """Give the sources combiners that have seen no example yet."""
        of_sources = [weight for source in sources for weight in source.weights]
        if calibration:
            weights = [*LEAD_LABEL_WEIGHTS, *of_sources, *BASE_RATE_WEIGHTS]
        else:
            weights = [*router.WEIGHTS, *of_sources, FREQUENCY_WEIGHT]
        expert_combiner = Combiner.prior(router.WEIGHTS)
        return cls(sources, counts, Combiner.prior(weights), expert_combiner, calibration)

    def tempered(self, share: float) -> "FittedEnsemble":
        """Scale every logit by `share`."""

        def scaled(combiner: Combiner) -> Combiner:
            return replace(combiner, weights=share * combiner.weights)

        return replace(
            self, combiner=scaled(self.combiner), expert_combiner=scaled(self.expert_combiner)
        )


class LeftOut(NamedTuple):
    """Where the model holds some queries as samples, so that it can leave each out in turn."""

    membership: Membership
    """Where each lies in the selector."""
    fitted_rows: Ints
    """Each one's row among the samples that the sources were fitted on, or NONE."""


class KeptContext(NamedTuple):
    """What an answer reads from the kept samples themselves, which change with every arrival."""

    known_inputs: KnownInputs | None = None
    """It is None if no query has a duplicate among them."""
    latest: RecentRows | None = None
    """It is None unless the model has the prior `recent`."""


class SourceScores(NamedTuple):
    """Every source's scores of some queries."""

    routing: Routing
    scores: Floats
    """`[rows, known labels, scores]`, in the order of the combiner's weights."""


class Answers(NamedTuple):
    """The probabilities of some queries, with the scores that they came from."""

    probabilities: Floats
    """`[rows, known labels]`."""
    source_scores: SourceScores
    recent_scores: Floats | None
    """The scores that the combiner of the prior `recent` weighed, if that prior was used."""


@dataclass(frozen=True)
class Ensemble:
    """The routed expert and the fitted sources, with all that turns their scores into an answer."""

    router: Router
    fitted: FittedEnsemble
    census: Census
    prior: str
    """The prior of a query that asks for none."""
    intercepts: Floats | None = None
    """What is added to the routed expert's logit of each label. `scarce.py` explains them."""
    knows_foreign: bool = False
    """Whether the samples include enough texts in languages that the encoder cannot read."""
    calibration: Calibration | None = None
    """A multi-label model's calibration, extended to the labels that have come since the fit."""

    def answer(
        self,
        queries: Queries,
        kept: KeptContext,
        prior: str | None = None,
        left_out: LeftOut | None = None,
        selector_scores: Scores | None = None,
    ) -> Answers:
        """Score every label by each source, weigh the scores, and apply the prior.

        Args:
            queries: The encoded inputs.
            kept: The duplicates and the latest rows that may bear on the answer.
            prior: The name of a prior that replaces the model's own.
            left_out: Makes these held-out predictions of samples that the model has learned.
            selector_scores: The queries' ELBOs, if the caller has them already.
        """
        prior = prior or self.prior
        known_inputs = None if left_out else kept.known_inputs
        fitted_rows = known_inputs.fitted_rows(queries) if known_inputs else None
        scored = self.score(queries, left_out, selector_scores, fitted_rows)

        recent_scores = None
        if prior == "recent" and kept.latest:
            recent_scores = self._recent_scores(queries, self.weigh(scored), kept.latest)
            probabilities = softmax(kept.latest.combiner(recent_scores))
        else:
            probabilities = self.probabilities(scored, prior)

        if left_out is None:
            self._flatten_unreadable(probabilities, queries)
        if known_inputs:
            probabilities = known_inputs.applied(probabilities, queries, self.known_labels)
        return Answers(probabilities, scored, recent_scores)

    def score(
        self,
        queries: Queries,
        left_out: LeftOut | None = None,
        selector_scores: Scores | None = None,
        fitted_rows: Ints | None = None,
    ) -> SourceScores:
        """Ask every source. With `fitted_rows`, the fitted sources alone leave samples out."""
        routing = self._route(queries, left_out, selector_scores)
        if not (self.fitted.sources or self.calibration):
            return SourceScores(routing, routing.scores)
        if left_out:
            fitted_rows = left_out.fitted_rows

        shape = (len(queries), len(self.known_labels), len(self.fitted.combiner.weights))
        all_scores = np.zeros(shape, np.float32)
        start = routing.scores.shape[2]
        all_scores[..., :start] = self._by_known_label(routing.scores)
        for source, labels in zip(self.fitted.sources, self._source_label_indices, strict=True):
            of_source = source.scores(queries, fitted_rows)
            end = start + of_source.shape[2]
            all_scores[:, labels, start:end] = of_source
            start = end
        all_scores[..., start:] = self._label_scores
        return SourceScores(routing, all_scores)

    def probabilities(self, scored: SourceScores, prior: str) -> Floats:
        """Turn scores into probabilities. Those of a multi-label model need not add up to one."""
        if self.calibration:
            return self._multi_label_probabilities(scored, prior, self.calibration)
        return softmax(self.weigh(scored) + self.log_prior(prior))

    def weigh(self, scored: SourceScores) -> Floats:
        """Turn scores into logits to which any prior can be added.

        The routed expert alone answers for a label, as far as the sources do not cover it yet. The
        probability that is left goes to the covered labels, as all sources together rank them.
        """
        if not self.fitted.sources:
            return self._expert_logits(scored)
        logits = self.fitted.combiner(scored.scores)
        if self._covers_every_label:
            return logits

        # Only probabilities can be mixed, and those need a prior. The model's own stands in, and is
        # taken out again at the end, so that the caller can add the one that the query asks for.
        log_prior = self.log_prior(self.prior)
        by_expert = softmax(self._expert_logits(scored) + log_prior)
        uncovered = by_expert * (1 - self._coverage)
        covered = softmax(logits + log_prior + np.log(self._coverage + TINY))
        remainder = (1 - uncovered.sum(1, keepdims=True)).clip(0)
        return np.log(uncovered + remainder * covered + TINY) - log_prior

    def with_intercepts(self, samples: Samples) -> "Ensemble":
        """Hold scarce labels to their share of the answers to `samples`."""
        combiner = self.fitted.expert_combiner
        log_prior = self.log_prior(self.prior)
        intercepts = fit_intercepts(self.router, combiner, log_prior, self._is_scarce, samples)
        return replace(self, intercepts=intercepts)

    def are_unreadable(self, queries: Queries) -> Mask:
        """Say which queries are in a language that the encoder and the samples both lack."""
        return queries.wording.is_foreign & (not self.knows_foreign)

    def log_prior(self, prior: str) -> Floats:
        """Return the log probability of each of `lead_labels`, under a named prior."""
        if prior not in self._log_priors:
            self._log_priors[prior] = self.census.log_prior(prior, self.lead_labels)
        return self._log_priors[prior]

    @property
    def known_labels(self) -> Ints:
        """Return the labels that it can answer with, ascending."""
        return self.calibration.labels if self.calibration else self.lead_labels

    @property
    def lead_labels(self) -> Ints:
        """Return the labels that the experts know. In a multi-label model, they are lead labels."""
        return self.router.table.known_labels

    def _route(
        self, queries: Queries, left_out: LeftOut | None, selector_scores: Scores | None
    ) -> Routing:
        samples = Activations(queries.features)
        selector_scores = selector_scores or self.router.score(samples)
        gaussians = self.router.scorer.gaussians
        if left_out and gaussians:
            return self.router.route(
                None, gaussians.leave_one_out_elbos(selector_scores, left_out.membership)
            )
        return self.router.route(samples, selector_scores.elbos)

    def _expert_logits(self, scored: SourceScores) -> Floats:
        logits = self.fitted.expert_combiner(scored.routing.scores)
        return logits if self.intercepts is None else logits + self.intercepts

    def _multi_label_probabilities(
        self, scored: SourceScores, prior: str, calibration: Calibration
    ) -> Floats:
        """Give each label a sigmoid. One that has come since the fit gets the expert's answer."""
        logits = self.fitted.combiner(scored.scores) + calibration.base_logits
        probabilities = np.asarray(expit(logits + calibration.intercepts))
        is_new = self._is_newer_than_fit
        if is_new.any():
            by_expert = softmax(self._expert_logits(scored) + self.log_prior(prior))
            probabilities[:, is_new] = self._by_known_label(by_expert)[:, is_new]
        return probabilities

    def _recent_scores(self, queries: Queries, logits: Floats, latest: RecentRows) -> Floats:
        """Put the ordinary answer and the observed prior before the latest rows' own scores."""
        ordinary = log_softmax(logits, 1).clip(-recent.LONGEST_ODDS_NATS)
        observed = np.broadcast_to(self.log_prior("observed"), logits.shape)
        of_latest = latest.scores(queries, self.known_labels)
        return np.concatenate([ordinary[..., None], observed[..., None], of_latest], 2)

    def _flatten_unreadable(self, probabilities: Floats, queries: Queries) -> None:
        """Take nearly all confidence from the answers to unreadable queries, in place."""
        rows = self.are_unreadable(queries)
        if rows.any():
            flat = (
                expit(self.calibration.base_logits)
                if self.calibration
                else 1 / len(self.known_labels)
            )
            probabilities[rows] = flat + UNREADABLE_SHARE * (probabilities[rows] - flat)

    def _by_known_label(self, by_lead: Floats) -> Floats:
        """Lay the experts' values out by known label. One that they lack gets its row's least."""
        if not self.calibration:
            return by_lead
        # As an index, NONE takes the appended last column.
        padded = np.concatenate([by_lead, by_lead.min(1, keepdims=True)], 1)
        return padded[:, self._indices_among_leads]

    @cached_property
    def _indices_among_leads(self) -> Ints:
        return last_indices(self.known_labels, self.lead_labels)

    @cached_property
    def _source_label_indices(self) -> list[Ints | slice]:
        """Find each source's labels among the known ones. A slice is quicker to fill."""
        indices = [self.known_labels.searchsorted(source.labels) for source in self.fitted.sources]
        return [slice(None) if len(each) == len(self.known_labels) else each for each in indices]

    @cached_property
    def _is_newer_than_fit(self) -> Mask:
        assert self.fitted.calibration
        return ~np.isin(self.known_labels, self.fitted.calibration.labels)

    @cached_property
    def _log_priors(self) -> dict[str, Floats]:
        return {}

    @cached_property
    def _fitted_counts(self) -> Ints:
        """Count the fitted samples of each known label. One that came later has none."""
        counts = np.append(self.fitted.counts, 0)
        return counts.take(self.known_labels, mode="clip")

    @cached_property
    def _label_scores(self) -> Floats:
        """Return `[known labels, scores]`, the scores that are the same for every query."""
        if self.calibration:
            base_logits = self.calibration.base_logits
            return np.column_stack([base_logits, np.ones_like(base_logits)])
        counts = np.maximum(self._fitted_counts, 1)
        return np.log(counts / counts.max(), dtype=np.float32)[:, None]

    @cached_property
    def _coverage(self) -> Floats:
        """Measure from 0 to 1 how well the fitted sources know each label.

        They know it fully from ample samples, or from half as many as its prior would give it.
        """
        counts = self._fitted_counts
        expected = np.exp(self.log_prior(self.prior)) * counts.sum()
        coverage = (counts / np.minimum(expected / 2, AMPLE_SAMPLES)).clip(max=1)
        return np.where(self._is_scarce, 0, coverage).astype(np.float32)

    @cached_property
    def _covers_every_label(self) -> bool:
        return bool(self._coverage.min() == 1)

    @cached_property
    def _is_scarce(self) -> Mask:
        return are_scarce(self.census.counts[self.lead_labels])
