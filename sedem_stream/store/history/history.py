"""How much of a model's log is kept, and which edits wait for a rebuild."""

import uuid
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from sqlite3 import Connection

from sedem_client.results import HistoryStatus, Label
from sedem_stream.learner import Learner, Settings
from sedem_stream.store.changes import Change, Forget, Learn, Rename
from sedem_stream.store.database import Database, has_table, run_script
from sedem_stream.store.format.codec import dumps, loads
from sedem_stream.store.history import bases, index, numberings, sealed, upgrade, writes
from sedem_stream.store.history.digests import digest_of
from sedem_stream.store.history.frozen import FrozenIndex
from sedem_stream.store.history.index import SampleIndex
from sedem_stream.store.history.inventory import Inventory
from sedem_stream.store.history.outcomes import LabelEdit, Outcome
from sedem_stream.store.history.state import SCHEMA, Debt, State, read_state, update_state
from sedem_stream.store.history.writes import Writes, Written
from sedem_stream.store.log import Log

# What the index and the first version take for a sample, beside two copies of its id.
INDEX_BYTES = 56

# Made when a history is first turned on, since a file of version 1 has none of it.
_SCHEMAS = (
    SCHEMA,
    bases.SCHEMA,
    index.SCHEMA,
    numberings.SCHEMA,
    sealed.SCHEMA,
    writes.SCHEMA,
    "CREATE INDEX log_by_kind ON log (kind) WHERE kind != 'Learn'",
)


class History:
    """The part of a model's log from which it can be learned again.

    It begins at a base state, and the samples in that are sealed. An edit makes every state from
    its sample's position on stale. Most edits also make a rebuild due, which replaces those states.
    """

    def __init__(self, database: Database, log: Log) -> None:
        self.index = SampleIndex(database, log)
        self.writes = Writes(database)
        self.debt_since_pin = Debt()
        """What the running rebuild leaves for the next."""
        self._database, self._log = database, log
        self._numbering = uuid.uuid4().hex
        self._pinned: set[int] | None = None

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
            state = self.state
            if not state.is_kept:
                return None
            size = state.written - bases.written_at(connection, state.base)
        return HistoryStatus(
            state.capacity,
            size,
            state.samples,
            sealed_samples=max(samples_in_model - state.samples, 0),
            rebuilding=state.is_rebuild_due,
            exact_through=(state.inexact_write or state.next_write) - 1,
            latest_write=state.next_write - 1,
        )

    def upgrade(self, learner: Learner) -> bool:
        """Bring the history of an earlier release up to date, and say whether it was one."""
        with self._database.transaction() as connection:
            if not upgrade.is_needed(connection):
                return False
            upgrade.add_versions(connection)
            positions = self._log.positions_of((Forget, Rename), after=self.state.base)
            # The base still needs these. The samples' versions come after them, and have them.
            for write, position in enumerate(positions, -len(positions) - 1):
                change = self._log.read(position)
                assert isinstance(change, Forget | Rename)
                into = change.new_label if isinstance(change, Rename) else None
                self.writes.add_label_edit(LabelEdit(write, str(change.label), into), position)
            self.note_migrated(learner)
        return True

    def note_migrated(self, learner: Learner) -> None:
        """Make a rebuild due if a learner from format 2 lacks what the history can give it.

        That format kept only a short code of images and categories, and marked no corrections.
        """
        is_approximate = learner.kept is not None and learner.kept.is_approximate.any()
        if self.state.capacity and (is_approximate or self.writes.checked()):
            self.note_stale(self.state.base + 1, is_due=True)

    def create_tables(self) -> None:
        with self._database.transaction() as connection:
            if not has_table(connection, "history"):
                run_script(connection, "\n\n".join(_SCHEMAS))
                connection.execute("INSERT INTO history (identity) VALUES (?)", (uuid.uuid4().hex,))

    def begin(self, capacity: int, samples_seen: int = 0) -> None:
        """Begin anew from the log's latest change, a Start or a Restore to so many samples."""
        with self._database.transaction() as connection:
            self.create_tables()
            head = self._log.head()
            self._move_base(connection, head)
            self.leave_base()
            self._set(capacity=capacity, is_opaque=samples_seen > 0)
            # So that no id is made up that the restored learner has already.
            self.skip_numbers(samples_seen)
            self.mark(head)

    def leave_base(self, *, is_erased: bool = False) -> None:
        """Record that the base is a new one, which no earlier checkpoint grew from."""
        write = self.state.next_write
        self._set(base_changed=write, next_write=write + 1, is_opaque=False)
        if is_erased:
            self._set(base_erased=write)
        if self.is_whole:
            self._database.run("DELETE FROM sealed", [()])

    def skip_numbers(self, next_number: int) -> None:
        self._set(next_number=max(self.state.next_number, next_number))

    def resize(self, capacity: int) -> None:
        """Resize a history that has begun. With 0 it ends, once any rebuild that is due has run."""
        with self._database.transaction() as connection:
            if not capacity and self.state.is_rebuild_due:
                self._set(closed_at=self._log.head())
            elif not capacity:
                self._move_base(connection, self._log.head())
            self._set(capacity=capacity)

    def append(self, changes: list[Change], written: Iterable[Written] = ()) -> int:
        """Add to the log, and to the history if there is one. Return the bytes that they grew."""
        with self._database.transaction() as connection:
            first = self._log.head() + 1
            size = self._log.append(changes)
            if not self.state.capacity:
                return size
            for each in written:
                self.writes.add(each)
                self._set(next_write=each.number + 1)
            for position, change in enumerate(changes, first):
                size += index_bytes(change)
                match change:
                    case Learn(is_revival=False):
                        numberings.record(connection, change.numbers[0], self._numbering)
                        self._add(change, position)
                    case Forget(label):
                        self._edit_label(label, None, position)
                    case Rename(label, new_label):
                        self._edit_label(label, new_label, position)
            self.grow(size)
        return size

    def grow(self, size: int) -> None:
        self._set(written=self.state.written + size)

    def edit(self, outcomes: Mapping[int, Outcome], *, is_exact: bool = False) -> None:
        """Give samples other labels, or none. Unless the learner `is_exact`, a rebuild is due."""
        if not outcomes:
            return
        entries = list(self.index.numbered(outcomes))
        before = sum(entry.label is not None for entry in entries)
        after = sum(outcomes[entry.number].label is not None for entry in entries)
        self.index.update(outcomes, self._latest_write)
        self._set(samples=self.state.samples + after - before)
        self.note_stale(min(entry.position for entry in entries), is_due=not is_exact)

    def drop_writes(self, dropped: set[int], *, is_exact: bool = False) -> None:
        """Make just these writes not count. `edit` takes what follows for the samples."""
        if self.writes.set_dropped(dropped, self._latest_write) and not self.is_whole:
            self.note_stale(self.state.base + 1, is_due=not is_exact)

    def erase(self, numbers: list[int]) -> None:
        """Drop samples for good, and have the next rebuild leave no trace of them."""
        entries = list(self.index.numbered(numbers))
        self.index.erase(numbers)
        learned = sum(entry.label is not None for entry in entries)
        self._set(samples=self.state.samples - learned)
        first = min((entry.position for entry in entries), default=self._log.head() + 1)
        self.note_stale(first, is_due=True, is_erasing=True)

    def note_stale(self, position: int, *, is_due: bool, is_erasing: bool = False) -> None:
        """Record that the next rebuild must learn again from `position` on."""
        debt = Debt(stale_from=position)
        if is_due:
            debt = Debt(position, position, self._latest_write, is_erasing)
        self.debt_since_pin = self.debt_since_pin.joined(debt)
        self._set(**vars(debt.joined(self.state)))

    def plan_rebuild(self, settings: Settings | None) -> None:
        """Make a whole rebuild due. With `settings`, it starts empty, and so erases any base."""
        self.set_plan(settings)
        is_erasing = settings is not None and not self.is_whole
        self.note_stale(self.state.base + 1, is_due=True, is_erasing=is_erasing)

    def set_plan(self, settings: Settings | None) -> None:
        self._set(plan=settings and dumps(settings))

    def pin(self, checkpoints: Iterable[int]) -> None:
        """Keep the base and these checkpoints, while a rebuild reads or writes the history.

        Samples that are past the capacity count as sealed meanwhile. Otherwise edits of old
        samples would keep each rebuild from sealing any, and the history would grow for ever.
        """
        self._pinned = set(checkpoints)
        self.debt_since_pin = Debt()
        self.index.sealing_through = self._end_of_overflow()

    def overflow(self) -> list[int]:
        """The numbers of the samples that may have been reported as sealed, and are not yet."""
        end = max(self.index.sealing_through, self._end_of_overflow())
        return self.index.numbers_through(end) if end else []

    def unpin(self) -> None:
        self._pinned = None
        self.index.sealing_through = 0

    def sealed_among(self, ids: list[str]) -> set[str]:
        """Return the ids that name a sealed sample. It misses none, but may include others."""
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

    def sealed_keys_among(self, keys: list[str]) -> set[str]:
        """Return the keys that a sealed sample came under, and perhaps more."""
        names = {index.key_name(digest_of(key)): key for key in keys}
        found = {names[name] for name in self.sealed_among(list(names))}
        return found | set(filter(self.index.is_sealing_key, keys))

    def take_inventory(self) -> Callable[[], Inventory | None]:
        """Return what reads this moment's inventory. Call that once, before any rebuild ends."""
        with self._database.transaction() as connection:
            state = self.state
            if not state.is_kept:
                return lambda: None
            numbers = range(self.index.first_number(state.next_number), state.next_number)
            return partial(
                Inventory.of,
                FrozenIndex(self._database).read_once(numbers),
                identity=state.identity,
                numbering=numberings.before(connection, state.next_number),
                is_whole=self.is_whole,
                next_number=state.next_number,
                next_write=state.next_write,
                dropped_writes=sorted(self.writes.dropped()),
                stale_from=state.stale_from,
                was_rebuilding=state.is_rebuild_due,
            )

    def descends_from(self, inventory: Inventory) -> bool:
        """Say whether each of an inventory's numbers stands for the same sample here."""
        state, end = self.state, inventory.next_number
        if inventory.identity != state.identity or end > state.next_number:
            return False
        with self._database.transaction() as connection:
            return numberings.before(connection, end) == inventory.numbering

    def has_erased_from(self, inventory: Inventory | None) -> bool:
        """Say whether any of a checkpoint's samples has been deleted since."""
        if inventory is None or inventory.identity != self.state.identity:
            return False
        return inventory.count_among(self.index.erased()) > 0

    def has_erased_base_of(self, inventory: Inventory | None) -> bool:
        """Say whether a checkpoint may hold sealed samples that a forced rebuild has erased."""
        state = self.state
        if inventory is None:
            return state.base_erased > 0
        return inventory.identity == state.identity and inventory.next_write <= state.base_erased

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
            state = self.state
            if not state.is_kept:
                return {latest, fallback}, fallback
            marks = bases.marks(connection, state.base)
            # One from after an edit goes with the rebuild.
            end = state.inexact_from or latest
            older = sorted(at for at in marks.keys() & positions[1:] if state.base < at < end)
            # One from before a rollback knows samples that no longer count.
            beginning = self._log.last_beginning()
            candidates = {at: marks[at] for at in older if at >= beginning}
            candidates[state.base] = marks[state.base]
            kept = bases.choose(candidates, state.written, state.capacity or state.written + 1)
            base = kept[0] if self._pinned is None and state.capacity else state.base
            if base != state.base:
                self._move_base(connection, base)
            starts = {at: marks[at] for at in (base, *older) if at >= base}
            kept += bases.shortcuts(starts, state.written)
            is_entry = self._log.kind_at(base) in ("Start", "Restore")
        needed = {latest, fallback, base, *kept, *(self._pinned or ())}
        return needed, min(fallback, base - is_entry)

    @property
    def _latest_write(self) -> int:
        return self.state.next_write - 1

    def _end_of_overflow(self) -> int:
        """The position through which samples are past the capacity, or 0."""
        with self._database.transaction() as connection:
            state, marks = self.state, bases.marks(connection, self.state.base)
        is_over = state.capacity and state.written - marks[state.base] > state.capacity
        return bases.choose(marks, state.written, state.capacity)[0] if is_over else 0

    def _add(self, change: Learn, position: int) -> None:
        state = self.state
        self.index.add(change, position, state.next_write - 1)
        self._set(samples=state.samples + len(change.labels), next_number=change.numbers[-1] + 1)

    def _edit_label(self, label: Label, into: Label | None, position: int) -> None:
        """The learner has followed, so a rebuild is seldom due. But the next goes back this far."""
        write = self._latest_write
        first, dropped, is_approximate = self.index.rename(label, into, write)
        self._set(samples=self.state.samples - dropped)
        self.writes.add_label_edit(LabelEdit(write, str(label), into), position)
        # A base may have the label too.
        stale_from = (first or position) if self.is_whole else self.state.base + 1
        self.note_stale(stale_from, is_due=is_approximate)

    def _move_base(self, connection: Connection, position: int) -> None:
        state, end = self.state, self.index.end_of(position)
        changed = self.writes.seal(end, range(state.base + 1, position + 1))
        ids, dropped = self.index.drop_before(end)
        sealed.add(connection, ids, state.capacity)
        bases.drop_marks(connection, before=position)
        self._set(
            base=position,
            samples=state.samples - dropped,
            base_changed=max(state.base_changed, changed),
        )

    def _set(self, **values: object) -> None:
        with self._database.transaction() as connection:
            update_state(connection, values)


def index_bytes(change: Change) -> int:
    """Return what a change takes beside its entry in the log."""
    if not isinstance(change, Learn) or change.is_revival:
        return 0
    return INDEX_BYTES * len(change.labels) + 2 * len("".join(change.ids))
