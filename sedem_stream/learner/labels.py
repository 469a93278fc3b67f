"""Callers' labels, and the integer ids that the learner uses for them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sedem_stream.errors import InvalidInput, LimitExceeded, NotFound
from sedem_stream.learner.reports import Label
from sedem_stream.learner.state import stored


def read_label(value: object, max_length: int, subject: str = "the label") -> Label:
    """Check one label, and return it as a plain `int` or `str`."""
    if isinstance(value, int | np.integer | np.bool_):
        if not -(2**63) <= int(value) < 2**63:
            raise InvalidInput(f"{subject} does not fit 64 bits; send it as a string")
        return int(value)
    if not isinstance(value, str):
        raise InvalidInput(f"{subject} is a {type(value).__name__}; labels are ints or strings")
    if not value:
        raise InvalidInput(f"{subject} is empty")
    if len(value) > max_length:
        raise InvalidInput(f"{subject} has {len(value)} characters; the limit is {max_length}")
    return str(value)


def read_labels(values: Any, rows: int, max_length: int) -> list[Label]:
    """Check that `values` holds one label for each of `rows` samples."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidInput("labels must be a sequence, with one label for each row")
    values = list(values)
    if len(values) != rows:
        raise InvalidInput(f"the batch has {rows} rows but {len(values)} labels")
    return [
        read_label(value, max_length, f"the label of row {row}") for row, value in enumerate(values)
    ]


@stored
@dataclass
class Vocabulary:
    """Labels as first given, by id. Their text identifies them: 7 and "7" are one label."""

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

    def require_room(self, labels: list[Label], limit: int) -> None:
        """Refuse the first of a batch's `labels` that would be one too many, naming its row."""
        new = set[str]()
        for row, label in enumerate(labels):
            if label not in self:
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
            self.labels[label_id], self.counts[label_id] = label, 0
            self.next_id += 1
        self.counts[label_id] += 1
        return label_id

    def rename(self, label_id: int, label: Label) -> None:
        del self._ids[str(self.labels[label_id])]
        self._ids[str(label)], self.labels[label_id] = label_id, label

    def merge(self, label_id: int, into: int) -> None:
        self.counts[into] += self.counts[label_id]
        self.remove(label_id)

    def remove(self, label_id: int) -> None:
        del self._ids[str(self.labels.pop(label_id))], self.counts[label_id]
