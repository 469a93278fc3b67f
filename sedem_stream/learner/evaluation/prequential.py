"""Testing each sample just before it is learned, where leaving it out afterwards will not do.

A model with no memory has nothing to leave out. Under the prior `recent`, a sample's answer may use
only the rows before it.
"""

from dataclasses import dataclass, replace

import numpy as np

from sedem_stream.device import Ids
from sedem_stream.learner.evaluation.trials import Trials
from sedem_stream.learner.inference.combiner import Combiner, Examples
from sedem_stream.learner.inference.ensemble import RECENT_WEIGHTS, Answers
from sedem_stream.learner.sources import router
from sedem_stream.settings import Settings

WINDOW = 1024
# The combiner forgets half of its evidence in this many samples.
HALF_LIFE = 2000


@dataclass(frozen=True)
class Prequential:
    prior: Combiner
    combiner: Combiner
    """For the scores of the prior `recent`; with no memory, for the routed expert's."""
    trials: Trials
    """The answers to the latest samples."""

    @classmethod
    def of(cls, settings: Settings) -> "Prequential | None":
        if settings.keeps_memory and settings.prior != "recent":
            return None
        weights = router.WEIGHTS if settings.selector == "linear" else router.HEAD_ALONE_WEIGHTS
        prior = Combiner.prior(RECENT_WEIGHTS if settings.keeps_memory else weights)
        return cls(prior, prior, Trials.none())

    def after(self, answers: Answers, known: Ids, labels: Ids, serials: Ids) -> "Prequential":
        """Record the answers to a step's samples, and let the combiner learn from them."""
        novelties = answers.evidence.routing.novelty
        trials = Trials.of(answers.probabilities, novelties, known, labels, serials)
        trials = Trials.joined([self.trials, trials])[-WINDOW:]

        rows = np.flatnonzero(np.isin(labels, known))
        if not len(rows):
            return replace(self, trials=trials)
        truths = known.searchsorted(labels[rows])
        scores, log_prior = answers.recent_scores, np.zeros(len(known))
        if scores is None:
            # Only the arriving labels compete, or a head would earn trust by forgetting the rest.
            scores = answers.evidence.scores
            log_prior = np.log(np.bincount(truths, minlength=len(known)) + 1e-9)
        examples = Examples(scores[rows], truths, np.ones(len(rows)), log_prior)
        faded = self.combiner.faded(self.prior, 0.5 ** (len(labels) / HALF_LIFE))
        return Prequential(self.prior, faded.fitted(examples, most_steps=1), trials)

    def relabelled(self, label: int, into: int | None) -> "Prequential":
        return replace(self, trials=self.trials.relabelled(label, into))

    def reset(self) -> "Prequential":
        """Forget the weights, which a changed answer misled until it was noticed."""
        return replace(self, combiner=self.prior)
