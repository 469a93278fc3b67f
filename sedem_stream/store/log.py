"""The numbered changes that lead from a checkpoint to the acknowledged state.

A position alone names no state: a log that is restored from a backup fills the same positions with
other changes. So each opening of a log appends to a branch with a random name, and a position with
its branch stands for one history, in every copy of every log.
"""

import secrets
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sedem_stream.store.changes import Change
from sedem_stream.store.database import Database
from sedem_stream.store.errors import Damaged
from sedem_stream.store.format import version_1
from sedem_stream.store.format.codec import dumps, loads
from sedem_stream.store.format.tags import TAGS

# A deletion passes through the WAL, so a nearly full disk can only take a small one.
TRIM_BYTES = 1 << 20

# Made by the first change that needs it, so that a version 1 log can be read on a full disk.
_BRANCHES = "CREATE TABLE IF NOT EXISTS branches (first INTEGER PRIMARY KEY, name TEXT UNIQUE)"


@dataclass(frozen=True)
class Point:
    position: int
    branch: str
    """Empty for what version 1 wrote."""


class Log:
    """Positions count from 1, with no gaps."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._branch = secrets.token_hex(8)

    def head(self) -> int:
        """The latest change's position."""
        return self._position("SELECT max(position) FROM log")

    def point(self, position: int) -> Point:
        """Also of a change that has been trimmed, or that is about to be appended."""
        query = "SELECT name FROM branches WHERE first <= ? ORDER BY first DESC LIMIT 1"
        with self._database.transaction() as connection:
            if position > self.head():
                return Point(position, self._branch)
            has_branches = connection.execute("PRAGMA table_info(branches)").fetchall()
            row = connection.execute(query, (position,)).fetchone() if has_branches else None
        return Point(position, row[0] if row else "")

    def includes(self, point: Point) -> bool:
        return point.position <= self.head() and self.point(point.position) == point

    def last_beginning(self) -> int:
        """The position of the latest change that needs no earlier state, or 0 if it was trimmed."""
        return self._position("SELECT max(position) FROM log WHERE kind IN ('Start', 'Restore')")

    def append(self, changes: list[Change]) -> int:
        """Returns the bytes added."""
        size = 0
        with self._database.transaction() as connection:
            connection.execute(_BRANCHES)
            for change in changes:
                kind, data = TAGS[type(change)], dumps(change)
                entry = connection.execute(
                    "INSERT INTO log (kind, crc32, fields, samples) VALUES (?, ?, '', ?)",
                    (kind, _crc32(kind, "", data), data),
                )
                connection.execute(
                    "INSERT OR IGNORE INTO branches VALUES (?, ?)", (entry.lastrowid, self._branch)
                )
                size += len(data)
        return size

    def after(self, position: int) -> Iterator[Change]:
        for later in range(position + 1, self.head() + 1):
            yield self._read(later)

    def size_after(self, position: int) -> int:
        """The bytes of the changes after `position`."""
        query = "SELECT total(length(fields) + length(samples)) FROM log WHERE position > ?"
        with self._database.transaction() as connection:
            return int(connection.execute(query, (position,)).fetchone()[0])

    def trim(self, position: int) -> None:
        """Drop the changes up to `position`, which must be before the head."""
        query = "SELECT position, length(samples) FROM log WHERE position <= ? ORDER BY position"
        with self._database.transaction() as connection:
            entries = connection.execute(query, (position,)).fetchall()
        pending = 0
        for last, size in entries:
            if (pending := pending + size) >= TRIM_BYTES or last == position:
                with self._database.transaction() as connection:
                    connection.execute("DELETE FROM log WHERE position <= ?", (last,))
                pending = 0

    def _position(self, query: str) -> int:
        with self._database.transaction() as connection:
            return int(connection.execute(query).fetchone()[0] or 0)

    def _read(self, position: int) -> Change:
        query = "SELECT kind, crc32, fields, samples FROM log WHERE position = ?"
        with self._database.transaction() as connection:
            entry = connection.execute(query, (position,)).fetchone()
        if entry is None:
            raise Damaged(f"no sound checkpoint covers entry {position}, which has left the log")
        kind, crc32, text, data = entry
        if crc32 != _crc32(kind, text, data):
            raise Damaged(f"entry {position} of the model's log does not match its checksum")
        # Only version 1 has text, and it kept an entry's samples apart from its other fields.
        value: Any = loads(data) if data else None
        change: Change = version_1.change(kind, text, value) if text else value
        return change


def _crc32(kind: str, fields: str, data: bytes) -> int:
    return zlib.crc32(data, zlib.crc32(f"{kind}{fields}".encode()))
