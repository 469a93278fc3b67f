"""The marks of the rows that a model has been taught from files.

A mark is a row's digests (`sedem_client.marks`), by which `sedem learn` sees what has changed when
it is given the file again. Marks outlast their samples. An undone write keeps its marks too, since
any of its samples may be erased, then or later, and must then not be taught again.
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
from sedem_stream.store.database import JSON_LIST, Database, has_table, json_list, run_script
from sedem_stream.store.errors import Damaged

# One row for each write. `token` identifies the write in every checkpoint and model that has it,
# while `write` is its number in this history. `counts` is false once it has been taken back.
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
WRITES_PER_PAGE = 256


class MarkRow(NamedTuple):
    """One write's marks, with its samples' numbers, both as packed arrays."""

    token: str
    file: str
    source: str
    counts: int
    digests: bytes
    numbers: bytes


class FileMarks:
    def __init__(self, database: Database) -> None:
        self._database = database

    def count_writes(self, file: str) -> int:
        found = self._select("count(*)", "file = ?", file)
        return int(found[0][0]) if found else 0

    def add(self, marks: Marks, source: str, numbers: list[int], write: int) -> None:
        packed = np.array(numbers, NUMBER).tobytes()
        row = MarkRow(secrets.token_hex(8), marks.file, source, True, marks.digests, packed)
        with self._database.transaction() as connection:
            run_script(connection, _SCHEMA)
            connection.execute(_INSERT, (*row, write))

    def page(self, start: int) -> list[MarkedWrite]:
        """Return the writes that follow the first `start`. No write is ever removed.

        A write that has been taken back lists only the rows that are erased.
        """
        writes = []
        for row in self._rows(f"position > ? ORDER BY position LIMIT {WRITES_PER_PAGE}", start):
            marks = np.frombuffer(row.digests, MARK)
            numbers = np.frombuffer(row.numbers, NUMBER)
            is_listed = (numbers == ERASED) | bool(row.counts)
            writes.append(MarkedWrite(row.file, row.source, marks[is_listed], numbers[is_listed]))
        return writes

    def take_back(self, source: str, first_number: int) -> None:
        """Take back a source's writes, except those whose samples are all sealed.

        `first_number` is the number of the oldest sample that is not sealed.
        """
        undone = [
            (token,)
            for token, numbers in self._select("token, numbers", "source = ?", source)
            if np.frombuffer(numbers, NUMBER).max() >= first_number
        ]
        self._stop_counting(undone)

    def take_back_writes(self, writes: list[int]) -> None:
        undone = self._select("token", f"write IN {JSON_LIST}", json_list(writes))
        self._stop_counting(undone)

    def attachment(self) -> bytes:
        """Serialize the marks for a checkpoint, as a line of JSON and then their arrays."""
        header = []
        arrays = []
        for row in self._rows("1 ORDER BY position"):
            length = len(row.numbers) // NUMBER.itemsize
            header.append((row.token, row.file, row.source, row.counts, length))
            arrays += [row.digests, row.numbers]
        return b"".join([json.dumps(header).encode(), b"\n", *arrays])

    def restore(self, rows: list[MarkRow]) -> None:
        """Make only the writes that a checkpoint has count."""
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

    def _rows(self, condition: str, *values: object) -> list[MarkRow]:
        """Select rows, with `ERASED` in place of the numbers of erased samples."""
        with self._database.transaction() as connection:
            rows = map(MarkRow._make, self._select(", ".join(MarkRow._fields), condition, *values))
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


def read_marks(checkpoint: Path) -> list[MarkRow]:
    """Read a checkpoint's marks, and check them, since an imported file may hold anything."""
    line, _, arrays = (read_attachment(checkpoint, "marks") or b"[]").partition(b"\n")
    rows = []
    start = 0
    try:
        for token, file, source, counts, length in json.loads(line):
            middle = start + length * MARK.itemsize
            end = middle + length * NUMBER.itemsize
            if not start < end <= len(arrays):
                raise ValueError("the arrays are too short")
            (token + file + source).encode()  # Only text that SQLite can store passes.
            digests = arrays[start:middle]
            numbers = arrays[middle:end]
            rows.append(MarkRow(token, file, source, bool(counts), digests, numbers))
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
