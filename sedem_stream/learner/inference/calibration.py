"""What each label of a multi-label model has of its own: an intercept, and a threshold."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner.sources.targets import Targets

# A label's intercept is believed to depart from the shared one by about this much. The constants
# here are not tuned: on validation rows of NLU++, they match the best single threshold.
INTERCEPT_DEVIATION_NATS = 1.0
NEWTON_STEPS = 8
LONGEST_STEP_NATS = 2.0
# The threshold that is best for a weak label's own F1 would give that label to most inputs.
LEAST_THRESHOLD = 0.25
EVEN_ODDS = 0.5
# Until there are honest answers. It is what those give after a few dozen samples.
FIRST_THRESHOLD = 0.4
# A label has this many samples' worth of belief in a threshold of even odds.
THRESHOLD_PRIOR_SAMPLES = 4


@dataclass(frozen=True)
class Calibration:
    labels: Ids
    debuts: Ids
    """The serial of the first sample that is evidence on each label."""
    base_logits: Floats
    """The log odds of each label in the stream, since its debut."""
    intercepts: Floats
    thresholds: Floats

    @classmethod
    def prior(cls, targets: Targets, serials: Ids, weights: Floats) -> Self:
        """Take the labels' rates from samples that each stand for `weights` of the stream's."""
        assert targets.is_evidence is not None
        # Half a sample either way keeps the odds finite.
        rates = (weights @ targets.is_present + 0.5) / (weights @ targets.is_evidence + 1)
        first_rows = len(serials) - targets.evidence_counts
        debuts = np.where(first_rows > 0, serials[first_rows], 0)
        intercepts = np.zeros(len(rates), np.float32)
        thresholds = np.full_like(intercepts, FIRST_THRESHOLD)
        return cls(targets.labels, debuts, logit(rates).astype("f"), intercepts, thresholds)

    def fitted(self, logits: Floats, is_present: Mask, weights: Floats) -> "Calibration":
        """Fit the intercepts and the thresholds to honest answers. All are `[rows, labels]`."""
        intercepts = np.zeros(len(self.labels))
        precision = INTERCEPT_DEVIATION_NATS**-2
        for _ in range(NEWTON_STEPS):
            probabilities = expit(logits + intercepts)
            gradient = (weights * (is_present - probabilities)).sum(0) - precision * intercepts
            curvature = (weights * probabilities * (1 - probabilities)).sum(0) + precision
            intercepts += (gradient / curvature).clip(-LONGEST_STEP_NATS, LONGEST_STEP_NATS)
        thresholds = _best_thresholds(expit(logits + intercepts), weights)
        return replace(self, intercepts=intercepts.astype("f"), thresholds=thresholds.astype("f"))

    def over(self, labels: Ids) -> "Calibration":
        """Extend it to `labels`, which include its own and any that have come since its fit."""
        places = labels.searchsorted(self.labels)

        def spread(values: Floats | Ids, default: float) -> np.ndarray:
            result = np.full(len(labels), default, values.dtype)
            result[places] = values
            return result

        return Calibration(
            labels,
            spread(self.debuts, 0),
            spread(self.base_logits, 0),
            spread(self.intercepts, 0),
            spread(self.thresholds, EVEN_ODDS),
        )

    def choose(self, probabilities: Floats) -> tuple[Mask, Floats]:
        """Choose each row's labels, and give the probability that its whole set is right."""
        is_chosen = probabilities >= self.thresholds
        confidences = np.where(is_chosen, probabilities, 1 - probabilities).prod(1)
        return is_chosen, confidences

    def is_evidence(self, serials: Ids) -> Mask:
        """Say for each sample and label whether the one is evidence on the other."""
        return serials[:, None] >= self.debuts


def _best_thresholds(probabilities: Floats, weights: Floats) -> Floats:
    """Find each label's best threshold, which is half of its best F1 (Lipton et al., 2014).

    That F1 is the one that the probabilities expect, which is steadier than the one observed.
    """
    order = (-probabilities).argsort(0)
    weights = np.take_along_axis(weights, order, 0)
    hits = (weights * np.take_along_axis(probabilities, order, 0)).cumsum(0)
    hits += THRESHOLD_PRIOR_SAMPLES
    answered = weights.cumsum(0) + THRESHOLD_PRIOR_SAMPLES
    best_f1 = (2 * hits / (answered + hits[-1])).max(0)
    return np.asarray(np.maximum(best_f1 / 2, LEAST_THRESHOLD))
