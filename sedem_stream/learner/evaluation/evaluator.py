"""The model's record on samples that it has not learned: new arrivals, and its probes."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from river import metrics

from sedem_stream.learner.device import Ids
from sedem_stream.learner.evaluation.probes import Probes
from sedem_stream.learner.experts.expert import Activations
from sedem_stream.learner.inference.calibration import Calibration, Trials
from sedem_stream.learner.inference.router import Router, Routing

PREQUENTIAL_WINDOW = 1024
# Probes speak for every label alike; until there are this many, recent arrivals make up the rest.
CALIBRATION_TRIALS = 256
# Probes are answered again after this many samples for each, which bounds the cost of doing so.
SAMPLES_PER_PROBE = 6
# With few probes, they are answered when the stream has grown by a quarter, or by this many.
LEAST_INTERVAL = 256
# Probes routed at a time: it bounds the working memory.
CHUNK = 256


@dataclass(frozen=True)
class Evaluation:
    recent: Trials | None = None
    """The latest samples, each answered just before it was learned."""
    probed: Trials | None = None
    calibration: Calibration = field(default_factory=Calibration)

    @property
    def prequential_accuracy(self) -> float | None:
        if not self.recent:
            return None
        accuracy = metrics.Accuracy()
        for pair in np.stack([self.recent.truths, self.recent.answers], 1).tolist():
            accuracy.update(*pair)
        return float(accuracy.get())

    @property
    def recalls(self) -> dict[int, float]:
        """For each label with probes, the share of them that were answered correctly."""
        if not self.probed:
            return {}
        truths = self.probed.truths
        totals = np.bincount(truths)
        hits = np.bincount(truths[truths == self.probed.answers], minlength=len(totals))
        counts = zip(hits.tolist(), totals.tolist(), strict=True)
        return {label: hit / total for label, (hit, total) in enumerate(counts) if total}


@dataclass
class Evaluator:
    probes: Probes
    evaluation: Evaluation = field(default_factory=Evaluation)
    due_at: int = 0

    def record(self, routing: Routing, truths: Ids, known: Ids) -> None:
        """Keep the answers that some samples got just before they were learned."""
        earlier, trials = self.evaluation.recent, _trials(routing, truths, known)
        recent = Trials.joined([earlier, trials]) if earlier else trials
        self.evaluation = replace(self.evaluation, recent=recent[-PREQUENTIAL_WINDOW:])

    def is_due(self, now: int, arriving: Ids) -> bool:
        """An evaluation stands for long, so it waits a little for `arriving` ones to mature.

        Over its first few samples, a component claims many of other labels'.
        """
        if now < self.due_at:
            return False
        return now >= self.due_at + len(self.probes) or not self.probes.any_young(arriving)

    def evaluate(self, router: Router, now: int) -> None:
        """Answer the probes afresh, and recalibrate."""
        recent, probed = self.evaluation.recent, self._answer_probes(router)
        parts = [probed] if probed else []
        if recent and (missing := CALIBRATION_TRIALS - len(self.probes)) > 0:
            parts.append(recent[recent.answerable][-missing:])
        calibration = Calibration.fit(Trials.joined(parts)) if parts else Calibration()
        self.evaluation = Evaluation(recent, probed, calibration)
        soonest = min(now // 4, LEAST_INTERVAL)
        self.due_at = now + max(SAMPLES_PER_PROBE * len(self.probes), soonest)

    def _answer_probes(self, router: Router) -> Trials | None:
        held, table = self.probes.held, router.table
        if not len(self.probes):
            return None
        components = np.repeat(list(held), [len(rows) for rows in held.values()])
        features = torch.cat(list(held.values())).split(CHUNK)
        truths = np.split(table.labels[components], range(CHUNK, len(components), CHUNK))

        def answer(samples: Activations, truths: Ids) -> Trials:
            return _trials(router.route(samples, router.score(samples)), truths, table.known)

        return Trials.joined(list(map(answer, map(Activations, features), truths)))


def _trials(routing: Routing, truths: Ids, known: Ids) -> Trials:
    return Trials.of(routing.logits, routing.novelty, truths, known)
