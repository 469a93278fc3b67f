"""What a history records of itself, as the one row of a table."""

from dataclasses import dataclass

from sedem_stream.store.database import Database, has_table

SCHEMA = """
CREATE TABLE history (
    identity TEXT NOT NULL,
    capacity INTEGER NOT NULL DEFAULT 0,
    base INTEGER NOT NULL DEFAULT 0,
    written INTEGER NOT NULL DEFAULT 0,
    next_number INTEGER NOT NULL DEFAULT 0,
    samples INTEGER NOT NULL DEFAULT 0,
    is_opaque INTEGER NOT NULL DEFAULT 0,
    inexact_from INTEGER,
    is_erasing INTEGER NOT NULL DEFAULT 0,
    plan BLOB,
    next_write INTEGER NOT NULL DEFAULT 1,
    base_changed INTEGER NOT NULL DEFAULT 0,
    stale_from INTEGER,
    inexact_write INTEGER,
    closed_at INTEGER,
    base_erased INTEGER NOT NULL DEFAULT 0
);
"""


@dataclass(frozen=True)
class HistoryState:
    """The row of the table `history`. Its fields are the columns, in order."""

    identity: str = ""
    """A random name, which tells this history's sample numbers from another's."""
    capacity: int = 0
    """The size in bytes past which samples are sealed. With 0, there is no history."""
    base: int = 0
    """The log position of the state that the history begins from."""
    written: int = 0
    """The bytes that have ever been added to the history."""
    next_number: int = 0
    """The number that the next sample will get."""
    samples: int = 0
    """How many samples count and are not sealed."""
    is_opaque: bool = False
    """Whether the base has learned samples whose ids are not known."""
    inexact_from: int | None = None
    """If a rebuild is due, the first position that must not be sealed until it has run."""
    is_erasing: bool = False
    """Whether that rebuild must remove every trace of some data."""
    plan: bytes | None = None
    """The serialized settings that the rebuild is to switch to, if any."""
    next_write: int = 1
    """The number that the next write will get."""
    base_changed: int = 0
    """The latest write that had a part in the base. A rollback to before it needs a new base."""
    stale_from: int | None = None
    """The first position whose state differs from that of the writes that count."""
    inexact_write: int | None = None
    """If a rebuild is due, the first write that is not exact until it has run."""
    closed_at: int | None = None
    """If the history was turned off while a rebuild was due, its last position."""
    base_erased: int = 0
    """The write at which a forced rebuild last erased sealed samples."""

    @property
    def is_kept(self) -> bool:
        """Whether there is a history, even one that is only kept for its last rebuild."""
        return bool(self.capacity) or self.closed_at is not None

    @property
    def is_rebuild_due(self) -> bool:
        return self.inexact_from is not None


@dataclass(frozen=True)
class PendingRebuild:
    """The fields of a `HistoryState` that say what the next rebuild has to do."""

    stale_from: int | None = None
    inexact_from: int | None = None
    inexact_write: int | None = None
    is_erasing: bool = False

    def joined(self, other: "PendingRebuild | HistoryState") -> "PendingRebuild":
        """Return the rebuild that does the work of both."""
        return PendingRebuild(
            _least(self.stale_from, other.stale_from),
            _least(self.inexact_from, other.inexact_from),
            _least(self.inexact_write, other.inexact_write),
            bool(self.is_erasing or other.is_erasing),
        )


def read_state(database: Database) -> HistoryState:
    with database.transaction() as connection:
        if not has_table(connection, "history"):
            return HistoryState()
        return HistoryState(*connection.execute("SELECT * FROM history").fetchone())


def update_state(database: Database, **values: object) -> None:
    assignments = ", ".join(f"{name} = :{name}" for name in values)
    with database.transaction() as connection:
        connection.execute(f"UPDATE history SET {assignments}", values)


def _least(*values: int | None) -> int | None:
    return min((each for each in values if each is not None), default=None)
