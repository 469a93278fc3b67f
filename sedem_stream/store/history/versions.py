"""What each write has said about the labels of samples."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from sedem_client.targets import Label, Target
from sedem_stream.store.database import JSON_LIST, Database, json_list
from sedem_stream.store.history.label_cells import cell_of, cells_for, target_in
from sedem_stream.store.history.outcomes import LabelEdit, Version, VersionKind
from sedem_stream.store.history.writes import COUNTS, WriteRecord

# `label` has no type, so that it keeps both 7 and "7" as given.
SCHEMA = """
CREATE TABLE versions (
    number INTEGER NOT NULL,
    write INTEGER NOT NULL,
    kind INTEGER NOT NULL,
    label,
    PRIMARY KEY (number, write)
) WITHOUT ROWID;
"""
# A source that only repeats what it said last adds nothing that an undo could tell apart, unless a
# label has been renamed or forgotten in between.
_ADD_UNLESS_REPEATED = f"""
INSERT INTO versions SELECT :number, :write, :kind, :label WHERE NOT EXISTS (
    SELECT 1 FROM (SELECT * FROM versions WHERE number = :number ORDER BY write DESC LIMIT 1)
    JOIN writes USING (write)
    WHERE kind = :kind AND label = :label AND source = :source AND {COUNTS}
    AND write > (SELECT coalesce(max(write), 0) FROM label_edits)
)
"""


class LabelTrail(NamedTuple):
    """The labels that the writes that count have given to some samples, oldest first."""

    labels: list[Target]
    sources: list[str]
    """The source of each label."""
    time: float | None
    """The Unix time of the latest write. Format 2 recorded none."""


@dataclass
class Labellers:
    """Who has labelled a sample."""

    has_person: bool = False
    teacher_sources: set[str] = field(default_factory=set)


class Versions:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, record: WriteRecord) -> None:
        first_rows = (
            (version.number, version.write, version.kind, cell_of(version.label))
            for version in record.first_versions
        )
        later_rows = (
            version._asdict() | {"source": record.source, "label": cell_of(version.label)}
            for version in record.later_versions
        )
        with self._database.transaction() as connection:
            connection.executemany("INSERT INTO versions VALUES (?, ?, ?, ?)", first_rows)
            connection.executemany(_ADD_UNLESS_REPEATED, later_rows)

    def by_writes(self, writes: Iterable[int]) -> list[Version]:
        """Return the versions from those of the writes that count."""
        query = (
            "SELECT write, number, kind, label FROM versions "
            f"WHERE write IN {JSON_LIST} AND {COUNTS}"
        )
        rows = self._database.rows(query, json_list(writes))
        return [Version(write, number, kind, target_in(cell)) for write, number, kind, cell in rows]

    def latest_writes(self, numbers: Iterable[int]) -> dict[int, int]:
        """Return, for each sample that has one, the latest write that labelled it and counts."""
        query = (
            f"SELECT number, max(write) FROM versions WHERE number IN {JSON_LIST} AND {COUNTS} "
            "GROUP BY number"
        )
        return dict(self._database.rows(query, json_list(numbers)))

    def unerased_between(self, first: int, last: int) -> list[int]:
        """Return the numbers from `first` to `last` whose samples still have a version."""
        query = "SELECT DISTINCT number FROM versions WHERE number BETWEEN ? AND ?"
        return self._database.column(query, first, last)

    def trail(self, numbers: Iterable[int]) -> LabelTrail:
        query = (
            "SELECT label, source, time FROM versions LEFT JOIN writes USING (write) "
            f"WHERE number IN {JSON_LIST} AND label IS NOT NULL AND {COUNTS} ORDER BY write"
        )
        rows = self._database.rows(query, json_list(numbers))
        labels = [target_in(cell) for cell, _, _ in rows]
        sources = [source or "" for _, source, _ in rows]
        return LabelTrail(labels, sources, time=rows[-1][2] if rows else None)

    def reviewed_numbers(self) -> set[int]:
        """Return the samples whose labels a person has corrected or confirmed."""
        kinds = VersionKind.RELABELLED, VersionKind.CHOSEN, VersionKind.OVERRULED
        query = f"SELECT number FROM versions WHERE kind IN (?, ?, ?) AND {COUNTS}"
        return set(self._database.column(query, *kinds))

    def labellers(self, numbers: Iterable[int]) -> dict[int, Labellers]:
        """Say who has labelled each sample, in the writes that count."""
        found = {number: Labellers() for number in numbers}
        if not found:
            return {}
        query = (
            "SELECT number, kind, source FROM versions LEFT JOIN writes USING (write) "
            f"WHERE number IN {JSON_LIST} AND {COUNTS}"
        )
        for number, kind, source in self._database.rows(query, json_list(found)):
            if kind == VersionKind.ANSWERED:
                found[number].teacher_sources.add(source)
            else:
                found[number].has_person = True
        return found

    def dormant_with(self, label: Label, edits: list[LabelEdit]) -> set[int]:
        """Return the dormant samples that have had a label, under any name that `edits` gave it."""
        # This maps each name to the write at which it stopped standing for the label.
        valid_until = {str(label): math.inf}
        for edit in reversed(edits):
            if edit.into is not None and edit.write < valid_until.get(str(edit.into), -math.inf):
                valid_until.setdefault(edit.label, edit.write)
        query = (
            "SELECT number FROM samples JOIN versions USING (number) "
            "WHERE samples.label IS NULL AND write < ? "
            "AND (CAST(versions.label AS TEXT) = ? OR instr(versions.label, ?))"
        )
        numbers = set()
        for name, end in valid_until.items():
            numbers.update(self._database.column(query, end, *cells_for(name)))
        return numbers
