"""How far an expert trusts each of its sources, learned from samples before it trains on them.

The sources are the selector's ELBO, the same ELBO's gain under recent means, and the head.
Their weights are an online logistic regression, fitted by Newton steps that slowly forget.
"""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from sedem_stream.learner.state import stored

# The prior trusts the selector, which is sound from the first sample; the others earn their weight.
PRIOR_WEIGHTS = (50.0, 0.0, 0.05)
PRIOR_DEVIATIONS = (30.0, 10.0, 0.2)
# Positive, so that a selector that cannot tell an expert's labels apart leaves them to the head.
LEAST_WEIGHTS = (1.0, 0.0, 0.01)
# The share of past evidence kept at each update.
MEMORY = 0.99
# A truth less likely than this counts for less. It is mislabelled or out of reach, and plain log
# loss would trade right answers on close calls for a little less surprise on such samples.
NOISE = 0.25


@stored
@dataclass(frozen=True)
class Blend:
    weights: Tensor
    information: Tensor
    """The decayed Hessian of the log loss."""

    @classmethod
    def prior(cls, device: torch.device) -> Self:
        return cls(torch.tensor(PRIOR_WEIGHTS, device=device), torch.zeros(3, 3, device=device))

    def inherited(self) -> "Blend":
        """A new expert's start. The selector is shared, so its weight carries over."""
        prior = Blend.prior(self.weights.device)
        return Blend(torch.cat([self.weights[:1], prior.weights[1:]]), prior.information)

    def updated(self, evidence: Tensor, candidates: Tensor, correct: Tensor) -> "Blend":
        """Learn from `evidence[row, candidate, source]`; `correct[row, candidate]` is the truth."""
        logits = (evidence @ self.weights).masked_fill(~candidates, -math.inf)
        truth = logits.masked_fill(~correct, -math.inf).argmax(1)
        rows = torch.arange(len(truth), device=truth.device)
        probabilities = logits.softmax(1)
        credence = probabilities[rows, truth] / (probabilities[rows, truth] + NOISE)

        centred = evidence - probabilities[:, None] @ evidence
        weighted = centred * (probabilities * credence[:, None])[..., None]
        information = MEMORY * self.information + weighted.flatten(0, 1).T @ centred.flatten(0, 1)

        prior, deviations, least = evidence.new_tensor(
            [PRIOR_WEIGHTS, PRIOR_DEVIATIONS, LEAST_WEIGHTS]
        )
        gradient = credence @ centred[rows, truth]
        gradient += (1 - MEMORY) * (prior - self.weights) / deviations**2
        curvature = information.double() + torch.diag(deviations**-2)
        step = torch.linalg.solve(curvature, gradient.double()).float()
        return Blend((self.weights + step).maximum(least), information)
