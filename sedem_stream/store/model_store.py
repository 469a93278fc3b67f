"""All that is stored for one model, whether in files or in memory."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

import torch

from sedem_stream.learner import Learner
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.database import Database
from sedem_stream.store.history.history import History
from sedem_stream.store.history.inventory import Inventory
from sedem_stream.store.log import Log
from sedem_stream.store.marks import FileMarks
from sedem_stream.store.offsets import Offsets
from sedem_stream.store.producers import ProducerRecords
from sedem_stream.store.referrals import Referrals


class ModelStore(ABC):
    """A model's tables, which share one database, and its checkpoints, which subclasses keep."""

    name: str

    def __init__(self, database: Database) -> None:
        self.database = database
        self.log = Log(database)
        self.history = History(database, self.log)
        self.producers = ProducerRecords(database)
        self.offsets = Offsets(database)
        self.marks = FileMarks(database)
        self.referrals = Referrals(database)

    @abstractmethod
    def automatic_positions(self) -> list[int]:
        """List the positions of this log's automatic checkpoints, newest first."""

    @abstractmethod
    def share_states(self, source: Self, positions: range) -> None:
        """Link to the checkpoints that `source` has at positions whose entries were copied."""

    @abstractmethod
    def save_restore_state(self, learner: Learner, position: int) -> None:
        """Save the checkpoint for a Restore that is about to be appended at `position`."""

    @abstractmethod
    def load_state(self, position: int, device: torch.device) -> Learner:
        """Load the learner of the automatic checkpoint, or of the Restore, at `position`."""

    @abstractmethod
    def save_automatic(self, checkpoint: Checkpoint, position: int) -> None:
        """Keep a checkpoint, and drop the checkpoints and the log that are no longer needed."""

    def inventories(self) -> Iterable[tuple[str, Inventory]]:
        """List the name and the inventory of each named checkpoint."""
        return ()
