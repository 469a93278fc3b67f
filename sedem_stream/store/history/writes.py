"""Each write's time and source, and whether it counts."""

from dataclasses import dataclass, field

from sedem_client.results import SourceInfo
from sedem_stream.store.database import Database
from sedem_stream.store.history.outcomes import Version

# `sealed_sources` has the sources with a write that can no longer be taken back.
SCHEMA = """
CREATE TABLE writes (write INTEGER PRIMARY KEY, time REAL NOT NULL, source TEXT NOT NULL);

CREATE TABLE dropped_writes (write INTEGER PRIMARY KEY);

CREATE TABLE sealed_sources (source TEXT UNIQUE);
"""
# In a query, this is the condition that a write counts.
COUNTS = "write NOT IN dropped_writes"

# It selects the fields of a `SourceInfo`, in order. A row with no number is a label edit.
_SOURCES = f"""
WITH said AS (
    SELECT write, number FROM versions UNION ALL SELECT write, NULL FROM label_edits
)
SELECT source, count(DISTINCT write), count(DISTINCT number), count(*) - count(number),
    min(time), max(time), source IN sealed_sources
FROM said CROSS JOIN writes USING (write)
WHERE source != '' AND {COUNTS} GROUP BY source ORDER BY max(write) DESC LIMIT ?
"""


@dataclass
class WriteRecord:
    """What the history is to record of one write, once that is committed."""

    number: int
    time: float
    source: str
    first_versions: list[Version] = field(default_factory=list)
    """The versions of the samples that the write adds."""
    later_versions: list[Version] = field(default_factory=list)
    """The versions that it gives to earlier samples."""


class Writes:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, record: WriteRecord) -> None:
        row = (record.number, record.time, record.source)
        self._database.run("INSERT INTO writes VALUES (?, ?, ?)", [row])

    def of_source(self, source: str) -> set[int]:
        return set(self._database.column("SELECT write FROM writes WHERE source = ?", source))

    def has_sources(self) -> bool:
        """Say whether any write has named a source."""
        return bool(self._database.value("SELECT 1 FROM writes WHERE source != '' LIMIT 1"))

    def sources(self, limit: int) -> list[SourceInfo]:
        """Describe the sources that have something to take back, the latest to write first."""
        rows = self._database.rows(_SOURCES, limit)
        return [SourceInfo(*fields, sealed=bool(sealed)) for *fields, sealed in rows]  # type: ignore[misc]

    def is_sealed(self, source: str) -> bool:
        """Say whether any of a source's writes can no longer be taken back."""
        return bool(self._database.value("SELECT 1 FROM sealed_sources WHERE source = ?", source))

    def dropped(self) -> set[int]:
        """Return the writes that an undo or a rollback has taken back."""
        return set(self._database.column("SELECT write FROM dropped_writes"))

    def set_dropped(self, dropped: set[int]) -> set[int]:
        """Make exactly these writes not count, and return those that this drops or restores."""
        with self._database.transaction():
            before = self.dropped()
            self._database.run("DELETE FROM dropped_writes WHERE write = ?", zip(before - dropped))
            self._database.run("INSERT INTO dropped_writes VALUES (?)", zip(dropped - before))
        return before ^ dropped
