"""The numbered changes that lead from a checkpoint to the acknowledged state.

A position alone names no state: a log that is restored from a backup fills the same positions with
other changes. So each opening of a log appends to a branch with a random name, and a position with
its branch stands for one history, in every copy of every log.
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

# A deletion passes through the WAL, so a nearly full disk can only take a small one.
TRIM_BYTES = 1 << 20
# What a search reads at a time, during which nothing else can use the database.
SCANNED_BYTES = 4 << 20

# Made by the first change that needs it, so that a version 1 log can be read on a full disk.
_BRANCHES = "CREATE TABLE IF NOT EXISTS branches (first INTEGER PRIMARY KEY, name TEXT UNIQUE)"
# The branches of the logs that rebuilds have replaced, each with its last position.
_ANCESTORS = "CREATE TABLE ancestors (name TEXT NOT NULL, last INTEGER NOT NULL)"
MOST_ANCESTORS = 4096
# The first term lets SQLite use a history's index of the few entries that are not batches.
_OF_KINDS = "SELECT position FROM log WHERE kind != 'Learn' AND kind IN (?, ?) AND +position > ?"


@dataclass(frozen=True)
class Point:
    position: int
    branch: str
    """Empty for what version 1 wrote."""


class Log:
    """Positions count from 1, with no gaps."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.fork()

    def fork(self) -> None:
        """Append on a new branch from here on."""
        self._branch = secrets.token_hex(8)

    def head(self) -> int:
        """The latest change's position."""
        with self._database.transaction() as connection:
            return int(connection.execute("SELECT max(position) FROM log").fetchone()[0] or 0)

    def point(self, position: int) -> Point:
        """Also of a change that has been trimmed, or that is about to be appended."""
        query = "SELECT name FROM branches WHERE first <= ? ORDER BY first DESC LIMIT 1"
        with self._database.transaction() as connection:
            if position > self.head():
                return Point(position, self._branch)
            has_branches = has_table(connection, "branches")
            row = connection.execute(query, (position,)).fetchone() if has_branches else None
        return Point(position, row[0] if row else "")

    def includes(self, point: Point) -> bool:
        """Whether this log has come through `point`, or was rebuilt from one that had."""
        if point.position <= self.head() and self.point(point.position) == point:
            return True
        return any(name == point.branch and point.position <= at for name, at in self._ancestors())

    def descend_from(self, earlier: "Log") -> None:
        with earlier._database.transaction() as connection:
            branches = [(1, ""), *connection.execute("SELECT first, name FROM branches ORDER BY 1")]
            ends = [first - 1 for first, _ in branches[1:]] + [earlier.head()]
            ended = [(name, end) for (_, name), end in zip(branches, ends, strict=True) if end]
            ancestors = (earlier._ancestors() + ended)[-MOST_ANCESTORS:]
        with self._database.transaction() as connection:
            connection.execute(_ANCESTORS)
            connection.executemany("INSERT INTO ancestors VALUES (?, ?)", ancestors)

    def kind_at(self, position: int) -> str | None:
        """None if it has been trimmed."""
        with self._database.transaction() as connection:
            row = connection.execute(
                "SELECT kind FROM log WHERE position = ?", (position,)
            ).fetchone()
        return row[0] if row else None

    def positions_of(self, kinds: tuple[type, type], after: int = 0) -> list[int]:
        """Neither of the kinds may be Learn."""
        with self._database.transaction() as connection:
            rows = connection.execute(_OF_KINDS, (*(TAGS[kind] for kind in kinds), after))
            return sorted(position for (position,) in rows)

    def last_beginning(self) -> int:
        """The position of the latest change that needs no earlier state, or 0 if it was trimmed."""
        return max(self.positions_of((Start, Restore)), default=0)

    def append(self, changes: list[Change]) -> int:
        """Returns the bytes added."""
        with self._database.transaction():
            first = self.head() + 1
            return sum(self.put(position, change) for position, change in enumerate(changes, first))

    def put(self, position: int, change: Change) -> int:
        """Append a change. Only the first of a log may be at any position."""
        kind, data = TAGS[type(change)], dumps(change)
        with self._database.transaction() as connection:
            connection.execute(_BRANCHES)
            entry = (position, kind, _crc32(kind, "", data), data)
            connection.execute("INSERT INTO log VALUES (?, ?, ?, '', ?)", entry)
            branch = (position, self._branch)
            connection.execute("INSERT OR IGNORE INTO branches VALUES (?, ?)", branch)
        return len(data)

    def copy_from(self, source: "Log", positions: range) -> None:
        """Begin with those entries that `source` has, on the branches that they are on there."""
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

    def first_lines(self, positions: range) -> list[tuple[int, str]]:
        """Return the latest few batches among `positions`, newest first, each as its JSON alone."""
        query = (
            "SELECT position, samples FROM log WHERE position BETWEEN ? AND ? AND kind = 'Learn' "
            "ORDER BY position DESC"
        )
        lines, size = [], 0
        with self._database.transaction() as connection:
            for position, data in connection.execute(query, (positions.start, positions.stop - 1)):
                lines.append((position, data[: data.find(b"\n")].decode(errors="replace")))
                size += len(data)
                if size >= SCANNED_BYTES:
                    break
        return lines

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

    def read(self, position: int, device: torch.device = CPU) -> Change:
        query = "SELECT kind, crc32, fields, samples FROM log WHERE position = ?"
        with self._database.transaction() as connection:
            entry = connection.execute(query, (position,)).fetchone()
        if entry is None:
            raise Damaged(f"no sound checkpoint covers entry {position}, which has left the log")
        kind, crc32, text, data = entry
        if crc32 != _crc32(kind, text, data):
            raise Damaged(f"entry {position} of the model's log does not match its checksum")
        # Only version 1 has text, and it kept an entry's samples apart from its other fields.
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
