"""What a history records of itself, as the one row of a table."""

from dataclasses import dataclass
from sqlite3 import Connection

from sedem_stream.store.database import has_table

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
class State:
    identity: str = ""
    """Tells this history's sample numbers from another's."""
    capacity: int = 0
    """In bytes. With 0, there is no history."""
    base: int = 0
    """The position of the state that it begins from."""
    written: int = 0
    """Bytes, in all."""
    next_number: int = 0
    samples: int = 0
    is_opaque: bool = False
    """The base has learned samples whose ids are not known."""
    inexact_from: int | None = None
    """If a rebuild is due, the first position that must not be sealed until then."""
    is_erasing: bool = False
    """That rebuild must leave no trace of something."""
    plan: bytes | None = None
    """If it is to change the settings, what `plan_rebuild` was given."""
    next_write: int = 1
    base_changed: int = 0
    """The latest write that had a part in the base. No earlier checkpoint can be made from it."""
    stale_from: int | None = None
    """The first position whose state is not that of the writes that count."""
    inexact_write: int | None = None
    """If a rebuild is due, the first write that waits for it."""
    closed_at: int | None = None
    """If the history was turned off while a rebuild was due, its last position."""
    base_erased: int = 0
    """The write at which a forced rebuild last erased sealed samples."""

    @property
    def is_kept(self) -> bool:
        """Whether there is a history, which may be one that only waits for its last rebuild."""
        return bool(self.capacity) or self.closed_at is not None

    @property
    def is_rebuild_due(self) -> bool:
        return self.inexact_from is not None


@dataclass(frozen=True)
class Debt:
    """The fields of a `State` that say what a rebuild has to do."""

    stale_from: int | None = None
    inexact_from: int | None = None
    inexact_write: int | None = None
    is_erasing: bool = False

    def joined(self, other: "Debt | State") -> "Debt":
        return Debt(
            _least(self.stale_from, other.stale_from),
            _least(self.inexact_from, other.inexact_from),
            _least(self.inexact_write, other.inexact_write),
            bool(self.is_erasing or other.is_erasing),
        )


def read_state(connection: Connection) -> State:
    if not has_table(connection, "history"):
        return State()
    return State(*connection.execute("SELECT * FROM history").fetchone())


def update_state(connection: Connection, values: dict[str, object]) -> None:
    assignments = ", ".join(f"{name} = :{name}" for name in values)
    connection.execute(f"UPDATE history SET {assignments}", values)


def _least(*values: int | None) -> int | None:
    return min((each for each in values if each is not None), default=None)
