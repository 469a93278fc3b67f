"""The last write applied from each producer, by which a resent write is recognised."""

import json
from dataclasses import dataclass
from typing import Any, Self

from sedem_client.results import Receipt
from sedem_stream.store.database import Database

MAX_PRODUCERS = 100_000
"""Every client is a new producer, so those that have been silent for longest are dropped."""
_ID_LISTS = ("expired_ids", "unknown_ids", "sealed_ids")


@dataclass(frozen=True)
class LastWrite:
    sequence: int
    reply: dict[str, Any]
    """The receipt's fields, so that a resend gets the same answer.

    Ids are kept as their places in the write, since they must not outlast their samples.
    """

    @classmethod
    def of(cls, sequence: int, receipt: Receipt, ids: list[str]) -> Self:
        named = {name: each for name in _ID_LISTS if (each := getattr(receipt, name))}
        places = {id_: place for place, id_ in enumerate(ids)} if named else {}
        placed = {name: [places[id_] for id_ in each] for name, each in named.items()}
        return cls(sequence, vars(receipt) | placed)

    def receipt(self, ids: list[str]) -> Receipt:
        """For a write with these ids. Version 1 kept the ids themselves."""

        def named(items: list[str | int]) -> tuple[str, ...]:
            known = (at for at in items if isinstance(at, str) or at < len(ids))
            return tuple(at if isinstance(at, str) else ids[at] for at in known)

        lists = {name: named(each) for name, each in self.reply.items() if isinstance(each, list)}
        fields: dict[str, Any] = self.reply | lists
        return Receipt(**fields)


class Producers:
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
        """Return the sequences of those that release 0.1.0 named after a file's SHA-256."""
        kinds = " OR ".join(f"id GLOB '{kind}-*'" for kind in ("table", "file", "photo", "text"))
        return dict(self._database.rows(f"SELECT id, sequence FROM producers WHERE {kinds}"))

    def drop_column_names(self) -> None:
        """A receipt may name a column that only an erased sample had."""
        with self._database.transaction() as connection:
            connection.execute(
                "UPDATE producers SET reply = json_remove(reply, '$.new_columns') "
                "WHERE json_array_length(reply, '$.new_columns')"
            )
