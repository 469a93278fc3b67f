"""A history's index as it was at one moment, for another thread to read while writes go on.

Copying millions of rows would hold up the writer, so a row is copied only before it changes. The
copies are temporary, and last as long as the database's connection.
"""

import secrets
from collections.abc import Iterator
from contextlib import closing, suppress

from sedem_stream.errors import Refusal
from sedem_stream.store.database import Database

Row = tuple[int, str | None, str | None]
"""A sample's number, id and label."""

# Read at a time, during which nothing else can use the database.
PAGE = 4096

_COLUMNS = "number INTEGER PRIMARY KEY, id TEXT, label TEXT"
_EVENTS = {"changed": "UPDATE", "dropped": "DELETE"}


class FrozenIndex:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._copies = copies = f"frozen_{secrets.token_hex(8)}"
        with database.transaction() as connection:
            connection.execute(f"CREATE TEMP TABLE {copies} ({_COLUMNS})")
            for name, event in _EVENTS.items():
                connection.execute(
                    f"CREATE TEMP TRIGGER {copies}_{name} BEFORE {event} ON main.samples BEGIN "
                    f"INSERT OR IGNORE INTO {copies} VALUES (old.number, old.id, old.label); END"
                )

    def between(self, first: int, last: int) -> list[Row]:
        """Of numbers that had been given out by then."""
        query = "SELECT number, id, label FROM {} WHERE number BETWEEN ? AND ?"
        with self._database.transaction() as connection:
            rows = connection.execute(query.format("samples"), (first, last)).fetchall()
            copied = connection.execute(query.format(self._copies), (first, last)).fetchall()
        return sorted({row[0]: row for row in rows + copied}.values()) if copied else rows

    def read_once(self, numbers: range) -> Iterator[Row]:
        with closing(self):
            for first in numbers[::PAGE]:
                yield from self.between(first, min(first + PAGE - 1, numbers[-1]))

    def close(self) -> None:
        # What cannot be dropped only takes room, until the connection ends.
        with suppress(Refusal), self._database.transaction() as connection:
            for name in _EVENTS:
                connection.execute(f"DROP TRIGGER IF EXISTS {self._copies}_{name}")
            connection.execute(f"DROP TABLE IF EXISTS {self._copies}")
