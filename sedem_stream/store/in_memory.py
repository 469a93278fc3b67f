"""The store of a model in process. It is never recovered, so it keeps only what a history needs."""

import torch

from sedem_stream.learner import Learner
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.database import MemoryDatabase
from sedem_stream.store.format.codec import dumps, loads
from sedem_stream.store.model_store import ModelStore

_SCHEMA = "CREATE TABLE IF NOT EXISTS states (position INTEGER PRIMARY KEY, state BLOB NOT NULL)"


class MemoryStore(ModelStore):
    name = "in process"
    database: MemoryDatabase

    def __init__(self, saved: bytes | None = None) -> None:
        """`saved` is what `database.serialize` gave."""
        super().__init__(MemoryDatabase(saved))
        with self.database.transaction() as connection:
            connection.execute(_SCHEMA)

    def keep_state(self, learner: Learner, position: int) -> None:
        self._keep(learner.state, position)

    def state_at(self, position: int, device: torch.device) -> Learner:
        with self.database.transaction() as connection:
            query = "SELECT state FROM states WHERE position = ?"
            (state,) = connection.execute(query, (position,)).fetchone()
        return Learner.from_state(loads(state, device), device)

    def save_automatic(self, checkpoint: Checkpoint, position: int) -> None:
        self._keep(checkpoint.state.unpack(copy=False), position)
        with self.database.transaction() as connection:
            query = "SELECT position FROM states ORDER BY position DESC"
            positions = [each for (each,) in connection.execute(query)]
            if len(positions) > 1:
                kept, trimmed = self.history.retain(positions)
                dropped = [(each,) for each in positions if each not in kept]
                connection.executemany("DELETE FROM states WHERE position = ?", dropped)
                self.log.trim(trimmed)

    def clear(self) -> None:
        """Once the history is off."""
        with self.database.transaction() as connection:
            connection.execute("DELETE FROM states")
            self.log.trim(self.log.head())

    def _keep(self, state: object, position: int) -> None:
        with self.database.transaction() as connection:
            connection.execute("REPLACE INTO states VALUES (?, ?)", (position, dumps(state)))
            self.history.mark(position)
