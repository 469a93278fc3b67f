"""How far a model has read in external logs, such as Kafka's partitions."""

from sedem_stream.store.database import Database, has_table

_SCHEMA = "CREATE TABLE IF NOT EXISTS offsets (source TEXT PRIMARY KEY, next INTEGER NOT NULL)"


class Offsets:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> dict[str, int]:
        """Return the next offset to read in each external log."""
        with self._database.transaction() as connection:
            if not has_table(connection, "offsets"):
                return {}
            return dict(connection.execute("SELECT source, next FROM offsets"))

    def record(self, offsets: dict[str, int]) -> None:
        if offsets:
            with self._database.transaction() as connection:
                connection.execute(_SCHEMA)
                connection.executemany("REPLACE INTO offsets VALUES (?, ?)", offsets.items())
