"""Callers' labels, and the integer ids that the learner uses for them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from sedem_client.results import Label
from sedem_client.targets import Target, labels_in
from sedem_client.values import as_label, as_targets
from sedem_stream.errors import InvalidInput, LimitExceeded, NotFound
from sedem_stream.features.inputs import refusing_malformed
from sedem_stream.notation.readings import MULTI_LABEL

# This is far more than any public multi-label set has. It bounds an answer's size too.
MAX_LABELS_PER_SAMPLE = 256


@refusing_malformed()
def read_label(value: object, max_length: int, subject: str = "the label") -> Label:
    """Check one label, and return it as a plain `int` or `str`."""
    label = as_label(value, subject)
    _require_length(label, max_length, subject)
    return label


@refusing_malformed()
def read_targets(values: Any, rows: int, max_length: int) -> list[Target]:
    """Check that `values` holds a label, or a set of them, for each of `rows` samples."""
    targets = as_targets(values)
    if len(targets) != rows:
        raise InvalidInput(f"the batch has {rows} rows but {len(targets)} labels")
    for row, target in enumerate(targets):
        labels = labels_in(target)
        if len(labels) > MAX_LABELS_PER_SAMPLE:
            raise LimitExceeded(
                f"row {row} has {len(labels)} labels; the limit is {MAX_LABELS_PER_SAMPLE}"
            )
        for label in labels:
            _require_length(label, max_length, f"the label of row {row}")
    return targets


def is_multi_label(targets: list[Target], reading: Iterable[str]) -> bool:
    """Say whether a first batch is for a multi-label model."""
    if any(entry.startswith(f"{MULTI_LABEL}=") for entry in reading):
        return True
    if targets and all(target == (0, 1) for target in targets):
        raise InvalidInput("the labels look one-hot; give the labels themselves")
    return any(len(labels_in(target)) > 1 for target in targets)


def require_one_each(targets: list[Target]) -> None:
    """Refuse the first sample that has a set of labels."""
    for row, target in enumerate(targets):
        if isinstance(target, tuple):
            raise InvalidInput(
                f"row {row} has {len(target)} labels, but this model gives each sample one; "
                "for any number, create a model with multi_label"
            )


def _require_length(label: Label, max_length: int, subject: str) -> None:
    if label == "":
        raise InvalidInput(f"{subject} is empty")
    if isinstance(label, str) and len(label) > max_length:
        raise InvalidInput(f"{subject} has {len(label)} characters; the limit is {max_length}")


@dataclass
class Vocabulary:
    """A model's labels as they were first given, and their numbers of samples, both by id.

    A label is identified by its text, so 7 and "7" are one label.
    """

    labels: dict[int, Label] = field(default_factory=dict)
    counts: dict[int, int] = field(default_factory=dict)
    next_id: int = 0

    def __post_init__(self) -> None:
        self._ids = {str(label): label_id for label_id, label in self.labels.items()}

    def __contains__(self, label: Label) -> bool:
        return str(label) in self._ids

    def id_of(self, label: Label) -> int:
        if label not in self:
            raise NotFound(f"the model has no label {label!r}")
        return self._ids[str(label)]

    def require_room(self, targets: list[Target], limit: int) -> None:
        """Refuse the first of a batch's labels that would be one too many, naming its row."""
        new = set[str]()
        for row, target in enumerate(targets):
            for label in labels_in(target):
                if label in self:
                    continue
                new.add(str(label))
                if len(self.labels) + len(new) > limit:
                    raise LimitExceeded(
                        f"label {label!r} of row {row} is past the limit of {limit} labels; "
                        "forget one, or raise max_labels"
                    )

    def count(self, label: Label) -> int:
        """Count one sample of `label`, adding the label if it is new, and return its id."""
        label_id = self._ids.setdefault(str(label), self.next_id)
        if label_id == self.next_id:
            self.labels[label_id] = label
            self.counts[label_id] = 0
            self.next_id += 1
        self.counts[label_id] += 1
        return label_id

    def discount(self, label: Label) -> int:
        """Count one sample less, and return the label's id."""
        label_id = self.id_of(label)
        self.counts[label_id] -= 1
        return label_id

    def rename(self, label_id: int, label: Label) -> None:
        del self._ids[str(self.labels[label_id])]
        self._ids[str(label)] = label_id
        self.labels[label_id] = label

    def merge(self, label_id: int, into: int, overlap: int = 0) -> None:
        """Make two labels one. `overlap` counts the samples that have both."""
        self.counts[into] += self.counts[label_id] - overlap
        self.remove(label_id)

    def remove(self, label_id: int) -> None:
        label = self.labels.pop(label_id)
        del self._ids[str(label)]
        del self.counts[label_id]
