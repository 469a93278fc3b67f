"""Each sample of a history: its id, its place in the log, and its present label."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, NamedTuple

from sedem_client.targets import Label, Target, TargetKey, renamed
from sedem_stream.store.automatic_ids import AUTOMATIC_ID_PREFIX, automatic_id, automatic_number
from sedem_stream.store.changes import Learn
from sedem_stream.store.database import JSON_LIST, Database, json_list
from sedem_stream.store.history.digests import digest_of, digests_of
from sedem_stream.store.history.label_cells import cell_of, cells_for, target_in
from sedem_stream.store.history.outcomes import Outcome, key_or_none
from sedem_stream.store.log import Log

# In `samples`, an automatic id is NULL, and so is the label of a dormant sample. `changed` is the
# write that gave a sample its present label, or took that away. `key` is a digest of the first key
# that it came under. `erased` outlives the samples, and so holds nothing but numbers.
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
# In a query, this gives a sample's id, even if that is automatic.
SAMPLE_ID = f"coalesce(id, '{AUTOMATIC_ID_PREFIX}' || number)"
# This is the largest integer that SQLite stores.
MAX_NUMBER = 2**63 - 1

_SELECT = f"SELECT number, {SAMPLE_ID}, label, position, digest, is_correction FROM samples"


class IndexedSample(NamedTuple):
    """What the index has of a sample. Its input is in the log."""

    number: int
    id: str
    label: TargetKey | None
    """The label as text, which is what identifies a label, or None if the sample is dormant."""
    position: int
    """The position of its batch in the log."""
    digest: int | None
    """The digest of its input, if the caller gave its id."""
    is_correction: bool

    @property
    def counts(self) -> bool:
        return self.label is not None


class LoggedSamples(NamedTuple):
    """Samples from one batch of the log, with their inputs."""

    samples: list[IndexedSample]
    batch: Learn
    """Their rows of that batch, with the labels that the log has."""
    bytes_read: int
    """The size of the whole batch."""


class Renaming(NamedTuple):
    """What renaming or forgetting a label did to the samples."""

    first_position: int | None
    """The position of the first sample that had the label."""
    dropped: int
    """How many samples had no other label, and so no longer count."""
    is_approximate: bool
    """Whether two labels of one set became one, which only a rebuild can count exactly."""


class SampleIndex:
    def __init__(self, database: Database, log: Log) -> None:
        self.sealing_through = 0
        """Counted samples up to this position are about to be sealed, so no id finds them."""
        self._database = database
        self._log = log

    def select(self, condition: str, *values: object) -> list[IndexedSample]:
        """Return the samples that meet a condition in SQL."""
        rows = self._database.rows(f"{_SELECT} WHERE {condition}", *values)
        return [_sample(row) for row in rows]

    def numbered(self, numbers: Iterable[int]) -> Iterator[IndexedSample]:
        """Yield the samples with these numbers that the history has, dormant or not."""
        for number in numbers:
            yield from self.select("number = ?", number)

    def with_id(self, id_: str) -> list[IndexedSample]:
        """Return every sample with the id, dormant or not, newest first."""
        number = automatic_number(id_)
        condition = f"{_has_id(number)} AND (position > ?3 OR label IS NULL) ORDER BY number DESC"
        return self.select(condition, id_, number, self.sealing_through)

    def with_label(self, label: Label) -> list[IndexedSample]:
        return self.select("label = ? OR instr(label, ?)", *cells_for(label))

    def latest(self, ids: Iterable[str]) -> dict[str, IndexedSample]:
        """Return the newest sample that counts, for each id that has one."""
        return self._newest(ids, "position > ?3")

    def latest_by_key(self, keys: Iterable[str]) -> dict[str, IndexedSample]:
        """Return the newest sample that counts, for each key that has one."""
        condition = "key = ? AND position > ? AND label IS NOT NULL ORDER BY number DESC LIMIT 1"
        found = {}
        for key in keys:
            if samples := self.select(condition, digest_of(key), self.sealing_through):
                found[key] = samples[0]
        return found

    def to_delete(self, id_or_key: str, *, is_key: bool) -> list[IndexedSample]:
        """Return the samples that deleting an id or a key erases.

        A key also reaches the samples that have it as their id and came under no key. An id that
        was taken from a key reaches all that key's samples.
        """
        named = self.with_id(id_or_key)
        query = "SELECT key FROM samples WHERE number = ?"
        key_of = {sample: self._database.value(query, sample.number) for sample in named}
        digest = digest_of(id_or_key)
        if is_key:
            named = [sample for sample in named if key_of[sample] is None]
        elif digest not in key_of.values():
            return named
        condition = "key = ? AND (position > ? OR label IS NULL)"
        return named + self.select(condition, digest, self.sealing_through)

    def sealing_among(self, ids: Iterable[str]) -> set[str]:
        """Return the ids that name a sample which is about to be sealed."""
        if not self.sealing_through:
            return set()
        return set(self._newest(ids, "position <= ?3"))

    def is_sealing_key(self, key: str) -> bool:
        """Say whether a sample that is about to be sealed came under the key."""
        condition = "key = ? AND position <= ? AND label IS NOT NULL LIMIT 1"
        return bool(self.select(condition, digest_of(key), self.sealing_through))

    def changed_after(self, write: int, numbers: Iterable[int]) -> list[int]:
        """Return those of the samples that a later write has taught, relabelled or taken out."""
        query = f"SELECT number FROM samples WHERE number IN {JSON_LIST} AND changed > ?"
        return self._database.column(query, json_list(numbers), write)

    def inputs(self, samples: Iterable[IndexedSample]) -> Iterator[LoggedSamples]:
        """Read the samples' inputs from the log, once for each run of samples of one batch."""
        for position, run in groupby(samples, key=lambda sample: sample.position):
            batch = self._log.read(position)
            assert isinstance(batch, Learn)
            wanted = list(run)
            row_of = {number: row for row, number in enumerate(batch.numbers)}
            rows = [row_of[sample.number] for sample in wanted]
            yield LoggedSamples(wanted, batch.part(rows), batch.samples.nbytes)

    def labels(self) -> dict[int, TargetKey | None]:
        """Return every sample's label, by number."""
        rows = self._database.rows("SELECT number, label FROM samples")
        return {number: target_in(cell) for number, cell in rows}

    def counted_ids(self) -> list[str]:
        return self._database.column(f"SELECT {SAMPLE_ID} FROM samples WHERE label IS NOT NULL")

    def erased_numbers(self) -> list[int]:
        return self._database.column("SELECT number FROM erased")

    def first_number(self, default: int) -> int:
        """Return the number of the oldest sample that is not sealed, or `default` if none."""
        return int(self._database.value("SELECT coalesce(min(number), ?) FROM samples", default))

    def has_given_ids(self) -> bool:
        """Say whether a caller has given any sample an id."""
        return bool(self._database.value("SELECT 1 FROM samples WHERE id IS NOT NULL LIMIT 1"))

    def add(self, batch: Learn, position: int, write: int) -> None:
        given_ids = {}
        for row, id_ in enumerate(batch.ids):
            if id_ and id_ != automatic_id(batch.numbers[row]):
                given_ids[row] = id_
        digests = digests_of(batch.samples) if given_ids else []
        corrections = batch.corrections or [False] * len(batch.labels)
        rows = []
        for row, number in enumerate(batch.numbers):
            label = _cell(batch.labels[row])
            digest = digests[row] if row in given_ids else None
            rows.append(
                (number, given_ids.get(row), label, position, digest, corrections[row], write)
            )
        columns = "number, id, label, position, digest, is_correction, changed"
        self._database.run(f"INSERT INTO samples ({columns}) VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def set_keys(self, keys: Iterable[tuple[int, str]]) -> None:
        """Put samples under keys, given by number. A sample that has a key keeps it."""
        rows = ((digest_of(key), number) for number, key in keys if key)
        self._database.run("UPDATE samples SET key = ? WHERE number = ? AND key IS NULL", rows)

    def update(self, outcomes: Mapping[int, Outcome], write: int) -> None:
        rows = (
            (_cell(outcome.label), outcome.is_correction, write, number)
            for number, outcome in outcomes.items()
        )
        statement = "UPDATE samples SET label = ?, is_correction = ?, changed = ? WHERE number = ?"
        self._database.run(statement, rows)

    def rename(self, label: Label, into: Label | None, write: int) -> Renaming:
        """Give the samples of a label another or, with None, take it from them."""
        alone, in_set = cells_for(label)
        query = "SELECT min(position) FROM samples WHERE label = ? OR instr(label, ?)"
        first_position = self._database.value(query, alone, in_set)

        statement = "UPDATE samples SET label = ?, changed = ? WHERE label = ?"
        single_label_count = self._database.run(statement, [(_cell(into), write, alone)])

        query = "SELECT number, label FROM samples WHERE instr(label, ?)"
        sets = {number: target_in(cell) for number, cell in self._database.rows(query, in_set)}
        rows = ((_cell(renamed(own, label, into)), write, number) for number, own in sets.items())
        self._database.run("UPDATE samples SET label = ?, changed = ? WHERE number = ?", rows)

        if into is None:
            return Renaming(first_position, dropped=single_label_count, is_approximate=False)
        has_both = str(into) != alone and any(str(into) in own for own in sets.values())
        return Renaming(first_position, dropped=0, is_approximate=has_both)

    def erase(self, numbers: list[int]) -> None:
        """Drop the samples' labels and versions, so that no undo or rollback can restore them.

        Their rows stay until the rebuild, so that a checkpoint made meanwhile lists them.
        """
        unerased = "number = ?1 AND EXISTS (SELECT 1 FROM versions WHERE number = ?1)"
        self._database.run(f"UPDATE samples SET label = NULL WHERE {unerased}", zip(numbers))
        self._database.run("DELETE FROM versions WHERE number = ?", zip(numbers))
        self.note_erased(numbers)

    def note_erased(self, numbers: list[int]) -> None:
        self._database.run("INSERT OR IGNORE INTO erased VALUES (?)", zip(numbers))

    def _newest(self, ids: Iterable[str], condition: str) -> dict[str, IndexedSample]:
        """Return each id's newest sample that counts. In `condition`, ?3 is `sealing_through`."""
        newest = f"{condition} AND label IS NOT NULL ORDER BY number DESC LIMIT 1"
        found = {}
        with self._database.transaction() as connection:
            for id_ in ids:
                number = automatic_number(id_)
                query = f"{_SELECT} WHERE {_has_id(number)} AND {newest}"
                if row := connection.execute(query, (id_, number, self.sealing_through)).fetchone():
                    found[id_] = _sample(row)
        return found


def _has_id(automatic: int | None) -> str:
    """Return the condition that a sample has the id ?1, whose automatic number is ?2.

    Only an automatic id needs the `OR`, which costs a sort.
    """
    if automatic is None:
        return "id = ?1 AND ?2 IS NULL"
    return "(id = ?1 OR (number = ?2 AND id IS NULL))"


def _sample(row: tuple[Any, ...]) -> IndexedSample:
    number, id_, cell, *rest = row
    return IndexedSample(number, id_, target_in(cell), *rest)


def _cell(target: Target | None) -> Label | bytes | None:
    return cell_of(key_or_none(target))
