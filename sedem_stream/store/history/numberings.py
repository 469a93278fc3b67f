"""Which opening of a history gave out each sample number.

A history that is restored from a backup gives the same numbers to other samples. This tells whether
a checkpoint's numbers still mean what they did. Unlike the log's branches, it outlives rebuilds.
"""

from sqlite3 import Connection

SCHEMA = "CREATE TABLE numberings (first INTEGER PRIMARY KEY, name TEXT UNIQUE)"


def record(connection: Connection, number: int, name: str) -> None:
    connection.execute("INSERT OR IGNORE INTO numberings VALUES (?, ?)", (number, name))


def before(connection: Connection, number: int) -> str:
    query = "SELECT name FROM numberings WHERE first < ? ORDER BY first DESC LIMIT 1"
    (name,) = connection.execute(query, (number,)).fetchone() or [""]
    return str(name)
