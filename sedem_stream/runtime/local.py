"""A model in the caller's process: the daemon's edits and rebuilds, with no threads or files."""

import math
import sys
import time
from contextlib import suppress

from sedem_client.results import Receipt
from sedem_stream.errors import Refusal
from sedem_stream.learner import LabelledBatch, Learner, Snapshot
from sedem_stream.runtime.commit import PendingCommit
from sedem_stream.runtime.editor import Editor
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.listings import Listings
from sedem_stream.runtime.requests import Action, Refit, SetHistory, check_source
from sedem_stream.runtime.schedule import Backlog
from sedem_stream.store.changes import Learn, apply
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.history.replay import Replay
from sedem_stream.store.in_memory import MemoryStore
from sedem_stream.store.waiting import Retention, WaitingInputs

WAITING = Retention(inputs=1_000_000, size_bytes=256 * MIB, seconds=math.inf)
# Nothing is written to a disk, so checkpoints can come far oftener than a daemon's.
CHECKPOINTS = Limits(max_replay_seconds=5.0, max_replay_mib=32)


class LocalModel:
    """A write is whole or not at all. After a failure or Ctrl-C, the learner is made again."""

    def __init__(self, learner: Learner, attachments: dict[str, bytes] | None = None) -> None:
        self.store = MemoryStore((attachments or {}).get("history"))
        was_upgraded = self.store.history.upgrade(learner)
        self._learner = learner
        self._is_torn = False
        self._track_record = self.store.referrals.track_record()
        self._grown_bytes = 0
        """Since an edit was last made exact for want of room."""
        self._checkpoint()
        if was_upgraded and self.store.history.state.is_rebuild_due:
            # The model can answer without it, and the next edit that waits reports a failure.
            with suppress(Refusal):
                self._rebuild()

    @property
    def learner(self) -> Learner:
        """Every call begins here, and so first clears up after an interrupted one."""
        self.store.database.roll_back_leftovers()
        if self._is_torn:
            position, checkpoint = self._saved
            learner = checkpoint.restore(self._learner.device)
            for change in self.store.log.after(position):
                apply(change, learner)
            self._learner, self._is_torn = learner, False
        return self._learner

    @property
    def waiting(self) -> WaitingInputs:
        return WaitingInputs(self.store.database, WAITING)

    @property
    def listings(self) -> Listings:
        return Listings(self.store, self.waiting, self.learner.snapshot())

    def snapshot(self) -> Snapshot:
        return self.learner.snapshot().with_track_record(self._track_record)

    def write(
        self,
        action: Action,
        *,
        wait: bool = False,
        source: str | None = None,
        as_of: int | None = None,
    ) -> Receipt:
        source = "" if source is None else source
        check_source(source)
        pending = PendingCommit(self.store, self.waiting)
        editor = Editor(self.learner, pending, self._accept, sys.maxsize, source, as_of=as_of)
        began = time.monotonic()
        self._is_torn = True
        try:
            receipt = editor.apply(action)
        except Refusal:
            self._is_torn = bool(pending.changes)
            raise
        size = pending.commit()
        self._track_record = pending.track_record or self._track_record
        self._is_torn = False

        history, now = self.store.history, time.monotonic()
        self._backlog.add(now - began, size, now)
        self._grown_bytes += size
        # An edit keeps its samples in the history until it is exact, and so cannot wait for ever.
        is_overdue = self._grown_bytes >= history.stretch_bytes or not history.state.capacity
        if is_overdue:
            self._grown_bytes = 0
        if (wait or is_overdue or pending.changes_settings) and history.state.is_rebuild_due:
            self._rebuild(is_planned=isinstance(action, Refit) or pending.changes_settings)
        elif action == SetHistory(0) or self._backlog.is_due(
            receipt.samples_seen, CHECKPOINTS, now, history.stretch_bytes
        ):
            self._checkpoint()
        return receipt

    def attachments(self) -> dict[str, bytes]:
        """What to save beside the learner. Call it first, since it finishes any erasure."""
        self.store.database.roll_back_leftovers()
        if self.store.history.state.is_erasing:
            self._rebuild()
        history = self.store.history
        if history.state.capacity and (history.index.has_names() or not self.waiting.is_empty()):
            return {"history": self.store.serialize()}
        return {}

    def _accept(self, batch: Learn) -> LabelledBatch:
        return self._learner.accept(batch.samples, batch.labels)

    def _checkpoint(self) -> None:
        checkpoint, position = Checkpoint.of(self.learner), self.store.log.head()
        self._saved = position, checkpoint
        self._backlog = Backlog(checkpoint.samples_seen)
        self.store.save_automatic(checkpoint, position)

    def _rebuild(self, *, is_planned: bool = False) -> None:
        replay = Replay[MemoryStore](self.store, self.learner)
        try:
            replay.run(MemoryStore)
            replay.finish()
        finally:
            replay.close()
            if is_planned:
                self.store.history.set_plan(None)
        replay.target.history.unpin()
        saved = replay.target.log.head(), Checkpoint.of(replay.learner)
        # In one statement, so that Ctrl-C cannot come between them.
        self._learner, self.store, self._saved = replay.learner, replay.target, saved
        self._checkpoint()
