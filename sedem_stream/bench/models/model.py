"""What a scenario may ask of a model, whether it is the learner, a daemon or a baseline."""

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
from sedem_stream.datasets import Inputs, Labels

if TYPE_CHECKING:
    from sedem_stream.learner import Learner

LabelledBatch = tuple[Inputs, list[int | str]]


@dataclass(frozen=True)
class Answers:
    labels: Labels
    confidences: NDArray[np.floating]
    novelty: NDArray[np.floating]
    unknown: NDArray[np.bool_] | None = None
    """None if the model cannot flag an input as unknown."""

    @classmethod
    def of(cls, prediction: Prediction) -> Self:
        labels = np.array(prediction.labels)
        return cls(labels, prediction.confidences, prediction.novelty, prediction.unknown)

    @classmethod
    def by_confidence(cls, labels: Labels, confidences: NDArray[np.floating]) -> Self:
        """Take low confidence as novelty, which is usual for a model that has no such score."""
        return cls(labels, confidences, 1 - confidences)


@dataclass(frozen=True)
class Growth:
    """How far a mixture of experts has grown, and its expansion signal and threshold."""

    experts: int
    parameters: int
    signal: float
    threshold: float
    drifts: int

    @classmethod
    def of(cls, status: Status) -> Self:
        return cls(
            experts=len(status.experts),
            parameters=sum(expert.parameters for expert in status.experts),
            signal=status.expansion_signal,
            threshold=status.expansion_threshold,
            drifts=sum(status.drifts.values()),
        )


class Model(ABC):
    is_offline = False
    """Whether it fits all its samples again whenever it is asked after learning new ones."""

    @abstractmethod
    def learn(self, batches: Iterable[LabelledBatch]) -> None: ...

    @abstractmethod
    def predict(self, x: Inputs) -> Answers: ...

    def correct(self, batches: Iterable[LabelledBatch]) -> None:
        """Learn the right labels of inputs that were answered wrongly."""
        self.learn(batches)

    def copy(self) -> Self:
        """Return an independent model that starts from this one's state."""
        return copy.deepcopy(self)

    def growth(self) -> Growth | None:
        """Describe the model's experts, if it has any."""
        return None

    def learner(self) -> "Learner | None":
        """Return the learner in its present state, unless the model is a baseline."""
        return None

    def serving_figures(self) -> dict[str, float]:
        """Return the figures that only a daemon has."""
        return {}

    def peak_megabytes(self) -> float:
        """Return NaN, since the peak of this process includes the data and all earlier runs."""
        return math.nan

    @property
    def pid(self) -> int:
        """The process that does the model's work."""
        return os.getpid()

    def close(self) -> None:  # noqa: B027  Most models hold nothing to release.
        pass
