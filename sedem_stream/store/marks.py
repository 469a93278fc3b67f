"""The marks of the rows that a model has taken from files, which outlast the rows' samples.

A write that is taken back keeps its marks, since any of its samples may be erased, then or later.
"""

import json
import secrets
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sedem_client.marks import ERASED, MARK, NUMBER, UNNUMBERED, MarkedWrite, Marks
from sedem_stream.store.checkpoint import read_attachment
from sedem_stream.store.database import Database, has_table, run_script
from sedem_stream.store.errors import Damaged

# A token names a write in every checkpoint and model that has it, and `write` in this history.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS file_marks (
    position INTEGER PRIMARY KEY,
    token TEXT NOT NULL UNIQUE,
    file TEXT NOT NULL,
    source TEXT NOT NULL,
    counts INTEGER NOT NULL,
    digests BLOB NOT NULL,
    numbers BLOB NOT NULL,
    write INTEGER
)

CREATE INDEX IF NOT EXISTS file_marks_by_file ON file_marks (file)
"""
_INSERT = "INSERT INTO file_marks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)"
# At `sedem learn`'s 256 rows a write, a page takes 2 MiB.
PAGE_WRITES = 256


class _Row(NamedTuple):
    token: str
    file: str
    source: str
    counts: int
    digests: bytes
    numbers: bytes


class FileMarks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def writes_of(self, file: str) -> int:
        found = self._select("count(*)", "file = ?", file)
        return int(found[0][0]) if found else 0

    def add(self, marks: Marks, source: str, numbers: list[int], write: int) -> None:
        packed = np.array(numbers, NUMBER).tobytes()
        row = _Row(secrets.token_hex(8), marks.file, source, True, marks.digests, packed)
        with self._database.transaction() as connection:
            run_script(connection, _SCHEMA)
            connection.execute(_INSERT, (*row, write))

    def page(self, start: int) -> list[MarkedWrite]:
        """Return the writes that follow the first `start`. None is ever removed."""
        writes = []
        for row in self._rows(f"position > ? ORDER BY position LIMIT {PAGE_WRITES}", start):
            marks, numbers = np.frombuffer(row.digests, MARK), np.frombuffer(row.numbers, NUMBER)
            is_listed = (numbers == ERASED) | bool(row.counts)
            writes.append(MarkedWrite(row.file, row.source, marks[is_listed], numbers[is_listed]))
        return writes

    def take_back(self, source: str, first_number: int) -> None:
        """Leave the writes whose samples all came before `first_number`, which no undo reaches."""
        undone = [
            (token,)
            for token, numbers in self._select("token, numbers", "source = ?", source)
            if np.frombuffer(numbers, NUMBER).max() >= first_number
        ]
        self._stop_counting(undone)

    def take_back_writes(self, writes: list[int]) -> None:
        undone = self._select(
            "token", "write IN (SELECT value FROM json_each(?))", json.dumps(writes)
        )
        self._stop_counting(undone)

    def attachment(self) -> bytes:
        """Return what a checkpoint carries: a line that lists the writes, and then their arrays."""
        rows = self._rows("1 ORDER BY position")
        listed = [(*row[:4], len(row.numbers) // NUMBER.itemsize) for row in rows]
        arrays = (row.digests + row.numbers for row in rows)
        return b"".join([json.dumps(listed).encode(), b"\n", *arrays])

    def restore(self, rows: list[_Row]) -> None:
        """Make just a checkpoint's writes count."""
        with self._database.transaction() as connection:
            run_script(connection, _SCHEMA)
            connection.execute("UPDATE file_marks SET counts = 0")
            for row in rows:
                update = "UPDATE file_marks SET counts = ? WHERE token = ?"
                if not connection.execute(update, (row.counts, row.token)).rowcount:
                    # It comes from another model, whose numbers mean nothing here.
                    numbers = np.minimum(np.frombuffer(row.numbers, NUMBER), UNNUMBERED)
                    connection.execute(_INSERT, (*row._replace(numbers=numbers.tobytes()), None))

    def _stop_counting(self, tokens: list[tuple[str]]) -> None:
        if tokens:
            self._database.run("UPDATE file_marks SET counts = 0 WHERE token = ?", tokens)

    def _rows(self, condition: str, *values: object) -> list[_Row]:
        """Return the rows as they are now, which is with `ERASED` for some numbers."""
        with self._database.transaction() as connection:
            rows = map(_Row._make, self._select(", ".join(_Row._fields), condition, *values))
            return [
                row._replace(numbers=_with_erased(connection, row.numbers).tobytes())
                for row in rows
            ]

    def _select(self, columns: str, condition: str, *values: object) -> list[Any]:
        with self._database.transaction() as connection:
            if not has_table(connection, "file_marks"):
                return []
            query = f"SELECT {columns} FROM file_marks WHERE {condition}"
            return connection.execute(query, values).fetchall()


def read_marks(checkpoint: Path) -> list[_Row]:
    """Return a checkpoint's marks. An imported file may hold anything."""
    line, _, arrays = (read_attachment(checkpoint, "marks") or b"[]").partition(b"\n")
    rows, start = [], 0
    try:
        for token, file, source, counts, length in json.loads(line):
            middle = start + length * MARK.itemsize
            end = middle + length * NUMBER.itemsize
            if not start < end <= len(arrays):
                raise ValueError("the arrays are too short")
            (token + file + source).encode()  # Only text that SQLite can store passes.
            digests, numbers = arrays[start:middle], arrays[middle:end]
            rows.append(_Row(token, file, source, bool(counts), digests, numbers))
            start = end
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise Damaged("the checkpoint's record of its files is damaged") from error
    return rows


def _with_erased(connection: Connection, packed: bytes) -> NDArray[np.int64]:
    numbers = np.frombuffer(packed, NUMBER)
    if not has_table(connection, "erased"):
        return numbers
    query = "SELECT number FROM erased WHERE number BETWEEN ? AND ?"
    span = int(numbers.min()), int(numbers.max())
    erased = [number for (number,) in connection.execute(query, span)]
    return np.where(np.isin(numbers, erased), ERASED, numbers).astype(NUMBER)
