"""The changes that make up a model's history. Their class and field names are stored."""

from dataclasses import dataclass
from typing import Any

from sedem_stream.learner.reports import Label
from sedem_stream.store.samples import Samples


@dataclass(frozen=True)
class Start:
    """Begin with an empty learner."""

    settings: dict[str, Any]


@dataclass(frozen=True)
class Restore:
    """Begin again from a file that the model's folder keeps for as long as this entry."""

    position: int


@dataclass(frozen=True)
class Learn:
    samples: Samples
    labels: list[Label]


@dataclass(frozen=True)
class Forget:
    label: Label


@dataclass(frozen=True)
class Rename:
    label: Label
    new_label: Label


Change = Start | Restore | Learn | Forget | Rename
