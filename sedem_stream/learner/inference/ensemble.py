"""The one way from features to an answer. Learning, Status and prediction all take it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_softmax

from sedem_stream.caching import cached_property
from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.groups import last_places
from sedem_stream.learner.inference.calibration import Calibration
from sedem_stream.learner.inference.combiner import Combiner, probabilities_of
from sedem_stream.learner.inference.corrections import Corrections
from sedem_stream.learner.inference.priors import Census
from sedem_stream.learner.inference.scarce import are_scarce, fit_intercepts
from sedem_stream.learner.samples.queries import Queries
from sedem_stream.learner.samples.samples import Samples
from sedem_stream.learner.selectors import Learned, Scores
from sedem_stream.learner.sources import FittedSource, Weight, recent, router
from sedem_stream.learner.sources.recent import RecentRows
from sedem_stream.learner.sources.router import Router, Routing

# The last score is the log of each label's share of the memory. It corrects any leaning of the
# others towards common labels.
FREQUENCY_WEIGHT = Weight(0.0, 0.3, -2.0)
# With several labels, the routed expert knows only a sample's lead label, and must earn its weight.
# The last two scores are then the label's log odds in the stream, and a constant.
LEAD_WEIGHTS = [Weight(0.0, 10.0), Weight(0.0, 3.0), Weight(0.0, 0.1)]
BINARY_WEIGHTS = [FREQUENCY_WEIGHT, Weight(0.0, 1.0, -20.0)]
# Under the prior `recent`, the ordinary answer and the observed prior are two more scores.
RECENT_WEIGHTS = [Weight(0.5, 0.3), Weight(0.0, 0.5, -2.0), *recent.WEIGHTS]
# The fitted sources speak fully for a label once they have seen this many of its samples.
AMPLE_SAMPLES = 32
# An unreadable query keeps this share of its answer, which ranks the labels and promises nothing.
UNREADABLE_SHARE = 1e-3
TINY = 1e-26


@dataclass(frozen=True)
class Fitted:
    """The sources that were fitted on the memory, and the weights of all scores."""

    sources: tuple[FittedSource, ...]
    counts: Ids
    """The samples that they were fitted on, indexed by label."""
    combiner: Combiner
    expert_combiner: Combiner
    """For the routed expert's scores alone."""
    calibration: Calibration | None = None
    """Of a multi-label model."""

    @classmethod
    def unweighted(
        cls, sources: tuple[FittedSource, ...], counts: Ids, calibration: Calibration | None = None
    ) -> "Fitted":
        weights = [weight for source in sources for weight in source.weights]
        if calibration:
            combiner = Combiner.prior([*LEAD_WEIGHTS, *weights, *BINARY_WEIGHTS])
        else:
            combiner = Combiner.prior([*router.WEIGHTS, *weights, FREQUENCY_WEIGHT])
        return cls(sources, counts, combiner, Combiner.prior(router.WEIGHTS), calibration)

    def tempered(self, share: float) -> "Fitted":
        """Scale every logit by `share`."""
        combiner, expert_combiner = (
            replace(each, weights=share * each.weights)
            for each in (self.combiner, self.expert_combiner)
        )
        return replace(self, combiner=combiner, expert_combiner=expert_combiner)


class LeftOut(NamedTuple):
    """Where the model has learned some queries, which it is to answer as if it had not."""

    learned: Learned
    fitted_rows: Ids
    """Each one's row among the samples that the sources were fitted on, or NONE."""


class Kept(NamedTuple):
    """What an answer needs of the kept samples themselves, which every arrival changes."""

    corrections: Corrections | None = None
    """None if no query has a copy among them."""
    latest: RecentRows | None = None


class Evidence(NamedTuple):
    routing: Routing
    scores: Floats
    """`[rows, known labels, scores]`. The routed expert's come first."""


class Answers(NamedTuple):
    probabilities: Floats
    """`[rows, known labels]`."""
    evidence: Evidence
    recent_scores: Floats | None
    """Under the prior `recent`, the scores that its own combiner weighed."""


@dataclass(frozen=True)
class Ensemble:
    router: Router
    fitted: Fitted
    census: Census
    prior: str
    """The model's own."""
    intercepts: Floats | None = None
    """For each known label, what the routed expert's logit is lowered by. See `scarce.py`."""
    knows_foreign: bool = False
    calibration: Calibration | None = None
    """Of a multi-label model: the fit's, with the labels that have come since."""

    def with_intercepts(self, samples: Samples) -> "Ensemble":
        """Hold scarce labels to their share of the answers to `samples`."""
        combiner, log_prior = self.fitted.expert_combiner, self.log_prior(self.prior)
        intercepts = fit_intercepts(self.router, combiner, log_prior, self._is_scarce, samples)
        return replace(self, intercepts=intercepts)

    def answer(
        self,
        queries: Queries,
        kept: Kept,
        prior: str | None = None,
        left_out: LeftOut | None = None,
        scores: Scores | None = None,
    ) -> Answers:
        """Score every label by each source, weigh the scores, and apply the prior.

        A caller that has the selector's `scores` already can pass them, to save time.
        """
        prior = prior or self.prior
        corrections, latest = None if left_out else kept.corrections, kept.latest
        fitted_rows = corrections.fitted_rows(queries) if corrections else None
        evidence = self.evidence(queries, left_out, scores, fitted_rows)
        recent_scores = None
        if prior == "recent" and latest:
            recent_scores = self._recent_scores(queries, self.weigh(evidence), latest)
            probabilities = probabilities_of(latest.combiner(recent_scores))
        else:
            probabilities = self.probabilities(evidence, prior)
        if left_out is None and (rows := self.are_unreadable(queries)).any():
            even = expit(self.calibration.base_logits) if self.calibration else 1 / len(self.known)
            probabilities[rows] = even + UNREADABLE_SHARE * (probabilities[rows] - even)
        if corrections:
            probabilities = corrections.applied(probabilities, queries, self.known)
        return Answers(probabilities, evidence, recent_scores)

    def are_unreadable(self, queries: Queries) -> Mask:
        """Say which queries are in a language that the encoder and the samples both lack."""
        return queries.wording.is_foreign & (not self.knows_foreign)

    def evidence(
        self,
        queries: Queries,
        left_out: LeftOut | None = None,
        scores: Scores | None = None,
        fitted_rows: Ids | None = None,
    ) -> Evidence:
        """Ask every source. With `fitted_rows`, only the fitted ones leave samples out."""
        samples = Activations(queries.features)
        scores = scores or self.router.score(samples)
        gaussians = self.router.scorer.gaussians
        if left_out and gaussians:
            routing = self.router.route(None, gaussians.left_out(scores, left_out.learned))
        else:
            routing = self.router.route(samples, scores.elbos)
        if not (self.fitted.sources or self.calibration):
            return Evidence(routing, routing.scores)
        if left_out:
            fitted_rows = left_out.fitted_rows
        shape = len(queries), len(self.known), len(self.fitted.combiner.weights)
        table, start = np.zeros(shape, np.float32), routing.scores.shape[2]
        table[..., :start] = (
            self._over_known(routing.scores) if self.calibration else routing.scores
        )
        for source, places in zip(self.fitted.sources, self._places_of_sources, strict=True):
            own = source.scores(queries, fitted_rows)
            table[:, places, start : start + own.shape[2]] = own
            start += own.shape[2]
        table[..., start:] = self._label_scores
        return Evidence(routing, table)

    def probabilities(self, evidence: Evidence, prior: str) -> Floats:
        """Turn scores into probabilities. Those of a multi-label model need not add up to one."""
        if not self.calibration:
            return probabilities_of(self.weigh(evidence) + self.log_prior(prior))
        logits = self.fitted.combiner(evidence.scores) + self.calibration.base_logits
        probabilities = expit(logits + self.calibration.intercepts)
        if (is_new := self._is_unfitted).any():
            as_lead = probabilities_of(self._by_expert(evidence) + self.log_prior(prior))
            probabilities[:, is_new] = self._over_known(as_lead)[:, is_new]
        return np.asarray(probabilities)

    def weigh(self, evidence: Evidence) -> Floats:
        """Turn scores into logits to which any prior can be added.

        The routed expert answers for the labels that the other sources have hardly seen.
        """
        if not self.fitted.sources:
            return self._by_expert(evidence)
        by_all = self.fitted.combiner(evidence.scores)
        if self._is_covered:
            return by_all
        by_expert, coverage = self._by_expert(evidence), self._coverage
        log_prior = self.log_prior(self.prior)
        uncovered = probabilities_of(by_expert + log_prior) * (1 - coverage)
        covered = probabilities_of(by_all + log_prior + np.log(coverage + TINY))
        rest = (1 - uncovered.sum(1, keepdims=True)).clip(0)
        return np.log(uncovered + rest * covered + TINY) - log_prior

    def log_prior(self, prior: str) -> Floats:
        if prior not in self._log_priors:
            self._log_priors[prior] = self.census.log_prior(prior, self.leads)
        return self._log_priors[prior]

    @property
    def known(self) -> Ids:
        """The labels that it can answer with, ascending."""
        return self.calibration.labels if self.calibration else self.leads

    @property
    def leads(self) -> Ids:
        """The labels that the experts know, ascending. In a multi-label model, the lead labels."""
        return self.router.table.known

    def _by_expert(self, evidence: Evidence) -> Floats:
        logits = self.fitted.expert_combiner(evidence.routing.scores)
        return logits if self.intercepts is None else logits + self.intercepts

    def _over_known(self, of_leads: Floats) -> Floats:
        """Lay out the experts' values by known label. One that they lack gets its row's least."""
        padded = np.concatenate([of_leads, of_leads.min(1, keepdims=True)], 1)
        return padded[:, self._places_among_leads]

    @cached_property
    def _places_of_sources(self) -> list[Ids | slice]:
        """Say where each source's labels stand among the known ones. A slice is quicker to fill."""
        places = [self.known.searchsorted(source.labels) for source in self.fitted.sources]
        return [slice(None) if len(each) == len(self.known) else each for each in places]

    @cached_property
    def _places_among_leads(self) -> Ids:
        return last_places(self.known, self.leads)

    @cached_property
    def _is_unfitted(self) -> Mask:
        assert self.fitted.calibration
        return ~np.isin(self.known, self.fitted.calibration.labels)

    def _recent_scores(self, queries: Queries, logits: Floats, latest: RecentRows) -> Floats:
        # The latest rows may rightly overrule an answer that is sure, so its odds are capped.
        ordinary = log_softmax(logits, 1).clip(-recent.LONGEST_ODDS_NATS)
        observed = np.broadcast_to(self.log_prior("observed"), logits.shape)
        own = latest.scores(queries, self.known)
        return np.concatenate([ordinary[..., None], observed[..., None], own], 2)

    @cached_property
    def _log_priors(self) -> dict[str, Floats]:
        return {}

    @cached_property
    def _fitted_counts(self) -> Ids:
        counts = self.fitted.counts
        return np.append(counts, 0)[self.known.clip(max=len(counts))]

    @cached_property
    def _label_scores(self) -> Floats:
        """`[known labels, scores]`: those that are the same for every query."""
        if self.calibration:
            base_logits = self.calibration.base_logits
            return np.column_stack([base_logits, np.ones_like(base_logits)])
        counts = np.maximum(self._fitted_counts, 1)
        return np.log(counts / counts.max(), dtype=np.float32)[:, None]

    @cached_property
    def _coverage(self) -> Floats:
        """For each label, 1 if the sources have ample samples, or half of its due share of them."""
        counts = self._fitted_counts
        due = np.exp(self.log_prior(self.prior)) * counts.sum()
        coverage = (counts / np.minimum(due / 2, AMPLE_SAMPLES)).clip(max=1)
        return np.where(self._is_scarce, 0, coverage).astype(np.float32)

    @cached_property
    def _is_covered(self) -> bool:
        return bool(self._coverage.min() == 1)

    @cached_property
    def _is_scarce(self) -> Mask:
        return are_scarce(self.census.counts[self.leads])
