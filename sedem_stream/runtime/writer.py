"""All that changes a model, which runs on one lane and so one step at a time.

A group of writes is checked, learned, committed, published and then acknowledged. Learning comes
before the commit so that the log holds only steps that have run to their end: one that raises, or
that takes the process down, is never replayed. Whenever the learner is ahead of the log, or in no
known state, it is thrown away and loaded again from the disk.
"""

import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import structlog
import torch

from sedem_client.results import CheckpointInfo, HistoryStatus, Receipt
from sedem_stream.errors import Refusal, StemUnavailable
from sedem_stream.features.stems import hub
from sedem_stream.interruption import interruptible
from sedem_stream.learner import LabelledBatch, Learner, Settings, Snapshot
from sedem_stream.learner.deferral.track_record import TrackRecord
from sedem_stream.runtime.autosave import Autosave
from sedem_stream.runtime.commit import PendingCommit
from sedem_stream.runtime.editor import Editor
from sedem_stream.runtime.errors import OutOfMemory, Unavailable, not_loaded
from sedem_stream.runtime.faults import reported
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.lookahead import Lookahead
from sedem_stream.runtime.named_saves import NamedSaves
from sedem_stream.runtime.pacing import Pacing
from sedem_stream.runtime.rebuilder import Rebuilder
from sedem_stream.runtime.requests import Refit, Rollback, SetHistory, Write
from sedem_stream.runtime.rollback import roll_back
from sedem_stream.runtime.schedule import Backlog
from sedem_stream.store.changes import Learn, Restore
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.files import check_room
from sedem_stream.store.log import Point
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.recovery import recover
from sedem_stream.store.summary import Summary, read_summary, write_summary
from sedem_stream.store.waiting import WaitingInputs

log = structlog.get_logger()

# A model that failed to load is tried again, but not by every write.
RELOAD_SECONDS = 10.0
# After a full disk, writes wait for this much room: each failed commit costs a reload.
ROOM_TO_RESUME = 4 * MIB


@dataclass(frozen=True)
class Hooks:
    """What a writer tells the rest of the daemon."""

    on_milestone: Callable[[], None] = lambda: None
    """After a commit that did more than refine the model."""
    on_erased: Callable[[], None] = lambda: None
    """After a rebuild that is to leave no trace of something."""
    wake: Callable[[], None] = lambda: None
    """From any thread: `rest` should be called soon."""
    is_queried: Callable[[], bool] = lambda: False
    """Whether callers are asking for answers, and so should not be left to wait for a fit."""


class Writer:
    def __init__(
        self,
        folder: ModelFolder,
        waiting: WaitingInputs,
        device: torch.device,
        limits: Limits,
        hooks: Hooks | None = None,
    ) -> None:
        self.snapshot: Snapshot | None = None
        """The acknowledged state, for any thread to read."""
        self.head: Point | None = None
        """The log's latest change, which is never behind the snapshot."""
        self.summary: Summary | None = None
        """It is never ahead of the snapshot. Like `head`, it outlasts the model's closing."""
        self.history: HistoryStatus | None = None
        self.samples_removed = 0
        """By edits since the start. A counter of samples that fell would be read as a reset."""
        self.planning_write = -1
        """The latest write whose samples called for a rebuild with other settings."""
        self.autosave = Autosave(folder, limits)
        self.folder, self._waiting, self._device, self._limits = folder, waiting, device, limits
        self._hooks = hooks or Hooks()
        self.rebuilder = Rebuilder(folder, self._hooks.wake)
        self._named_saves = NamedSaves(folder, limits)
        self._log = log.bind(model=folder.name)
        self._learner: Learner | None = None
        self._track_record: TrackRecord | None = None
        self._lookahead = Lookahead()
        self._position = 0
        self._load_error: Refusal | None = None
        self._reload_at = 0.0
        self._pacing = Pacing(self._hooks.is_queried)
        self._is_settled = False
        self._disk_was_full = False

    @property
    def failure(self) -> str | None:
        """Why the model could not be loaded."""
        return str(error) if (error := self._load_error) else None

    @property
    def is_troubled(self) -> bool:
        """Whether its latest rebuild or automatic checkpoint failed."""
        return bool(self.rebuilder.error or self.autosave.is_failing)

    @property
    def needs_rest(self) -> bool:
        """Whether `rest` may have something to do. Any thread may ask."""
        snapshot, history = self.snapshot, self.history
        if not self._is_settled or self._load_error or (history and history.rebuilding):
            return True
        return snapshot is not None and self.autosave.is_due(snapshot.samples_seen)

    def contents(self) -> list[object]:
        """Return the objects that hold the model's memory. Any thread may ask."""
        return [self._learner, self.snapshot]

    def refusal(self) -> Refusal:
        """For a call that finds no model."""
        cause = self._load_error or Unavailable("it is being opened or closed")
        return not_loaded("the model could not be loaded", cause)

    def open(self) -> None:
        """Load the model, also after `close`. A stem that must be downloaded is left to `rest`."""
        with hub.cache_only():
            self.load()
        if isinstance(self._load_error, StemUnavailable):
            self._reload_at = 0.0

    def load(self) -> None:
        self._learner = None
        self.rebuilder.cancel()
        self.autosave.wait()
        began = time.monotonic()
        try:
            recovered = recover(self.folder, self._device)
            unsaved_bytes = self.folder.log.size_after(recovered.checkpoint)
            head = self.folder.log.point(recovered.position)
            self._track_record = self.folder.referrals.track_record()
            snapshot, summary = recovered.learner.snapshot(), read_summary(self.folder.database)
            if not summary or summary != Summary.of(snapshot, head.position):
                summary = self._new_summary(snapshot, head)
            self._publish(snapshot, head, summary)
            self._read_history()
        except Exception as error:
            name = self.folder.name
            self._load_error = reported(error, "model failed to load", name, "loading raised {}")
            self._reload_at = time.monotonic() + RELOAD_SECONDS
            self.rebuilder.refuse(self.refusal())
            return
        self._learner, self._position = recovered.learner, recovered.position
        seconds, replayed = time.monotonic() - began, recovered.position - recovered.checkpoint
        samples = recovered.learner.samples_seen
        self.autosave.backlog = Backlog(samples)
        if replayed:
            self.autosave.backlog.add(seconds, unsaved_bytes, time.monotonic())
        self._log.info(
            "model loaded", samples=samples, replayed=replayed, seconds=round(seconds, 2)
        )

    def write(self, writes: list[Write]) -> list[Receipt | Exception]:
        began, group = time.monotonic(), PendingCommit(self.folder, self._waiting)
        if self.failure and began >= self._reload_at:
            self.load()
        results: list[Receipt | Exception] = []
        for index, write in enumerate(writes):
            if not group.admits(write.action):
                break
            results.append(self._attempt(write, group, islice(writes, index + 1, None)))
            self._lookahead.drop(write.action)
            write.chain.is_broken |= isinstance(results[-1], Exception)
            if self._learner is None or self._pacing.is_group_over(
                self._learner, time.monotonic() - began
            ):
                break
        try:
            self._commit(group, time.monotonic() - began - group.stem_seconds)
        except Exception as error:
            failure = self._abandon(error)
            self._disk_was_full = isinstance(error, StorageFailure)
            results = [each if isinstance(each, Exception) else failure for each in results]
            for write in writes[: len(results)]:
                write.chain.is_broken = True
        if self._learner is None and not self.failure:
            self.load()
        self.rebuilder.hold_back(time.monotonic() - began)
        return results

    def capture(self) -> Checkpoint:
        """The acknowledged state."""
        return Checkpoint.of(self._require_learner())

    def create_checkpoint(self, name: str) -> Future[CheckpointInfo]:
        saving = self._named_saves.begin(name, self.capture)
        # A finished rebuild waits for it.
        saving.add_done_callback(lambda _: self.rebuilder.wake_if_finished())
        return saving

    def intended_settings(self) -> Settings:
        """The model's own, once any rebuild that is due has run."""
        return self.folder.history.plan or self._require_learner().settings

    def when_exact(self) -> Future[None]:
        self._require_learner()
        exact = self.rebuilder.when_exact()
        self.rest()
        return exact

    def rest(self) -> None:
        """Do the background work that is due. It never raises, and is tried again soon."""
        try:
            self._rest()
        except Exception as error:
            reported(error, "background work failed", self.folder.name, "it raised {}")

    def _rest(self) -> None:
        self._is_settled = False
        # A shortage passes, and a model that only answers has no write to load it again.
        is_shortage = isinstance(self._load_error, OutOfMemory | StorageFailure | StemUnavailable)
        if is_shortage and time.monotonic() >= self._reload_at:
            self.load()
        if self.rebuilder.has_result and not self._named_saves.is_busy:
            self.autosave.wait()
            self.rebuilder.finish(self._install)
        if self._learner is None:
            return
        if self.autosave.is_due(self._learner.samples_seen):
            self.autosave.begin(self._learner, self._position)
        # A checkpoint that is being written may yet change the history's size.
        is_saving = self.autosave.is_busy
        with suppress(Refusal):
            self._read_history()
            self._is_settled = not is_saving
        # A checkpoint moves a full history's base on, but not while a rebuild is running.
        is_making_room = self._is_full and self.autosave.is_busy
        if self.history and self.history.rebuilding and not is_making_room:
            self.rebuilder.start_if_due(self._learner)

    def close(self, *, save: bool, refusal: Refusal | None = None) -> None:
        self.rebuilder.close(refusal or Unavailable("the model is being closed"))
        self._lookahead.close()
        self._named_saves.wait()
        self.autosave.wait()
        if save and self._learner is not None and self.autosave.has_unsaved:
            self.autosave.begin(self._learner, self._position)
        self.autosave.wait()
        # The garbage collector counts objects, not bytes, and would leave these for a long time.
        self._learner = self.snapshot = None

    def _attempt(
        self, write: Write, group: PendingCommit, upcoming: Iterable[Write]
    ) -> Receipt | Exception:
        if write.chain.is_broken:
            return Unavailable("an earlier batch of this stream failed")
        applied = len(group.changes)
        try:
            if write.origin:
                if resent := group.receipt_if_resent(write.origin, write.ids):
                    return resent
                group.require_spans(write.origin)
                group.require_marks(write.origin)
            if self._disk_was_full:
                check_room(self.folder.path, ROOM_TO_RESUME)
                self._disk_was_full = False
            # Only now, since what follows a resent write is most likely resent too.
            self._lookahead.begin(self.snapshot, upcoming)
            receipt = self._apply(write, group)
        except Exception as error:
            is_untouched = len(group.changes) == applied
            if isinstance(error, Refusal) and is_untouched:
                return error
            del group.changes[applied:]
            return self._abandon(error)
        if write.origin:
            group.record(write.origin, write.ids, receipt)
        return receipt

    def _apply(self, write: Write, group: PendingCommit) -> Receipt:
        action = write.action
        if isinstance(action, Rollback):
            editor = self._editor(write, group) if self._learner else None
            restored, receipt = roll_back(action, self.folder, group, self._device, editor)
            self._learner = restored or self._learner
            self._load_error = None
        else:
            receipt = self._editor(write, group).apply(action)
        if group.changes_settings:
            self.planning_write = receipt.write
        changes_plan = isinstance(action, Rollback | Refit) or group.changes_settings
        if changes_plan or action == SetHistory(0):
            self.rebuilder.cancel()
        return receipt

    def _editor(self, write: Write, group: PendingCommit) -> Editor:
        learner, applied = self._require_learner(), len(group.changes)

        def accept(batch: Learn) -> LabelledBatch:
            began = time.monotonic()
            # Only until the learner is touched, since to stop then would cost a reload.
            with interruptible(lambda: write.chain.is_broken and len(group.changes) == applied):
                encoded = self._lookahead.result(batch)
                accepted = learner.accept(batch.samples, batch.labels, encoded)
            if accepted.schema.embeds:
                group.stem_seconds += time.monotonic() - began
            return accepted

        max_input_bytes = self._limits.max_message_mib * MIB
        return Editor(
            learner, group, accept, max_input_bytes, write.source, write.origin, write.as_of
        )

    def _commit(self, group: PendingCommit, seconds: float) -> None:
        if group.is_empty:
            return
        learner, log = self._learner, self.folder.log
        # Before the commit, after which nothing may fail.
        head = log.point(log.head() + len(group.changes))
        snapshot = self._pacing.snapshot_of(learner) if learner is not None else None
        summary = Summary.of(snapshot, head.position) if snapshot else None
        group.effects.append(partial(write_summary, self.folder.database, summary))
        size = group.commit()
        self._track_record = group.track_record or self._track_record
        is_restored = any(isinstance(change, Restore) for change in group.changes)
        if snapshot and summary:
            self._publish(snapshot, head, summary, is_edited=not is_restored)
        self._position = head.position
        group.report()
        if group.is_closed:
            self.rebuilder.note_edit()
        if group.is_milestone:
            self._hooks.on_milestone()
        self.autosave.backlog.add(seconds, size, time.monotonic(), is_urgent=is_restored)
        self.rest()

    def _install(self, rebuilt: Learner | None, is_erasure: bool) -> None:
        if rebuilt is None:
            self.load()
        else:
            log, saved = self.folder.log, [*self.folder.automatic_positions(), 0][0]
            self._learner, self._position = rebuilt, log.head()
            snapshot, head = self._pacing.snapshot_of(rebuilt), log.point(self._position)
            self._publish(snapshot, head, self._new_summary(snapshot, head), is_edited=True)
            self._read_history()
            self.autosave.backlog = backlog = Backlog(rebuilt.samples_seen)
            backlog.add(0, log.size_after(saved), time.monotonic(), is_urgent=self._is_full)
        # Only an erasure is worth deleting published pieces that replicas may be reading.
        (self._hooks.on_erased if is_erasure else self._hooks.on_milestone)()

    def _new_summary(self, snapshot: Snapshot, head: Point) -> Summary:
        """Store the summary of a state that no commit has made."""
        summary = Summary.of(snapshot, head.position)
        # On a full disk, the model must still open.
        with suppress(StorageFailure):
            write_summary(self.folder.database, summary)
        return summary

    def _publish(
        self, snapshot: Snapshot, head: Point, summary: Summary, *, is_edited: bool = False
    ) -> None:
        earlier = self.snapshot.misfits if self.snapshot else ()
        if misfits := [name for name in snapshot.misfits if name not in earlier]:
            self._log.warning("inputs no longer fit the stem", inputs=misfits)
        if self.snapshot and is_edited:
            self.samples_removed += max(self.snapshot.samples_seen - snapshot.samples_seen, 0)
        self.head = head
        snapshot = snapshot.with_track_record(self._track_record)
        self.snapshot, self.summary, self._load_error = snapshot, summary, None

    def _read_history(self) -> None:
        history = self.folder.history
        status = history.status(self.snapshot.samples_held if self.snapshot else 0)
        self.history = status and replace(status, error=self.rebuilder.error)
        self.rebuilder.note_size(status)
        self.autosave.most_bytes = history.stretch_bytes

    @property
    def _is_full(self) -> bool:
        return bool(self.history and self.history.size_bytes > self.history.capacity_bytes)

    def _abandon(self, error: Exception) -> Exception:
        """Drop the learner, and say why in words fit for the caller."""
        self._learner = None
        bug = "learning raised {}; the model is as it was"
        return reported(error, "write failed", self.folder.name, bug)

    def _require_learner(self) -> Learner:
        if self._learner is None:
            raise self.refusal()
        return self._learner
