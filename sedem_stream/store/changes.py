"""The changes that make up a model's history."""

from dataclasses import dataclass, field

from sedem_client.batch import Batch
from sedem_client.results import Label
from sedem_stream.learner import Settings


@dataclass(frozen=True)
class Start:
    """Begin with an empty learner."""

    settings: Settings


@dataclass(frozen=True)
class Restore:
    """Begin again from a file that the model's folder keeps for as long as this entry."""

    position: int


@dataclass(frozen=True)
class Learn:
    samples: Batch
    labels: list[Label]
    ids: list[str] = field(default_factory=list)
    """None, or one for each sample."""


@dataclass(frozen=True)
class Forget:
    label: Label
    erase: bool = False


@dataclass(frozen=True)
class Rename:
    label: Label
    new_label: Label


Change = Start | Restore | Learn | Forget | Rename
