"""Copying a history's tables to the store of a rebuild, while writes go on."""

from collections.abc import Iterable
from typing import Any

from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.store.database import Database, copy_tables
from sedem_stream.store.history.frozen import ROWS_PER_READ

# These are copied in one go, while the writer pauses. The tables that have a row for each sample or
# write are copied a page at a time beforehand.
_SMALL_TABLES = (
    "producers",
    "offsets",
    "file_marks",
    "waiting",
    "waiting_columns",
    "sqlite_sequence",  # So that no waiting input is given the number of an earlier one.
    "tally",
    "queries",
    "referrals",
    "verdicts",
    "verdict_writes",
    "history",
    "erased",
    "numberings",
    "sealed",
    "dropped_writes",
    "label_edits",
    "sealed_sources",
)


class TableCopy:
    def __init__(self, source: Database, target: Database) -> None:
        self._source = source
        self._target = target
        self._last_number = -1
        self._last_write = -1

    def catch_up(self) -> None:
        """Copy the samples and the writes that are new, leaving out the erased samples."""
        while self._copy_samples():
            stop_if_abandoned()
        query = f"SELECT * FROM writes WHERE write > ? ORDER BY write LIMIT {ROWS_PER_READ}"
        while writes := self._source.rows(query, self._last_write):
            self._insert("writes", writes)
            self._last_write = writes[-1][0]

    def copy_again(self, numbers: Iterable[int]) -> None:
        """Replace the copies of samples that have changed since they were copied."""
        for number in numbers:
            for table in ("samples", "versions"):
                rows = f"FROM {table} WHERE number = ?"
                self._target.run(f"DELETE {rows}", [(number,)])
                self._insert(table, self._source.rows(f"SELECT * {rows}", number))

    def copy_small(self, names: Iterable[str] = _SMALL_TABLES) -> None:
        with self._source.transaction() as old, self._target.transaction() as new:
            copy_tables(old, new, names)

    def _copy_samples(self) -> bool:
        """Copy the next page of samples with their versions, and say whether there was one."""
        with self._source.transaction():
            query = f"SELECT * FROM samples WHERE number > ? ORDER BY number LIMIT {ROWS_PER_READ}"
            samples = self._source.rows(query, self._last_number)
            if not samples:
                return False
            query = "SELECT * FROM versions WHERE number > ? AND number <= ?"
            versions = self._source.rows(query, self._last_number, samples[-1][0])
        # An erased sample has no version.
        numbers = {version[0] for version in versions}
        self._insert("samples", [sample for sample in samples if sample[0] in numbers])
        self._insert("versions", versions)
        self._last_number = samples[-1][0]
        return True

    def _insert(self, table: str, rows: list[Any]) -> None:
        if rows:
            placeholders = ", ".join("?" * len(rows[0]))
            self._target.run(f"INSERT INTO {table} VALUES ({placeholders})", rows)
