"""Which opening of a history gave out each sample number.

A history that is restored from a backup gives the same numbers to other samples. So each opening
has a random name, its numbering, which tells whether a checkpoint's numbers still mean the same
samples. Unlike the log's branches, numberings outlast rebuilds.
"""

from sedem_stream.store.database import Database

SCHEMA = "CREATE TABLE numberings (first INTEGER PRIMARY KEY, name TEXT UNIQUE)"


def record(database: Database, number: int, name: str) -> None:
    """Record that a numbering begins at `number`, unless it has begun already."""
    database.run("INSERT OR IGNORE INTO numberings VALUES (?, ?)", [(number, name)])


def before(database: Database, number: int) -> str:
    """Return the numbering that gave out the last number before `number`, or the empty string."""
    query = "SELECT name FROM numberings WHERE first < ? ORDER BY first DESC LIMIT 1"
    return str(database.value(query, number) or "")
