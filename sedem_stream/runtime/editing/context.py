"""The state of one write while it is applied, and the steps that all kinds of write share."""

import time
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from sedem_client.results import Receipt
from sedem_client.targets import Target, key_of
from sedem_stream.errors import NotReady
from sedem_stream.learner import LabelledBatch, Learner
from sedem_stream.runtime.editing.commit import PendingCommit
from sedem_stream.runtime.errors import NO_HISTORY
from sedem_stream.runtime.requests import Feedback, Origin
from sedem_stream.store.changes import Change, Learn, apply
from sedem_stream.store.history import amendments
from sedem_stream.store.history.index import IndexedSample
from sedem_stream.store.history.outcomes import Outcome, Version, VersionKind
from sedem_stream.store.history.writes import WriteRecord


class WriteContext:
    """One write's learner, store and pending commit. `Editor` describes the arguments."""

    def __init__(
        self,
        learner: Learner,
        pending: PendingCommit,
        accept: Callable[[Learn], LabelledBatch],
        max_input_bytes: int,
        source: str,
        origin: Origin | None,
    ) -> None:
        self.learner = learner
        self.pending = pending
        self.accept = accept
        """It calls `Learner.accept`, and also notes any column that calls for a rebuild."""
        self.max_input_bytes = max_input_bytes
        self.keys = origin.keys if origin else ()
        self.marks = origin.marks if origin else None
        self.store = pending.store
        self.history = pending.store.history
        self.index = self.history.index
        self.state = self.history.state
        """The history's state as of the last commit."""
        self.record = WriteRecord(pending.next_write(self.state), time.time(), source)
        self.new_columns: list[str] = []
        self._first_change = len(pending.changes)

    @property
    def has_history(self) -> bool:
        return self.state.capacity > 0

    @property
    def changes(self) -> list[Change]:
        """The changes that this write has made so far."""
        return self.pending.changes[self._first_change :]

    def require_history(self) -> None:
        if not self.has_history:
            raise NotReady(NO_HISTORY)

    def is_numbered(self, action: object) -> bool:
        """Say whether the history records the write. If not, the next write gets its number."""
        is_empty_feedback = isinstance(action, Feedback) and not action.ids
        return self.has_history and not is_empty_feedback

    def receipt(self, **fields: Any) -> Receipt:
        return Receipt(self.learner.samples_seen, **fields)

    def latest_samples(self, ids: list[str]) -> dict[str, IndexedSample]:
        """Return the newest sample that counts, for each id that has one."""
        return self.index.latest(ids) if self.has_history and ids else {}

    def listed_samples(self, ids: list[str], numbers: list[int]) -> list[IndexedSample | None]:
        """Return, for each id and number, the editable sample that has both, or None."""
        found = {
            (sample.id, sample.number): sample
            for sample in self.index.numbered(numbers)
            if sample.counts and sample.position > self.index.sealing_through
        }
        return [found.get(pair) for pair in zip(ids, numbers, strict=True)]

    def sealed_ids(self, ids: list[str], missing: set[str]) -> set[str]:
        """Return the ids that may name a sealed sample, given those that the history lacks.

        Even an id that was found may also name an older sample, which is sealed.
        """
        sealed = self.history.sealer.sealed_ids_among(ids)
        return sealed | missing if self.state.is_opaque else sealed

    def add_versions(
        self, labels: Mapping[IndexedSample, Target], kind: VersionKind
    ) -> dict[IndexedSample, Outcome]:
        """Record a new label for each sample, and return the outcomes of those that it changes.

        Confirming a label changes a sample too, since the label is a correction from then on.
        """
        is_correction = kind not in (VersionKind.TAUGHT, VersionKind.ANSWERED)
        labellers = self.history.versions.labellers(sample.number for sample in labels)
        outcomes = {}
        for sample, label in labels.items():
            overrules_teacher = is_correction and bool(labellers[sample.number].teacher_sources)
            own_kind = VersionKind.OVERRULED if overrules_teacher else kind
            version = Version(self.record.number, sample.number, own_kind, label)
            self.record.later_versions.append(version)
            if key_of(label) != sample.label or (is_correction and not sample.is_correction):
                outcomes[sample] = Outcome(label, is_correction)
        return outcomes

    def edit_and_learn(
        self,
        outcomes: Mapping[IndexedSample, Outcome],
        batches: Iterable[Learn] = (),
        *,
        is_feedback: bool = False,
    ) -> None:
        """Give earlier samples their outcomes, and then learn new batches."""
        changes = [*amendments.changes_for(self.index, outcomes), *batches]
        self.apply_changes(changes, is_feedback=is_feedback)
        if outcomes:
            by_number = {sample.number: outcome for sample, outcome in outcomes.items()}
            self.pending.effects.append(partial(self.history.edit, by_number))

    def apply_changes(self, changes: list[Change], *, is_feedback: bool = False) -> None:
        """Apply changes to the learner, and add them to the pending commit."""
        # A refusal must come before any change, so the later batches are checked now. Each is still
        # read again in its turn, as a replay will read it, since an earlier change may alter how.
        changes = [*changes[:1], *map(self._checked, changes[1:])]
        for change in changes:
            if isinstance(change, Learn) and not change.is_revival:
                self._learn_new(change, is_feedback)
            else:
                self.pending.changes.append(change)
                apply(change, self.learner)

    def _checked(self, change: Change) -> Change:
        if not isinstance(change, Learn) or change.is_revival:
            return change
        return replace(change, samples=self.accept(change).samples)

    def _learn_new(self, batch: Learn, is_feedback: bool) -> None:
        accepted = self.accept(batch)
        numbers = self._next_numbers(len(accepted.labels))
        logged = replace(batch, samples=accepted.samples, labels=accepted.labels, numbers=numbers)
        self.pending.changes.append(logged)
        for row, number in enumerate(numbers):
            kind = VersionKind.TAUGHT
            if is_feedback:
                kind = VersionKind.ADDED if logged.corrections[row] else VersionKind.ANSWERED
            version = Version(self.record.number, number, kind, logged.labels[row])
            self.record.first_versions.append(version)
        receipt, events = self.learner.learn(accepted, logged.learner_ids, logged.corrections)
        self.new_columns += receipt.new_columns
        self.pending.events += events

    def _next_numbers(self, count: int) -> list[int]:
        """Number new samples, after those that the pending commit has."""
        if not self.has_history:
            return []
        first = self.state.next_number
        for change in reversed(self.pending.changes):
            if isinstance(change, Learn):
                first = change.numbers[-1] + 1
                break
        return list(range(first, first + count))


def in_order(ids: list[str], chosen: Container[str]) -> tuple[str, ...]:
    """Return the chosen ids for a receipt, in the caller's order."""
    return tuple(id_ for id_ in ids if id_ in chosen)


def count_changed(labels: Mapping[IndexedSample, Target]) -> int:
    """Count the samples whose new label differs from their present one."""
    return sum(key_of(label) != sample.label for sample, label in labels.items())
