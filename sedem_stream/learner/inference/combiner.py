"""The combiner: a logistic regression with one weight for each score, shared by all labels."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls

from sedem_stream.device import Floats, Ids, Mask
from sedem_stream.learner.sources import Weight

# This share of labels is taken to be random, so that a few wrong ones cannot set the weights.
LABEL_NOISE = 0.01
# A fit ends once a Newton step gains fewer nats than this, over all of its examples.
TOLERANCE_NATS = 0.05
MOST_HALVINGS = 6
# Longer odds would be subnormal floats, which are slow.
LONGEST_ODDS_NATS = 60.0


class Examples(NamedTuple):
    """The scores of samples that the sources had not learned, with their true labels."""

    scores: Floats
    """`[rows, labels, scores]`."""
    truths: Ids
    """Places among the labels."""
    weights: Floats
    """How much each row counts."""
    log_prior: Floats
    """How often each label comes among the weighted rows, for which no source gets credit."""
    noise: float = LABEL_NOISE
    """The share of the truths that are taken to be random."""

    @classmethod
    def binary(
        cls, scores: Floats, is_present: Mask, weights: Floats, logits: Floats
    ) -> "Examples":
        """Make each row and label a choice of its own, between the label's absence and the label.

        `weights` is `[rows, labels]`, and `logits` has each label's log odds.
        """
        rows, labels = weights.nonzero()
        pairs = np.zeros((len(rows), 2, scores.shape[2]), np.float32)
        pairs[:, 1] = scores[rows, labels]
        log_prior = np.column_stack([np.zeros(len(rows)), logits[labels]])
        truths = is_present[rows, labels].astype(np.int64)
        return cls(pairs, truths, weights[rows, labels], log_prior, LABEL_NOISE / len(logits))


@dataclass(frozen=True)
class Combiner:
    """A Gaussian belief about the weights."""

    weights: Floats
    precision: Floats
    least: Floats
    """Bounds on the weights. A few unlucky examples must not turn a source's answers around."""

    @classmethod
    def prior(cls, weights: list[Weight]) -> Self:
        means, deviations, least = np.array(weights, float).T
        return cls(means.copy(), np.diag(deviations**-2), least.copy())

    def __call__(self, scores: Floats) -> Floats:
        """Weigh `[rows, labels, scores]` into logits."""
        return scores @ self.weights.astype(np.float32)

    def fitted(self, examples: Examples, most_steps: int = 12) -> "Combiner":
        """Update the belief with `examples`, by Newton's method within the bounds."""
        weights = self.weights
        loss, probabilities = self._loss(weights, examples)
        for _ in range(most_steps):
            gradient, information = _derivatives(probabilities, examples)
            precision = self.precision + information
            gradient -= self.precision @ (weights - self.weights)
            step = (
                self._bounded(weights + np.linalg.solve(precision, gradient), precision) - weights
            )
            for _ in range(MOST_HALVINGS):
                new_loss, new_probabilities = self._loss(weights + step, examples)
                if new_loss < loss:
                    break
                step /= 2
            else:
                break
            gain = loss - new_loss
            weights, loss, probabilities = weights + step, new_loss, new_probabilities
            if gain < TOLERANCE_NATS:
                break
        return Combiner(weights, precision, self.least)

    def faded(self, prior: "Combiner", kept: float) -> "Combiner":
        """Keep only that share of what has been learned since `prior`."""
        precision = kept * self.precision + (1 - kept) * prior.precision
        pull = (1 - kept) * prior.precision @ (prior.weights - self.weights)
        weights = self.weights + np.linalg.solve(precision, pull)
        return Combiner(np.maximum(weights, self.least), precision, self.least)

    def _loss(self, weights: Floats, examples: Examples) -> tuple[float, Floats]:
        logits = examples.scores @ weights.astype(np.float32) + examples.log_prior.astype(
            np.float32
        )
        probabilities = probabilities_of(logits)
        of_truths = probabilities[np.arange(len(logits)), examples.truths]
        surprise = -examples.weights @ np.log(of_truths + examples.noise / logits.shape[1])
        departure = weights - self.weights
        return float(surprise + departure @ self.precision @ departure / 2), probabilities

    def _bounded(self, weights: Floats, precision: Floats) -> Floats:
        """Find the nearest weights within the bounds, in the metric of `precision`."""
        if (weights >= self.least).all():
            return weights
        root = np.linalg.cholesky(precision).T
        return self.least + nnls(root, root @ (weights - self.least))[0]


def probabilities_of(logits: Floats) -> Floats:
    """Take each row's softmax."""
    odds = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -LONGEST_ODDS_NATS))
    return odds / odds.sum(1, keepdims=True)


def _derivatives(probabilities: Floats, examples: Examples) -> tuple[Floats, Floats]:
    """Compute the log likelihood's gradient in the weights, and its Fisher information."""
    rows = np.arange(len(probabilities))
    of_truths = probabilities[rows, examples.truths]
    # This is the chance that the label is not one of the random ones.
    credence = of_truths / (of_truths + examples.noise / probabilities.shape[1])
    counted = examples.weights * credence
    centred = examples.scores - probabilities[:, None] @ examples.scores
    gradient = counted @ centred[rows, examples.truths]
    # In double precision, or two scores that are nearly alike could make it indefinite.
    scaled = centred * np.sqrt(probabilities * counted[:, None], dtype=float)[..., None]
    scaled = scaled.reshape(-1, scaled.shape[2])
    return gradient.astype(float), scaled.T @ scaled
