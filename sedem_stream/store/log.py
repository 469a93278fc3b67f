"""A model's log: the numbered changes that lead from a checkpoint to the acknowledged state.

A position alone does not identify a state, since a log that is restored from a backup fills the
same positions with other changes. So each time that a log is opened, it appends to a new branch,
which has a random name. A position together with its branch identifies one state, in every copy of
every log.
"""

import secrets
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import torch

from sedem_stream.device import CPU
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.store.changes import Change, Restore, Start
from sedem_stream.store.database import Database, has_table
from sedem_stream.store.errors import Damaged
from sedem_stream.store.format import version_1
from sedem_stream.store.format.codec import dumps, loads
from sedem_stream.store.format.tags import TAGS

# Entries are deleted in transactions of about this size. A deletion passes through SQLite's
# write-ahead log, so a nearly full disk can only take a small one.
TRIM_BYTES = 1 << 20
# A search reads this much at a time, and nothing else can use the database meanwhile.
SCANNED_BYTES = 4 << 20

# Each branch, with its first position. The first change that needs the table makes it, so that a
# log of format 1 can be read on a full disk.
_BRANCHES = "CREATE TABLE IF NOT EXISTS branches (first INTEGER PRIMARY KEY, name TEXT UNIQUE)"
# The branches of the logs that rebuilds have replaced, each with its last position.
_ANCESTORS = "CREATE TABLE ancestors (name TEXT NOT NULL, last INTEGER NOT NULL)"
# This bound keeps the table small. Its value is a judgement.
MAX_ANCESTORS = 4096
# The first term lets SQLite use a history's index of the few entries that are not batches.
_OF_KINDS = "SELECT position FROM log WHERE kind != 'Learn' AND kind IN (?, ?) AND +position > ?"


@dataclass(frozen=True)
class LogPoint:
    """A position on a branch, which identifies one state of a model."""

    position: int
    branch: str
    """It is empty for entries that format 1 wrote."""


class Log:
    """The log's entries. Positions count from 1 with no gaps, and the oldest may be trimmed."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.fork()

    def fork(self) -> None:
        """Append on a new branch from here on."""
        self._branch = secrets.token_hex(8)

    def head(self) -> int:
        """Return the position of the latest change, or 0 if there is none."""
        return int(self._database.value("SELECT max(position) FROM log") or 0)

    def point(self, position: int) -> LogPoint:
        """Add the branch to a position, which may be trimmed already or not yet appended."""
        query = "SELECT name FROM branches WHERE first <= ? ORDER BY first DESC LIMIT 1"
        with self._database.transaction() as connection:
            if position > self.head():
                return LogPoint(position, self._branch)
            if not has_table(connection, "branches"):
                return LogPoint(position, "")
            return LogPoint(position, self._database.value(query, position) or "")

    def includes(self, point: LogPoint) -> bool:
        """Say whether this log has passed `point`, or was rebuilt from a log that had."""
        if point.position <= self.head() and self.point(point.position) == point:
            return True
        return any(name == point.branch and point.position <= at for name, at in self._ancestors())

    def descend_from(self, earlier: "Log") -> None:
        """Record that this log replaces `earlier`, so that it `includes` that log's points."""
        with earlier._database.transaction() as connection:
            branches = [(1, ""), *connection.execute("SELECT first, name FROM branches ORDER BY 1")]
            last_positions = [first - 1 for first, _ in branches[1:]] + [earlier.head()]
            ancestors = earlier._ancestors()
        for (_, name), last in zip(branches, last_positions, strict=True):
            if last:
                ancestors.append((name, last))
        with self._database.transaction() as connection:
            connection.execute(_ANCESTORS)
            connection.executemany(
                "INSERT INTO ancestors VALUES (?, ?)", ancestors[-MAX_ANCESTORS:]
            )

    def kind_at(self, position: int) -> str | None:
        """Return the tag of the change at a position, or None if that has been trimmed."""
        kind: str | None = self._database.value("SELECT kind FROM log WHERE position = ?", position)
        return kind

    def is_start(self, position: int) -> bool:
        """Say whether the change at a position is a Start, which begins with an empty learner."""
        return self.kind_at(position) == TAGS[Start]

    def positions_of(self, kinds: tuple[type, type], after: int = 0) -> list[int]:
        """List the positions of two kinds of change, neither of which may be Learn."""
        tags = [TAGS[kind] for kind in kinds]
        return sorted(self._database.column(_OF_KINDS, *tags, after))

    def latest_start_position(self) -> int:
        """Return the position of the latest Start or Restore, or 0 if that has been trimmed."""
        return max(self.positions_of((Start, Restore)), default=0)

    def append(self, changes: list[Change]) -> int:
        """Append changes in one transaction, and return their size in bytes."""
        size = 0
        with self._database.transaction():
            for position, change in enumerate(changes, self.head() + 1):
                size += self.put(position, change)
        return size

    def put(self, position: int, change: Change) -> int:
        """Append a change at a position, and return its size in bytes.

        The position must follow the head, unless the log is empty.
        """
        kind = TAGS[type(change)]
        data = dumps(change)
        with self._database.transaction() as connection:
            connection.execute(_BRANCHES)
            entry = (position, kind, _crc32(kind, "", data), data)
            connection.execute("INSERT INTO log VALUES (?, ?, ?, '', ?)", entry)
            branch = (position, self._branch)
            connection.execute("INSERT OR IGNORE INTO branches VALUES (?, ?)", branch)
        return len(data)

    def copy_from(self, source: "Log", positions: range) -> None:
        """Fill an empty log with the entries that `source` has, keeping their branches."""
        branches = source._database.rows("SELECT * FROM branches WHERE first < ?", positions.stop)
        with self._database.transaction() as connection:
            connection.execute(_BRANCHES)
            connection.executemany("INSERT INTO branches VALUES (?, ?)", branches)
        for position in positions:
            stop_if_abandoned()
            entries = source._database.rows("SELECT * FROM log WHERE position = ?", position)
            self._database.run("INSERT INTO log VALUES (?, ?, ?, ?, ?)", entries)

    def after(self, position: int, device: torch.device = CPU) -> Iterator[Change]:
        for later in range(position + 1, self.head() + 1):
            yield self.read(later, device)

    def unchanged(self) -> AbstractContextManager[object]:
        """Keep out writes and rebuilds until the block has ended."""
        return self._database.transaction()

    def batch_headers(self, positions: range) -> list[tuple[int, str]]:
        """Return the position and the JSON line of the latest few batches, newest first."""
        query = (
            "SELECT position, samples FROM log WHERE position BETWEEN ? AND ? AND kind = 'Learn' "
            "ORDER BY position DESC"
        )
        headers = []
        scanned_bytes = 0
        with self._database.transaction() as connection:
            for position, data in connection.execute(query, (positions.start, positions.stop - 1)):
                first_line = data[: data.find(b"\n")]
                headers.append((position, first_line.decode(errors="replace")))
                scanned_bytes += len(data)
                if scanned_bytes >= SCANNED_BYTES:
                    break
        return headers

    def size_after(self, position: int) -> int:
        """Return the size in bytes of the changes after `position`."""
        query = "SELECT total(length(fields) + length(samples)) FROM log WHERE position > ?"
        return int(self._database.value(query, position))

    def trim(self, position: int) -> None:
        """Drop the changes up to `position`, which must be before the head."""
        query = "SELECT position, length(samples) FROM log WHERE position <= ? ORDER BY position"
        pending_bytes = 0
        for last, size in self._database.rows(query, position):
            pending_bytes += size
            if pending_bytes >= TRIM_BYTES or last == position:
                self._database.run("DELETE FROM log WHERE position <= ?", [(last,)])
                pending_bytes = 0

    def read(self, position: int, device: torch.device = CPU) -> Change:
        query = "SELECT kind, crc32, fields, samples FROM log WHERE position = ?"
        with self._database.transaction() as connection:
            entry = connection.execute(query, (position,)).fetchone()
        if entry is None:
            raise Damaged(f"no sound checkpoint covers entry {position}, which has left the log")
        kind, crc32, text, data = entry
        if crc32 != _crc32(kind, text, data):
            raise Damaged(f"entry {position} of the model's log does not match its checksum")
        # Only format 1 has `text`, since it kept an entry's samples apart from its other fields.
        value: Any = loads(data, device) if data else None
        change: Change = version_1.change(kind, text, value) if text else value
        return change

    def _ancestors(self) -> list[tuple[str, int]]:
        with self._database.transaction() as connection:
            if not has_table(connection, "ancestors"):
                return []
            return connection.execute("SELECT name, last FROM ancestors").fetchall()


def _crc32(kind: str, fields: str, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(f"{kind}{fields}".encode()))
