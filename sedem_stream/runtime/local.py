"""A model in the caller's process: the daemon's edits and rebuilds, with no threads or files."""

import math
import sys
import time
from contextlib import suppress

from sedem_client.results import Receipt
from sedem_stream.errors import Refusal
from sedem_stream.learner import LabelledBatch, Learner, Snapshot
from sedem_stream.runtime.editing.commit import PendingCommit
from sedem_stream.runtime.editing.editor import Editor
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.querying.listings import Listings
from sedem_stream.runtime.requests import Action, CheckedRebuild, SetHistory, check_source
from sedem_stream.runtime.writing.schedule import Backlog
from sedem_stream.store.changes import Learn, apply
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.history.replay import HistoryReplay
from sedem_stream.store.history.upgrade import upgrade_history
from sedem_stream.store.in_memory import MemoryStore
from sedem_stream.store.waiting import Retention, WaitingInputs

WAITING_RETENTION = Retention(inputs=1_000_000, size_bytes=256 * MIB, seconds=math.inf)
# Nothing is written to a disk, so checkpoints can come far more often than a daemon's.
CHECKPOINT_LIMITS = Limits(max_replay_seconds=5.0, max_replay_mib=32)


class LocalModel:
    """A learner with a store in memory.

    A write is whole or not at all. After a failure or Ctrl-C in the middle of one, the learner is
    recovered from its last checkpoint and the log.
    """

    def __init__(self, learner: Learner, attachments: dict[str, bytes] | None = None) -> None:
        self.store = MemoryStore((attachments or {}).get("history"))
        was_upgraded = upgrade_history(self.store.history, learner)
        self._learner = learner
        self._must_recover = False
        """Whether the learner may have applied part of a write that was not committed."""
        self._track_record = self.store.referrals.track_record()
        self._bytes_since_overdue = 0
        """The history's growth since `_is_rebuild_overdue` last said yes."""
        self._checkpoint()
        if was_upgraded and self.store.history.state.is_rebuild_due:
            # The model can answer without it, and the next edit that waits reports a failure.
            with suppress(Refusal):
                self._rebuild()

    @property
    def learner(self) -> Learner:
        """The learner. Every call begins here, so this first cleans up after an interrupted one."""
        self.store.database.roll_back_open_transaction()
        if self._must_recover:
            position, checkpoint = self._saved
            learner = checkpoint.restore(self._learner.device)
            for change in self.store.log.after(position):
                apply(change, learner)
            self._learner = learner
            self._must_recover = False
        return self._learner

    @property
    def waiting(self) -> WaitingInputs:
        return WaitingInputs(self.store.database, WAITING_RETENTION)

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
        """Apply and commit a write. With `wait`, also run any rebuild that is due."""
        source = "" if source is None else source
        check_source(source)
        pending = PendingCommit(self.store, self.waiting)
        editor = Editor(self.learner, pending, self._accept, sys.maxsize, source, as_of=as_of)
        began = time.monotonic()
        self._must_recover = True
        try:
            receipt = editor.apply(action)
        except Refusal:
            self._must_recover = bool(pending.changes)
            raise
        size = pending.commit()
        self._track_record = pending.track_record or self._track_record
        self._must_recover = False

        history = self.store.history
        now = time.monotonic()
        self._backlog.add(now - began, size, now)
        is_overdue = self._is_rebuild_overdue(size)
        if (wait or is_overdue or pending.changes_settings) and history.state.is_rebuild_due:
            self._rebuild(is_planned=isinstance(action, CheckedRebuild) or pending.changes_settings)
        elif action == SetHistory(0) or self._is_checkpoint_due(now):
            self._checkpoint()
        return receipt

    def attachments(self) -> dict[str, bytes]:
        """Return what to save beside the learner.

        Call this before reading `learner`, since it finishes any erasure.
        """
        self.store.database.roll_back_open_transaction()
        if self.store.history.state.is_erasing:
            self._rebuild()
        history = self.store.history
        if not history.state.capacity:
            return {}
        is_editable = history.index.has_given_ids() or history.writes.has_sources()
        if is_editable or not self.waiting.is_empty():
            return {"history": self.store.serialize()}
        return {}

    def _is_rebuild_overdue(self, grown_bytes: int) -> bool:
        """Count the history's growth, and say whether a due rebuild may be put off no longer.

        An edit keeps the history from sealing samples until it is exact.
        """
        history = self.store.history
        self._bytes_since_overdue += grown_bytes
        if history.state.capacity and self._bytes_since_overdue < history.max_checkpoint_gap_bytes:
            return False
        self._bytes_since_overdue = 0
        return True

    def _is_checkpoint_due(self, now: float) -> bool:
        max_gap_bytes = self.store.history.max_checkpoint_gap_bytes
        samples_seen = self._learner.samples_seen
        return self._backlog.is_due(samples_seen, CHECKPOINT_LIMITS, now, max_gap_bytes)

    def _accept(self, batch: Learn) -> LabelledBatch:
        return self._learner.accept(batch.samples, batch.labels)

    def _checkpoint(self) -> None:
        checkpoint = Checkpoint.of(self.learner)
        position = self.store.log.head()
        self._saved = position, checkpoint
        self._backlog = Backlog(checkpoint.samples_seen)
        self.store.save_automatic(checkpoint, position)

    def _rebuild(self, *, is_planned: bool = False) -> None:
        """Rebuild now. If the write `is_planned` with other settings, a failure drops that plan."""
        replay = HistoryReplay[MemoryStore](self.store, self.learner)
        try:
            replay.run(MemoryStore)
            replay.finish()
        finally:
            replay.close()
            if is_planned:
                self.store.history.set_plan(None)
        replay.target.history.sealer.unpin()
        saved = replay.target.log.head(), Checkpoint.of(replay.learner)
        # This is one statement, so that Ctrl-C cannot come between the three.
        self._learner, self.store, self._saved = replay.learner, replay.target, saved
        self._checkpoint()
