"""The changes that a model's log holds, and what each does to a learner."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from sedem_client.batch import Batch
from sedem_client.results import Label
from sedem_client.targets import Target
from sedem_stream.errors import LimitExceeded, NotFound
from sedem_stream.features.inputs import Schema
from sedem_stream.learner import Learner, Settings
from sedem_stream.store.automatic_ids import automatic_id
from sedem_stream.store.columns import without_blank_columns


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
    edits: "list[Forget | Rename]" = field(default_factory=list)
    """Applied to the file's state, which stays as it is so that they can be taken back."""


@dataclass(frozen=True)
class Learn:
    samples: Batch
    labels: list[Target]
    ids: list[str] = field(default_factory=list)
    """None, or one for each sample; it is empty for a sample that has none."""
    numbers: list[int] = field(default_factory=list)
    """If the model keeps a history, each sample's number in it, which is never used again."""
    corrections: list[bool] = field(default_factory=list)
    """None, or for each sample whether its label came by feedback or by a relabelling."""
    dormant: list[int] = field(default_factory=list)
    """The numbers of those that are not learned, and are kept in case they come to count again."""
    is_revival: bool = False
    """They are copies of earlier samples that count again, and go at the next rebuild."""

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

    def part(self, rows: Sequence[int]) -> "Learn":
        """Return some rows as if no others had been sent, without the columns of those others."""
        taken = self.take(rows)
        if taken is self:
            return replace(self, dormant=[])
        return replace(taken, samples=without_blank_columns(taken.samples, self.samples))

    def halves(self) -> list["Learn"]:
        rows = range(len(self.labels))
        return [self.take(rows[: len(rows) // 2]), self.take(rows[len(rows) // 2 :])]


@dataclass(frozen=True)
class Amend:
    """Relabel or delete samples of the history. It takes a rebuild to make that exact."""

    numbers: list[int]
    ids: list[str]
    labels: list[Target]
    into: list[Target] | None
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


@dataclass(frozen=True)
class Void:
    """Holds the position of a change that a rebuild has made needless."""


Change = Start | Restore | Learn | Amend | Forget | Rename | Void


def apply(change: Change, learner: Learner) -> None:
    """A Start makes a learner, and a Restore is applied to the one that its file holds."""
    match change:
        case Restore(_, edits):
            for edit in edits:
                with suppress(NotFound):
                    apply(edit, learner)
        case Learn(dormant=[]):
            _learn(change, learner)
        case Learn():
            dormant = set(change.dormant)
            rows = [row for row, number in enumerate(change.numbers) if number not in dormant]
            if rows:
                _learn(change.part(rows), learner)
        case Amend(_, ids, labels, into, inputs):
            learner.amend(ids, labels, into, inputs)
        case Forget(label):
            learner.forget(label)
        case Rename(label, new_label):
            learner.rename(label, new_label)


def _learn(change: Learn, learner: Learner) -> None:
    try:
        accepted = learner.accept(change.samples, change.labels)
    except LimitExceeded:
        # For another stem, it may decode to more than it did when it was sent.
        if len(change.labels) == 1:
            raise
        for half in change.halves():
            _learn(half, learner)
        return
    learner.learn(accepted, change.names, change.corrections)
