"""The last write applied from each producer, by which a resent write is recognised."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from sedem_client.results import Receipt
from sedem_stream.store.database import Database

# Every client is a new producer, so past this many, the longest silent ones are dropped.
MAX_PRODUCERS = 100_000
# The fields of a receipt that list ids.
_ID_LISTS = ("expired_ids", "unknown_ids", "sealed_ids")


@dataclass(frozen=True)
class LastWrite:
    sequence: int
    reply: dict[str, Any]
    """The receipt's fields, so that a resent write gets the same answer.

    Ids are stored as their rows in the write, since an id must not outlast its sample's erasure.
    """

    @classmethod
    def of(cls, sequence: int, receipt: Receipt, ids: list[str]) -> Self:
        reply = dict(vars(receipt))
        id_lists = [name for name in _ID_LISTS if reply[name]]
        if id_lists:
            row_of = {id_: row for row, id_ in enumerate(ids)}
            for name in id_lists:
                reply[name] = [row_of[id_] for id_ in reply[name]]
        return cls(sequence, reply)

    def receipt(self, ids: list[str]) -> Receipt:
        """Make the receipt again, for a resent write that has these ids."""
        fields = dict(self.reply)
        for name, value in self.reply.items():
            if isinstance(value, list):
                fields[name] = tuple(_as_texts(value, ids))
        return Receipt(**fields)


class ProducerRecords:
    def __init__(self, database: Database) -> None:
        self._database = database

    def last_write(self, producer: str) -> LastWrite | None:
        query = "SELECT sequence, reply FROM producers WHERE id = ?"
        with self._database.transaction() as connection:
            row = connection.execute(query, (producer,)).fetchone()
        return LastWrite(row[0], json.loads(row[1])) if row else None

    def record(self, producer: str, write: LastWrite) -> None:
        with self._database.transaction() as connection:
            earlier = connection.execute("DELETE FROM producers WHERE id = ?", (producer,))
            is_new = not earlier.rowcount
            connection.execute(
                "INSERT INTO producers (id, sequence, reply) VALUES (?, ?, ?)",
                (producer, write.sequence, json.dumps(write.reply)),
            )
            if is_new:
                connection.execute(
                    "DELETE FROM producers WHERE recency IN (SELECT recency FROM producers "
                    "ORDER BY recency LIMIT max(0, (SELECT count(*) FROM producers) - ?))",
                    (MAX_PRODUCERS,),
                )

    def of_files(self) -> dict[str, int]:
        """Return the sequences of the producers that release 0.1.0 named after a file's SHA-256."""
        kinds = " OR ".join(f"id GLOB '{kind}-*'" for kind in ("table", "file", "photo", "text"))
        return dict(self._database.rows(f"SELECT id, sequence FROM producers WHERE {kinds}"))

    def drop_column_names(self) -> None:
        """Drop the column names from all receipts, since one may come from an erased sample."""
        with self._database.transaction() as connection:
            connection.execute(
                "UPDATE producers SET reply = json_remove(reply, '$.new_columns') "
                "WHERE json_array_length(reply, '$.new_columns')"
            )


def _as_texts(items: list[str | int], ids: list[str]) -> Iterator[str]:
    """Turn rows back into ids. Column names, and the ids of format 1, are stored as texts."""
    for item in items:
        if isinstance(item, str):
            yield item
        elif item < len(ids):
            yield ids[item]
