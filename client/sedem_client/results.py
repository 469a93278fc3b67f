"""What calls return: plain values, with no protobuf in them."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from sedem_client.targets import Label as Label
from sedem_client.targets import Target


@dataclass(frozen=True)
class Receipt:
    """The acknowledgement of a write."""

    samples_seen: int
    """The model's sample count afterwards."""
    duplicate: bool = False
    """The batch had been learned already, and was not learned again."""
    new_columns: tuple[str, ...] = ()
    """Table columns that the batch added to the model's input."""
    expired_ids: tuple[str, ...] = ()
    """For feedback, the ids that had neither a waiting input nor a sample in the history."""
    edited: int = 0
    """Earlier samples that the write replaced, relabelled or deleted."""
    repeated: int = 0
    """Earlier samples that it sent again as they were, which are not learned twice."""
    unknown_ids: tuple[str, ...] = ()
    """For an edit, the ids that name nothing."""
    sealed_ids: tuple[str, ...] = ()
    """The ids of samples that have left the history, and stay as they are."""
    checkpoints: tuple[str, ...] = ()
    """The named checkpoints that still hold a sample that the write deleted."""
    write: int = field(default=0, compare=False)
    """Its number in the history. It is exact once `HistoryStatus.exact_through` reaches that."""
    outranked: int = 0
    """For feedback, the teacher's labels that were not learned, since a person's stand."""


class Span(NamedTuple):
    """What a write covers of an outside log, such as a Kafka partition.

    The write is refused with ABORTED unless `start` is where the source's last span ended, or 0.
    """

    source: str
    start: int
    end: int


@dataclass(frozen=True)
class Similar:
    """A learned sample near a query."""

    id: str
    label: Target
    similarity: float
    """1 for the query itself, and near 0 for a sample as far away as most."""


@dataclass(frozen=True)
class Reason:
    column: str
    weight: float
    """How far the answer's log odds would fall if the cell were missing."""
    value: str = ""
    """The cell, as text. It is empty for a photo or an embedding."""


@dataclass(frozen=True)
class Prediction:
    """One answer for each sample, in input order."""

    labels: list[Any]
    """Each is a label or, from a multi-label model, a tuple of those above their thresholds."""
    confidences: NDArray[np.float32]
    """The probability that each answer is right. A tuple is right if it is the whole true set."""
    experts: NDArray[np.int64]
    novelty: NDArray[np.float32]
    """From 0 to 1; higher is stranger."""
    unknown: NDArray[np.bool_]
    top_labels: list[list[Label]]
    """Each sample's likeliest labels, best first."""
    top_probabilities: NDArray[np.float32]
    similar: list[list[Similar]] = field(default_factory=list)
    """If asked for, each sample's nearest learned ones, nearest first."""
    reasons: list[list[Reason]] = field(default_factory=list)
    """If asked for, the columns that weighed most in each row's answer."""
    taught: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    """Whether the model keeps a learned copy of each sample, which is then no fair test of it."""
    deferred: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    """With a `target_accuracy`, whether to ask the teacher, and send its answer as feedback."""

    def __post_init__(self) -> None:
        if not len(self.taught):
            object.__setattr__(self, "taught", np.zeros(len(self.labels), bool))
        if not len(self.deferred):
            object.__setattr__(self, "deferred", np.zeros(len(self.labels), bool))

    def of_rows(self, rows: slice) -> Self:
        """Return the answers to some of the samples.

        Args:
            rows: The samples' places in the batch.
        """
        return type(self)(**{name: values[rows] for name, values in vars(self).items()})


@dataclass(frozen=True)
class Sample:
    """A learned sample, or an input that waits for its label."""

    id: str
    number: int
    """Counts up in the order of arrival."""
    label: Target | None = None
    suggested: Target | None = None
    """For a suspect or a waiting input, the model's own answer."""
    confidence: float | None = None
    unknown: bool = False
    input: Any = None
    """If asked for, as a caller would send it."""
    source: str = ""
    """From `samples`, the source of the latest write that taught or relabelled it."""
    written_at: float | None = field(default=None, compare=False)
    """That write's time, in seconds since the Unix epoch."""
    earlier_labels: tuple[Target, ...] = ()
    """From `samples`, those that it or the inputs that it replaced had before, oldest first."""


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
class AccuracyPoint:
    at: int
    """The model's sample count."""
    prequential_accuracy: float | None
    retained_accuracy: float | None


@dataclass(frozen=True)
class HistoryStatus:
    capacity_bytes: int
    size_bytes: int
    samples: int
    """Those that can be relabelled or deleted."""
    sealed_samples: int
    """The older ones, which are part of the base checkpoint."""
    rebuilding: bool = False
    """Edits or a rebuild have been acknowledged, and are not exact yet."""
    error: str | None = None
    """Why the latest rebuild failed."""
    exact_through: int = field(default=0, compare=False)
    """The writes up to this number are exact, and what they deleted has left the model's folder."""
    latest_write: int = field(default=0, compare=False)
    """The number of the latest write, for an edit's `as_of`."""


@dataclass(frozen=True)
class SourceInfo:
    """A source, by its writes that are in the history and have not been taken back."""

    name: str
    writes: int
    samples: int
    """Those that the writes taught or relabelled."""
    label_edits: int
    """The labels that they renamed or forgot."""
    first_at: float = field(compare=False)
    latest_at: float = field(compare=False)
    """The times of the first write and the latest, in seconds since the Unix epoch."""
    sealed: bool = False
    """Some of its writes have left the history, so `undo` needs `force`."""


@dataclass(frozen=True)
class Confusion:
    """So many of a label's scored samples were given another answer."""

    label: Label
    answer: Label
    count: int


@dataclass(frozen=True)
class CascadeStatus:
    """How a model does in front of a teacher, on the queries that came with ids and a target."""

    target_accuracy: float
    """The latest that was asked for."""
    answered: int
    """The queries that were not deferred. Each saved a call to the teacher."""
    deferred: int
    share_answered: float = 0.0
    """The share of the latest 500 queries that were not deferred."""
    audits: int = 0
    """The latest audits, up to 500."""
    agreement: float | None = None
    """The share of those in which the teacher agreed with the model."""
    agreement_low: float | None = None
    agreement_high: float | None = None
    """These two bound its 95% interval."""
    is_teacher_inconsistent: bool = False
    """Even the surest answers miss the target, and more confidence does not help."""
    note: str = ""
    """Why every query is being deferred, if so."""


@dataclass(frozen=True)
class Status:
    """A model at one moment. The figures that are None have not been measured yet."""

    device: str
    input: str | None
    samples_seen: int
    """The position in the stream. Unlike `samples_held`, it includes forgotten labels."""
    labels: dict[Label, int]
    """Each label's sample count."""
    recalls: dict[Label, float]
    """The share of each label's scored samples that were answered with that label."""
    experts: list[Expert]
    buffer_size: int
    buffer_capacity: int
    expansions: int
    expansion_signal: float
    expansion_threshold: float
    prequential_accuracy: float | None
    """The accuracy to expect on new samples from the same stream."""
    retained_accuracy: float | None
    """The mean of the labels' recalls, in which a rare label counts as much as a common one."""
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
    """The prior of a prediction that names none: `equal`, `observed`, `recent` or `auto`."""
    memory_samples: int = 0
    """Samples that the model keeps in its memory."""
    memory_bytes: int = 0
    confidence_threshold: float | None = None
    """Answers at least this confident reach the target accuracy. None if none do."""
    coverage: float | None = None
    """The share of answers that are that confident."""
    accuracy_curve: tuple[AccuracyPoint, ...] = ()
    history: HistoryStatus | None = field(default=None, compare=False)
    """None if the model keeps none, and on a replica. Equal models may differ in it."""
    inputs: dict[str, str] = field(default_factory=dict)
    """By column, how it is read: `number`, `category`, `date`, `text`, `photo` or `embedding`.

    A column that has had no value yet is `empty`.
    A model without columns has one `input`: a `text`, `photo`, `image`, `vector` or `counts`.
    """
    reading: tuple[str, ...] = ()
    """How `sedem learn` was told to read the model's files, as entries such as `id=ticket`."""
    precisions: dict[Label, float] = field(default_factory=dict)
    """The share of the answers with each label that were right, at the stream's frequencies."""
    recall_counts: dict[Label, int] = field(default_factory=dict)
    """The scored samples behind each recall."""
    precision_counts: dict[Label, int] = field(default_factory=dict)
    """The answers behind each precision."""
    missing: dict[str, str] = field(default_factory=dict)
    """Why a figure is absent, as a sentence, by its field's name.

    The names are `prequential_accuracy`, `recalls` and `confidence_threshold`.
    """
    cascade: CascadeStatus | None = None
    """None until a prediction has had ids and a `target_accuracy`."""
    samples_scored: int = 0
    """The samples behind the accuracy."""
    multi_label: bool = False
    """Whether a sample has any number of labels. An accuracy is then that of whole sets."""
    micro_f1: float | None = None
    """Of a multi-label model, the F1 of all labels' answers together."""
    macro_f1: float | None = None
    """Of a multi-label model, the mean of its labels' F1s."""
    thresholds: dict[Label, float] = field(default_factory=dict)
    """Of a multi-label model, the probability from which each label is in an answer."""
    confusions: tuple[Confusion, ...] = ()
    """The scorecard's commonest mistakes, the commonest first."""

    @property
    def samples_held(self) -> int:
        """Count the learned samples, leaving out those that went with a forgotten label."""
        return self.samples_seen if self.multi_label else sum(self.labels.values())

    def weakest_labels(self, count: int) -> list[Label]:
        """Return the labels of the lowest recalls. Those that have no recall come last."""
        return sorted(self.labels, key=lambda label: self.recalls.get(label, math.inf))[:count]


# Status's figures by label. On the wire, each is a field of a label's entry, under this name.
LABEL_FIGURES = {
    "recalls": "recall",
    "precisions": "precision",
    "recall_counts": "recall_count",
    "precision_counts": "precision_count",
    "thresholds": "threshold",
}


@dataclass(frozen=True)
class ModelInfo:
    name: str
    stem: str
    samples_seen: int
    """The position in the stream. Unlike `samples_held`, it includes forgotten labels."""
    error: str | None
    """Why the model, or on a replica its latest snapshot, could not be loaded."""
    snapshot_version: int | None = None
    """The snapshot that a replica serves, or that a writer last published."""
    samples_held: int = 0
    """The learned samples of the labels that the model has now."""
    loaded: bool = field(default=False, compare=False)
    """Whether it is in memory. If not, its next call loads it."""


@dataclass(frozen=True)
class CheckpointInfo:
    name: str
    samples_seen: int
    size_bytes: int
    created_at: float
    """In seconds since the Unix epoch."""
