"""Weights for sources of evidence: a logistic regression, fitted by Newton steps."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from sedem_stream.device import Floats, Ids
from sedem_stream.learner.experts.blend import gradient_and_information

# The share of past evidence that is kept after each sample.
MEMORY = 0.5 ** (1 / 2000)
# About this share of labels is taken to be wrong, so that a few such cannot set the weights.
NOISE = 0.01
STEPS = 8
# In standard deviations of the prior: a longer step would leave where its Hessian holds.
LONGEST_STEP = 0.75


class LabelledEvidence(NamedTuple):
    """Answers whose truth is known."""

    evidence: Floats
    """`[rows, labels, sources]`."""
    truths: Ids
    """Places among the labels."""
    log_prior: Floats
    """How often each label comes among these rows, which no source should get credit for."""

    @classmethod
    def of(cls, evidence: Floats, truths: Ids, smoothing: float = 1e-6) -> "LabelledEvidence":
        counts = np.bincount(truths, minlength=evidence.shape[1]) + smoothing
        return cls(evidence, truths, np.log(counts / counts.sum()))


@dataclass(frozen=True)
class Weighting:
    weights: Floats
    information: Floats
    """The decayed Hessian of the log loss."""
    prior_weights: Floats
    prior_deviations: Floats

    @classmethod
    def prior(cls, weights: list[float], deviations: list[float]) -> Self:
        means = np.array(weights)
        return cls(means, np.zeros((len(means), len(means))), means, np.array(deviations))

    def reset(self) -> Self:
        return self.prior(self.prior_weights.tolist(), self.prior_deviations.tolist())

    def updated(self, labelled: LabelledEvidence) -> "Weighting":
        """After one more step of a stream."""
        kept, precision = MEMORY ** len(labelled.truths), self.prior_deviations**-2
        gradient, information = _derivatives(labelled, self.weights)
        information += kept * self.information
        gradient += (1 - kept) * precision * (self.prior_weights - self.weights)
        weights = self.weights + self._step(gradient, information)
        return Weighting(weights, information, self.prior_weights, self.prior_deviations)

    def refined(self, labelled: LabelledEvidence) -> Floats:
        """The weights that best fit both the stream so far and `labelled`."""
        weights, known = self.weights, self.information + np.diag(self.prior_deviations**-2)
        for _ in range(STEPS):
            gradient, information = _derivatives(labelled, weights)
            gradient -= known @ (weights - self.weights)
            step = self._step(gradient, information + self.information)
            weights = weights + step
            if np.abs(step / self.prior_deviations).max() < 0.02:
                break
        return weights

    def _step(self, gradient: Floats, information: Floats) -> Floats:
        step = np.linalg.solve(information + np.diag(self.prior_deviations**-2), gradient)
        return step / max(np.abs(step / self.prior_deviations).max() / LONGEST_STEP, 1)


def _derivatives(labelled: LabelledEvidence, weights: Floats) -> tuple[Floats, Floats]:
    logits = labelled.evidence @ weights.astype(np.float32) + labelled.log_prior.astype(np.float32)
    noise = NOISE / logits.shape[1]
    gradient, information = gradient_and_information(
        labelled.evidence, logits, labelled.truths, noise
    )
    return gradient.astype(float), information.astype(float)
