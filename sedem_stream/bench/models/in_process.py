"""The learner, in the benchmark's own process."""

from collections.abc import Iterable
from typing import Self

from sedem_stream.bench.models.model import Answers, Growth, LabelledBatch, Model
from sedem_stream.datasets import Inputs
from sedem_stream.learner import Learner
from sedem_stream.store.checkpoint import Checkpoint


class InProcess(Model):
    def __init__(self, learner: Learner) -> None:
        self._learner = learner

    def learn(self, batches: Iterable[LabelledBatch]) -> None:
        for x, labels in batches:
            self._learner.learn(self._learner.accept(x, labels))

    def correct(self, batches: Iterable[LabelledBatch]) -> None:
        for x, labels in batches:
            accepted = self._learner.accept(x, labels)
            self._learner.learn(accepted, corrections=[True] * len(labels))

    def predict(self, x: Inputs) -> Answers:
        return Answers.of(self._learner.snapshot().predict(x))

    def copy(self) -> Self:
        return type(self)(Checkpoint.of(self._learner).restore(self._learner.device))

    def growth(self) -> Growth:
        return Growth.of(self._learner.snapshot().status)

    def learner(self) -> Learner:
        return self._learner
