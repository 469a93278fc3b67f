"""The last write applied from each producer, by which a resent write is recognised."""

import json
from dataclasses import dataclass
from typing import Any

from sedem_client.results import Receipt
from sedem_stream.store.database import Database

MAX_PRODUCERS = 100_000
"""Every client is a new producer, so those that have been silent for longest are dropped."""


@dataclass(frozen=True)
class LastWrite:
    sequence: int
    receipt: Receipt
    """Kept so that a resend gets the same answer."""


class Producers:
    def __init__(self, database: Database) -> None:
        self._database = database

    def last_write(self, producer: str) -> LastWrite | None:
        query = "SELECT sequence, reply FROM producers WHERE id = ?"
        with self._database.transaction() as connection:
            row = connection.execute(query, (producer,)).fetchone()
        return LastWrite(row[0], _receipt(row[1])) if row else None

    def record(self, producer: str, write: LastWrite) -> None:
        with self._database.transaction() as connection:
            earlier = connection.execute("DELETE FROM producers WHERE id = ?", (producer,))
            is_new = not earlier.rowcount
            connection.execute(
                "INSERT INTO producers (id, sequence, reply) VALUES (?, ?, ?)",
                (producer, write.sequence, json.dumps(vars(write.receipt))),
            )
            if is_new:
                connection.execute(
                    "DELETE FROM producers WHERE recency IN (SELECT recency FROM producers "
                    "ORDER BY recency LIMIT max(0, (SELECT count(*) FROM producers) - ?))",
                    (MAX_PRODUCERS,),
                )


def _receipt(text: str) -> Receipt:
    fields: dict[str, Any] = json.loads(text)
    fields |= {name: tuple(each) for name, each in fields.items() if isinstance(each, list)}
    return Receipt(**fields)
