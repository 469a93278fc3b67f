"""A model's one writer, which makes every change to it, one step at a time.

A group of writes is checked, learned, committed, shown in a new snapshot, and then acknowledged.
Learning comes before the commit so that the log holds only steps that have run to their end: one
that raises, or that takes the process down, is never replayed. Whenever the learner is ahead of the
log, or in no known state, it is thrown away and loaded again from the disk.
"""

import time
from collections.abc import Callable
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
from sedem_stream.learner import Learner, Settings, Snapshot
from sedem_stream.learner.deferral.track_record import TrackRecord
from sedem_stream.runtime.editing.commit import PendingCommit
from sedem_stream.runtime.errors import OutOfMemory, Unavailable
from sedem_stream.runtime.faults import reported
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.requests import Write
from sedem_stream.runtime.writing.applier import WriteApplier
from sedem_stream.runtime.writing.autosave import Autosave
from sedem_stream.runtime.writing.learner_slot import LearnerSlot
from sedem_stream.runtime.writing.named_saves import NamedSaves
from sedem_stream.runtime.writing.pacing import Pacing
from sedem_stream.runtime.writing.rebuilder import Rebuilder
from sedem_stream.runtime.writing.schedule import Backlog
from sedem_stream.store.changes import Restore
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.log import LogPoint
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.recovery import recover
from sedem_stream.store.summary import ModelSummary, read_summary, write_summary
from sedem_stream.store.waiting import WaitingInputs

log = structlog.get_logger()

# A model that failed to load is tried again after this long, rather than by every write.
RELOAD_SECONDS = 10.0


@dataclass(frozen=True)
class WriterHooks:
    """The callbacks by which a writer reaches the rest of the daemon."""

    on_milestone: Callable[[], None] = lambda: None
    """It is called after a change that replicas should get at once, such as an edit."""
    on_erased: Callable[[], None] = lambda: None
    """It is called after a rebuild that has erased data."""
    wake: Callable[[], None] = lambda: None
    """It asks, from any thread, for `do_background_work` to be called soon."""
    is_queried: Callable[[], bool] = lambda: False
    """It says whether callers are asking for answers, and so should not have to wait for a fit."""


class Writer:
    """The owner of a model's learner. Its methods run one at a time, in the queue of writes.

    Any thread may read its attributes and properties.
    """

    def __init__(
        self,
        folder: ModelFolder,
        waiting: WaitingInputs,
        device: torch.device,
        limits: Limits,
        hooks: WriterHooks | None = None,
    ) -> None:
        self.folder = folder
        self.snapshot: Snapshot | None = None
        """The acknowledged state."""
        self.head: LogPoint | None = None
        """The log's latest change. It is never behind the snapshot, and outlasts `close`."""
        self.summary: ModelSummary | None = None
        """The stored summary. It is never ahead of the snapshot, and outlasts `close`."""
        self.history: HistoryStatus | None = None
        self.samples_removed = 0
        """How many samples edits have removed, which keeps a metric of samples from falling."""
        self._waiting = waiting
        self._device = device
        self._hooks = hooks or WriterHooks()
        self._log = log.bind(model=folder.name)

        self.autosave = Autosave(folder, limits)
        self.rebuilder = Rebuilder(folder, self._hooks.wake)
        self._named_saves = NamedSaves(folder, limits)
        self._pacing = Pacing(self._hooks.is_queried)
        self._slot = LearnerSlot(folder.name)
        self._applier = WriteApplier(self._slot, folder, self.rebuilder, device, limits)

        self._track_record: TrackRecord | None = None
        self._position = 0
        """The position of the last change that the learner has applied."""
        self._reload_at = 0.0
        self._is_history_status_current = False

    @property
    def failure(self) -> str | None:
        """Why the model could not be loaded, if it could not."""
        error = self._slot.load_error
        return str(error) if error else None

    @property
    def is_troubled(self) -> bool:
        """Whether the latest rebuild or automatic checkpoint failed."""
        return bool(self.rebuilder.error or self.autosave.is_failing)

    @property
    def planning_write(self) -> int:
        """The latest write whose samples called for a rebuild with other settings."""
        return self._applier.planning_write

    @property
    def has_background_work(self) -> bool:
        # Each is read once, since the writer's thread may replace it meanwhile.
        snapshot = self.snapshot
        history = self.history
        if not self._is_history_status_current or self._slot.load_error:
            return True
        if history and history.rebuilding:
            return True
        return snapshot is not None and self.autosave.is_due(snapshot.samples_seen)

    def contents(self) -> list[object]:
        """Return the objects that hold the model's memory. Any thread may ask."""
        return [self._slot.learner, self.snapshot]

    def refusal(self) -> Refusal:
        """Return the refusal for a call that finds no model. Any thread may ask."""
        return self._slot.refusal()

    def open(self) -> None:
        """Load the model, also after `close`. Downloading a stem is left as background work."""
        with hub.cache_only():
            self.load()
        if isinstance(self._slot.load_error, StemUnavailable):
            self._reload_at = 0.0

    def load(self) -> None:
        """Recover the learner from the disk. A failure is recorded, and not raised."""
        self._slot.learner = None
        self.rebuilder.cancel()
        self.autosave.wait()
        began = time.monotonic()
        try:
            recovered = recover(self.folder, self._device)
            unsaved_bytes = self.folder.log.size_after(recovered.checkpoint_position)
            self._show_recovered(recovered.learner, recovered.position)
        except Exception as error:
            name = self.folder.name
            bug = "loading raised {}"
            self._slot.load_error = reported(error, "model failed to load", name, bug)
            self._reload_at = time.monotonic() + RELOAD_SECONDS
            self.rebuilder.refuse(self.refusal())
            return
        self._slot.learner = recovered.learner
        self._position = recovered.position

        seconds = time.monotonic() - began
        replayed = recovered.position - recovered.checkpoint_position
        samples = recovered.learner.samples_seen
        self.autosave.backlog = Backlog(samples)
        if replayed:
            self.autosave.backlog.add(seconds, unsaved_bytes, time.monotonic())
        self._log.info(
            "model loaded", samples=samples, replayed=replayed, seconds=round(seconds, 2)
        )

    def write(self, writes: list[Write]) -> list[Receipt | Exception]:
        """Apply and commit the first few writes as one group, and return a result for each."""
        began = time.monotonic()
        pending = PendingCommit(self.folder, self._waiting)
        if self.failure and began >= self._reload_at:
            self.load()

        results: list[Receipt | Exception] = []
        for index, write in enumerate(writes):
            if not pending.admits(write.action):
                break
            upcoming = islice(writes, index + 1, None)
            results.append(self._applier.attempt(write, pending, self.snapshot, upcoming))
            if self._is_group_over(time.monotonic() - began):
                break

        try:
            self._commit(pending, replay_seconds=time.monotonic() - began - pending.stem_seconds)
        except Exception as error:
            failure = self._slot.discard(error)
            self._applier.disk_was_full = isinstance(error, StorageFailure)
            results = [each if isinstance(each, Exception) else failure for each in results]
            for write in writes[: len(results)]:
                write.chain.is_broken = True
        if self._slot.learner is None and not self.failure:
            self.load()
        self.rebuilder.throttle_writer(time.monotonic() - began)
        return results

    def capture(self) -> Checkpoint:
        """Copy the acknowledged state."""
        return Checkpoint.of(self._slot.require())

    def create_checkpoint(self, name: str) -> Future[CheckpointInfo]:
        saving = self._named_saves.begin(name, self.capture)
        # A finished rebuild is not swapped in until the checkpoint has been written.
        saving.add_done_callback(lambda _: self.rebuilder.wake_if_finished())
        return saving

    def intended_settings(self) -> Settings:
        """Return the settings that the model will have once any rebuild that is due has run."""
        return self.folder.history.plan or self._slot.require().settings

    def when_exact(self) -> Future[None]:
        """Start any rebuild that is due. The future is done once every edit so far is exact."""
        self._slot.require()
        exact = self.rebuilder.when_exact()
        self.do_background_work()
        return exact

    def do_background_work(self) -> None:
        """Reload, save and rebuild, as each is due. A failure is logged, and tried again soon."""
        try:
            self._do_background_work()
        except Exception as error:
            reported(error, "background work failed", self.folder.name, "it raised {}")

    def close(self, *, save: bool, refusal: Refusal | None = None) -> None:
        """End the background work and free the model, after a last checkpoint if `save`."""
        self.rebuilder.close(refusal or Unavailable("the model is being closed"))
        self._applier.close()
        self._named_saves.wait()
        self.autosave.wait()
        if save and self._slot.learner is not None and self.autosave.has_unsaved:
            self.autosave.begin(self._slot.learner, self._position)
        self.autosave.wait()
        # The garbage collector counts objects, not bytes, and would leave these for a long time.
        self._slot.learner = None
        self.snapshot = None

    def _is_group_over(self, seconds: float) -> bool:
        learner = self._slot.learner
        return learner is None or self._pacing.is_group_over(learner, seconds)

    def _commit(self, pending: PendingCommit, replay_seconds: float) -> None:
        if pending.is_empty:
            return
        # The snapshot is built first, since that may fail. If the group's last write discarded the
        # learner, the earlier writes are still committed, and loading makes the snapshot.
        learner = self._slot.learner
        head = self.folder.log.point(self.folder.log.head() + len(pending.changes))
        snapshot = self._pacing.snapshot_of(learner) if learner is not None else None
        summary = ModelSummary.of(snapshot, head.position) if snapshot else None
        pending.effects.append(partial(write_summary, self.folder.database, summary))
        size = pending.commit()

        self._track_record = pending.track_record or self._track_record
        is_restored = any(isinstance(change, Restore) for change in pending.changes)
        if snapshot and summary:
            self._show(snapshot, head, summary, counts_removals=not is_restored)
        self._position = head.position
        pending.report()
        if pending.is_closed:
            self.rebuilder.note_edit()
        if pending.is_milestone:
            self._hooks.on_milestone()
        self.autosave.backlog.add(replay_seconds, size, time.monotonic(), is_urgent=is_restored)
        self.do_background_work()

    def _do_background_work(self) -> None:
        self._is_history_status_current = False
        # A shortage passes, and a model that only answers has no write to load it again.
        error = self._slot.load_error
        is_shortage = isinstance(error, OutOfMemory | StorageFailure | StemUnavailable)
        if is_shortage and time.monotonic() >= self._reload_at:
            self.load()
        if self.rebuilder.has_result and not self._named_saves.is_busy:
            self.autosave.wait()
            self.rebuilder.finish(self._install_rebuilt)
        learner = self._slot.learner
        if learner is None:
            return

        if self.autosave.is_due(learner.samples_seen):
            self.autosave.begin(learner, self._position)
        # A checkpoint that is being written may yet change the history's size.
        is_saving = self.autosave.is_busy
        with suppress(Refusal):
            self._read_history_status()
            self._is_history_status_current = not is_saving
        # A checkpoint moves a full history's base on, but not while a rebuild is running.
        is_making_room = self._is_history_full and self.autosave.is_busy
        if self.history and self.history.rebuilding and not is_making_room:
            self.rebuilder.start_if_due(learner)

    def _install_rebuilt(self, rebuilt: Learner | None, is_erasure: bool) -> None:
        """Take over a rebuilt learner. With None, the swap failed midway, so load from the disk."""
        if rebuilt is None:
            self.load()
        else:
            saved_position = max(self.folder.automatic_positions(), default=0)
            self._slot.learner = rebuilt
            self._position = self.folder.log.head()
            snapshot = self._pacing.snapshot_of(rebuilt)
            head = self.folder.log.point(self._position)
            self._show(snapshot, head, self._store_summary(snapshot, head), counts_removals=True)
            self._read_history_status()
            self.autosave.backlog = Backlog(rebuilt.samples_seen)
            size = self.folder.log.size_after(saved_position)
            self.autosave.backlog.add(0, size, time.monotonic(), is_urgent=self._is_history_full)
        # Only an erasure is worth deleting published pieces that replicas may be reading.
        if is_erasure:
            self._hooks.on_erased()
        else:
            self._hooks.on_milestone()

    def _show_recovered(self, learner: Learner, position: int) -> None:
        head = self.folder.log.point(position)
        self._track_record = self.folder.referrals.track_record()
        snapshot = learner.snapshot()
        summary = read_summary(self.folder.database)
        if not summary or summary != ModelSummary.of(snapshot, position):
            summary = self._store_summary(snapshot, head)
        self._show(snapshot, head, summary)
        self._read_history_status()

    def _store_summary(self, snapshot: Snapshot, head: LogPoint) -> ModelSummary:
        """Store the summary of a state that no commit has made."""
        summary = ModelSummary.of(snapshot, head.position)
        # On a full disk, the model must still open.
        with suppress(StorageFailure):
            write_summary(self.folder.database, summary)
        return summary

    def _show(
        self,
        snapshot: Snapshot,
        head: LogPoint,
        summary: ModelSummary,
        *,
        counts_removals: bool = False,
    ) -> None:
        """Make a snapshot the one that other threads read."""
        known_misfits = self.snapshot.misfits if self.snapshot else ()
        if misfits := [name for name in snapshot.misfits if name not in known_misfits]:
            self._log.warning("inputs no longer fit the stem", inputs=misfits)
        if self.snapshot and counts_removals:
            self.samples_removed += max(self.snapshot.samples_seen - snapshot.samples_seen, 0)
        # Readers rely on this order.
        self.head = head
        self.snapshot = snapshot.with_track_record(self._track_record)
        self.summary = summary
        self._slot.load_error = None

    def _read_history_status(self) -> None:
        history = self.folder.history
        status = history.status(self.snapshot.samples_held if self.snapshot else 0)
        self.history = replace(status, error=self.rebuilder.error) if status else None
        self.rebuilder.note_size(status)
        self.autosave.max_gap_bytes = history.max_checkpoint_gap_bytes

    @property
    def _is_history_full(self) -> bool:
        return bool(self.history and self.history.size_bytes > self.history.capacity_bytes)
