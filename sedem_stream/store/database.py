"""One model's SQLite file, in which all that a write does is committed together."""

import json
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import structlog

from sedem_stream.errors import LimitExceeded, NotFound
from sedem_stream.store import wal
from sedem_stream.store.errors import Damaged, StorageFailure
from sedem_stream.store.files import disk_errors, sync
from sedem_stream.store.format import VERSION, check_version

log = structlog.get_logger()

_SCHEMA = f"""
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE log (
    position INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    crc32 INTEGER NOT NULL,
    fields TEXT NOT NULL,
    samples BLOB NOT NULL
);
CREATE TABLE producers (
    recency INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    sequence INTEGER NOT NULL,
    reply TEXT NOT NULL
);
CREATE TABLE waiting (
    arrival INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL UNIQUE,
    received_at REAL NOT NULL,
    sample BLOB NOT NULL
);
CREATE INDEX waiting_by_age ON waiting (received_at);
CREATE TABLE waiting_totals (inputs INTEGER NOT NULL, bytes INTEGER NOT NULL);
INSERT INTO waiting_totals VALUES (0, 0);
CREATE TRIGGER waiting_grew AFTER INSERT ON waiting BEGIN
    UPDATE waiting_totals SET inputs = inputs + 1, bytes = bytes + length(new.sample);
END;
CREATE TRIGGER waiting_shrank AFTER DELETE ON waiting BEGIN
    UPDATE waiting_totals SET inputs = inputs - 1, bytes = bytes - length(old.sample);
END;
PRAGMA user_version = {VERSION};
COMMIT;
"""

# In a query, this stands for a list of any length. Its parameter is made by `json_list`.
JSON_LIST = "(SELECT value FROM json_each(?))"

# FULL syncs at every commit, which NORMAL does not; macOS needs fullfsync to reach the platter.
# An exclusive lock needs no shared-memory file, which a full disk could not hold at a restart.
_DURABILITY_PRAGMAS = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA journal_size_limit = 8388608;
"""


class Database:
    """A model's SQLite connection, which threads may share.

    It connects at first use, so that a damaged file fails only its own model.
    """

    def __init__(
        self,
        path: Path,
        before_connecting: Callable[[], None] = lambda: None,
        *,
        is_draft: bool = False,
    ) -> None:
        self.lock = threading.RLock()
        self._path = path
        self._before_connecting = before_connecting
        self._is_draft = is_draft
        """A rebuild's draft is not synced at each commit, since a crash discards it anyway."""
        self._connection: sqlite3.Connection | None = None
        self._token = 0
        """The random number that ties the write-ahead log to this file (see `wal.py`)."""
        self._is_closed = False

    def create(self) -> None:
        with _sqlite_errors(), closing(sqlite3.connect(self._path)) as connection:
            connection.executescript(_SCHEMA)

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Run a block in a transaction. Blocks may nest, and the outermost one commits."""
        with self.lock, _sqlite_errors():
            if self._connection is None:
                self._connection = self._connect()
            connection = self._connection
            if connection.in_transaction:
                yield connection
                return
            try:
                with connection:
                    connection.execute("BEGIN")
                    changes = connection.total_changes
                    yield connection
                    if connection.total_changes != changes:
                        connection.execute(f"PRAGMA application_id = {self._token}")
                        # An earlier release would misread what this one has added.
                        connection.execute(f"PRAGMA user_version = {VERSION}")
            except sqlite3.OperationalError:
                self._shrink_wal(connection)
                raise

    def rows(self, query: str, *values: object) -> list[Any]:
        with self.transaction() as connection:
            return connection.execute(query, values).fetchall()

    def column(self, query: str, *values: object) -> list[Any]:
        """Return the values of a query that selects one column."""
        return [value for (value,) in self.rows(query, *values)]

    def value(self, query: str, *values: object) -> Any:
        """Return the first value that a query selects, or None if it selects no row."""
        with self.transaction() as connection:
            row = connection.execute(query, values).fetchone()
        return row[0] if row else None

    def run(self, statement: str, rows: Iterable[tuple[Any, ...]]) -> int:
        """Run a statement once for each row of values, and count the rows that changed."""
        with self.transaction() as connection:
            return connection.executemany(statement, rows).rowcount

    def close(self) -> None:
        with self.lock:
            self._is_closed = True
            self.disconnect()

    def disconnect(self) -> None:
        """Close the connection. Unlike after `close`, the next use opens a new one."""
        with self.lock:
            if self._connection:
                self._connection.close()
                self._connection = None

    def _shrink_wal(self, connection: sqlite3.Connection) -> None:
        """Shrink the write-ahead log, which a failed write may have grown to fill the disk."""
        with suppress(OSError, sqlite3.Error):
            wal.drop_uncommitted(self._path)
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _connect(self) -> sqlite3.Connection:
        if self._is_closed:
            raise NotFound("the model has been closed")
        with disk_errors():
            self._before_connecting()
            if not self._path.exists():
                raise Damaged("the model's log is missing")
            if not self._path.stat().st_size:
                raise Damaged("the model's log is empty")
            if wal.is_foreign(self._path):
                kept = wal.path_of(self._path).replace(self._path.with_name("foreign.wal"))
                sync(kept.parent)
                log.error(
                    "set aside the WAL of another copy of the log, as after a restored backup",
                    model=kept.parent.name,
                    kept=str(kept),
                )
            # Closing moves the WAL into the file and deletes it, unless the disk is too full.
            self._open().close()
            if not wal.path_of(self._path).exists():
                wal.renew_token(self._path)
        connection = self._open()
        (self._token,) = connection.execute("PRAGMA application_id").fetchone()
        return connection

    def _open(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        try:
            connection.executescript(_DURABILITY_PRAGMAS)
            if self._is_draft:
                connection.execute("PRAGMA synchronous = OFF")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if not version:
                raise Damaged("the model's log is empty")
            check_version("the model's log", version)
        except BaseException:
            connection.close()
            raise
        return connection


class MemoryDatabase(Database):
    """A database in memory, which is either new or a copy of the `saved` bytes."""

    def __init__(self, saved: bytes | None = None) -> None:
        super().__init__(Path())
        connection = _in_memory()
        self._connection = connection
        if saved is None:
            connection.executescript(_SCHEMA)
            return
        # The bytes are copied over, since a deserialized database cannot grow past a gibibyte.
        with _sqlite_errors(), closing(_in_memory()) as copy:
            copy.deserialize(saved)
            copy.backup(connection)

    def roll_back_open_transaction(self) -> None:
        """Roll back a transaction that Ctrl-C left open, as its block began or ended."""
        if self._connection:
            self._connection.rollback()

    def __del__(self) -> None:
        self.close()


def json_list(numbers: Iterable[int]) -> str:
    """Return the parameter for a `JSON_LIST`."""
    return json.dumps(list(numbers))


def has_table(connection: sqlite3.Connection, name: str) -> bool:
    """Say whether a table exists.

    Tables that format 1 lacks are made at first need, so that its files open even on a full disk.
    """
    query = "SELECT 1 FROM sqlite_master WHERE name = ?"
    return connection.execute(query, (name,)).fetchone() is not None


def run_script(connection: sqlite3.Connection, script: str) -> None:
    """Run statements that blank lines separate. `executescript` would end the transaction."""
    for statement in script.split("\n\n"):
        connection.execute(statement)


def copy_tables(old: sqlite3.Connection, new: sqlite3.Connection, names: Iterable[str]) -> None:
    """Copy each named table that `old` has, replacing any rows that it has in `new`."""
    query = "SELECT sql FROM sqlite_master WHERE tbl_name = ? AND sql IS NOT NULL ORDER BY rowid"
    for name in names:
        if not has_table(old, name):
            continue
        if not has_table(new, name):
            for (statement,) in old.execute(query, (name,)):
                new.execute(statement)
        new.execute(f"DELETE FROM {name}")
        rows = old.execute(f"SELECT * FROM {name}")
        placeholders = ", ".join("?" * len(rows.description))
        new.executemany(f"INSERT INTO {name} VALUES ({placeholders})", rows)


def _in_memory() -> sqlite3.Connection:
    return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)


@contextmanager
def _sqlite_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        # The low byte is the primary code. An error of Python's own module has none.
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise Damaged(f"the model's log is damaged: {error}") from error
        if code == sqlite3.SQLITE_TOOBIG:
            raise LimitExceeded("the batch is too large to store; send it in parts") from error
        if isinstance(error, sqlite3.OperationalError):
            raise StorageFailure(f"the disk refused: {error}") from error
        raise
