"""Each write's time and source, what it said of samples and labels, and whether it counts."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from sedem_client.results import SourceInfo
from sedem_client.targets import Label, Target
from sedem_stream.store.database import Database
from sedem_stream.store.history.index import ID, LISTED, listed
from sedem_stream.store.history.label_cells import cell_of, cells_for, target_in
from sedem_stream.store.history.outcomes import (
    DORMANT,
    Kind,
    LabelEdit,
    Outcome,
    Version,
    key_or_none,
    outcomes,
)

# A label's column has no type, so that it keeps both 7 and "7" as given.
# A label edit's position is that of the first state that has it, and `changed` is as for a sample.
SCHEMA = """
CREATE TABLE writes (write INTEGER PRIMARY KEY, time REAL NOT NULL, source TEXT NOT NULL);

CREATE TABLE dropped_writes (write INTEGER PRIMARY KEY);

CREATE TABLE versions (
    number INTEGER NOT NULL,
    write INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    label,
    PRIMARY KEY (number, write)
) WITHOUT ROWID;

CREATE TABLE label_edits (
    write INTEGER PRIMARY KEY,
    label TEXT NOT NULL,
    new_label,
    position INTEGER NOT NULL,
    changed INTEGER NOT NULL
);

CREATE TABLE sealed_sources (source TEXT UNIQUE);
"""
# Past this many, the oldest are taken for sources that never were, so that the disk stays flat.
MOST_SEALED_SOURCES = 10_000

COUNTS = "write NOT IN dropped_writes"
# A source that only says again what it said last adds nothing that an undo could tell apart,
# unless a label has been renamed or forgotten in between.
_ADD_VERSION = f"""
INSERT INTO versions SELECT :number, :write, :kind, :label WHERE NOT EXISTS (
    SELECT 1 FROM (SELECT * FROM versions WHERE number = :number ORDER BY write DESC LIMIT 1)
    JOIN writes USING (write)
    WHERE kind = :kind AND label = :label AND source = :source AND {COUNTS}
    AND write > (SELECT coalesce(max(write), 0) FROM label_edits)
)
"""


@dataclass
class Written:
    """One write, on its way to the history."""

    number: int
    time: float
    source: str
    first_versions: list[Version] = field(default_factory=list)
    """Of the samples that it adds."""
    versions: list[Version] = field(default_factory=list)
    """Of earlier samples."""


class Past(NamedTuple):
    """What the writes that count have said of some samples."""

    labels: list[Target]
    sources: list[str]
    """Both have one for each write, oldest first."""
    time: float | None
    """Of the latest write. An upgraded history has none for its first samples."""


@dataclass
class Speakers:
    """Those who have labelled a sample."""

    has_person: bool = False
    teachers: set[str] = field(default_factory=set)
    """Their sources."""


class Writes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, written: Written) -> None:
        with self._database.transaction() as connection:
            row = (written.number, written.time, written.source)
            connection.execute("INSERT INTO writes VALUES (?, ?, ?)", row)
            first = ((*each[:3], cell_of(each.label)) for each in written.first_versions)
            connection.executemany("INSERT INTO versions VALUES (?2, ?1, ?3, ?4)", first)
            later = (
                each._asdict() | {"source": written.source, "label": cell_of(each.label)}
                for each in written.versions
            )
            connection.executemany(_ADD_VERSION, later)

    def add_label_edit(self, edit: LabelEdit, position: int) -> None:
        statement = "INSERT INTO label_edits VALUES (?1, ?2, ?3, ?4, ?1)"
        self._database.run(statement, [(*edit, position)])

    def drop_forgets(self, label: Label) -> None:
        """Drop the name of a label whose samples are erased, if no base has yet to forget it."""
        statement = "DELETE FROM label_edits WHERE label = ? AND new_label IS NULL"
        self._database.run(statement, [(str(label),)])

    def label_edits(self, after: int) -> list[LabelEdit]:
        """Return those that count, and that the state at position `after` lacks."""
        query = f"SELECT write, label, new_label FROM label_edits WHERE position > ? AND {COUNTS}"
        return sorted(map(LabelEdit._make, self._database.rows(query, after)))

    def move_label_edits(self, positions: range) -> None:
        """After a rebuild of these positions, the state at the first has all their edits."""
        statement = "UPDATE label_edits SET position = ?1 WHERE position BETWEEN ?1 AND ?2"
        self._database.run(statement, [(positions.start, positions.stop - 1)])

    def of_source(self, source: str) -> set[int]:
        return set(self._database.column("SELECT write FROM writes WHERE source = ?", source))

    def sources(self, limit: int) -> list[SourceInfo]:
        """Describe the sources that have something to take back, the latest to write first."""
        query = f"""
            WITH said AS (
                SELECT write, number FROM versions UNION ALL SELECT write, NULL FROM label_edits
            )
            SELECT source, count(DISTINCT write), count(DISTINCT number), count(*) - count(number),
                min(time), max(time), source IN sealed_sources
            FROM said CROSS JOIN writes USING (write)
            WHERE source != '' AND {COUNTS} GROUP BY source ORDER BY max(write) DESC LIMIT ?
        """
        rows = self._database.rows(query, limit)
        return [SourceInfo(*fields, sealed=bool(sealed)) for *fields, sealed in rows]  # type: ignore[misc]

    def versions_by(self, writes: Iterable[int]) -> list[Version]:
        """Return what those of the writes that count have said of samples."""
        query = (
            f"SELECT write, number, kind, label FROM versions WHERE write IN {LISTED} AND {COUNTS}"
        )
        rows = self._database.rows(query, listed(writes))
        return [Version(write, number, kind, target_in(cell)) for write, number, kind, cell in rows]

    def latest_on(self, numbers: Iterable[int]) -> dict[int, int]:
        """Return for each sample the latest write that counts, and that has labelled it."""
        query = (
            f"SELECT number, max(write) FROM versions WHERE number IN {LISTED} AND {COUNTS} "
            "GROUP BY number"
        )
        return dict(self._database.rows(query, listed(numbers)))

    def is_sealed(self, source: str) -> bool:
        """Say whether any of a source's writes can no longer be taken back."""
        return bool(self._database.column("SELECT 1 FROM sealed_sources WHERE source = ?", source))

    def dropped(self) -> set[int]:
        """Return the writes that an undo or a rollback has taken back."""
        return set(self._database.column("SELECT write FROM dropped_writes"))

    def set_dropped(self, dropped: set[int], now: int) -> bool:
        """Return whether that drops or restores an edit of a label."""
        with self._database.transaction():
            before = self.dropped()
            self._database.run("DELETE FROM dropped_writes WHERE write = ?", zip(before - dropped))
            self._database.run("INSERT INTO dropped_writes VALUES (?)", zip(dropped - before))
            update = f"UPDATE label_edits SET changed = ? WHERE write IN {LISTED}"
            return bool(self._database.run(update, [(now, listed(before ^ dropped))]))

    def edits_labels(self, writes: Collection[int]) -> bool:
        query = f"SELECT 1 FROM label_edits WHERE write IN {LISTED}"
        return bool(self._database.column(query, listed(writes)))

    def outcomes_without(self, dropped: set[int]) -> dict[int, Outcome]:
        """Return the samples that would change, if just these writes did not count."""
        query = (
            f"SELECT {ID}, samples.label, is_correction, write, number, kind, versions.label, "
            "digest FROM samples JOIN versions USING (number) WHERE ? OR "
            f"{ID} IN (SELECT {ID} FROM samples JOIN versions USING (number) "
            f"WHERE write IN {LISTED}) ORDER BY 1, write"
        )
        changed = {}
        with self._database.transaction() as connection:
            toggled = self.dropped() ^ dropped
            stored = connection.execute("SELECT write, label, new_label FROM label_edits")
            edits = sorted(LabelEdit._make(row) for row in stored if row[0] not in dropped)
            rows = connection.execute(query, (self.edits_labels(toggled), listed(toggled)))
            for _, family in groupby(rows, key=lambda row: row[0]):
                present, versions = {}, []
                for _, cell, is_correction, write, number, kind, said, digest in family:
                    version = Version(write, number, kind, target_in(said), digest)
                    present[number] = Outcome(target_in(cell), bool(is_correction))
                    if version.write not in dropped:
                        versions.append(version)
                counted = outcomes(versions, edits)
                for number, outcome in present.items():
                    if not _is_same(outcome, counted.get(number, DORMANT)):
                        changed[number] = counted.get(number, DORMANT)
        return changed

    def past_of(self, numbers: Iterable[int]) -> Past:
        query = (
            "SELECT label, source, time FROM versions LEFT JOIN writes USING (write) "
            f"WHERE number IN {LISTED} AND label IS NOT NULL AND {COUNTS} ORDER BY write"
        )
        rows = self._database.rows(query, listed(numbers))
        labels = [target_in(cell) for cell, _, _ in rows]
        sources = [source or "" for _, source, _ in rows]
        return Past(labels, sources, rows[-1][2] if rows else None)

    def checked(self) -> set[int]:
        """Return the samples whose labels a person has corrected or confirmed."""
        query = f"SELECT number FROM versions WHERE kind IN (?, ?, ?) AND {COUNTS}"
        return set(self._database.column(query, Kind.RELABELLED, Kind.CHOSEN, Kind.OVERRULED))

    def speakers(self, numbers: Iterable[int]) -> dict[int, Speakers]:
        """Say who has labelled each sample, in the writes that count."""
        found = {number: Speakers() for number in numbers}
        query = (
            "SELECT number, kind, source FROM versions LEFT JOIN writes USING (write) "
            f"WHERE number IN {LISTED} AND {COUNTS}"
        )
        for number, kind, source in self._database.rows(query, listed(found)) if found else ():
            if kind == Kind.ANSWERED:
                found[number].teachers.add(source)
            else:
                found[number].has_person = True
        return found

    def dormant_with(self, label: Label) -> list[int]:
        """Return the samples that do not count, and have had this label under any of its names."""
        # Each name, with the write at which it stopped standing for the label.
        names = {str(label): math.inf}
        for edit in reversed(self.label_edits(after=0)):
            if edit.into is not None and edit.write < names.get(str(edit.into), -math.inf):
                names.setdefault(edit.label, edit.write)
        query = (
            "SELECT number FROM samples JOIN versions USING (number) "
            "WHERE samples.label IS NULL AND write < ? "
            "AND (CAST(versions.label AS TEXT) = ? OR instr(versions.label, ?))"
        )
        found = (self._database.column(query, end, *cells_for(name)) for name, end in names.items())
        return sorted(set().union(*found))

    def deprived_of(self, label: Label) -> list[int]:
        """Return the samples that would have a label now, if it had never been forgotten."""
        edits = self.label_edits(after=0)
        forgets = {edit.write for edit in edits if (edit.label, edit.into) == (str(label), None)}
        return sorted(self.outcomes_without(self.dropped() | forgets)) if forgets else []

    def seal(self, end: int, positions: range) -> int:
        """Note that the samples before number `end`, and the edits at `positions`, are final.

        Call it while the index still has them. It returns the latest write that changed any.
        """
        edits = "FROM label_edits WHERE position BETWEEN :first AND :last"
        changes = f"SELECT changed FROM samples WHERE number < :end UNION SELECT changed {edits}"
        # Undoing the write that replaced a sample would have to bring that sample back.
        final = (
            f"SELECT write FROM versions WHERE number < :end UNION SELECT write {edits} "
            "UNION SELECT changed FROM samples WHERE number < :end AND label IS NULL"
        )
        values = {"end": end, "first": positions.start, "last": positions.stop - 1}
        with self._database.transaction() as connection:
            connection.execute(
                "INSERT OR IGNORE INTO sealed_sources SELECT source FROM writes "
                f"WHERE source != '' AND {COUNTS} AND write IN ({final})",
                values,
            )
            connection.execute(
                "DELETE FROM sealed_sources WHERE rowid <= "
                f"(SELECT max(rowid) - {MOST_SEALED_SOURCES} FROM sealed_sources)"
            )
            (latest,) = connection.execute(
                f"SELECT max(changed) FROM ({changes})", values
            ).fetchone()
            connection.execute("DELETE FROM versions WHERE number < :end", values)
            connection.execute(
                "DELETE FROM writes WHERE write NOT IN (SELECT write FROM label_edits) "
                "AND write < (SELECT coalesce(min(write), 1 << 62) FROM versions)"
            )
        return latest or 0


def _is_same(present: Outcome, wanted: Outcome) -> bool:
    if present.label is None or wanted.label is None:
        return present.label is wanted.label
    return present == wanted._replace(label=key_or_none(wanted.label))
