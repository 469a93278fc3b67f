"""Each sample of a history: its id, its place in the log, and its present label."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby
from typing import Any, NamedTuple

from sedem_client.targets import Label, Target, TargetKey, renamed
from sedem_stream.store.automatic_ids import AUTOMATIC_ID, automatic_id
from sedem_stream.store.changes import Learn
from sedem_stream.store.database import Database
from sedem_stream.store.history.digests import digest_of, digests_of
from sedem_stream.store.history.label_cells import cell_of, cells_for, target_in
from sedem_stream.store.history.outcomes import Outcome, key_or_none
from sedem_stream.store.log import Log

# A sample with no label is dormant: it has been replaced, forgotten or taken back, and may count
# again. `changed` is the write that gave it its present label, or took that away.
# `key` is a digest of the first key that it came under.
# `erased` outlives the samples, and so holds nothing but numbers.
KEY_INDEX = "CREATE INDEX samples_by_key ON samples (key) WHERE key IS NOT NULL"
SCHEMA = f"""
CREATE TABLE samples (
    number INTEGER PRIMARY KEY,
    id TEXT,
    label TEXT,
    position INTEGER NOT NULL,
    digest INTEGER,
    is_correction INTEGER NOT NULL DEFAULT 0,
    changed INTEGER NOT NULL DEFAULT 1,
    key INTEGER
);

CREATE INDEX samples_by_id ON samples (id) WHERE id IS NOT NULL;

{KEY_INDEX};

CREATE TABLE erased (number INTEGER PRIMARY KEY);
"""
ID = f"coalesce(id, '{AUTOMATIC_ID}' || number)"
_ENTRIES = f"SELECT number, {ID}, label, position, digest, is_correction FROM samples"
LISTED = "(SELECT value FROM json_each(?))"
_OF_SOURCE = """EXISTS (
    SELECT 1 FROM versions JOIN writes USING (write)
    WHERE number = samples.number AND source = ? AND write NOT IN dropped_writes
)"""
_AUTOMATIC = re.compile(rf"{AUTOMATIC_ID}(0|[1-9][0-9]{{0,17}})")
_LAST_NUMBER = 2**63 - 1


class Entry(NamedTuple):
    number: int
    id: str
    label: TargetKey | None
    """As text, which is what identifies a label."""
    position: int
    digest: int | None
    """Of the input, if the caller gave the id."""
    is_correction: bool


class Run(NamedTuple):
    """Samples that share a change of the log."""

    entries: list[Entry]
    taken: Learn
    """Their rows of that change."""
    bytes_read: int


class Renaming(NamedTuple):
    """What an edit of a label did to the samples."""

    first_position: int | None
    dropped: int
    """Those that had no other label, and so no longer count."""
    is_approximate: bool
    """Two labels of a set became one, which only a rebuild can count in every sample."""


class SampleIndex:
    def __init__(self, database: Database, log: Log) -> None:
        self.sealing_through = 0
        """Learned samples up to this position are about to be sealed, and no id finds them."""
        self._database, self._log = database, log

    def named(self, id_: str) -> list[Entry]:
        """Return every sample with the id, dormant or not, newest first."""
        number = number_in(id_)
        condition = f"{_named(number)} AND (position > ?3 OR label IS NULL) ORDER BY number DESC"
        return self._entries(condition, id_, number, self.sealing_through)

    def latest(self, ids: Iterable[str]) -> dict[str, Entry]:
        """For each id that has one, its newest sample that is still learned."""
        return self._newest(ids, "position > ?3")

    def reached(self, id_: str, *, is_key: bool) -> list[Entry]:
        """Return what deleting an id or a key erases. An id that came from a key is that key."""
        named = self.named(id_)
        query = "SELECT key FROM samples WHERE number = ?"
        keys = {entry: self._database.column(query, entry.number)[0] for entry in named}
        digest = digest_of(id_)
        if is_key:
            named = [entry for entry in named if keys[entry] is None]
        elif digest not in keys.values():
            return named
        condition = "key = ? AND (position > ? OR label IS NULL)"
        return named + self._entries(condition, digest, self.sealing_through)

    def latest_under(self, keys: Iterable[str]) -> dict[str, Entry]:
        """For each key that has one, its newest sample that is still learned."""
        condition = "key = ? AND position > ? AND label IS NOT NULL ORDER BY number DESC LIMIT 1"
        return {
            key: entry
            for key in keys
            for entry in self._entries(condition, digest_of(key), self.sealing_through)
        }

    def is_sealing_key(self, key: str) -> bool:
        condition = "key = ? AND position <= ? AND label IS NOT NULL LIMIT 1"
        return bool(self._entries(condition, digest_of(key), self.sealing_through))

    def set_keys(self, keys: Iterable[tuple[int, str]]) -> None:
        """Put samples under keys, by number. One that has a key keeps it."""
        rows = ((digest_of(key), number) for number, key in keys if key)
        self._database.run("UPDATE samples SET key = ? WHERE number = ? AND key IS NULL", rows)

    def sealing_among(self, ids: Iterable[str]) -> set[str]:
        return set(self._newest(ids, "position <= ?3") if self.sealing_through else ())

    def numbered(self, numbers: Iterable[int]) -> Iterator[Entry]:
        """Yield those of the samples that the history has, dormant or not."""
        for number in numbers:
            yield from self._entries("number = ?", number)

    def page(
        self,
        limit: int,
        before: int | None,
        label: Label | None = None,
        source: str | None = None,
        among: Iterable[int] | None = None,
    ) -> list[Entry]:
        """Return learned samples, newest first."""
        condition, values = _filter(before, label, source, among)
        return self._entries(f"{condition} ORDER BY number DESC LIMIT ?", *values, limit)

    def count(
        self,
        before: int | None,
        label: Label | None,
        source: str | None,
        among: Iterable[int] | None,
    ) -> int:
        condition, values = _filter(before, label, source, among)
        query = f"SELECT count(*) FROM samples WHERE {condition}"
        return int(self._database.column(query, *values)[0])

    def last_position(self, before: int | None) -> int:
        """Return that of the newest sample whose number is less than `before`, or 0."""
        query = "SELECT position FROM samples WHERE number < ? ORDER BY number DESC LIMIT 1"
        found = self._database.column(query, _LAST_NUMBER if before is None else before)
        return int(found[0]) if found else 0

    def changed_after(self, write: int, numbers: Iterable[int]) -> list[int]:
        """Return those of the samples that a later write has taught, relabelled or taken out."""
        query = f"SELECT number FROM samples WHERE number IN {LISTED} AND changed > ?"
        return self._database.column(query, listed(numbers), write)

    def inputs(self, entries: Iterable[Entry]) -> Iterator[Run]:
        for position, group in groupby(entries, key=lambda entry: entry.position):
            change = self._log.read(position)
            assert isinstance(change, Learn)
            run = list(group)
            rows = {number: row for row, number in enumerate(change.numbers)}
            yield Run(run, change.part([rows[each.number] for each in run]), change.samples.nbytes)

    def add(self, change: Learn, position: int, write: int) -> None:
        given = zip(change.ids, change.numbers, strict=False)
        ids = {row: id_ for row, (id_, n) in enumerate(given) if id_ not in ("", automatic_id(n))}
        digests = digests_of(change.samples) if ids else []
        corrections = change.corrections or [False] * len(change.labels)
        rows = (
            (
                number,
                ids.get(row),
                _cell(change.labels[row]),
                position,
                digests[row] if row in ids else None,
                corrections[row],
                write,
            )
            for row, number in enumerate(change.numbers)
        )
        columns = "number, id, label, position, digest, is_correction, changed"
        self._database.run(f"INSERT INTO samples ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def update(self, outcomes: Mapping[int, Outcome], write: int) -> None:
        rows = (
            (_cell(outcome.label), outcome.is_correction, write, number)
            for number, outcome in outcomes.items()
        )
        statement = "UPDATE samples SET label = ?, is_correction = ?, changed = ? WHERE number = ?"
        self._database.run(statement, rows)

    def rename(self, label: Label, into: Label | None, write: int) -> Renaming:
        """Give the samples of a label another or, with None, take it from them."""
        text, in_set = cells_for(label)
        query = "SELECT min(position) FROM samples WHERE label = ? OR instr(label, ?)"
        (first,) = self._database.column(query, text, in_set)
        update = "UPDATE samples SET label = ?, changed = ? WHERE {} = ?"
        count = self._database.run(update.format("label"), [(_cell(into), write, text)])

        query = "SELECT number, label FROM samples WHERE instr(label, ?)"
        sets = {number: target_in(cell) for number, cell in self._database.rows(query, in_set)}
        rows = ((_cell(renamed(own, label, into)), write, number) for number, own in sets.items())
        self._database.run(update.format("number"), rows)
        has_both = str(into) != text and any(str(into) in own for own in sets.values())
        return Renaming(first, count if into is None else 0, into is not None and has_both)

    def erase(self, numbers: list[int]) -> None:
        """Drop the samples' versions, so that no undo or rollback can make them count again.

        Their rows stay until the rebuild, so that a checkpoint made meanwhile lists them.
        """
        unerased = "number = ?1 AND EXISTS (SELECT 1 FROM versions WHERE number = ?1)"
        self._database.run(f"UPDATE samples SET label = NULL WHERE {unerased}", zip(numbers))
        self._database.run("DELETE FROM versions WHERE number = ?", zip(numbers))
        self.mark_erased(numbers)

    def end_of(self, position: int) -> int:
        """Return the number that follows those of the samples up to `position`."""
        later = "SELECT number FROM samples WHERE position > ? ORDER BY number LIMIT 1"
        return int(min(self._database.column(later, position), default=_LAST_NUMBER))

    def drop_before(self, end: int) -> tuple[list[str], int]:
        """Drop the samples before `end`. Return their ids and keys, and how many were learned."""
        column = self._database.column
        ids = column("SELECT id FROM samples WHERE number < ? AND +id IS NOT NULL", end)
        keys = column("SELECT DISTINCT key FROM samples WHERE number < ? AND +key IS NOT NULL", end)
        ids += map(key_name, keys)
        (learned,) = column("SELECT count(label) FROM samples WHERE number < ?", end)
        self._database.run("DELETE FROM samples WHERE number < ?", [(end,)])
        return ids, learned

    def mark_erased(self, numbers: list[int]) -> None:
        self._database.run("INSERT OR IGNORE INTO erased VALUES (?)", zip(numbers))

    def erased(self) -> list[int]:
        return self._database.column("SELECT number FROM erased")

    def labels(self) -> dict[int, TargetKey | None]:
        """Return every sample's label, by number."""
        rows = self._database.rows("SELECT number, label FROM samples")
        return {number: target_in(cell) for number, cell in rows}

    def learned_ids(self) -> list[str]:
        return self._database.column(f"SELECT {ID} FROM samples WHERE label IS NOT NULL")

    def numbers_between(self, first: int, last: int) -> list[int]:
        """Return those of the samples that are not erased, and so have a version."""
        query = "SELECT DISTINCT number FROM versions WHERE number BETWEEN ? AND ?"
        return self._database.column(query, first, last)

    def numbers_through(self, position: int) -> list[int]:
        return self._database.column("SELECT number FROM samples WHERE position <= ?", position)

    def with_label(self, label: Label) -> list[Entry]:
        return self._entries("label = ? OR instr(label, ?)", *cells_for(label))

    def has_names(self) -> bool:
        """Whether a caller has named any sample, or the source of any write."""
        query = "SELECT 1 FROM samples WHERE id IS NOT NULL UNION ALL "
        query += "SELECT 1 FROM writes WHERE source != '' LIMIT 1"
        return bool(self._database.column(query))

    def first_number(self, default: int) -> int:
        query = "SELECT coalesce(min(number), ?) FROM samples"
        return int(self._database.column(query, default)[0])

    def _newest(self, ids: Iterable[str], condition: str) -> dict[str, Entry]:
        found, newest = {}, f"{condition} AND label IS NOT NULL ORDER BY number DESC LIMIT 1"
        with self._database.transaction() as connection:
            for id_ in ids:
                query = f"{_ENTRIES} WHERE {_named(number := number_in(id_))} AND {newest}"
                if row := connection.execute(query, (id_, number, self.sealing_through)).fetchone():
                    found[id_] = _entry(row)
        return found

    def _entries(self, condition: str, *values: object) -> list[Entry]:
        return list(map(_entry, self._database.rows(f"{_ENTRIES} WHERE {condition}", *values)))


def key_name(digest: int) -> str:
    """Return what stands for a key among the sealed ids."""
    return f"\0key {digest}"


def number_in(id_: str) -> int | None:
    """If it has the form of an id that a history makes up."""
    return int(match[1]) if (match := _AUTOMATIC.fullmatch(id_)) else None


def listed(numbers: Iterable[int]) -> str:
    """Return the value for `LISTED`."""
    return json.dumps(list(numbers))


def _filter(
    before: int | None, label: Label | None, source: str | None, among: Iterable[int] | None
) -> tuple[str, list[object]]:
    """Return the condition that lets through such learned samples, and its values."""
    terms: dict[str, tuple[object, ...]] = {
        "number < ?": (before,),
        "(label = ? OR instr(label, ?))": cells_for(label),
        _OF_SOURCE: (source,),
        f"number IN {LISTED}": (None if among is None else listed(among),),
    }
    given = {term: values for term, values in terms.items() if None not in values}
    return " AND ".join(["label IS NOT NULL", *given]), list(chain.from_iterable(given.values()))


def _named(number: int | None) -> str:
    """Only an automatic id needs the `OR`, which costs a sort."""
    if number is None:
        return "id = ?1 AND ?2 IS NULL"
    return "(id = ?1 OR (number = ?2 AND id IS NULL))"


def _entry(row: tuple[Any, ...]) -> Entry:
    number, id_, cell, *rest = row
    return Entry(number, id_, target_in(cell), *rest)


def _cell(target: Target | None) -> Label | bytes | None:
    return cell_of(key_or_none(target))
