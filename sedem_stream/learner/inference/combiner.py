"""The combiner: a logistic regression with one weight for each score, shared by all labels.

This is stacking (Wolpert, 1992). The weights have a Gaussian prior, and are fitted to held-out
scores by Laplace's approximation, so a combiner can also be updated one batch at a time.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import nnls

from sedem_stream.device import Floats, Ints, Mask
from sedem_stream.learner.sources import WeightPrior

# This share of labels is taken to be random, so that a few wrong ones cannot set the weights.
LABEL_NOISE = 0.01
# A fit ends once a Newton step gains fewer nats than this, over all of its examples.
TOLERANCE_NATS = 0.05
# A Newton step that does not lower the loss is halved, at most this many times.
MOST_HALVINGS = 6
# Longer odds would be subnormal floats, which are slow.
LONGEST_ODDS_NATS = 60.0


class Examples(NamedTuple):
    """Held-out scores with their true labels, on which a combiner is fitted."""

    scores: Floats
    """`[rows, labels, scores]`."""
    true_labels: Ints
    """The index of each row's true label."""
    weights: Floats
    """How much each row counts."""
    log_prior: Floats
    """The labels' log frequencies among the weighted rows, for which no source gets credit."""
    noise: float = LABEL_NOISE
    """The share of the true labels that are taken to be random."""

    @classmethod
    def binary(
        cls, scores: Floats, is_present: Mask, weights: Floats, logits: Floats
    ) -> "Examples":
        """Make each pair of a row and a label a choice between the label's absence and presence.

        Args:
            scores: `[rows, labels, scores]`.
            is_present: `[rows, labels]`, the truth.
            weights: `[rows, labels]`. A pair of weight 0 is left out.
            logits: Each label's log odds in the stream.
        """
        rows, labels = weights.nonzero()
        choices = np.zeros((len(rows), 2, scores.shape[2]), np.float32)
        choices[:, 1] = scores[rows, labels]
        log_prior = np.column_stack([np.zeros(len(rows)), logits[labels]])
        truths = is_present[rows, labels].astype(np.int64)
        return cls(choices, truths, weights[rows, labels], log_prior, LABEL_NOISE / len(logits))


@dataclass(frozen=True)
class Combiner:
    """A Gaussian belief about the weights. Calling it weighs scores by the belief's mean."""

    weights: Floats
    precision: Floats
    lower_bounds: Floats
    """Lower bounds on the weights, so that a few unlucky examples cannot invert a source."""

    @classmethod
    def prior(cls, weights: list[WeightPrior]) -> Self:
        """Make the belief that holds before any example."""
        means, deviations, least = np.array(weights, float).T
        return cls(means.copy(), np.diag(deviations**-2), least.copy())

    def __call__(self, scores: Floats) -> Floats:
        """Weigh `[rows, labels, scores]` into logits."""
        return scores @ self.weights.astype(np.float32)

    def fitted(self, examples: Examples, most_steps: int = 12) -> "Combiner":
        """Update the belief with `examples`, by Newton's method within the bounds."""
        current = self._evaluate(self.weights, examples)
        for _ in range(most_steps):
            gradient, information = _derivatives(current.probabilities, examples)
            gradient -= self.precision @ (current.weights - self.weights)
            precision = self.precision + information
            unbounded = current.weights + np.linalg.solve(precision, gradient)
            better = self._line_search(current, self._bounded(unbounded, precision), examples)
            if better is None:
                break
            gain = current.loss - better.loss
            current = better
            if gain < TOLERANCE_NATS:
                break
        return Combiner(current.weights, precision, self.lower_bounds)

    def faded(self, prior: "Combiner", kept: float) -> "Combiner":
        """Forget towards `prior`, keeping the share `kept` of what has been learned since."""
        precision = kept * self.precision + (1 - kept) * prior.precision
        pull = (1 - kept) * prior.precision @ (prior.weights - self.weights)
        weights = self.weights + np.linalg.solve(precision, pull)
        return Combiner(np.maximum(weights, self.lower_bounds), precision, self.lower_bounds)

    def _evaluate(self, weights: Floats, examples: Examples) -> "_Candidate":
        log_prior = examples.log_prior.astype(np.float32)
        probabilities = softmax(examples.scores @ weights.astype(np.float32) + log_prior)
        rows, labels = probabilities.shape
        likelihoods = probabilities[np.arange(rows), examples.true_labels] + examples.noise / labels
        log_loss = -examples.weights @ np.log(likelihoods)
        offset = weights - self.weights
        penalty = offset @ self.precision @ offset / 2
        return _Candidate(weights, float(log_loss + penalty), probabilities)

    def _line_search(
        self, current: "_Candidate", goal: Floats, examples: Examples
    ) -> "_Candidate | None":
        """Step towards `goal`, halving the step until the loss falls. Return None if it won't."""
        step = goal - current.weights
        for _ in range(MOST_HALVINGS):
            candidate = self._evaluate(current.weights + step, examples)
            if candidate.loss < current.loss:
                return candidate
            step /= 2
        return None

    def _bounded(self, weights: Floats, precision: Floats) -> Floats:
        """Find the nearest weights within the bounds, in the metric of `precision`."""
        if (weights >= self.lower_bounds).all():
            return weights
        root = np.linalg.cholesky(precision).T
        above_bounds, _ = nnls(root, root @ (weights - self.lower_bounds))
        return self.lower_bounds + above_bounds


class _Candidate(NamedTuple):
    """Some weights, with their negative log posterior and the probabilities that they give."""

    weights: Floats
    loss: float
    probabilities: Floats


def softmax(logits: Floats) -> Floats:
    """Take each row's softmax."""
    odds = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -LONGEST_ODDS_NATS))
    return odds / odds.sum(1, keepdims=True)


def _derivatives(probabilities: Floats, examples: Examples) -> tuple[Floats, Floats]:
    """Compute the log likelihood's gradient in the weights, and its Fisher information."""
    rows = np.arange(len(probabilities))
    of_truths = probabilities[rows, examples.true_labels]
    # A row counts by the probability that its label is not one of the random ones.
    not_random = of_truths / (of_truths + examples.noise / probabilities.shape[1])
    weights = examples.weights * not_random
    centred = examples.scores - probabilities[:, None] @ examples.scores
    gradient = weights @ centred[rows, examples.true_labels]
    # This needs double precision, or two scores that are nearly alike could make it indefinite.
    scaled = centred * np.sqrt(probabilities * weights[:, None], dtype=float)[..., None]
    scaled = scaled.reshape(-1, scaled.shape[2])
    return gradient.astype(float), scaled.T @ scaled
