"""The column names of waiting inputs. They can outweigh a row, so each list of them is kept once.

Such a row is stored as a pair: the key of its names, and a batch without names. Format 1 stored
whole batches, and rows of counts are still stored that way.
"""

import hashlib
import json
import sqlite3
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from sedem_client.batch import Batch, Table
from sedem_stream.store.database import has_table, run_script
from sedem_stream.store.errors import Damaged

# The table is made at first need, since a file of format 1 lacks it.
_SCHEMA = """
CREATE TABLE waiting_columns (key TEXT PRIMARY KEY, last_arrival INTEGER NOT NULL, names BLOB);

CREATE INDEX waiting_columns_by_use ON waiting_columns (last_arrival);

CREATE TRIGGER waiting_columns_grew AFTER INSERT ON waiting_columns BEGIN
    UPDATE waiting_totals SET bytes = bytes + length(new.names);
END;

CREATE TRIGGER waiting_columns_shrank AFTER DELETE ON waiting_columns BEGIN
    UPDATE waiting_totals SET bytes = bytes - length(old.names);
END;
"""


@dataclass(frozen=True)
class ColumnNames:
    by_field: dict[str, tuple[str, ...]]

    @classmethod
    def of(cls, batch: Batch) -> Self | None:
        """Return a batch's column names, or None if no field has any."""
        by_field = {}
        for name, field in batch.fields.items():
            if columns := getattr(field, "columns", ()):
                by_field[name] = columns
        return cls(by_field) if by_field else None

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(self._encoded).hexdigest()

    def removed_from(self, batch: Batch) -> Batch:
        return ColumnNames(dict.fromkeys(self.by_field, ())).put_into(batch)

    def put_into(self, batch: Batch) -> Batch:
        fields: dict[str, Any] = batch.fields
        named = {name: replace(fields[name], columns=each) for name, each in self.by_field.items()}
        return Batch(fields | named)

    def store(self, connection: sqlite3.Connection) -> None:
        """Store the names, and note that the latest waiting input uses them."""
        if not has_table(connection, "waiting_columns"):
            run_script(connection, _SCHEMA)
        connection.execute(
            "INSERT INTO waiting_columns VALUES (?, (SELECT max(arrival) FROM waiting), ?) "
            "ON CONFLICT (key) DO UPDATE SET last_arrival = excluded.last_arrival",
            (self.key, self._encoded),
        )

    @cached_property
    def _encoded(self) -> bytes:
        return json.dumps(self.by_field, ensure_ascii=False).encode()


class ColumnNameReader:
    """A reader that gives stored rows their column names back, and reads each list once."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.bytes_read = 0
        self.columns: set[str] = set()
        """The columns of all the tables that it has read."""
        self._connection = connection
        self._read: dict[str, ColumnNames] = {}

    def with_names(self, stored: Batch | tuple[str, Batch]) -> Batch:
        if isinstance(stored, Batch):
            return self._note_columns(stored)
        key, batch = stored
        if key in self._read:
            return self._read[key].put_into(batch)
        self._read[key] = self._find(key)
        return self._note_columns(self._read[key].put_into(batch))

    def _note_columns(self, batch: Batch) -> Batch:
        for field in batch.fields.values():
            if isinstance(field, Table):
                self.columns.update(field.columns)
        return batch

    def _find(self, key: str) -> ColumnNames:
        query = "SELECT names FROM waiting_columns WHERE key = ?"
        row = self._connection.execute(query, (key,)).fetchone()
        if row is None:
            raise Damaged("the model's log has lost the column names of a waiting input")
        self.bytes_read += len(row[0])
        return ColumnNames({field: tuple(columns) for field, columns in json.loads(row[0]).items()})


def drop_unused(connection: sqlite3.Connection) -> None:
    """Drop the lists of names whose last use is older than every waiting input."""
    if has_table(connection, "waiting_columns"):
        connection.execute(
            "DELETE FROM waiting_columns "
            "WHERE last_arrival < coalesce((SELECT min(arrival) FROM waiting), 1e300)"
        )
