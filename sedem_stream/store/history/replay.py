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
from sedem_stream.store.history.state import PendingRebuild, update_state
from sedem_stream.store.model_store import ModelStore

Store = TypeVar("Store", bound=ModelStore)

# A checkpoint for the next rebuild to start from must spare it more time than it takes to write.
MIN_SPARED_SECONDS = 1.0


class HistoryReplay(Generic[Store]):
    """One rebuild: the `source` store's history, learned again into `learner` and `target`.

    Construct it, `finish` it and `close` it between two commits to the source. `run`, `catch_up`
    and `save` may run on another thread, while writes go on.
    """

    learner: Learner
    target: Store
    _unsaved_bytes: int

    def __init__(self, source: Store, live: Learner) -> None:
        self._source = source
        self._live = live
        self._device = live.device
        snapshot = live.snapshot()
        self._labels = {str(label): label for label in snapshot.labels.values()}
        self._schema = snapshot.schema
        history = source.history
        # This is one transaction, since an automatic checkpoint's thread may move the base.
        with source.database.transaction() as connection:
            state = history.state
            self._state = state
            self._plan = history.plan
            self._keeps_base = not (history.is_whole or self._plan)
            self._base_edits = history.label_edits.counted(after=state.base)
            self._end = state.closed_at or source.log.head()
            self._frozen_index = FrozenIndex(source.database)
            self._written_at = bases.read_written_bytes(connection, state.base)
            saved = self._written_at.keys() & source.automatic_positions()
            stale_from = state.stale_from or 0
            self._usable_checkpoints = sorted(at for at in saved if state.base < at < stale_from)
            history.sealer.pin(self._usable_checkpoints)
            history.left_for_next_rebuild = PendingRebuild()
        self._settings = self._plan or live.settings
        self._is_closing = state.closed_at is not None
        """Whether the history has been turned off, so that the target gets a learner but no log."""

    def run(self, empty_store: Callable[[], Store]) -> None:
        """Learn the history as it stood when the replay was made."""
        if unused := self._unused_declared_columns():
            # Their names must be erased, and every checkpoint has the settings that hold them.
            self._settings = without_declared(self._settings, unused)
            self._usable_checkpoints = []
        try:
            self._run(empty_store(), Start(self._settings), self._usable_checkpoints)
        except InvalidInput:
            if self._plan or self._keeps_base:
                raise
            # Deleted samples had decided how the rest are read, as by bringing a column of photos.
            self._run(empty_store(), Start(self._settings, self._schema), [])

    def catch_up(self) -> None:
        """Apply the source's later changes. Edits among them are made exact by the next rebuild."""
        for change in self._source.log.after(self._position):
            stop_if_abandoned()
            self._append(change)
        if not self._is_closing:
            self._tables.catch_up()

    def save(self) -> None:
        """Write a checkpoint into the target, if anything was learned since the last."""
        if self._unsaved_bytes:
            self.target.save_automatic(Checkpoint.of(self.learner), self._position)
            self._unsaved_bytes = 0
        self._saved_at = time.monotonic()

    def finish(self) -> None:
        """Make the target ready to replace the source. Hold the source's lock until it has."""
        self.catch_up()
        self._reuse_fit()
        source = self._source
        target = self.target
        with source.database.transaction(), target.database.transaction():
            if source.history.state.is_erasing:
                source.producers.drop_column_names()
            written = target.history.state.written
            self._tables.copy_small()
            work_left = vars(source.history.left_for_next_rebuild)
            update_state(target.database, **work_left, written=written, plan=None)
            if self._is_closing:
                target.save_restore_state(self.learner, self._position)
                target.log.put(self._position, Restore(self._position))
                update_state(target.database, base=self._position, samples=0, closed_at=None)
            else:
                self._tables.copy_again(self._frozen_index.changed_since())
                target.history.label_edits.move_to_start(range(self._start + 1, self._end + 1))
            if self._plan:
                target.history.note_new_base(is_erased=not source.history.is_whole)
            target.log.descend_from(source.log)

    def close(self) -> None:
        self._source.history.sealer.unpin()
        self._frozen_index.close()

    def _unused_declared_columns(self) -> set[str]:
        """Return the columns that the model has declared for samples that are now erased."""
        if self._keeps_base:
            return set()
        unseen = set(declared_in(self._settings))
        # Declared columns came late, so the latest batch usually has them all.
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
        target.history.sealer.pin([sealing_through])
        remaining_bytes = self._source.log.size_after(self._position)
        while self._position < self._end:
            stop_if_abandoned()
            change = self._source.log.read(self._position + 1)
            change = self._as_it_counts(change, target)
            remaining_bytes -= self._append(change)
            # The samples that are about to be sealed need a checkpoint as their base.
            if self._position == sealing_through or self._is_worth_saving(remaining_bytes):
                self.save()

    def _reuse_fit(self) -> None:
        """Take the live model's fit if it is the very one that the new learner would make.

        That is so if the edits came after its basis. An erased sample then had no part in it.
        """
        ours = self.learner.fit_inputs
        theirs = self._live.fit_inputs
        if not (ours and theirs and self._live.snapshot().is_prepared):
            return
        if ours.basis.next_serial == theirs.basis.next_serial and Packed.of(ours).is_same_as(
            Packed.of(theirs)
        ):
            self.learner.take_fit_from(self._live)

    def _is_worth_saving(self, remaining_bytes: int) -> bool:
        if self._unsaved_bytes >= self.target.history.max_checkpoint_gap_bytes:
            return True
        is_costly = time.monotonic() - self._saved_at >= MIN_SPARED_SECONDS
        return is_costly and self._unsaved_bytes >= bases.GAP_PER_AGE * remaining_bytes

    def _begin(self, start: Start, checkpoints: list[int]) -> None:
        """Load the learner to start from, and give the target the history up to that position."""
        source = self._source
        target = self.target
        target.history.create_tables()
        self._tables = TableCopy(source.database, target.database)
        self._tables.copy_small(["history"])
        checkpoint = self._load_latest(checkpoints)
        self._start = checkpoint or self._state.base
        self._position = self._start
        first_change = None if checkpoint else self._load_base(start)
        if self._is_closing:
            return
        with target.database.transaction() as connection:
            no_work = vars(PendingRebuild())
            update_state(target.database, **no_work, written=self._written_at[self._start])
            for position, written in self._written_at.items():
                if position <= self._start:
                    bases.set_written_bytes(connection, position, written)
        if first_change:
            target.log.put(self._start, first_change)
        else:
            unchanged = range(self._state.base, self._start + 1)
            target.log.copy_from(source.log, unchanged)
            target.share_states(source, unchanged)
        self._tables.catch_up()

    def _load_latest(self, checkpoints: list[int]) -> int | None:
        """Load the latest sound checkpoint, and return its position, or None if there is none."""
        for position in reversed(checkpoints):
            with suppress(Damaged):
                self.learner = self._source.load_state(position, self._device)
                return position
        return None

    def _load_base(self, start: Start) -> Change:
        """Load the base or an empty learner, and return the first change of the new log."""
        if not self._keeps_base:
            self.learner = Learner(start.settings, self._device, start.schema)
            return start
        self.learner = self._source.load_state(self._start, self._device)
        if not self._is_closing:
            self.target.save_restore_state(self.learner, self._start)
        # The samples come with their present labels, so the base needs those too.
        edits = [
            Forget(edit.label) if edit.into is None else Rename(edit.label, edit.into)
            for edit in self._base_edits
        ]
        restore = Restore(self._start, edits)
        apply(restore, self.learner)
        return restore

    def _as_it_counts(self, change: Change, store: Store) -> Change:
        """Give a batch the labels that its samples had when the replay was made.

        Erased samples are left out, and dormant ones are kept if `store` has them. Any other change
        becomes a Void, since those labels already show its effect.
        """
        if not isinstance(change, Learn) or change.is_revival:
            return Void()
        first = change.numbers[0]
        last = change.numbers[-1]
        samples = self._frozen_index.between(first, last)
        counted = {sample.number: sample for sample in samples if sample.label is not None}
        unerased = counted.keys() | store.history.versions.unerased_between(first, last)
        rows = [row for row, number in enumerate(change.numbers) if number in unerased]
        if not rows:
            return Void()

        batch = change.part(rows)
        labels = []
        corrections = []
        dormant = []
        for number, logged_label in zip(batch.numbers, batch.labels, strict=True):
            if sample := counted.get(number):
                labels.append(self._with_label_types(sample.label))
                corrections.append(bool(sample.is_correction))
            else:
                labels.append(logged_label)
                corrections.append(False)
                dormant.append(number)
        return replace(batch, labels=labels, corrections=corrections, dormant=dormant)

    def _with_label_types(self, key: Target | None) -> Target:
        """Turn the index's texts back into labels, some of which the live model has as numbers."""
        assert key is not None
        return mapped(key, lambda label: self._labels[str(label)])

    def _append(self, change: Change) -> int:
        """Apply a change, put it at the next position, and return the size of its entry."""
        if isinstance(change, Learn) and not change.dormant:
            # The log gets the embeddings of this learner's stems, which may be other ones.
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
        self.learner.learn(accepted, change.learner_ids, change.corrections)
        return replace(change, samples=accepted.samples)
