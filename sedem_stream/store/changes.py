"""The changes that a model's log holds, and what each does to a learner."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sedem_client.batch import Batch
from sedem_client.results import Label
from sedem_stream.features.inputs import Schema
from sedem_stream.learner import Learner, Settings


@dataclass(frozen=True)
class Start:
    """Begin with an empty learner."""

    settings: Settings
    schema: Schema | None = None
    """How to read the samples, if the first ones are not to decide that."""


@dataclass(frozen=True)
class Restore:
    """Begin again from a file that the model's folder keeps for as long as this entry."""

    position: int


@dataclass(frozen=True)
class Learn:
    samples: Batch
    labels: list[Label]
    ids: list[str] = field(default_factory=list)
    """None, or one for each sample; it is empty for a sample that has none."""
    numbers: list[int] = field(default_factory=list)
    """If the model keeps a history, each sample's number in it, which is never used again."""
    corrections: list[bool] = field(default_factory=list)
    """None, or for each sample whether its label came by feedback or by a relabelling."""

    @property
    def names(self) -> list[str]:
        """The ids or, in a history, what stands for them."""
        if not self.numbers:
            return self.ids
        ids = self.ids or [""] * len(self.numbers)
        return [id_ or automatic_id(number) for id_, number in zip(ids, self.numbers, strict=True)]

    @classmethod
    def joined(cls, parts: Sequence["Learn"]) -> "Learn":
        return Learn(
            Batch.joined([part.samples for part in parts]),
            [label for part in parts for label in part.labels],
            [name for part in parts for name in part.names],
            [number for part in parts for number in part.numbers],
            [flag for part in parts for flag in part.corrections or [False] * len(part.labels)],
        )

    def take(self, rows: Sequence[int]) -> "Learn":
        if list(rows) == list(range(len(self.labels))):
            return self
        labels, ids, numbers = self.labels, self.ids, self.numbers
        return Learn(
            self.samples.take(rows),
            [labels[row] for row in rows],
            ids and [ids[row] for row in rows],
            numbers and [numbers[row] for row in rows],
            self.corrections and [self.corrections[row] for row in rows],
        )


@dataclass(frozen=True)
class Amend:
    """Relabel or delete samples of the history. It takes a rebuild to make that exact."""

    numbers: list[int]
    ids: list[str]
    labels: list[Label]
    into: list[Label] | None
    """None deletes them."""
    samples: Batch | None = None


@dataclass(frozen=True)
class Forget:
    label: Label
    erase: bool = False


@dataclass(frozen=True)
class Rename:
    label: Label
    new_label: Label


Change = Start | Restore | Learn | Amend | Forget | Rename

AUTOMATIC_ID = "auto:"


def automatic_id(number: int) -> str:
    return f"{AUTOMATIC_ID}{number}"


def apply(change: Change, learner: Learner) -> None:
    """Any change but a Start or a Restore, which make a learner."""
    match change:
        case Learn(samples, labels):
            learner.learn(learner.accept(samples, labels), change.names, change.corrections)
        case Amend(_, ids, labels, into, inputs):
            learner.amend(ids, labels, into, inputs)
        case Forget(label):
            learner.forget(label)
        case Rename(label, new_label):
            learner.rename(label, new_label)
