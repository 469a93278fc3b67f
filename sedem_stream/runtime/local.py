"""A model in the caller's process: the daemon's edits and rebuilds, with no threads or files."""

import math
import sys

from sedem_client.results import Receipt
from sedem_stream.learner import LabelledBatch, Learner
from sedem_stream.runtime.commit import PendingCommit
from sedem_stream.runtime.editor import Editor
from sedem_stream.runtime.limits import MIB
from sedem_stream.runtime.listings import Listings
from sedem_stream.runtime.requests import Action, Refit, SetHistory
from sedem_stream.store.changes import Learn
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.history.replay import Replay
from sedem_stream.store.in_memory import MemoryStore
from sedem_stream.store.waiting import Retention, WaitingInputs

WAITING = Retention(inputs=1_000_000, size_bytes=256 * MIB, seconds=math.inf)


class LocalModel:
    def __init__(self, learner: Learner, attachments: dict[str, bytes] | None = None) -> None:
        self.learner, self.store = learner, MemoryStore((attachments or {}).get("history"))
        self._unsaved = 0

    @property
    def waiting(self) -> WaitingInputs:
        return WaitingInputs(self.store.database, WAITING)

    @property
    def listings(self) -> Listings:
        return Listings(self.store, self.waiting, self.learner.snapshot())

    def write(self, action: Action, *, wait: bool = False) -> Receipt:
        history, pending = self.store.history, PendingCommit(self.store, self.waiting)
        receipt = Editor(self.learner, pending, self._accept, sys.maxsize).apply(action)
        if not history.state.capacity and not isinstance(action, SetHistory):
            pending.changes.clear()  # Nothing would ever read them.
        self._unsaved += pending.commit()
        if isinstance(action, SetHistory) and not action.capacity:
            self.store.clear()
        is_checkpoint_due = self._unsaved >= history.stretch_bytes
        # An edit keeps its samples in the history until it is exact, and so cannot wait for ever.
        if (wait or is_checkpoint_due) and history.state.inexact_from is not None:
            self._rebuild(is_planned=isinstance(action, Refit))
        if is_checkpoint_due:
            self.store.save_automatic(Checkpoint.of(self.learner), self.store.log.head())
            self._unsaved = 0
        return receipt

    def attachments(self) -> dict[str, bytes]:
        """What to save beside the learner. Call it first, since it finishes any erasure."""
        if self.store.history.state.is_erasing:
            self._rebuild()
        is_named = self.store.history.state.capacity and self.store.history.index.has_ids()
        return {"history": self.store.database.serialize()} if is_named else {}

    def _accept(self, batch: Learn) -> LabelledBatch:
        return self.learner.accept(batch.samples, batch.labels)

    def _rebuild(self, *, is_planned: bool = False) -> None:
        replay = Replay[MemoryStore](self.store, self.learner)
        try:
            replay.run(MemoryStore)
            replay.finish()
        finally:
            replay.close()
            if is_planned:
                self.store.history.plan_rebuild(None)
        self.learner, self.store = replay.learner, replay.target
        self.store.history.unpin()
