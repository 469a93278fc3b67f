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
    """The model's sample count after the write."""
    duplicate: bool = False
    """Whether the write had been applied already, and so was not applied again."""
    new_columns: tuple[str, ...] = ()
    """Table columns that the batch added to the model's input."""
    expired_ids: tuple[str, ...] = ()
    """For feedback, the ids that had neither a waiting input nor a sample in the history."""
    edited: int = 0
    """The number of earlier samples that the write replaced, relabelled or deleted."""
    repeated: int = 0
    """The number of earlier samples that it sent again unchanged, which are not learned twice."""
    unknown_ids: tuple[str, ...] = ()
    """For an edit, the ids that name nothing."""
    sealed_ids: tuple[str, ...] = ()
    """The ids of samples that have left the history, and stay as they are."""
    checkpoints: tuple[str, ...] = ()
    """The named checkpoints that still hold a sample that the write deleted."""
    write: int = field(default=0, compare=False)
    """Its number in the history. It is exact once `HistoryStatus.exact_through` reaches that."""
    outranked: int = 0
    """For feedback, how many of the teacher's labels were not learned, since a person's stand."""


class Span(NamedTuple):
    """What a write covers of an outside log, such as a Kafka partition.

    The write is refused with ABORTED unless `start` is where the source's last span ended, or 0.
    """

    source: str
    """The log's name."""
    start: int
    """The first offset that the write covers."""
    end: int
    """The first offset after the write."""


@dataclass(frozen=True)
class Similar:
    """A learned sample near a query."""

    id: str
    """The sample's id. It is empty if the sample came with none to a model with no history."""
    label: Target
    """The sample's label."""
    similarity: float
    """This is 1 for the query itself, and near 0 for a sample as far away as most."""


@dataclass(frozen=True)
class Reason:
    """A table's column that weighed in an answer."""

    column: str
    """The column's name."""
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
    """The id of the expert that answered each sample."""
    novelty: NDArray[np.float32]
    """How strange each sample is, from 0 to 1."""
    unknown: NDArray[np.bool_]
    """Whether each sample is stranger than the `false_alarm_rate` allows."""
    top_labels: list[list[Label]]
    """Each sample's likeliest labels, best first."""
    top_probabilities: NDArray[np.float32]
    """The probabilities of the `top_labels`, as `[samples, top_k]`."""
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
    """A sample that was learned with no id is called `auto:NUMBER`."""
    number: int
    """Numbers count up in the order of arrival."""
    label: Target | None = None
    """This is None for a waiting input."""
    suggested: Target | None = None
    """For a suspect or a waiting input, the model's own answer."""
    confidence: float | None = None
    """The model's confidence in the `suggested` answer."""
    unknown: bool = False
    """For a waiting input, whether the model takes it for none of its labels."""
    input: Any = None
    """If it was asked for, the input as a caller would send it."""
    source: str = ""
    """From `samples`, the source of the latest write that taught or relabelled it."""
    written_at: float | None = field(default=None, compare=False)
    """That write's time, in seconds since the Unix epoch."""
    earlier_labels: tuple[Target, ...] = ()
    """From `samples`, the earlier labels of it and of the inputs that it replaced, oldest first."""


@dataclass(frozen=True)
class Expert:
    """One of the networks in a model's mixture."""

    id: int
    """The number by which predictions and events name it."""
    labels: list[Label]
    """The labels that it can answer with."""
    born_at: int
    """The model's sample count when the expert was added."""
    samples: int
    """The number of samples that it has learned."""
    parameters: int
    """The number of its weights."""
    frozen: bool
    """Whether it has stopped training."""


@dataclass(frozen=True)
class Event:
    """A change in a model's experts, or a drift of one of its labels."""

    kind: str
    """`expansion` or `merge`, of experts, or `new_look` or `new_answer`, of a label."""
    at: int
    """The model's sample count when it happened."""
    expert: int
    """The id of the expert concerned."""
    label: Label | None
    """For a drift, the label that drifted."""


@dataclass(frozen=True)
class AccuracyPoint:
    """The two accuracies of `Status`, as they were at an earlier point of the stream."""

    at: int
    """The model's sample count."""
    prequential_accuracy: float | None
    retained_accuracy: float | None


@dataclass(frozen=True)
class HistoryStatus:
    """The state of the part of its stream that a model keeps for edits and rebuilds."""

    capacity_bytes: int
    """The size past which the oldest samples are sealed."""
    size_bytes: int
    """The present size."""
    samples: int
    """The number of samples that can be relabelled or deleted."""
    sealed_samples: int
    """The number of older ones, which are part of the base checkpoint."""
    rebuilding: bool = False
    """Whether edits or a rebuild have been acknowledged, and are not exact yet."""
    error: str | None = None
    """Why the latest rebuild failed."""
    exact_through: int = field(default=0, compare=False)
    """The writes up to this number are exact, and what they deleted has left the model's folder."""
    latest_write: int = field(default=0, compare=False)
    """The number of the latest write, for an edit's `as_of`."""


@dataclass(frozen=True)
class SourceInfo:
    """A summary of one source's writes that are in the history and have not been taken back."""

    name: str
    """The name that its writes gave as their `source`."""
    writes: int
    """The number of those writes."""
    samples: int
    """The number of samples that they taught or relabelled."""
    label_edits: int
    """The number of labels that they renamed or forgot."""
    first_at: float = field(compare=False)
    """The time of the first write, in seconds since the Unix epoch."""
    latest_at: float = field(compare=False)
    """The time of the latest write."""
    sealed: bool = False
    """Whether some of its writes have left the history, so that `undo` needs `force`."""


@dataclass(frozen=True)
class Confusion:
    """A kind of mistake on the scored samples."""

    label: Label
    """The samples' true label."""
    answer: Label
    """The answer that they were given."""
    count: int
    """The number of such samples."""


@dataclass(frozen=True)
class CascadeStatus:
    """How a model does in front of a teacher, on the queries that came with ids and a target."""

    target_accuracy: float
    """The latest target that was asked for."""
    answered: int
    """The number of queries that were not deferred. Each saved a call to the teacher."""
    deferred: int
    """The number of queries that were left to the teacher."""
    share_answered: float = 0.0
    """The share of the latest 500 queries that were not deferred."""
    audits: int = 0
    """The number of recent audits, up to 500."""
    agreement: float | None = None
    """The share of those audits in which the teacher agreed with the model."""
    agreement_low: float | None = None
    """The lower end of that share's 95% interval."""
    agreement_high: float | None = None
    """The upper end of that interval."""
    is_teacher_inconsistent: bool = False
    """Whether even the surest answers miss the target, and more confidence does not help."""
    note: str = ""
    """Why every query is being deferred, if it is."""


@dataclass(frozen=True)
class Status:
    """A model at one moment. The figures that are None have not been measured yet."""

    device: str
    """Where the model runs, such as `cpu` or `cuda:0`."""
    input: str | None
    """The kind and shape of input that the first batch fixed, in words."""
    samples_seen: int
    """The position in the stream. Unlike `samples_held`, it includes forgotten labels."""
    labels: dict[Label, int]
    """Each label's sample count."""
    recalls: dict[Label, float]
    """The share of each label's scored samples that were answered with that label."""
    experts: list[Expert]
    buffer_size: int
    """The number of samples in the training buffer."""
    buffer_capacity: int
    """The most that the buffer holds."""
    expansions: int
    """The number of experts that were added after the first."""
    expansion_signal: float
    """The newest expert's least diversity from a frozen expert."""
    expansion_threshold: float
    """The diversity at which the newest expert may be frozen."""
    prequential_accuracy: float | None
    """The accuracy to expect on new samples from the same stream."""
    retained_accuracy: float | None
    """The mean of the labels' recalls, in which a rare label counts as much as a common one."""
    worst_recall: float | None
    """The lowest recall of any label."""
    losses: dict[str, float]
    """The newest expert's latest losses, by part."""
    drifts: dict[str, int]
    """The number of drifts so far, by kind."""
    events: list[Event]
    """The latest changes in the model's structure, oldest first."""
    columns: tuple[str, ...] = ()
    """The columns of a model that takes table rows."""
    misfits: tuple[str, ...] = ()
    """The columns whose values no longer fit the stem; `input` for wide vectors and images."""
    prior: str = "equal"
    """The prior of a prediction that names none: `equal`, `observed`, `recent` or `auto`."""
    memory_samples: int = 0
    """The number of samples that the model keeps in its memory."""
    memory_bytes: int = 0
    """The size of those samples."""
    confidence_threshold: float | None = None
    """Answers at least this confident reach the target accuracy. It is None if none do."""
    coverage: float | None = None
    """The share of answers that are that confident."""
    accuracy_curve: tuple[AccuracyPoint, ...] = ()
    """The accuracies along the stream, oldest first, thinned as the stream grows."""
    history: HistoryStatus | None = field(default=None, compare=False)
    """This is None if the model keeps none, and on a replica. Equal models may differ in it."""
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
    """The number of scored samples behind each recall."""
    precision_counts: dict[Label, int] = field(default_factory=dict)
    """The number of answers behind each precision."""
    missing: dict[str, str] = field(default_factory=dict)
    """Why a figure is absent, as a sentence, by its field's name.

    The names are `prequential_accuracy`, `recalls` and `confidence_threshold`.
    """
    cascade: CascadeStatus | None = None
    """This is None until a prediction has had ids and a `target_accuracy`."""
    samples_scored: int = 0
    """The number of samples behind the accuracy."""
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
        """Return the labels of the lowest recalls. Those that have no recall come last.

        Args:
            count: How many labels to return.
        """
        return sorted(self.labels, key=lambda label: self.recalls.get(label, math.inf))[:count]


# Each of Status's figures by label has this name in a label's entry on the wire.
LABEL_FIGURES = {
    "recalls": "recall",
    "precisions": "precision",
    "recall_counts": "recall_count",
    "precision_counts": "precision_count",
    "thresholds": "threshold",
}


@dataclass(frozen=True)
class ModelInfo:
    """A model, as `list_models` describes it."""

    name: str
    stem: str
    """The model's image stem."""
    samples_seen: int
    """The position in the stream. Unlike `samples_held`, it includes forgotten labels."""
    error: str | None
    """Why the model, or on a replica its latest snapshot, could not be loaded."""
    snapshot_version: int | None = None
    """The snapshot that a replica serves, or that a writer last published."""
    samples_held: int = 0
    """The number of learned samples of the labels that the model has now."""
    loaded: bool = field(default=False, compare=False)
    """Whether it is in memory. If not, its next call loads it."""


@dataclass(frozen=True)
class CheckpointInfo:
    """A named checkpoint of a model."""

    name: str
    samples_seen: int
    """The model's sample count when it was saved."""
    size_bytes: int
    """The size of the checkpoint's file."""
    created_at: float
    """When it was saved, in seconds since the Unix epoch."""
