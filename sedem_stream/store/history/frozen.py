"""A history's index as it was at one moment, for another thread to read while writes go on.

Copying millions of rows would hold up the writer, so a row is copied only before it changes. The
copies are temporary, and last as long as the database's connection.
"""

import secrets
from collections.abc import Iterator
from contextlib import closing, suppress
from typing import NamedTuple

from sedem_client.targets import TargetKey
from sedem_stream.errors import Refusal
from sedem_stream.store.database import Database
from sedem_stream.store.history.label_cells import target_in


class FrozenSample(NamedTuple):
    number: int
    id: str | None
    label: TargetKey | None
    position: int
    is_correction: bool


# This many rows are read at a time, and nothing else can use the database meanwhile.
ROWS_PER_READ = 4096

_COLUMNS = ", ".join(FrozenSample._fields)
# Each trigger has an event, and the number of the sample that the event changes.
_TRIGGERS = {
    "changed": ("UPDATE ON main.samples", "old.number"),
    "dropped": ("DELETE ON main.samples", "old.number"),
    "versioned": ("INSERT ON main.versions", "new.number"),
}


class FrozenIndex:
    def __init__(self, database: Database) -> None:
        self._database = database
        copies = f"frozen_{secrets.token_hex(8)}"
        self._copies = copies
        """The name of the table that has the old rows of the samples that have changed."""
        with database.transaction() as connection:
            connection.execute(
                f"CREATE TEMP TABLE {copies} ({_COLUMNS}, PRIMARY KEY (number)) WITHOUT ROWID"
            )
            for name, (event, number) in _TRIGGERS.items():
                connection.execute(
                    f"CREATE TEMP TRIGGER {copies}_{name} BEFORE {event} BEGIN "
                    f"INSERT OR IGNORE INTO {copies} SELECT {_COLUMNS} FROM main.samples "
                    f"WHERE number = {number}; END"
                )

    def between(self, first: int, last: int) -> list[FrozenSample]:
        """Return the samples from number `first` to `last`, which must have existed by then."""
        query = f"SELECT {_COLUMNS} FROM {{}} WHERE number BETWEEN ? AND ?"
        with self._database.transaction():
            rows = self._database.rows(query.format("samples"), first, last)
            copied = self._database.rows(query.format(self._copies), first, last)
        if copied:
            by_number = {row[0]: row for row in rows + copied}
            rows = sorted(by_number.values())
        return [
            FrozenSample(number, id_, target_in(cell), *rest) for number, id_, cell, *rest in rows
        ]

    def changed_since(self) -> list[int]:
        """Return the numbers of the samples that have changed, gone or gained a version."""
        return self._database.column(f"SELECT number FROM {self._copies}")

    def read_once(self, numbers: range) -> Iterator[FrozenSample]:
        """Yield the samples with these numbers, and then close the index."""
        with closing(self):
            for first in numbers[::ROWS_PER_READ]:
                yield from self.between(first, min(first + ROWS_PER_READ - 1, numbers[-1]))

    def close(self) -> None:
        # What cannot be dropped only takes room, until the connection ends.
        with suppress(Refusal), self._database.transaction() as connection:
            for name in _TRIGGERS:
                connection.execute(f"DROP TRIGGER IF EXISTS {self._copies}_{name}")
            connection.execute(f"DROP TABLE IF EXISTS {self._copies}")
