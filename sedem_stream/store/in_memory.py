"""The store of a model that runs in process, which has no files."""

from typing import Self

import torch

from sedem_stream.learner import Learner
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.database import MemoryDatabase
from sedem_stream.store.format.codec import Packed, dumps, loads
from sedem_stream.store.history import bases
from sedem_stream.store.model_store import ModelStore

# The table has rows only in a serialized store. Otherwise the checkpoints are Python objects.
_SCHEMA = "CREATE TABLE IF NOT EXISTS states (position INTEGER PRIMARY KEY, state BLOB NOT NULL)"


class MemoryStore(ModelStore):
    name = "in process"
    database: MemoryDatabase

    def __init__(self, saved: bytes | None = None) -> None:
        """Make an empty store, or open the bytes that `serialize` returned."""
        super().__init__(MemoryDatabase(saved))
        with self.database.transaction() as connection:
            connection.execute(_SCHEMA)
            stored = connection.execute("SELECT position, state FROM states")
            self._states = {position: Packed.of(loads(state)) for position, state in stored}
            """The checkpoints, by position. They share unchanged tensors with the learner."""
            connection.execute("DELETE FROM states")

    def serialize(self) -> bytes:
        """Return the database as bytes, with the history's base and its future bases.

        Checkpoints that only shorten a rebuild are left out.
        """
        with self.database.transaction() as connection:
            state = self.history.state
            written_at = bases.read_written_bytes(connection, state.base)
            available = written_at.keys() & {state.base, *self._states}
            candidates = {position: written_at[position] for position in available}
            needed = {state.base, *bases.choose(candidates, state.written, state.capacity)}
            for position in needed & self._states.keys():
                data = dumps(self._states[position].unpack(copy=False))
                connection.execute("INSERT INTO states VALUES (?, ?)", (position, data))
            saved = connection.serialize()
            connection.execute("DELETE FROM states")
        return saved

    def automatic_positions(self) -> list[int]:
        return sorted(self._states, reverse=True)

    def save_restore_state(self, learner: Learner, position: int) -> None:
        self._states[position] = Packed.of(learner.state)

    def load_state(self, position: int, device: torch.device) -> Learner:
        return Learner.from_state(self._states[position].unpack(device), device)

    def share_states(self, source: Self, positions: range) -> None:
        self._states |= {at: state for at, state in source._states.items() if at in positions}

    def save_automatic(self, checkpoint: Checkpoint, position: int) -> None:
        self._states[position] = checkpoint.state
        self.history.sealer.note_checkpoint(position)
        if self.history.status(0) is None:
            self._states = {}
            self.log.trim(position - 1)
        elif len(self._states) > 1:
            kept, trim_through = self.history.sealer.retain(self.automatic_positions())
            self._states = {at: state for at, state in self._states.items() if at in kept}
            self.log.trim(trim_through)
