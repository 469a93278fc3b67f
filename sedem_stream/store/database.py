"""One model's SQLite file. A change, its producer's sequence and its spent ids commit together."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sedem_stream.errors import NotFound
from sedem_stream.store.errors import Damaged, StorageFailure
from sedem_stream.store.format import VERSION, check_version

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
CREATE TABLE ballast (zeros BLOB NOT NULL);
PRAGMA user_version = {VERSION};
COMMIT;
"""

# FULL syncs at every commit, which NORMAL does not; macOS needs fullfsync to reach the platter.
# An exclusive lock needs no shared-memory file, which a full disk could not hold at a restart.
_DURABLE = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA synchronous = FULL;
PRAGMA fullfsync = ON;
PRAGMA journal_size_limit = 8388608;
"""


class Database:
    """Safe to share between threads. It connects at first use, so a bad file fails one model."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._is_closed = False

    def create(self) -> None:
        with _sqlite_errors():
            connection = sqlite3.connect(self._path)
            try:
                connection.executescript(_SCHEMA)
            finally:
                connection.close()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """What the block does is on disk when the outermost such block ends."""
        with self._lock, _sqlite_errors():
            connection = self._connection = self._connection or self._connect()
            if connection.in_transaction:
                yield connection
                return
            with connection:
                connection.execute("BEGIN")
                yield connection

    def check_room(self, size: int) -> None:
        """Raise StorageFailure unless `size` more bytes can be committed."""
        with self.transaction() as connection:
            connection.execute("INSERT INTO ballast VALUES (zeroblob(?))", (size,))
        with self.transaction() as connection:
            connection.execute("DELETE FROM ballast")

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._connection:
                self._connection.close()
                self._connection = None

    def _connect(self) -> sqlite3.Connection:
        if self._is_closed:
            raise NotFound("the model has been closed")
        if not self._path.exists():
            raise Damaged("the model's log is missing")
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        try:
            connection.executescript(_DURABLE)
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if not version:
                raise Damaged("the model's log is empty")
            check_version("the model's log", version)
        except BaseException:
            connection.close()
            raise
        return connection


@contextmanager
def _sqlite_errors() -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        raise StorageFailure(f"the disk refused: {error}") from error
    except sqlite3.DatabaseError as error:
        raise Damaged(f"the model's log is damaged: {error}") from error
