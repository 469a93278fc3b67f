"""Keeping a history within its capacity, by sealing its oldest samples into a later base."""

from collections.abc import Iterable

from sedem_stream.store.automatic_ids import automatic_number
from sedem_stream.store.database import Database
from sedem_stream.store.history import bases, sealed_ids
from sedem_stream.store.history.digests import digest_of
from sedem_stream.store.history.index import MAX_NUMBER, SampleIndex
from sedem_stream.store.history.state import read_state, update_state
from sedem_stream.store.history.writes import COUNTS
from sedem_stream.store.log import Log

# Past this many, the oldest sealed sources are forgotten, so that the table stops growing.
MAX_SEALED_SOURCES = 10_000

# In these queries, the samples before number `:end` are being sealed, and so are the label edits
# at the positions from `:first` to `:last`.
_SEALED_EDITS = "FROM label_edits WHERE position BETWEEN :first AND :last"
_LATEST_CHANGE = f"""
SELECT max(changed) FROM (
    SELECT changed FROM samples WHERE number < :end UNION SELECT changed {_SEALED_EDITS}
)
"""
# The last term is for a write that replaced a sample: undoing it would have to bring that back.
_SEAL_SOURCES = f"""
INSERT OR IGNORE INTO sealed_sources SELECT source FROM writes
WHERE source != '' AND {COUNTS} AND write IN (
    SELECT write FROM versions WHERE number < :end
    UNION SELECT write {_SEALED_EDITS}
    UNION SELECT changed FROM samples WHERE number < :end AND label IS NULL
)
"""
_TRIM_SEALED_SOURCES = f"""
DELETE FROM sealed_sources
WHERE rowid <= (SELECT max(rowid) - {MAX_SEALED_SOURCES} FROM sealed_sources)
"""
_DROP_UNUSED_WRITES = """
DELETE FROM writes WHERE write NOT IN (SELECT write FROM label_edits)
AND write < (SELECT coalesce(min(write), 1 << 62) FROM versions)
"""


class Sealer:
    """The part of a history that moves its base, and knows which samples are sealed."""

    def __init__(self, database: Database, log: Log, index: SampleIndex) -> None:
        self._database = database
        self._log = log
        self._index = index
        self._pinned: set[int] | None = None
        """While a rebuild runs, the positions of the checkpoints that it may need."""

    def note_checkpoint(self, position: int) -> None:
        """Record that there is a checkpoint at `position`, which may later become the base."""
        with self._database.transaction() as connection:
            state = read_state(self._database)
            if state.capacity:
                written = state.written - self._log.size_after(position)
                bases.set_written_bytes(connection, position, written)

    def retain(self, positions: list[int]) -> tuple[set[int], int]:
        """Move the base on if the history is full, given two or more checkpoints, newest first.

        Returns:
            The positions of the checkpoints that are still needed, and the position through which
            the log may be trimmed.
        """
        # Recovery uses the second latest checkpoint if the latest is damaged.
        latest, fallback, *_ = positions
        with self._database.transaction() as connection:
            state = read_state(self._database)
            if not state.is_kept:
                return {latest, fallback}, fallback
            written_at = bases.read_written_bytes(connection, state.base)
            # A checkpoint from after an edit is stale, and the rebuild will drop it.
            end = state.inexact_from or latest
            older = [at for at in written_at.keys() & positions[1:] if state.base < at < end]

            # A checkpoint from before a rollback has learned samples that no longer count.
            start = self._log.latest_start_position()
            candidates = {at: written_at[at] for at in older if at >= start}
            candidates[state.base] = written_at[state.base]
            # A history that is being turned off has no capacity, and is never full.
            capacity = state.capacity or state.written + 1
            kept = bases.choose(candidates, state.written, capacity)

            may_seal = self._pinned is None and state.capacity > 0
            base = kept[0] if may_seal else state.base
            if base != state.base:
                self.seal_through(base)
            from_base = {at: written_at[at] for at in (base, *older) if at >= base}
            kept += bases.rebuild_starts(from_base, state.written)
            # A base that is a Start or a Restore is an entry of the log, which must stay.
            is_in_log = self._log.kind_at(base) in ("Start", "Restore")
        needed = {latest, fallback, base, *kept, *(self._pinned or ())}
        last_unneeded = base - 1 if is_in_log else base
        return needed, min(fallback, last_unneeded)

    def seal_through(self, position: int) -> None:
        """Make the state at `position` the base, and drop the records of the samples in it."""
        with self._database.transaction() as connection:
            state = read_state(self._database)
            query = "SELECT number FROM samples WHERE position > ? ORDER BY number LIMIT 1"
            first_kept = self._database.value(query, position)
            end = MAX_NUMBER if first_kept is None else first_kept

            latest_change = self._seal_writes(end, range(state.base + 1, position + 1))
            counted = self._seal_samples(end, state.capacity)
            bases.drop_written_bytes(connection, before=position)
            update_state(
                self._database,
                base=position,
                samples=state.samples - counted,
                base_changed=max(state.base_changed, latest_change),
            )

    def pin(self, checkpoints: Iterable[int]) -> None:
        """Keep the base and these checkpoints, while a rebuild reads or writes the history.

        Samples that are past the capacity count as sealed meanwhile. Otherwise edits of old
        samples would keep each rebuild from sealing any, and the history would grow for ever.
        """
        self._pinned = set(checkpoints)
        self._index.sealing_through = self._end_of_overflow()

    def unpin(self) -> None:
        self._pinned = None
        self._index.sealing_through = 0

    def overflow(self) -> list[int]:
        """Return the numbers of the samples that may have been reported as sealed, but are not."""
        end = max(self._index.sealing_through, self._end_of_overflow())
        if not end:
            return []
        return self._database.column("SELECT number FROM samples WHERE position <= ?", end)

    def sealed_ids_among(self, ids: list[str]) -> set[str]:
        """Return the ids that name a sealed sample. It misses none, but may include others."""
        if not ids:
            return set()
        with self._database.transaction() as connection:
            state = read_state(self._database)
            if not state.capacity:
                return set()
            sealed = self._index.sealing_among(ids)
            if self._log.is_start(state.base):
                return sealed
            first_unsealed = self._index.first_number(default=state.next_number)
            sealed |= sealed_ids.among(connection, ids)
        for id_ in ids:
            number = automatic_number(id_)
            if number is not None and number < first_unsealed:
                sealed.add(id_)
        return sealed

    def sealed_keys_among(self, keys: list[str]) -> set[str]:
        """Return the keys that a sealed sample came under, and perhaps others."""
        key_by_id = {_id_of_key(digest_of(key)): key for key in keys}
        sealed = {key_by_id[id_] for id_ in self.sealed_ids_among(list(key_by_id))}
        return sealed | {key for key in keys if self._index.is_sealing_key(key)}

    def _end_of_overflow(self) -> int:
        """Return the position through which samples are past the capacity, or 0 if none is."""
        with self._database.transaction() as connection:
            state = read_state(self._database)
            written_at = bases.read_written_bytes(connection, state.base)
        if not state.capacity or state.written - written_at[state.base] <= state.capacity:
            return 0
        return bases.choose(written_at, state.written, state.capacity)[0]

    def _seal_writes(self, end: int, positions: range) -> int:
        """Make final what writes said of the samples before `end`, and the edits at `positions`.

        Returns:
            The latest write that changed any of them, or 0.
        """
        values = {"end": end, "first": positions.start, "last": positions.stop - 1}
        with self._database.transaction() as connection:
            connection.execute(_SEAL_SOURCES, values)
            connection.execute(_TRIM_SEALED_SOURCES)
            (latest_change,) = connection.execute(_LATEST_CHANGE, values).fetchone()
            connection.execute("DELETE FROM versions WHERE number < :end", values)
            connection.execute(_DROP_UNUSED_WRITES)
        return latest_change or 0

    def _seal_samples(self, end: int, capacity: int) -> int:
        """Move the samples before `end` from the index to the filter. Return how many counted."""
        # The `+` keeps SQLite from choosing the index of ids or keys over that of numbers.
        database = self._database
        ids = database.column("SELECT id FROM samples WHERE number < ? AND +id IS NOT NULL", end)
        key_digests = database.column(
            "SELECT DISTINCT key FROM samples WHERE number < ? AND +key IS NOT NULL", end
        )
        counted = database.value("SELECT count(label) FROM samples WHERE number < ?", end)
        with database.transaction() as connection:
            connection.execute("DELETE FROM samples WHERE number < ?", (end,))
            sealed_ids.add(connection, [*ids, *map(_id_of_key, key_digests)], capacity)
        return int(counted)


def _id_of_key(digest: int) -> str:
    """Return the id that stands for a key in the filter of sealed ids."""
    return f"\0key {digest}"
