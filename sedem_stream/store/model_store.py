"""A model's log and history, with the checkpoints that they begin from, as files or not."""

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
from sedem_stream.store.producers import Producers
from sedem_stream.store.referrals import Referrals


class ModelStore(ABC):
    name: str

    def __init__(self, database: Database) -> None:
        self.database = database
        self.log = Log(database)
        self.history = History(database, self.log)
        self.producers, self.offsets = Producers(database), Offsets(database)
        self.marks = FileMarks(database)
        self.referrals = Referrals(database)

    @abstractmethod
    def automatic_positions(self) -> list[int]:
        """Of this log's own checkpoints, newest first."""

    @abstractmethod
    def share_states(self, source: Self, positions: range) -> None:
        """Take the states that `source` has at positions whose entries have been copied."""

    @abstractmethod
    def keep_state(self, learner: Learner, position: int) -> None:
        """For the Restore that is about to be appended at `position`."""

    @abstractmethod
    def state_at(self, position: int, device: torch.device) -> Learner:
        """After the Restore or at the automatic checkpoint that has this position."""

    @abstractmethod
    def save_automatic(self, checkpoint: Checkpoint, position: int) -> None:
        """Keep a checkpoint, and drop the checkpoints and the log that are no longer needed."""

    def inventories(self) -> Iterable[tuple[str, Inventory]]:
        """Of the named checkpoints, by name."""
        return ()
