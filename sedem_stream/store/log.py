"""The numbered changes that lead from a checkpoint to the acknowledged state."""

import zlib
from collections.abc import Iterator
from typing import Any

from sedem_stream.store.changes import Change
from sedem_stream.store.database import Database
from sedem_stream.store.errors import Damaged
from sedem_stream.store.format import version_1
from sedem_stream.store.format.codec import dumps, loads
from sedem_stream.store.format.tags import TAGS


class Log:
    """Positions count from 1, with no gaps."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def head(self) -> int:
        """The latest change's position."""
        return self._position("SELECT max(position) FROM log")

    def last_beginning(self) -> int:
        """The position of the latest change that needs no earlier state, or 0 if it was trimmed."""
        return self._position("SELECT max(position) FROM log WHERE kind IN ('Start', 'Restore')")

    def append(self, changes: list[Change]) -> int:
        """Returns the bytes added."""
        size = 0
        with self._database.transaction() as connection:
            for change in changes:
                kind, data = TAGS[type(change)], dumps(change)
                connection.execute(
                    "INSERT INTO log (kind, crc32, fields, samples) VALUES (?, ?, '', ?)",
                    (kind, _crc32(kind, "", data), data),
                )
                size += len(data)
        return size

    def after(self, position: int) -> Iterator[Change]:
        head = self.head()
        if position > head:
            raise Damaged(f"the model's log ends at entry {head}, before its checkpoint")
        for later in range(position + 1, head + 1):
            yield self._read(later)

    def size_after(self, position: int) -> int:
        """The bytes of the changes after `position`."""
        query = "SELECT total(length(fields) + length(samples)) FROM log WHERE position > ?"
        with self._database.transaction() as connection:
            return int(connection.execute(query, (position,)).fetchone()[0])

    def trim(self, position: int) -> None:
        """Drop the changes up to `position`, which must be before the head."""
        with self._database.transaction() as connection:
            connection.execute("DELETE FROM log WHERE position <= ?", (position,))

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
