"""What each label of a multi-label model has of its own: a base rate, intercept and threshold."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit, logit

from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner.sources.targets import Targets

# The constants here are not tuned. On validation rows of NLU++, they match the best single
# threshold. This one is the deviation of the Gaussian prior on a label's intercept.
INTERCEPT_DEVIATION_NATS = 1.0
NEWTON_STEPS = 8
LONGEST_STEP_NATS = 2.0
# The threshold that is best for a weak label's own F1 would give that label to most inputs.
LEAST_THRESHOLD = 0.25
# A label has this threshold until there are held-out predictions, which give about the same.
FIRST_THRESHOLD = 0.4
# A label that has come since the last fit has this one.
NEW_LABEL_THRESHOLD = 0.5
# Each label's F1 is smoothed by this many true positives, which draws its threshold towards 0.5.
SMOOTHING_SAMPLES = 4


@dataclass(frozen=True)
class Calibration:
    """Turns the combiner's logits into each label's own probability, and then into a decision."""

    labels: Ints
    debuts: Ints
    """The serial of the first sample that is evidence on each label."""
    base_logits: Floats
    """The log odds of each label in the stream, since its debut."""
    intercepts: Floats
    thresholds: Floats

    @classmethod
    def prior(cls, targets: Targets, serials: Ints, weights: Floats) -> Self:
        """Measure the labels' rates, from samples that each stand for `weights` of the stream's."""
        assert targets.is_evidence is not None
        # Half a sample either way keeps the odds finite.
        rates = (weights @ targets.is_present + 0.5) / (weights @ targets.is_evidence + 1)
        debut_rows = len(serials) - targets.evidence_counts
        return cls(
            targets.labels,
            debuts=np.where(debut_rows > 0, serials[debut_rows], 0),
            base_logits=logit(rates).astype(np.float32),
            intercepts=np.zeros(len(rates), np.float32),
            thresholds=np.full(len(rates), FIRST_THRESHOLD, np.float32),
        )

    def fitted(self, logits: Floats, is_present: Mask, weights: Floats) -> "Calibration":
        """Fit the intercepts and thresholds to held-out logits. All three are `[rows, labels]`."""
        intercepts = _fit_intercepts(logits, is_present, weights)
        thresholds = _best_thresholds(expit(logits + intercepts), weights)
        return replace(
            self, intercepts=intercepts.astype(np.float32), thresholds=thresholds.astype(np.float32)
        )

    def over(self, labels: Ints) -> "Calibration":
        """Extend it to `labels`, which include its own and any that have come since its fit."""
        indices = labels.searchsorted(self.labels)

        def extended(values: Floats | Ints, default: float) -> np.ndarray:
            result = np.full(len(labels), default, values.dtype)
            result[indices] = values
            return result

        return Calibration(
            labels,
            extended(self.debuts, 0),
            extended(self.base_logits, 0),
            extended(self.intercepts, 0),
            extended(self.thresholds, NEW_LABEL_THRESHOLD),
        )

    def choose(self, probabilities: Floats) -> tuple[Mask, Floats]:
        """Choose each row's labels, and give the probability that its whole set is right."""
        is_chosen = probabilities >= self.thresholds
        confidences = np.where(is_chosen, probabilities, 1 - probabilities).prod(1)
        return is_chosen, confidences

    def is_evidence(self, serials: Ints) -> Mask:
        """Say for each sample and label whether the sample came at or after the label's debut."""
        return serials[:, None] >= self.debuts


def _fit_intercepts(logits: Floats, is_present: Mask, weights: Floats) -> Floats:
    """Find each label's likeliest intercept, by Newton's method."""
    intercepts = np.zeros(logits.shape[1])
    precision = INTERCEPT_DEVIATION_NATS**-2
    for _ in range(NEWTON_STEPS):
        probabilities = expit(logits + intercepts)
        gradient = (weights * (is_present - probabilities)).sum(0) - precision * intercepts
        curvature = (weights * probabilities * (1 - probabilities)).sum(0) + precision
        intercepts += (gradient / curvature).clip(-LONGEST_STEP_NATS, LONGEST_STEP_NATS)
    return intercepts


def _best_thresholds(probabilities: Floats, weights: Floats) -> Floats:
    """Find each label's best threshold, which is half of its best F1 (Lipton et al., 2014).

    That F1 is the one that the probabilities expect, which is steadier than the one observed.
    """
    likeliest_first = (-probabilities).argsort(0)
    weights = np.take_along_axis(weights, likeliest_first, 0)
    probabilities = np.take_along_axis(probabilities, likeliest_first, 0)
    true_positives = (weights * probabilities).cumsum(0) + SMOOTHING_SAMPLES
    predicted_positives = weights.cumsum(0) + SMOOTHING_SAMPLES
    positives = true_positives[-1]
    f1 = 2 * true_positives / (predicted_positives + positives)
    return np.asarray(np.maximum(f1.max(0) / 2, LEAST_THRESHOLD))
