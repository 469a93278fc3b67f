"""A model learned again from the samples that count, into a store of its own.

It starts from the last checkpoint that no edit has made stale. Each later entry of the log keeps
its position and its batch, so the result does not depend on which checkpoint that was. Nothing is
edited in place, so what was erased leaves no trace in the new learner or the new log.
"""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Generic, TypeVar

from sedem_client.targets import Target, mapped
from sedem_stream.errors import InvalidInput, LimitExceeded, NotFound
from sedem_stream.features.inputs.declared import declared_in, without_declared
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.learner import Learner
from sedem_stream.store.changes import Change, Forget, Learn, Rename, Restore, Start, Void, apply
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.columns import columns_of
from sedem_stream.store.errors import Damaged
from sedem_stream.store.format.codec import Packed
from sedem_stream.store.history import bases
from sedem_stream.store.history.copying import TableCopy
from sedem_stream.store.history.frozen import FrozenIndex
from sedem_stream.store.history.history import index_bytes
from sedem_stream.store.history.state import Debt, update_state
from sedem_stream.store.model_store import ModelStore

Store = TypeVar("Store", bound=ModelStore)

# A checkpoint for the next rebuild to start from must spare it more than it costs to write.
LEAST_SPARED_SECONDS = 1.0


class Replay(Generic[Store]):
    """Make, `finish` and `close` it between the source's commits. The rest may run meanwhile."""

    learner: Learner
    target: Store
    _unsaved_bytes: int

    def __init__(self, source: Store, live: Learner) -> None:
        self._source, self._live, self._device = source, live, live.device
        snapshot = live.snapshot()
        self._labels = {str(label): label for label in snapshot.labels.values()}
        self._schema = snapshot.schema
        history = source.history
        # All at once, since an automatic checkpoint's thread may move the base.
        with source.database.transaction() as connection:
            self._state = state = history.state
            self._plan = history.plan
            self._keeps_base = not (history.is_whole or self._plan)
            self._base_edits = history.writes.label_edits(after=state.base)
            self._end = state.closed_at or source.log.head()
            self._index = FrozenIndex(source.database)
            self._marks = bases.marks(connection, state.base)
            saved = self._marks.keys() & source.automatic_positions()
            self._starts = sorted(at for at in saved if state.base < at < (state.stale_from or 0))
            history.pin(self._starts)
        self._settings = self._plan or live.settings
        self._is_closing = state.closed_at is not None
        """The history has been turned off, so the target gets the learner and no log."""

    def run(self, empty_store: Callable[[], Store]) -> None:
        """Learn the history as it stood when the replay was made."""
        if gone := self._declared_in_vain():
            # Every checkpoint has the settings that name them.
            self._settings, self._starts = without_declared(self._settings, gone), []
        try:
            self._run(empty_store(), Start(self._settings), self._starts)
        except InvalidInput:
            if self._plan or self._keeps_base:
                raise
            # Deleted samples had decided how the rest are read, as by bringing a column of photos.
            self._run(empty_store(), Start(self._settings, self._schema), [])

    def catch_up(self) -> None:
        """Follow the source's later changes. Edits among them wait for the next rebuild."""
        for change in self._source.log.after(self._position):
            stop_if_abandoned()
            self._follow(change)
        if not self._is_closing:
            self._tables.catch_up()

    def save(self) -> None:
        if self._unsaved_bytes:
            self.target.save_automatic(Checkpoint.of(self.learner), self._position)
            self._unsaved_bytes = 0
        self._saved_at = time.monotonic()

    def finish(self) -> None:
        """After this, the target can take the source's place. Hold the source's lock until then."""
        self.catch_up()
        self._reuse_fit()
        source, target = self._source, self.target
        with source.database.transaction(), target.database.transaction() as connection:
            if source.history.state.is_erasing:
                source.producers.drop_column_names()
            written = target.history.state.written
            self._tables.copy_small()
            debt = source.history.debt_since_pin
            update_state(connection, vars(debt) | {"written": written, "plan": None})
            if self._is_closing:
                target.keep_state(self.learner, self._position)
                target.log.put(self._position, Restore(self._position))
                update_state(connection, {"base": self._position, "samples": 0, "closed_at": None})
            else:
                self._tables.copy_again(self._index.changed_since())
                target.history.writes.move_label_edits(range(self._start + 1, self._end + 1))
            if self._plan:
                target.history.leave_base(is_erased=not source.history.is_whole)
            target.log.descend_from(source.log)

    def close(self) -> None:
        self._source.history.unpin()
        self._index.close()

    def _declared_in_vain(self) -> set[str]:
        """Return the columns that the model has declared for samples that are now erased."""
        if self._keeps_base:
            return set()
        unseen = set(declared_in(self._settings))
        # They came late, so the latest batch mostly has them all.
        for position in range(self._end, self._state.base, -1):
            if not unseen:
                break
            stop_if_abandoned()
            change = self._as_it_counts(self._source.log.read(position), self._source)
            if isinstance(change, Learn):
                unseen.difference_update(columns_of(change.samples))
        return unseen

    def _run(self, target: Store, start: Start, checkpoints: list[int]) -> None:
        self.target = target
        self._unsaved_bytes = 0
        self._begin(start, checkpoints)
        self._saved_at = time.monotonic()
        sealing_through = self._source.history.index.sealing_through
        target.history.pin([sealing_through])
        remaining_bytes = self._source.log.size_after(self._position)
        while self._position < self._end:
            stop_if_abandoned()
            change = self._source.log.read(self._position + 1)
            remaining_bytes -= self._follow(self._as_it_counts(change, target))
            # The samples that are about to be sealed need a checkpoint as their base.
            if self._position == sealing_through or self._is_worth_saving(remaining_bytes):
                self.save()

    def _reuse_fit(self) -> None:
        """Take the live model's fit if it is the very one that the new learner would make.

        That is so if the edits came after its basis. An erased sample then had no part in it.
        """
        ours, theirs = self.learner.fit_inputs, self._live.fit_inputs
        if not (ours and theirs and self._live.snapshot().is_prepared):
            return
        if ours.basis.at == theirs.basis.at and Packed.of(ours).is_same_as(Packed.of(theirs)):
            self.learner.take_fit_from(self._live)

    def _is_worth_saving(self, remaining_bytes: int) -> bool:
        if self._unsaved_bytes >= self.target.history.stretch_bytes:
            return True
        is_costly = time.monotonic() - self._saved_at >= LEAST_SPARED_SECONDS
        return is_costly and self._unsaved_bytes >= bases.GAP_PER_AGE * remaining_bytes

    def _begin(self, start: Start, checkpoints: list[int]) -> None:
        source, target = self._source, self.target
        target.history.create_tables()
        self._tables = TableCopy(source.database, target.database)
        self._tables.copy_small(["history"])
        position = self._load_latest(checkpoints)
        self._start = self._position = position or self._state.base
        first = None if position else self._load_base(start)
        if self._is_closing:
            return
        with target.database.transaction() as connection:
            update_state(connection, vars(Debt()) | {"written": self._marks[self._start]})
            for at, written in self._marks.items():
                if at <= self._start:
                    bases.mark(connection, at, written)
        if first:
            target.log.put(self._start, first)
        else:
            target.log.copy_from(source.log, range(self._state.base, self._start + 1))
            target.share_states(source, range(self._state.base, self._start + 1))
        self._tables.catch_up()

    def _load_latest(self, checkpoints: list[int]) -> int | None:
        for position in reversed(checkpoints):
            with suppress(Damaged):
                self.learner = self._source.state_at(position, self._device)
                return position
        return None

    def _load_base(self, start: Start) -> Change:
        """Return the first change of the new log."""
        if not self._keeps_base:
            self.learner = Learner(start.settings, self._device, start.schema)
            return start
        self.learner = self._source.state_at(self._start, self._device)
        if not self._is_closing:
            self.target.keep_state(self.learner, self._start)
        # The samples come with their present labels, so the base needs those too.
        edits = [
            Forget(edit.label) if edit.into is None else Rename(edit.label, edit.into)
            for edit in self._base_edits
        ]
        restore = Restore(self._start, edits)
        apply(restore, self.learner)
        return restore

    def _as_it_counts(self, change: Change, store: Store) -> Change:
        """Return a batch with its samples' labels of when the replay was made, less the erased.

        The dormant samples that it keeps are those that `store` has.
        """
        if not isinstance(change, Learn) or change.is_revival:
            return Void()
        span = change.numbers[0], change.numbers[-1]
        counted = {row.number: row for row in self._index.between(*span) if row.label is not None}
        stored = counted.keys() | store.history.index.numbers_between(*span)
        rows = [row for row, number in enumerate(change.numbers) if number in stored]
        if not rows:
            return Void()
        kept = change.part(rows)
        labels = [
            self._as_given(counted[number].label) if number in counted else label
            for number, label in zip(kept.numbers, kept.labels, strict=True)
        ]
        dormant = [number for number in kept.numbers if number not in counted]
        corrections = [n in counted and bool(counted[n].is_correction) for n in kept.numbers]
        return replace(kept, labels=labels, corrections=corrections, dormant=dormant)

    def _as_given(self, key: Target | None) -> Target:
        """The index has labels as text, and the live model knows which are numbers."""
        assert key is not None
        return mapped(key, lambda label: self._labels[str(label)])

    def _follow(self, change: Change) -> int:
        """Apply a change, put it at the next position, and return the size of its entry."""
        if isinstance(change, Learn) and not change.dormant:
            # With the output of this learner's pretrained stems, which may be other ones.
            change = self._learn(change)
        else:
            try:
                apply(change, self.learner)
            except NotFound:  # The live model may have a label that no sample has.
                change = Void()
        self._position += 1
        if self._is_closing:
            return 0
        with self.target.database.transaction():
            size = self.target.log.put(self._position, change)
            self.target.history.grow(size + index_bytes(change))
        self._unsaved_bytes += size
        return size

    def _learn(self, change: Learn) -> Learn:
        try:
            accepted = self.learner.accept(change.samples, change.labels)
        except LimitExceeded:
            apply(change, self.learner)
            return change
        self.learner.learn(accepted, change.names, change.corrections)
        return replace(change, samples=accepted.samples)
