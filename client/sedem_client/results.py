"""What calls return: plain values, with no protobuf in them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Label = int | str


@dataclass(frozen=True)
class Receipt:
    """The acknowledgement of labelled samples."""

    samples_seen: int
    """The model's sample count afterwards."""
    duplicate: bool = False
    """The batch had been learned already, and was not learned again."""
    new_columns: tuple[str, ...] = ()
    """Table columns that the batch added to the model's input."""
    expired_ids: tuple[str, ...] = ()
    """For feedback, the ids that had no waiting input."""


@dataclass(frozen=True)
class Prediction:
    """One answer for each sample, in input order."""

    labels: list[Label]
    confidences: NDArray[np.float32]
    experts: NDArray[np.int64]
    novelty: NDArray[np.float32]
    """From 0 to 1; higher is stranger."""
    unknown: NDArray[np.bool_]
    top_labels: list[list[Label]]
    """Each sample's likeliest labels, best first."""
    top_probabilities: NDArray[np.float32]


@dataclass(frozen=True)
class Expert:
    id: int
    labels: list[Label]
    born_at: int
    """The model's sample count when the expert was added."""
    samples: int
    parameters: int
    frozen: bool


@dataclass(frozen=True)
class Event:
    """An `expansion` or a `merge` of experts, or a label's `new_look` or `new_answer`."""

    kind: str
    at: int
    """The model's sample count when it happened."""
    expert: int
    label: Label | None


@dataclass(frozen=True)
class Status:
    """A model at one moment. The figures that are None have not been measured yet."""

    device: str
    input: str | None
    samples_seen: int
    labels: dict[Label, int]
    """Each label's sample count."""
    recalls: dict[Label, float]
    """On held-out probes, for the labels that have some."""
    experts: list[Expert]
    buffer_size: int
    buffer_capacity: int
    expansions: int
    expansion_signal: float
    expansion_threshold: float
    prequential_accuracy: float | None
    """Test-then-train accuracy on the labels now arriving."""
    retained_accuracy: float | None
    """Accuracy on the held-out probes of every label, old and new."""
    worst_recall: float | None
    losses: dict[str, float]
    drifts: dict[str, int]
    events: list[Event]
    """The latest, oldest first."""
    columns: tuple[str, ...] = ()
    """Of a model that takes table rows."""
    misfits: tuple[str, ...] = ()
    """The columns whose values no longer fit the stem; `input` for wide vectors and images."""
    prior: str = "equal"
    """The prior of a prediction that names none."""
    memory_samples: int = 0
    """Samples that the model keeps, to replay and to consult."""
    memory_bytes: int = 0


@dataclass(frozen=True)
class ModelInfo:
    name: str
    stem: str
    samples_seen: int
    error: str | None
    """Why the model, or on a replica its latest snapshot, could not be loaded."""
    snapshot_version: int | None = None
    """The snapshot that a replica serves, or that a writer last published."""


@dataclass(frozen=True)
class CheckpointInfo:
    name: str
    samples_seen: int
    size_bytes: int
    created_at: float
    """In seconds since the Unix epoch."""
