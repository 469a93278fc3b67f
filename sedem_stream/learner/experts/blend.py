"""How far an expert trusts each of its sources, learned from samples before it trains on them.

The sources are the selector's ELBO, the same ELBO's gain under recent means, and the head.
Their weights are an online logistic regression, fitted by Newton steps that slowly forget.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sedem_stream.device import Floats, Ids, Mask

# The prior trusts the selector, which is sound from the first sample; the others earn their weight.
PRIOR_WEIGHTS = np.array([50.0, 0.0, 0.05])
PRIOR_DEVIATIONS = np.array([30.0, 10.0, 0.2])
# Positive, so that a selector that cannot tell an expert's labels apart leaves them to the head.
LEAST_WEIGHTS = np.array([1.0, 0.0, 0.01])
# The share of past evidence kept at each update, and after each so many samples of a long step.
MEMORY, MEMORY_SAMPLES = 0.99, 32
# A truth less likely than this counts for less. It is mislabelled or out of reach, and plain log
# loss would trade right answers on close calls for a little less surprise on such samples.
NOISE = 0.25


@dataclass(frozen=True)
class Blend:
    weights: Floats
    information: Floats
    """The decayed Hessian of the log loss."""

    @classmethod
    def prior(cls) -> Self:
        return cls(PRIOR_WEIGHTS, np.zeros((3, 3)))

    def inherited(self) -> "Blend":
        """A new expert's start. The selector is shared, so its weight carries over."""
        return Blend(np.concatenate([self.weights[:1], PRIOR_WEIGHTS[1:]]), np.zeros((3, 3)))

    def updated(self, evidence: Floats, correct: Mask, samples: int) -> "Blend":
        """Learn from `evidence[row, candidate, source]`; `correct[row, candidate]` is the truth.

        The rows are among a step of `samples`.
        """
        memory = MEMORY ** max(samples / MEMORY_SAMPLES, 1)
        logits = evidence @ self.weights
        truths = np.where(correct, logits, -np.inf).argmax(1)
        gradient, information = gradient_and_information(evidence, logits, truths, NOISE)
        information += memory * self.information
        precision = PRIOR_DEVIATIONS**-2
        pull = (1 - memory) * precision * (PRIOR_WEIGHTS - self.weights)
        step = np.linalg.solve(information + np.diag(precision), gradient + pull)
        return Blend(np.maximum(self.weights + step, LEAST_WEIGHTS), information)


def gradient_and_information(
    evidence: Floats, logits: Floats, truths: Ids, noise: float
) -> tuple[Floats, Floats]:
    """Of the truths' log likelihood in the weights. One below `noise` counts for less."""
    rows, sources = np.arange(len(logits)), evidence.shape[2]
    probabilities = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -60))
    probabilities /= probabilities.sum(1, keepdims=True)
    credence = probabilities[rows, truths] / (probabilities[rows, truths] + noise)
    centred = evidence - probabilities[:, None] @ evidence
    weighted = centred * (probabilities * credence[:, None])[..., None]
    information = weighted.reshape(-1, sources).T @ centred.reshape(-1, sources)
    return credence @ centred[rows, truths], information
