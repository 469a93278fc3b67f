"""What a scenario may ask of a model, be it the learner, a daemon or a baseline."""

import copy
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from sedem_client import Prediction, Status
from sedem_stream.datasets.dataset import Batch, Labels

if TYPE_CHECKING:
    from sedem_stream.learner import Learner

LabelledBatch = tuple[Batch, list[int | str]]


@dataclass(frozen=True)
class Answers:
    labels: Labels
    confidences: NDArray[np.floating]
    novelty: NDArray[np.floating]
    unknown: NDArray[np.bool_] | None = None

    @classmethod
    def of(cls, found: Prediction) -> Self:
        return cls(np.array(found.labels), found.confidences, found.novelty, found.unknown)

    @classmethod
    def by_confidence(cls, labels: Labels, confidences: NDArray[np.floating]) -> Self:
        """For a model with no measure of novelty, doubt is the usual stand-in."""
        return cls(labels, confidences, 1 - confidences)


@dataclass(frozen=True)
class Growth:
    """The experts of a model that has them."""

    experts: int
    parameters: int
    signal: float
    threshold: float
    drifts: int

    @classmethod
    def of(cls, status: Status) -> Self:
        return cls(
            len(status.experts),
            sum(expert.parameters for expert in status.experts),
            status.expansion_signal,
            status.expansion_threshold,
            sum(status.drifts.values()),
        )


class Model(ABC):
    is_offline = False
    """Whether it starts its fit again for each answer that follows new samples."""

    @abstractmethod
    def learn(self, batches: Iterable[LabelledBatch]) -> None: ...

    @abstractmethod
    def predict(self, x: Batch) -> Answers: ...

    def correct(self, batches: Iterable[LabelledBatch]) -> None:
        """Learn the right labels of inputs that were answered wrongly."""
        self.learn(batches)

    def copy(self) -> Self:
        """A model that goes on from this one's state, and leaves this one as it is."""
        return copy.deepcopy(self)

    def growth(self) -> Growth | None:
        return None

    def learner(self) -> "Learner | None":
        """The learner's present state, to look inside it."""
        return None

    def serving_figures(self) -> dict[str, float]:
        return {}

    def peak_megabytes(self) -> float:
        """NaN in the benchmark's own process, whose peak includes the data and all earlier runs."""
        return math.nan

    @property
    def pid(self) -> int:
        """The process that does the model's work."""
        return os.getpid()

    def close(self) -> None:  # noqa: B027  Most models hold nothing to release.
        pass
