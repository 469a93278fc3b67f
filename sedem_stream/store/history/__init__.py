"""A model's history: its log, kept back to a base state and indexed by sample.

__init__.py     how much is kept, and which edits wait for a rebuild
state.py        the record of both
bases.py        which checkpoint it begins from
index.py        each sample's place in the log, and its present label
frozen.py       that index at one moment, for another thread to read
digests.py      whether an input is the one that came before under its id
amendments.py   what a relabel or a delete adds to the log
sealed.py       the ids of samples that have become part of the base
inventory.py    the samples that a named checkpoint has learned
numberings.py   whether that checkpoint's numbers are still this history's
batches.py      stored samples, in batches that do not depend on how they were sent
replay.py       a new history from the surviving samples: the exact form of every edit
"""

import uuid
from collections.abc import Callable
from functools import partial
from sqlite3 import Connection

from sedem_client.results import HistoryStatus
from sedem_stream.learner import Settings
from sedem_stream.store.changes import Amend, Change, Forget, Learn, Rename
from sedem_stream.store.database import Database, has_table, run_script
from sedem_stream.store.format.codec import dumps, loads
from sedem_stream.store.history import bases, index, numberings, sealed
from sedem_stream.store.history.frozen import FrozenIndex
from sedem_stream.store.history.index import SampleIndex
from sedem_stream.store.history.inventory import Inventory
from sedem_stream.store.history.state import SCHEMA, State, read_state, update_state
from sedem_stream.store.log import Log

# What the index takes for a sample, beside two copies of its id.
INDEX_BYTES = 40

# Made when a history is first turned on, since a file of version 1 has none of it.
_SCHEMAS = (
    *(SCHEMA, bases.SCHEMA, index.SCHEMA, numberings.SCHEMA, sealed.SCHEMA),
    "CREATE INDEX log_by_kind ON log (kind) WHERE kind != 'Learn'",
)


class History:
    def __init__(self, database: Database, log: Log) -> None:
        self.index = SampleIndex(database, log)
        self._database, self._log = database, log
        self._numbering = uuid.uuid4().hex
        self._is_pinned = False

    @property
    def state(self) -> State:
        with self._database.transaction() as connection:
            return read_state(connection)

    @property
    def plan(self) -> Settings | None:
        """The settings that the next rebuild is to learn with, from no base."""
        return loads(plan) if (plan := self.state.plan) else None

    @property
    def is_whole(self) -> bool:
        """Whether it reaches back to the model's first sample."""
        return self._log.kind_at(self.state.base) == "Start"

    @property
    def stretch_bytes(self) -> float:
        return bases.stretch_bytes(self.state.capacity)

    def status(self, samples_in_model: int) -> HistoryStatus | None:
        with self._database.transaction() as connection:
            if not (state := self.state).capacity:
                return None
            size = state.written - bases.written_at(connection, state.base)
        beyond = max(samples_in_model - state.samples, 0)
        is_due = state.inexact_from is not None
        return HistoryStatus(state.capacity, size, state.samples, beyond, is_due)

    def begin(self, capacity: int, samples_seen: int = 0) -> None:
        """Begin anew from the log's latest change, a Start or a Restore to so many samples."""
        with self._database.transaction() as connection:
            if not has_table(connection, "history"):
                run_script(connection, "\n\n".join(_SCHEMAS))
                connection.execute("INSERT INTO history (identity) VALUES (?)", (uuid.uuid4().hex,))
            head = self._log.head()
            self._move_base(connection, head)
            # So that no id is made up that the restored learner has already.
            next_number = max(self.state.next_number, samples_seen)
            self._set(capacity=capacity, next_number=next_number, is_opaque=samples_seen > 0)
            self.mark(head)

    def succeed(self, earlier: State, *, keeps_base: bool) -> None:
        """Begin as the history that will take the place of an `earlier` one."""
        self.begin(earlier.capacity)
        self._set(identity=earlier.identity, is_opaque=keeps_base and earlier.is_opaque)
        self.skip_numbers(earlier.next_number)

    def skip_numbers(self, next_number: int) -> None:
        self._set(next_number=max(self.state.next_number, next_number))

    def resize(self, capacity: int) -> None:
        """Of a history that has begun. With 0 it ends, and the log is trimmed as any other."""
        with self._database.transaction() as connection:
            if not capacity:
                self._move_base(connection, self._log.head())
            self._set(capacity=capacity)

    def append(self, changes: list[Change]) -> int:
        """To the log, and to the index if there is one. Returns the bytes that they grew by."""
        with self._database.transaction() as connection:
            first, size = self._log.head() + 1, self._log.append(changes)
            if (state := self.state).capacity and changes:
                gained = sum(self._enter(each, at) for at, each in enumerate(changes, first))
                learned = [change for change in changes if isinstance(change, Learn)]
                size += sum(INDEX_BYTES * len(c.labels) + 2 * len("".join(c.ids)) for c in learned)
                next_number = max([state.next_number, *(c.numbers[-1] + 1 for c in learned)])
                samples, written = state.samples + gained, state.written + size
                self._set(samples=samples, written=written, next_number=next_number)
                if learned:
                    numberings.record(connection, learned[0].numbers[0], self._numbering)
        return size

    def erase(self, numbers: list[int]) -> int:
        """Drop samples, and have the next rebuild erase them. Returns how many were learned."""
        first, dropped = self.index.amend(numbers, None)
        self._ask_for_rebuild(first, erasing=True)
        return dropped

    def plan_rebuild(self, settings: Settings | None) -> None:
        """With `settings`, it learns from no base, and so erases whatever a base holds."""
        self._set(plan=settings and dumps(settings))
        if settings:
            self._ask_for_rebuild(self.state.base + 1, erasing=not self.is_whole)
        else:
            self._ask_for_rebuild(None)

    def pin(self) -> None:
        """Keep the base where it is, while a rebuild reads or writes the history.

        Samples that are past the capacity count as sealed meanwhile. Otherwise edits of old
        samples would keep each rebuild from sealing any, and the history would grow for ever.
        """
        self._is_pinned, self.index.sealing_through = True, self._end_of_overflow()

    def overflow(self) -> list[int]:
        """The numbers of the samples that may have been reported as sealed, and are not yet."""
        end = max(self.index.sealing_through, self._end_of_overflow())
        return self.index.numbers_through(end) if end else []

    def unpin(self) -> None:
        self._is_pinned, self.index.sealing_through = False, 0

    def sealed_among(self, ids: list[str]) -> set[str]:
        """The ids that a sample has that counts as sealed, as far as known, and perhaps more."""
        with self._database.transaction() as connection:
            if not (ids and (state := self.state).capacity):
                return set()
            named = self.index.sealing_among(ids)
            if self.is_whole:
                return named
            first = self.index.first_number(default=state.next_number)
            named |= sealed.among(connection, ids)
        numbers = zip(ids, map(index.number_in, ids), strict=True)
        return named | {id_ for id_, number in numbers if number is not None and number < first}

    def take_inventory(self) -> Callable[[], Inventory | None]:
        """Of this moment. The result does the reading: call it once, before any rebuild ends."""
        with self._database.transaction() as connection:
            if not (state := self.state).capacity:
                return lambda: None
            numbers = range(self.index.first_number(state.next_number), state.next_number)
            return partial(
                Inventory.of,
                FrozenIndex(self._database).read_once(numbers),
                identity=state.identity,
                numbering=numberings.before(connection, state.next_number),
                is_whole=self.is_whole,
                next_number=state.next_number,
            )

    def descends_from(self, inventory: Inventory) -> bool:
        """Whether each of its numbers stands for the same sample here."""
        state, end = self.state, inventory.next_number
        if inventory.identity != state.identity or end > state.next_number:
            return False
        with self._database.transaction() as connection:
            return numberings.before(connection, end) == inventory.numbering

    def erased_from(self, inventory: Inventory | None) -> int:
        """How many of a checkpoint's samples have been deleted or replaced since."""
        if inventory is None or inventory.identity != self.state.identity:
            return 0
        return inventory.count_among(self.index.erased())

    def rewind(self, inventory: Inventory | None, samples_seen: int) -> None:
        """Follow a rollback, which is the log's latest change.

        If the history has all that the checkpoint learned, its samples get the labels that they
        had then. Otherwise the checkpoint becomes the base.
        """
        if not (state := self.state).capacity:
            return
        self._set(plan=None)
        samples = None
        if inventory and inventory.is_whole and self.is_whole and self.descends_from(inventory):
            samples = self.index.revert(dict(inventory.learned()))
        if samples is None:
            self.begin(state.capacity, samples_seen)
            self.skip_numbers(inventory.next_number if inventory else 0)
            return
        self._set(samples=samples)
        if self.erased_from(inventory):
            self._ask_for_rebuild(state.base + 1, erasing=True)

    def mark(self, position: int) -> None:
        """Note that there is a checkpoint at `position`, which may become the base one day."""
        with self._database.transaction() as connection:
            if (state := self.state).capacity:
                bases.mark(connection, position, state.written - self._log.size_after(position))

    def retain(self, positions: list[int]) -> tuple[set[int], int]:
        """Given two or more checkpoints, newest first, move the base on if the history is full.

        Returns the positions whose states are still needed, and the last entry that is not.
        """
        latest, fallback, *_ = positions
        with self._database.transaction() as connection:
            if not (state := self.state).capacity:
                return {latest, fallback}, fallback
            marks = bases.marks(connection, state.base)
            # One from before a rollback knows samples that the history no longer has, and one from
            # after an edit goes with the rebuild.
            first = max(state.base + 1, self._log.last_beginning())
            end = state.inexact_from or latest
            usable = sorted(at for at in marks.keys() & positions[1:] if first <= at < end)
            candidates = {at: marks[at] for at in (state.base, *usable)}
            base, *_ = kept = bases.choose(candidates, state.written, state.capacity)
            if self._is_pinned:
                # An edit may yet hold the base back, but no further than the first of them.
                base, kept = state.base, [state.base, *usable[:1], *kept]
            elif base != state.base:
                self._move_base(connection, base)
            is_entry = self._log.kind_at(base) in ("Start", "Restore")
        return {latest, fallback, *kept}, min(fallback, base - is_entry)

    def _end_of_overflow(self) -> int:
        """The position through which samples are past the capacity, or 0."""
        with self._database.transaction() as connection:
            state, marks = self.state, bases.marks(connection, self.state.base)
        is_over = state.written - marks[state.base] > state.capacity
        return bases.choose(marks, state.written, state.capacity)[0] if is_over else 0

    def _enter(self, change: Change, position: int) -> int:
        """Index a change, and return the samples that it adds."""
        match change:
            case Learn():
                self.index.add(change, position)
                return len(change.labels)
            case Amend(numbers, into=None):
                return -self.erase(numbers)
            case Amend(numbers, into=into):
                self._ask_for_rebuild(self.index.amend(numbers, into)[0])
            case Forget(label, erase=True):
                return -self.erase(self.index.numbers_of(label))
            case Forget(label):
                return -self.index.rename(label, None)
            case Rename(label, new_label):
                self.index.rename(label, new_label)
        return 0

    def _ask_for_rebuild(self, position: int | None, *, erasing: bool = False) -> None:
        """Until then, the entry at `position` stays in the history."""
        state = self.state
        positions = state.inexact_from, position, self._log.head() + 1
        first = min(each for each in positions if each is not None)
        self._set(inexact_from=first, is_erasing=state.is_erasing or erasing)

    def _move_base(self, connection: Connection, position: int) -> None:
        ids, dropped = self.index.drop_through(position)
        sealed.add(connection, ids, self.state.capacity)
        bases.drop_marks(connection, before=position)
        self._set(base=position, samples=self.state.samples - dropped)

    def _set(self, **values: object) -> None:
        with self._database.transaction() as connection:
            update_state(connection, values)
