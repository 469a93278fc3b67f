"""What the learner tells its callers: plain values, with no tensor in them."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Label = int | str
Kind = Literal["expansion", "merge", "new_look", "new_answer"]


@dataclass(frozen=True)
class Prediction:
    """One answer for each sample, in input order."""

    labels: list[Label]
    confidences: NDArray[np.float32]
    experts: NDArray[np.int64]
    """The id of the expert that answered."""
    novelty: NDArray[np.float32]
    """From 0 to 1; higher is stranger."""
    unknown: NDArray[np.bool_]
    top_labels: list[list[Label]]
    """Each sample's likeliest labels, best first."""
    top_probabilities: NDArray[np.float32]


@dataclass(frozen=True)
class Explanation:
    """The answers that the model's parts give on their own."""

    expert_ids: list[int]
    expert_elbos: NDArray[np.float32]
    """`[samples, experts]`."""
    answers: list[list[Label]]
    """For each expert, its answer to every sample."""
    head_only: list[Label]
    """The routed expert's head alone."""
    selector_only: list[Label]
    """The label of the component with the highest ELBO."""


@dataclass(frozen=True)
class LabelStatus:
    label: Label
    count: int
    recall: float | None
    """On the label's held-out probes; None until it has some."""


@dataclass(frozen=True)
class ExpertStatus:
    id: int
    labels: list[Label]
    born_at: int
    """The model's sample count when the expert was added."""
    samples: int
    parameters: int
    frozen: bool


@dataclass(frozen=True)
class Event:
    """A change in the model's structure."""

    kind: Kind
    at: int
    """The model's sample count when it happened."""
    expert: int
    label: Label | None = None
    """For the two kinds of drift, the label that drifted."""


@dataclass(frozen=True)
class Status:
    """A model at one moment. The figures that are None have not been measured yet."""

    device: str
    input: str | None
    """The kind and shape of input that the first batch fixed, in words."""
    samples_seen: int
    labels: list[LabelStatus]
    experts: list[ExpertStatus]
    buffer_size: int
    buffer_capacity: int
    expansions: int
    expansion_signal: float
    """The newest expert's least diversity from a frozen expert."""
    expansion_threshold: float
    prequential_accuracy: float | None
    retained_accuracy: float | None
    worst_recall: float | None
    losses: dict[str, float]
    """The newest expert's latest losses, by part: `classifier` and `selector`."""
    drifts: dict[str, int]
    """Drifts so far, by kind: `new_look` and `new_answer`."""
    events: list[Event]
    """The latest events, oldest first."""
    columns: tuple[str, ...] = ()
    """Of a model that takes table rows."""


@dataclass(frozen=True)
class Receipt:
    """What one batch did to the model."""

    samples_seen: int
    events: list[Event] = field(default_factory=list)
    new_columns: list[str] = field(default_factory=list)
    """Table columns that this batch added to the model's input."""
