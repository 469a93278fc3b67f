"""Prequential (test-then-train) evaluation, for the models that cannot use leave-one-out."""

from dataclasses import dataclass, replace

import numpy as np

from sedem_stream.device import Ints
from sedem_stream.learner.evaluation.held_out import HeldOutPredictions
from sedem_stream.learner.inference.combiner import Combiner, Examples
from sedem_stream.learner.inference.ensemble import RECENT_WEIGHTS, Answers
from sedem_stream.learner.sources import router
from sedem_stream.settings import Settings

# Both of these are judgements. The predictions for this many samples are kept.
WINDOW_SAMPLES = 1024
# The combiner forgets half of its evidence in this many samples.
HALF_LIFE_SAMPLES = 2000


@dataclass(frozen=True)
class Prequential:
    """Tests each sample just before it is learned (Dawid, 1984), and fits a combiner online.

    Two kinds of model need it. One with no memory has no samples to leave out, and its combiner
    weighs the routed expert's scores. Under the prior `recent`, a prediction may use only the rows
    before it, and the combiner weighs that prior's scores.

    Attributes:
        prior: The combiner before any sample, towards which its evidence decays.
        combiner: The combiner now.
        held_out: The predictions for the latest samples.
    """

    prior: Combiner
    combiner: Combiner
    held_out: HeldOutPredictions

    @classmethod
    def of(cls, settings: Settings) -> "Prequential | None":
        """Start the evaluation, or return None if a model with these settings needs none."""
        if settings.prior == "recent":
            weights = RECENT_WEIGHTS
        elif settings.keeps_memory:
            return None
        elif settings.selector == "linear":
            weights = router.WEIGHTS
        else:
            weights = router.HEAD_ALONE_WEIGHTS
        prior = Combiner.prior(weights)
        return cls(prior, prior, HeldOutPredictions.none())

    def after(self, answers: Answers, known: Ints, labels: Ints, serials: Ints) -> "Prequential":
        """Record the predictions for a step's samples, and let the combiner learn from them.

        Args:
            answers: The model's answers, from before it learned the samples.
            known: The ids of the labels that it could answer with, ascending.
            labels: `[samples]`. The true labels.
            serials: `[samples]`.
        """
        novelties = answers.source_scores.routing.novelty
        new = HeldOutPredictions.of(answers.probabilities, novelties, known, labels, serials)
        latest = HeldOutPredictions.joined([self.held_out, new])[-WINDOW_SAMPLES:]
        return Prequential(self.prior, self._updated_combiner(answers, known, labels), latest)

    def relabelled(self, label: int, into: int | None) -> "Prequential":
        """Merge a label into another, or with None drop the predictions that name it."""
        return replace(self, held_out=self.held_out.relabelled(label, into))

    def reset(self) -> "Prequential":
        """Forget the combiner's weights, which concept drift misled until it was detected."""
        return replace(self, combiner=self.prior)

    def _updated_combiner(self, answers: Answers, known: Ints, labels: Ints) -> Combiner:
        """Decay the combiner's evidence, and take one step on the samples of known labels."""
        rows = np.flatnonzero(np.isin(labels, known))
        if not len(rows):
            return self.combiner
        truths = known.searchsorted(labels[rows])
        if answers.recent_scores is None:
            scores = answers.source_scores.scores
            # Only the step's labels compete, or a head would gain weight by forgetting the rest.
            log_prior = np.log(np.bincount(truths, minlength=len(known)) + 1e-9)
        else:
            scores = answers.recent_scores
            log_prior = np.zeros(len(known))
        examples = Examples(scores[rows], truths, np.ones(len(rows)), log_prior)
        decayed = self.combiner.faded(self.prior, 0.5 ** (len(labels) / HALF_LIFE_SAMPLES))
        return decayed.fitted(examples, most_steps=1)
