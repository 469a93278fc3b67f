"""A model learned again from the samples that survive in its history, into a store of its own.

Nothing is edited in place, so what was deleted leaves no trace in the new learner or the new log.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Generic, TypeVar

from sedem_stream.errors import InvalidInput, LimitExceeded, NotFound
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.learner import Learner
from sedem_stream.store.changes import Change, Forget, Learn, Rename, Restore, Start, apply
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.columns import without_blank_columns
from sedem_stream.store.database import copy_tables
from sedem_stream.store.history.batches import halves, rebatched
from sedem_stream.store.history.frozen import FrozenIndex
from sedem_stream.store.model_store import ModelStore

Store = TypeVar("Store", bound=ModelStore)

# What a model keeps beside its log, and takes with it to the new one.
_CARRIED = ("producers", "offsets", "waiting", "waiting_columns", "erased", "checked", "numberings")


class Replay(Generic[Store]):
    """Make, `finish` and `close` it between the source's commits. The rest may run meanwhile."""

    learner: Learner
    target: Store

    def __init__(self, source: ModelStore, live: Learner) -> None:
        self._source, self._device = source, live.device
        snapshot = live.snapshot()
        self._labels = {str(label): label for label in snapshot.labels.values()}
        self._schema, self._unsaved = snapshot.schema, 0
        self._last_sealing = -1
        """The number of the latest sample that has been read, and is about to be sealed."""
        # All at once, since an automatic checkpoint's thread may move the base.
        with source.database.transaction():
            self._state, self._plan = source.history.state, source.history.plan
            self._keeps_base = not (source.history.is_whole or self._plan)
            self._position, self._index = source.log.head(), FrozenIndex(source.database)
            self._relabelled = source.history.index.checked()
            source.history.pin()
        self._settings = self._plan or live.settings

    def run(self, empty_store: Callable[[], Store]) -> None:
        """Learn the history as it stood when the replay was made."""
        try:
            self._run(empty_store(), Start(self._settings))
        except InvalidInput:
            if self._plan or self._keeps_base:
                raise
            # Deleted samples had decided how the rest are read, as by bringing a column of photos.
            self._run(empty_store(), Start(self._settings, self._schema))

    def catch_up(self) -> None:
        """Follow the source's later changes. Edits among them wait for the next rebuild."""
        for change in self._source.log.after(self._position):
            stop_if_abandoned()
            self._position += 1
            if isinstance(change, Learn):
                self._learn(change)
                continue
            # After a forced rollback, the live model may have a label that no sample has.
            with suppress(NotFound):
                apply(change, self.learner)
                self._append(change)

    def save(self) -> None:
        if self._unsaved:
            self.target.save_automatic(Checkpoint.of(self.learner), self.target.log.head())
            self._unsaved = 0

    def finish(self) -> None:
        """After this, the target can take the source's place. Hold the source's lock until then."""
        self.catch_up()
        source, target = self._source, self.target
        with source.database.transaction() as old, target.database.transaction() as new:
            if (state := source.history.state).is_erasing:
                source.producers.drop_column_names()
            target.history.resize(state.capacity)
            copy_tables(old, new, [*_CARRIED, *(["sealed"] if self._keeps_base else [])])
            target.log.descend_from(source.log)
            # Deleting a sample of a forgotten label changes no learner, and so is not in the log.
            if numbers := target.history.index.erased_leftovers():
                target.history.erase(numbers)

    def close(self) -> None:
        self._source.history.unpin()
        self._index.close()

    def _run(self, target: Store, start: Start) -> None:
        self.target, self._unsaved = target, 0
        self._begin(start)
        for batch in rebatched(self._surviving()):
            self._learn(batch)

    def _begin(self, start: Start) -> None:
        first: Change = start
        if self._keeps_base:
            self.learner = self._source.state_at(self._state.base, self._device)
            # Surviving samples come with their present labels, so the base needs those too.
            log = self._source.log
            for position in log.positions_of((Forget, Rename), after=self._state.base):
                if position <= self._position:
                    with suppress(NotFound):
                        apply(log.read(position), self.learner)
            self.target.keep_state(self.learner, 1)
            first = Restore(1)
        else:
            self.learner = Learner(start.settings, self._device, start.schema)
        self.target.log.append([first])
        self.target.history.succeed(self._state, keeps_base=self._keeps_base)
        self.target.history.pin()

    def _surviving(self) -> Iterator[Learn]:
        for position in range(self._state.base + 1, self._position + 1):
            stop_if_abandoned()
            if not isinstance(change := self._source.log.read(position), Learn):
                continue
            if position <= self._source.history.index.sealing_through:
                self._last_sealing = change.numbers[-1]
            if left := self._left_of(change):
                yield left

    def _left_of(self, change: Learn) -> Learn | None:
        """Its samples that were still learned when the replay was made, with their labels then."""
        indexed = self._index.between(change.numbers[0], change.numbers[-1])
        labels = {number: self._labels[label] for number, _, label in indexed if label is not None}
        if not (rows := [row for row, number in enumerate(change.numbers) if number in labels]):
            return None
        left = change.take(rows)
        if left is not change:
            left = replace(left, samples=without_blank_columns(left.samples, change.samples))
        flags = zip(left.numbers, left.corrections or [False] * len(rows), strict=True)
        corrections = [flag or number in self._relabelled for number, flag in flags]
        return replace(
            left, labels=[labels[number] for number in left.numbers], corrections=corrections
        )

    def _learn(self, change: Learn) -> None:
        # The first checkpoint comes after the samples that are to be sealed, as their base.
        is_editable = change.numbers[-1] > self._last_sealing
        if is_editable and self._unsaved >= self.target.history.stretch_bytes:
            self.save()
        try:
            accepted = self.learner.accept(change.samples, change.labels)
        except LimitExceeded:
            # It may decode to more than it did in its callers' batches, or for another stem.
            if len(change.labels) == 1:
                raise
            for half in halves(change):
                self._learn(half)
            return
        self.learner.learn(accepted, change.names, change.corrections)
        self._append(replace(change, samples=accepted.samples))

    def _append(self, change: Change) -> None:
        self._unsaved += self.target.history.append([change])
