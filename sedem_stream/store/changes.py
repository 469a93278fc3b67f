"""The changes that a model's log holds, and what each does to a learner."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

from sedem_client.batch import Batch
from sedem_client.results import Label
from sedem_client.targets import Target
from sedem_stream.errors import LimitExceeded, NotFound
from sedem_stream.features.inputs import Schema
from sedem_stream.learner import Learner, Settings
from sedem_stream.store.automatic_ids import automatic_id
from sedem_stream.store.columns import without_blank_columns

T = TypeVar("T")


@dataclass(frozen=True)
class Start:
    """Begin with an empty learner."""

    settings: Settings
    schema: Schema | None = None
    """If given, it says how to read the samples. Otherwise the first samples decide that."""


@dataclass(frozen=True)
class Restore:
    """Begin again from a checkpoint, which the model's store keeps as long as this entry."""

    position: int
    edits: "list[Forget | Rename]" = field(default_factory=list)
    """These apply after loading. The checkpoint stays as it is, so that they can be undone."""


@dataclass(frozen=True)
class Learn:
    """Learn a batch of labelled samples.

    Each list after `labels` is either empty, or has one item for each sample, except `dormant`.
    """

    samples: Batch
    labels: list[Target]
    ids: list[str] = field(default_factory=list)
    """The callers' ids. A sample without one has the empty string."""
    numbers: list[int] = field(default_factory=list)
    """The samples' numbers in the history, if the model keeps one. No number is used twice."""
    corrections: list[bool] = field(default_factory=list)
    """Whether each label came from a person's feedback or from a relabelling."""
    dormant: list[int] = field(default_factory=list)
    """The numbers of the samples that are not learned, but kept in case an undo restores them."""
    is_revival: bool = False
    """Whether these are copies of dormant samples that count again. A rebuild drops the copies."""

    @property
    def learner_ids(self) -> list[str]:
        """The ids by which the learner knows the samples, including the automatic ones."""
        if not self.numbers:
            return self.ids
        ids = self.ids or [""] * len(self.numbers)
        return [id_ or automatic_id(number) for id_, number in zip(ids, self.numbers, strict=True)]

    @classmethod
    def joined(cls, parts: Sequence["Learn"]) -> "Learn":
        corrections = []
        for part in parts:
            corrections += part.corrections or [False] * len(part.labels)
        return Learn(
            Batch.joined([part.samples for part in parts]),
            [label for part in parts for label in part.labels],
            [id_ for part in parts for id_ in part.learner_ids],
            [number for part in parts for number in part.numbers],
            corrections,
        )

    def take(self, rows: Sequence[int]) -> "Learn":
        """Return the given rows, with all the batch's columns."""
        if list(rows) == list(range(len(self.labels))):
            return self
        return Learn(
            self.samples.take(rows),
            _take(self.labels, rows),
            _take(self.ids, rows),
            _take(self.numbers, rows),
            _take(self.corrections, rows),
        )

    def part(self, rows: Sequence[int]) -> "Learn":
        """Return the given rows, leaving out the columns that only the other rows fill."""
        taken = self.take(rows)
        if taken is self:
            return replace(self, dormant=[])
        return replace(taken, samples=without_blank_columns(taken.samples, self.samples))

    def halves(self) -> list["Learn"]:
        rows = range(len(self.labels))
        middle = len(rows) // 2
        return [self.take(rows[:middle]), self.take(rows[middle:])]


@dataclass(frozen=True)
class Amend:
    """Relabel or delete learned samples. The learner follows approximately, until a rebuild."""

    numbers: list[int]
    ids: list[str]
    labels: list[Target]
    """The labels that the samples had before."""
    into: list[Target] | None
    """Their new labels, or None to delete the samples."""
    samples: Batch | None = None
    """Their inputs, if the edit has read them from the log."""


@dataclass(frozen=True)
class Forget:
    """Remove a label. With `erase`, its samples are also erased from the history."""

    label: Label
    erase: bool = False


@dataclass(frozen=True)
class Rename:
    """Rename a label, or merge it into `new_label` if the model has that one."""

    label: Label
    new_label: Label


@dataclass(frozen=True)
class Void:
    """A placeholder for a change that a rebuild has left out, so that no position moves."""


Change = Start | Restore | Learn | Amend | Forget | Rename | Void


def apply(change: Change, learner: Learner) -> None:
    """Apply a change to a learner.

    The caller itself makes the learner for a Start, and loads the one for a Restore.
    """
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
        # With another stem, the batch may decode to more values than when it was sent.
        if len(change.labels) == 1:
            raise
        for half in change.halves():
            _learn(half, learner)
        return
    learner.learn(accepted, change.learner_ids, change.corrections)


def _take(values: list[T], rows: Sequence[int]) -> list[T]:
    return [values[row] for row in rows] if values else []
