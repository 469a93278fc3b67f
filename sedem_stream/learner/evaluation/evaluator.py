"""The model's record on samples that it has not learned: new arrivals, and its probes."""

from dataclasses import dataclass, field, replace
from statistics import fmean

import numpy as np

from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner.evaluation.fitting import (
    Cases,
    Routed,
    fit_calibration,
    fit_temperature,
    trials_of,
)
from sedem_stream.learner.evaluation.probes import Probes
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.inference.calibration import Calibration, Trials, softmax
from sedem_stream.learner.inference.ensemble import Ensemble, prior_weighting
from sedem_stream.learner.inference.reliability import Reliability
from sedem_stream.learner.inference.router import Routing
from sedem_stream.learner.inference.weighting import LabelledEvidence, Weighting
from sedem_stream.learner.selectors import Scores
from sedem_stream.settings import Settings

PREQUENTIAL_WINDOW = 1024
# Probes speak for every label alike; until there are this many, recent arrivals make up the rest.
CALIBRATION_TRIALS = 256
# Probes are answered again after this many samples for each, which bounds the cost of doing so.
SAMPLES_PER_PROBE = 6
# With few probes, they are answered when the stream has grown by a quarter, or by this many.
LEAST_INTERVAL = 256
# Fitting the sources' weights takes a search of the memory for each sample, and they move slowly.
# So unless a network is among them, they stand until the stream has grown by a quarter, or by this.
WEIGHING_INTERVAL = 8192
# With fewer probes, one miss would make a label the worst.
PROBES_TO_BE_WORST = 5
# From this many recent answers on, they say more of a confidence than the probes do.
RELIABLE_ANSWERS = 128
# The accuracy curve has at most so many points, at least so many samples apart.
CURVE_POINTS, CURVE_SPACING = 128, 64


@dataclass(frozen=True)
class Evaluation:
    recent: Trials | None = None
    """The routed expert's answers to the latest samples, each just before it was learned."""
    probed: Trials | None = None
    calibration: Calibration = field(default_factory=Calibration)
    served: Reliability | None = None
    """The latest answers that had every source's say, as a caller's have."""
    curve: tuple[tuple[int, float | None, float | None], ...] = ()
    """Sample counts, each with the prequential and the retained accuracy."""

    @property
    def reliability(self) -> Reliability | None:
        is_enough = len(self.served or ()) >= RELIABLE_ANSWERS
        return self.served if is_enough else self.calibration.reliability

    @property
    def retained_accuracy(self) -> float | None:
        return fmean(recalls.values()) if (recalls := self.recalls()) else None

    @property
    def prequential_accuracy(self) -> float | None:
        return float(np.mean(self.recent.truths == self.recent.served)) if self.recent else None

    def recalls(self, least_probes: int = 1) -> dict[int, float]:
        """For each label, the share of its probes that were answered correctly.

        A label with under `least_probes` is taken to do as well as the others on those it lacks.
        """
        if not self.probed:
            return {}
        truths, is_hit = self.probed.truths, self.probed.truths == self.probed.served
        totals, hits = np.bincount(truths), np.bincount(truths, is_hit)
        lacking = np.maximum(least_probes - totals, 0)
        shares = (hits + lacking * is_hit.mean()) / (totals + lacking)
        return {label: float(shares[label]) for label in np.flatnonzero(totals).tolist()}


@dataclass
class Evaluator:
    probes: Probes
    evaluation: Evaluation = field(default_factory=Evaluation)
    due_at: int = 0
    weighting: Weighting | None = None
    """Of the ensemble's sources, as arriving samples have shown it. None without a memory."""
    recent_weighting: Weighting | None = None
    """The same under the prior `recent`."""
    weighing_due_at: int = 0

    @classmethod
    def of(cls, ensemble: Ensemble, settings: Settings) -> "Evaluator":
        if not ensemble.indexes:
            return cls(Probes(settings.probe_capacity))
        weighting = prior_weighting(ensemble.has_network, ensemble.field_count)
        recent = (
            prior_weighting(ensemble.has_network, ensemble.field_count, with_latest=True)
            if ensemble.latest
            else None
        )
        evaluation = Evaluation(calibration=Calibration(weights=weighting.weights))
        probes = Probes(settings.probe_capacity, keeps_first=settings.probe_capacity > 0)
        return cls(probes, evaluation, 0, weighting, recent)

    @property
    def calibration(self) -> Calibration:
        fitted, recent = self.evaluation.calibration, self.recent_weighting
        return replace(fitted, recent_weights=recent.weights) if recent else fitted

    def test(
        self,
        ensemble: Ensemble,
        samples: Activations,
        scores: Scores,
        labels: Ids,
        log_prior: Floats,
        is_held: Mask,
        is_mixed: bool,
    ) -> tuple[Routing, Mask]:
        """Answer samples that are about to be learned, and say which answers were wrong."""
        known, calibration = ensemble.router.table.known, self.evaluation.calibration
        # Other models' sources are weighed on the probes alone, which costs far less.
        is_weighed = self.recent_weighting or (ensemble.has_network and is_mixed)
        lookup = ensemble.look_up(samples) if is_weighed else None
        latest = self.recent_weighting and ensemble.latest_evidence(samples.features, labels)
        routing = ensemble.router.route(samples, scores)
        logits = calibration.logits(routing.logits)
        # Samples that may have drifted would teach the weights to say the opposite of a source.
        rows = np.flatnonzero(np.isin(labels, known) & ~is_held)
        truths = known.searchsorted(labels[rows])
        if self.weighting and lookup:
            evidence = ensemble.evidence(samples, logits, calibration, lookup=lookup)
            logits = evidence @ calibration.weights
            # In a run of one label, a source would earn trust by forgetting the others.
            if is_mixed and len(set(truths.tolist())) > 1:
                self.weighting = self.weighting.updated(LabelledEvidence.of(evidence[rows], truths))
        logits = logits + log_prior
        if self.recent_weighting and latest:
            evidence = np.concatenate([evidence, latest()], 2)
            logits = evidence @ self.recent_weighting.weights
            labelled = LabelledEvidence(evidence[rows], truths, np.zeros(len(known)))
            self.recent_weighting = self.recent_weighting.updated(labelled)

        earlier, served = self.evaluation.recent, known[logits.argmax(1)]
        trials = replace(Trials.of(routing.logits, routing.novelty, labels, known), served=served)
        recent = Trials.joined([earlier, trials]) if earlier else trials
        self.evaluation = replace(self.evaluation, recent=recent[-PREQUENTIAL_WINDOW:])
        if is_weighed or (is_mixed and not self.weighting):
            answers = Reliability(softmax(logits).max(1), served == labels, np.ones(len(labels)))
            answers = answers.after(self.evaluation.served, 2 * PREQUENTIAL_WINDOW)
            self.evaluation = replace(self.evaluation, served=answers)
        return routing, served != labels

    def plot(self, now: int) -> None:
        """Add a point to the accuracy curve, if one is due."""
        latest, curve = self.evaluation, self.evaluation.curve
        if now >= (curve[-1][0] if curve else 0) + max(CURVE_SPACING, 2 * now // CURVE_POINTS):
            point = now, latest.prequential_accuracy, latest.retained_accuracy
            curve = curve[::2] if len(curve) == CURVE_POINTS else curve
            self.evaluation = replace(latest, curve=(*curve, point))

    def reset_weightings(self) -> None:
        """After an answer has changed, which misled them until it was noticed."""
        self.weighing_due_at = 0
        self.weighting = self.weighting and self.weighting.reset()
        self.recent_weighting = self.recent_weighting and self.recent_weighting.reset()

    def is_due(self, now: int, arriving: Ids) -> bool:
        """An evaluation stands for long, so it waits a little for `arriving` ones to mature.

        Over its first few samples, a component claims many of other labels'.
        """
        if now < self.due_at:
            return False
        return now >= self.due_at + len(self.probes) or not self.probes.any_young(arriving)

    def cases(self) -> list[Cases]:
        """The probes, then the first samples of the components that are too young to give any."""
        held, first = self.probes.held, self.probes.first
        both = Cases.of(held, are_learned=False), Cases.of(first, are_learned=True)
        return [cases for cases in both if cases]

    def evaluate(self, ensemble: Ensemble, now: int, *, is_routine: bool = False) -> None:
        """Answer the probes afresh, and recalibrate."""
        routed = [chunk for cases in self.cases() for chunk in cases.routed(ensemble)]
        recent, more = self.evaluation.recent, []
        if recent and (missing := CALIBRATION_TRIALS - sum(len(each) for each, _ in routed)) > 0:
            # A young label's first answers say nothing of its later ones.
            young = ensemble.router.table.labels[list(self.probes.first)]
            more.append(recent[recent.answerable & ~np.isin(recent.truths, young)][-missing:])
        if is_routine and now < self.weighing_due_at:
            calibration = fit_temperature(routed, more, ensemble, self.evaluation.calibration)
        else:
            calibration = fit_calibration(routed, more, ensemble, self.weighting)
            if self.weighting and calibration.reliability and not ensemble.has_network:
                self.weighing_due_at = now + min(now // 4, WEIGHING_INTERVAL)
        probes = [(cases, routing) for cases, routing in routed if cases.ordinals is None]
        probed = _answered(probes, ensemble, calibration)
        self.evaluation = replace(self.evaluation, probed=probed, calibration=calibration)
        first = sum(map(len, self.probes.first.values()))
        soonest = min(now // 4, max(LEAST_INTERVAL, 2 * first))
        self.due_at = now + max(SAMPLES_PER_PROBE * len(self.probes), soonest)


def _answered(probes: Routed, ensemble: Ensemble, calibration: Calibration) -> Trials | None:
    """Under the prior `equal`, as suits a mean over labels."""
    if not probes:
        return None
    trials = Trials.joined(trials_of(probes, ensemble))
    if not ensemble.has_network:
        return trials
    logits = [
        ensemble.evidence(
            Activations(cases.features), calibration.logits(routing.logits), calibration
        )
        @ calibration.weights
        for cases, routing in probes
    ]
    return replace(trials, served=ensemble.router.table.known[np.concatenate(logits).argmax(1)])
