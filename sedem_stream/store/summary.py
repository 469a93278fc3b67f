"""What can be said of a model without loading it. Each commit brings it up to date."""

import json
import secrets
import time
from dataclasses import dataclass, field
from typing import Any, Self

from sedem_stream.learner import Snapshot
from sedem_stream.store.database import Database, has_table

# The table is made at first need. A rebuild's new file starts without it.
_SCHEMA = "CREATE TABLE IF NOT EXISTS summary (only INTEGER PRIMARY KEY, fields TEXT NOT NULL)"


@dataclass(frozen=True)
class ModelSummary:
    """A model's main figures. Comparing two summaries ignores `revision` and `written_at`."""

    position: int
    stem: str
    samples_seen: int
    samples_held: int
    encoders: str
    """A key that is equal for models that use the same pretrained stems."""
    revision: str = field(compare=False)
    """A random name, which is new whenever the model may have changed."""
    written_at: float = field(compare=False)

    @classmethod
    def of(cls, snapshot: Snapshot, position: int) -> Self:
        layouts = snapshot.schema.fields.values() if snapshot.schema else ()
        return cls(
            position,
            snapshot.settings.stem,
            snapshot.samples_seen,
            snapshot.samples_held,
            encoders="; ".join(sorted({layout.stem_key for layout in layouts} - {""})),
            revision=secrets.token_hex(8),
            written_at=time.time(),
        )

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> Self:
        return cls(**{name: kind(fields[name]) for name, kind in cls.__annotations__.items()})


def read_summary(database: Database) -> ModelSummary | None:
    with database.transaction() as connection:
        if not has_table(connection, "summary"):
            return None
        row = connection.execute("SELECT fields FROM summary").fetchone()
    try:
        return ModelSummary.from_fields(json.loads(row[0])) if row else None
    except (ValueError, KeyError, TypeError):  # Loading the model makes a new one.
        return None


def write_summary(database: Database, summary: ModelSummary | None) -> None:
    """Store a summary. With None, drop the stored one, so that the model must be loaded."""
    with database.transaction() as connection:
        connection.execute(_SCHEMA)
        if summary:
            connection.execute("REPLACE INTO summary VALUES (1, ?)", (json.dumps(vars(summary)),))
        else:
            connection.execute("DELETE FROM summary")
