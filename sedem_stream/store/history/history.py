"""The record of a model's writes and samples, and of the rebuild that its edits have made due."""

import uuid
from collections.abc import Iterable, Mapping

from sedem_client.results import HistoryStatus, Label
from sedem_stream.learner import Settings
from sedem_stream.store.changes import Change, Forget, Learn, Rename
from sedem_stream.store.database import Database, has_table, run_script
from sedem_stream.store.format.codec import dumps, loads
from sedem_stream.store.history import (
    bases,
    index,
    label_edits,
    numberings,
    sealed_ids,
    state,
    versions,
    writes,
)
from sedem_stream.store.history.index import SampleIndex
from sedem_stream.store.history.label_edits import LabelEdits
from sedem_stream.store.history.outcomes import LabelEdit, Outcome
from sedem_stream.store.history.sealing import Sealer
from sedem_stream.store.history.state import HistoryState, PendingRebuild, read_state, update_state
from sedem_stream.store.history.versions import Versions
from sedem_stream.store.history.writes import WriteRecord, Writes
from sedem_stream.store.log import Log

# A sample's row in the index and its first version take about this, beside two copies of its id.
INDEX_BYTES_PER_SAMPLE = 56

# The tables are made when a history is first turned on, since a file of format 1 lacks them.
_SCHEMAS = (
    state.SCHEMA,
    bases.SCHEMA,
    index.SCHEMA,
    numberings.SCHEMA,
    sealed_ids.SCHEMA,
    writes.SCHEMA,
    versions.SCHEMA,
    label_edits.SCHEMA,
    "CREATE INDEX log_by_kind ON log (kind) WHERE kind != 'Learn'",
)


class History:
    """The part of a model's log from which it can be learned again.

    An edit makes every checkpoint from its sample's position on stale. Most edits also make a
    rebuild due, which replaces those checkpoints.
    """

    def __init__(self, database: Database, log: Log) -> None:
        self.database = database
        self.log = log
        self.index = SampleIndex(database, log)
        self.writes = Writes(database)
        self.versions = Versions(database)
        self.label_edits = LabelEdits(database)
        self.sealer = Sealer(database, log, self.index)
        self.left_for_next_rebuild = PendingRebuild()
        """The work from the edits that have come since the running rebuild began."""
        self._numbering = uuid.uuid4().hex

    @property
    def state(self) -> HistoryState:
        return read_state(self.database)

    @property
    def plan(self) -> Settings | None:
        """The settings, if any, with which the next rebuild is to start from an empty learner."""
        plan = self.state.plan
        return loads(plan) if plan else None

    @property
    def is_whole(self) -> bool:
        """Whether the history reaches back to the model's first sample."""
        return self.log.is_start(self.state.base)

    @property
    def max_checkpoint_gap_bytes(self) -> float:
        return bases.max_checkpoint_gap_bytes(self.state.capacity)

    def status(self, samples_in_model: int) -> HistoryStatus | None:
        """Describe the history, or return None if the model keeps none."""
        with self.database.transaction() as connection:
            state = self.state
            if not state.is_kept:
                return None
            size = state.written - bases.written_bytes_at(connection, state.base)
        return HistoryStatus(
            state.capacity,
            size,
            state.samples,
            sealed_samples=max(samples_in_model - state.samples, 0),
            rebuilding=state.is_rebuild_due,
            exact_through=(state.inexact_write or state.next_write) - 1,
            latest_write=state.next_write - 1,
        )

    def create_tables(self) -> None:
        with self.database.transaction() as connection:
            if not has_table(connection, "history"):
                run_script(connection, "\n\n".join(_SCHEMAS))
                connection.execute("INSERT INTO history (identity) VALUES (?)", (uuid.uuid4().hex,))

    def begin(self, capacity: int, samples_seen: int = 0) -> None:
        """Begin anew from the log's latest change: a Start, or a Restore of so many samples."""
        with self.database.transaction():
            self.create_tables()
            head = self.log.head()
            self.sealer.seal_through(head)
            self.note_new_base()
            self._update(capacity=capacity, is_opaque=samples_seen > 0)
            # No automatic id may be one that the restored learner has already.
            self.skip_numbers(samples_seen)
            self.sealer.note_checkpoint(head)

    def note_new_base(self, *, is_erased: bool = False) -> None:
        """Record that the base is unrelated to every earlier checkpoint.

        `is_erased` says that a forced rebuild has erased the old base's samples.
        """
        write = self.state.next_write
        self._update(base_changed=write, next_write=write + 1, is_opaque=False)
        if is_erased:
            self._update(base_erased=write)
        if self.is_whole:
            sealed_ids.clear(self.database)

    def skip_numbers(self, next_number: int) -> None:
        """Give no later sample a number below `next_number`."""
        self._update(next_number=max(self.state.next_number, next_number))

    def resize(self, capacity: int) -> None:
        """Resize a history that has begun. With 0 it ends, once any rebuild that is due has run."""
        with self.database.transaction():
            if not capacity and self.state.is_rebuild_due:
                self._update(closed_at=self.log.head())
            elif not capacity:
                self.sealer.seal_through(self.log.head())
            self._update(capacity=capacity)

    def append(self, changes: list[Change], records: Iterable[WriteRecord] = ()) -> int:
        """Add to the log, and to the history if there is one. Return the bytes that they grew."""
        with self.database.transaction():
            first_position = self.log.head() + 1
            size = self.log.append(changes)
            if not self.state.capacity:
                return size
            for record in records:
                self.writes.add(record)
                self.versions.add(record)
                self._update(next_write=record.number + 1)
            for position, change in enumerate(changes, first_position):
                size += index_bytes(change)
                match change:
                    case Learn(is_revival=False):
                        self._add_samples(change, position)
                    case Forget(label):
                        self._edit_label(label, None, position)
                    case Rename(label, new_label):
                        self._edit_label(label, new_label, position)
            self.grow(size)
        return size

    def grow(self, size_bytes: int) -> None:
        self._update(written=self.state.written + size_bytes)

    def edit(self, outcomes: Mapping[int, Outcome], *, is_exact: bool = False) -> None:
        """Give samples other labels, or none. Unless the learner `is_exact`, a rebuild is due."""
        if not outcomes:
            return
        samples = list(self.index.numbered(outcomes))
        counted_before = sum(sample.counts for sample in samples)
        counted_after = sum(outcomes[sample.number].label is not None for sample in samples)
        self.index.update(outcomes, self._latest_write)
        self._update(samples=self.state.samples + counted_after - counted_before)
        self.note_stale(min(sample.position for sample in samples), is_due=not is_exact)

    def drop_writes(self, dropped: set[int], *, is_exact: bool = False) -> None:
        """Make exactly these writes not count. Call `edit` with what follows for the samples."""
        with self.database.transaction():
            toggled = self.writes.set_dropped(dropped)
            has_label_edits = self.label_edits.note_toggled(toggled, self._latest_write)
        # The base may have the label too.
        if has_label_edits and not self.is_whole:
            self.note_stale(self.state.base + 1, is_due=not is_exact)

    def erase(self, numbers: list[int]) -> None:
        """Drop samples for good, and have the next rebuild leave no trace of them."""
        samples = list(self.index.numbered(numbers))
        self.index.erase(numbers)
        counted = sum(sample.counts for sample in samples)
        self._update(samples=self.state.samples - counted)
        first = min((sample.position for sample in samples), default=self.log.head() + 1)
        self.note_stale(first, is_due=True, is_erasing=True)

    def note_stale(self, position: int, *, is_due: bool, is_erasing: bool = False) -> None:
        """Record that the next rebuild must learn again from `position` on.

        With `is_due`, that rebuild is needed soon, since the live learner is not exact.
        """
        work = PendingRebuild(stale_from=position)
        if is_due:
            work = PendingRebuild(position, position, self._latest_write, is_erasing)
        self.left_for_next_rebuild = self.left_for_next_rebuild.joined(work)
        self._update(**vars(work.joined(self.state)))

    def plan_rebuild(self, settings: Settings | None) -> None:
        """Make a whole rebuild due. With `settings`, it starts empty, and so erases any base."""
        self.set_plan(settings)
        is_erasing = settings is not None and not self.is_whole
        self.note_stale(self.state.base + 1, is_due=True, is_erasing=is_erasing)

    def set_plan(self, settings: Settings | None) -> None:
        self._update(plan=dumps(settings) if settings else None)

    @property
    def _latest_write(self) -> int:
        return self.state.next_write - 1

    def _add_samples(self, batch: Learn, position: int) -> None:
        state = self.state
        numberings.record(self.database, batch.numbers[0], self._numbering)
        self.index.add(batch, position, state.next_write - 1)
        self._update(samples=state.samples + len(batch.labels), next_number=batch.numbers[-1] + 1)

    def _edit_label(self, label: Label, into: Label | None, position: int) -> None:
        """Record a renamed or forgotten label.

        The learner has followed, so a rebuild is seldom due. But the next one must go back to the
        label's first sample, or to the base, which may have the label too.
        """
        write = self._latest_write
        renaming = self.index.rename(label, into, write)
        self._update(samples=self.state.samples - renaming.dropped)
        self.label_edits.add(LabelEdit(write, str(label), into), position)
        first_use = renaming.first_position or position
        stale_from = first_use if self.is_whole else self.state.base + 1
        self.note_stale(stale_from, is_due=renaming.is_approximate)

    def _update(self, **values: object) -> None:
        update_state(self.database, **values)


def index_bytes(change: Change) -> int:
    """Return the bytes that a change takes in the history's tables, beside its entry in the log."""
    if not isinstance(change, Learn) or change.is_revival:
        return 0
    return INDEX_BYTES_PER_SAMPLE * len(change.labels) + 2 * len("".join(change.ids))
