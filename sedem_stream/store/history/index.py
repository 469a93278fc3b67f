"""Each sample of a history: its id, its place in the log, and its present label."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple

from sedem_client.results import Label
from sedem_stream.store.changes import AUTOMATIC_ID, Learn, automatic_id
from sedem_stream.store.database import Database
from sedem_stream.store.history.digests import digests_of
from sedem_stream.store.log import Log

# A sample with no label has been deleted, forgotten or rolled back, and goes at the next rebuild.
# `erased` and `checked` outlive rebuilds, and so hold nothing but numbers.
SCHEMA = """
CREATE TABLE samples (
    number INTEGER PRIMARY KEY,
    id TEXT,
    label TEXT,
    position INTEGER NOT NULL,
    row INTEGER NOT NULL,
    digest INTEGER
);

CREATE INDEX samples_by_id ON samples (id) WHERE id IS NOT NULL;

CREATE TABLE erased (number INTEGER PRIMARY KEY);

CREATE TABLE checked (number INTEGER PRIMARY KEY);
"""
_ID = f"coalesce(id, '{AUTOMATIC_ID}' || number)"
_ENTRIES = f"SELECT number, {_ID}, label, position, row, digest FROM samples"
_AUTOMATIC = re.compile(rf"{AUTOMATIC_ID}(0|[1-9][0-9]{{0,17}})")


class Entry(NamedTuple):
    number: int
    id: str
    label: str | None
    """As text, which is what identifies a label."""
    position: int
    row: int
    digest: int | None
    """Of the input, if the caller gave the id."""


class SampleIndex:
    def __init__(self, database: Database, log: Log) -> None:
        self.sealing_through = 0
        """Learned samples up to this position are about to be sealed, and no id finds them."""
        self._database, self._log = database, log

    def named(self, id_: str) -> list[Entry]:
        """Newest first. Feedback on an id that is used again leaves several."""
        number = number_in(id_)
        condition = f"{_named(number)} AND (position > ?3 OR label IS NULL) ORDER BY number DESC"
        return self._entries(condition, id_, number, self.sealing_through)

    def latest(self, ids: Iterable[str]) -> dict[str, Entry]:
        """For each id that has one, its newest sample that is still learned."""
        return self._newest(ids, "position > ?3")

    def sealing_among(self, ids: Iterable[str]) -> set[str]:
        return set(self._newest(ids, "position <= ?3") if self.sealing_through else ())

    def numbered(self, numbers: Iterable[int]) -> Iterator[Entry]:
        """Those that are still learned."""
        for number in numbers:
            yield from self._entries("number = ? AND label IS NOT NULL", number)

    def page(self, limit: int, before: int | None, label: Label | None = None) -> list[Entry]:
        """Learned samples, newest first."""
        condition = "number < ? AND label = coalesce(?, label) ORDER BY number DESC LIMIT ?"
        return self._entries(
            condition, 2**63 - 1 if before is None else before, _text(label), limit
        )

    def inputs(self, entries: Iterable[Entry]) -> Iterator[tuple[list[Entry], Learn]]:
        """Each run of `entries` that share a change of the log, with that whole change."""
        for position, run in groupby(entries, key=lambda entry: entry.position):
            change = self._log.read(position)
            assert isinstance(change, Learn)
            yield list(run), change

    def add(self, change: Learn, position: int) -> None:
        given = zip(change.ids, change.numbers, strict=False)
        ids = {row: id_ for row, (id_, n) in enumerate(given) if id_ not in ("", automatic_id(n))}
        digests = digests_of(change.samples) if ids else []
        rows = (
            (number, ids.get(row), str(label), position, row, digests[row] if row in ids else None)
            for row, (number, label) in enumerate(zip(change.numbers, change.labels, strict=True))
        )
        self._run_many("INSERT INTO samples VALUES (?, ?, ?, ?, ?, ?)", rows)

    def amend(self, numbers: list[int], into: list[Label] | None) -> tuple[int | None, int]:
        """Returns the first position that it touches, and how many samples it takes away."""
        with self._database.transaction():
            entries = [each for number in numbers for each in self._entries("number = ?", number)]
            labels = map(str, into) if into else [None] * len(numbers)
            update = "UPDATE samples SET label = ? WHERE number = ?"
            self._run_many(update, zip(labels, numbers, strict=True))
            if into is None:
                self.mark_erased(numbers)
        dropped = sum(entry.label is not None for entry in entries) if into is None else 0
        return min((entry.position for entry in entries), default=None), dropped

    def rename(self, label: Label, into: Label | None) -> int:
        """Returns how many samples had the label."""
        update = "UPDATE samples SET label = ? WHERE label = ?"
        return self._run_many(update, [(_text(into), str(label))])

    def revert(self, labels: dict[int, str]) -> int | None:
        """Leave only these samples learned, bar the erased. Returns their count.

        If one is no longer here, it changes nothing and returns None.
        """
        erased = set(self.erased())
        wanted = [(label, number) for number, label in labels.items() if number not in erased]
        if not {number for _, number in wanted} <= set(self._column("SELECT number FROM samples")):
            return None
        self._run_many("UPDATE samples SET label = NULL", [()])
        return self._run_many("UPDATE samples SET label = ? WHERE number = ?", wanted)

    def drop_through(self, position: int) -> tuple[list[str], int]:
        """Returns the ids that callers gave those samples, and how many were still learned."""
        later = "SELECT number FROM samples WHERE position > ? ORDER BY number LIMIT 1"
        with self._database.transaction() as connection:
            (end,) = self._column(later, position) or [2**63 - 1]
            ids = self._column("SELECT id FROM samples WHERE number < ? AND +id IS NOT NULL", end)
            (learned,) = self._column("SELECT count(label) FROM samples WHERE number < ?", end)
            for table in ("samples", "checked"):
                connection.execute(f"DELETE FROM {table} WHERE number < ?", (end,))
        return ids, learned

    def mark_erased(self, numbers: list[int]) -> None:
        self._run_many("INSERT OR IGNORE INTO erased VALUES (?)", zip(numbers))

    def mark_checked(self, numbers: list[int]) -> None:
        """Note that a person has given or confirmed these samples' labels."""
        self._run_many("INSERT OR IGNORE INTO checked VALUES (?)", zip(numbers))

    def checked(self) -> set[int]:
        return set(self._column("SELECT number FROM checked"))

    def erased(self) -> list[int]:
        return self._column("SELECT number FROM erased")

    def erased_leftovers(self) -> list[int]:
        """Those that are no longer learned, and are still in the log."""
        query = "SELECT number FROM erased CROSS JOIN samples USING (number) WHERE label IS NULL"
        return self._column(query)

    def numbers_through(self, position: int) -> list[int]:
        return self._column("SELECT number FROM samples WHERE position <= ?", position)

    def numbers_of(self, label: Label) -> list[int]:
        return self._column("SELECT number FROM samples WHERE label = ?", str(label))

    def has_ids(self) -> bool:
        """Whether a caller has named any sample."""
        return bool(self._column("SELECT 1 FROM samples WHERE id IS NOT NULL LIMIT 1"))

    def first_number(self, default: int) -> int:
        return int(self._column("SELECT coalesce(min(number), ?) FROM samples", default)[0])

    def _newest(self, ids: Iterable[str], condition: str) -> dict[str, Entry]:
        found, newest = {}, f"{condition} AND label IS NOT NULL ORDER BY number DESC LIMIT 1"
        with self._database.transaction() as connection:
            for id_ in ids:
                query = f"{_ENTRIES} WHERE {_named(number := number_in(id_))} AND {newest}"
                if row := connection.execute(query, (id_, number, self.sealing_through)).fetchone():
                    found[id_] = Entry._make(row)
        return found

    def _entries(self, condition: str, *values: object) -> list[Entry]:
        with self._database.transaction() as connection:
            return list(
                map(Entry._make, connection.execute(f"{_ENTRIES} WHERE {condition}", values))
            )

    def _column(self, query: str, *values: object) -> list[Any]:
        with self._database.transaction() as connection:
            return [value for (value,) in connection.execute(query, values)]

    def _run_many(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> int:
        with self._database.transaction() as connection:
            return connection.executemany(statement, rows).rowcount


def number_in(id_: str) -> int | None:
    """If it has the form of an id that a history makes up."""
    return int(match[1]) if (match := _AUTOMATIC.fullmatch(id_)) else None


def _named(number: int | None) -> str:
    """Only an automatic id needs the `OR`, which costs a sort."""
    if number is None:
        return "id = ?1 AND ?2 IS NULL"
    return "(id = ?1 OR (number = ?2 AND id IS NULL))"


def _text(label: Label | None) -> str | None:
    return None if label is None else str(label)
