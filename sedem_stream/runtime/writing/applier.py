"""Checking one queued write, and applying it to a writer's learner."""

import time
from collections.abc import Iterable

import torch

from sedem_client.results import Receipt
from sedem_stream.errors import Refusal
from sedem_stream.interruption import interruptible
from sedem_stream.learner import LabelledBatch, Snapshot
from sedem_stream.runtime.editing.commit import PendingCommit
from sedem_stream.runtime.editing.editor import Editor
from sedem_stream.runtime.editing.rollback import roll_back
from sedem_stream.runtime.errors import Unavailable
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.requests import CheckedRebuild, Rollback, SetHistory, Write
from sedem_stream.runtime.writing.learner_slot import LearnerSlot
from sedem_stream.runtime.writing.lookahead import Lookahead
from sedem_stream.runtime.writing.rebuilder import Rebuilder
from sedem_stream.store.changes import Learn
from sedem_stream.store.files import check_room
from sedem_stream.store.model_folder import ModelFolder

# After a full disk, writes are refused until this much fits, since a failed commit costs a reload.
RESUME_ROOM_BYTES = 4 * MIB


class WriteApplier:
    def __init__(
        self,
        slot: LearnerSlot,
        folder: ModelFolder,
        rebuilder: Rebuilder,
        device: torch.device,
        limits: Limits,
    ) -> None:
        self.planning_write = -1
        """The latest write whose samples called for a rebuild with other settings."""
        self.disk_was_full = False
        self._slot = slot
        self._folder = folder
        self._rebuilder = rebuilder
        self._device = device
        self._max_input_bytes = limits.max_message_mib * MIB
        self._lookahead = Lookahead()

    def attempt(
        self,
        write: Write,
        pending: PendingCommit,
        snapshot: Snapshot | None,
        upcoming: Iterable[Write],
    ) -> Receipt | Exception:
        """Apply a write, and return its receipt or its failure.

        A failure that may have touched the learner discards it. Meanwhile, other threads encode
        the `upcoming` writes with the `snapshot`'s stems.
        """
        result = self._attempt(write, pending, snapshot, upcoming)
        self._lookahead.drop(write.action)
        if isinstance(result, Exception):
            write.chain.is_broken = True
        return result

    def close(self) -> None:
        self._lookahead.close()

    def _attempt(
        self,
        write: Write,
        pending: PendingCommit,
        snapshot: Snapshot | None,
        upcoming: Iterable[Write],
    ) -> Receipt | Exception:
        if write.chain.is_broken:
            return Unavailable("an earlier batch of this stream failed")
        savepoint = pending.savepoint()
        try:
            if write.origin:
                if resent := pending.receipt_if_resent(write.origin, write.ids):
                    return resent
                pending.require_spans(write.origin)
                pending.require_marks(write.origin)
            if self.disk_was_full:
                check_room(self._folder.path, RESUME_ROOM_BYTES)
                self.disk_was_full = False
            # Encoding begins only now, since what follows a resent write is likely resent too.
            self._lookahead.begin(snapshot, upcoming)
            receipt = self._apply(write, pending)
        except Exception as error:
            is_untouched = len(pending.changes) == savepoint.changes
            pending.revert_to(savepoint)
            if isinstance(error, Refusal) and is_untouched:
                return error
            return self._slot.discard(error)
        if write.origin:
            pending.record_origin(write.origin, write.ids, receipt)
        return receipt

    def _apply(self, write: Write, pending: PendingCommit) -> Receipt:
        action = write.action
        if isinstance(action, Rollback):
            # A rollback is also how a model that cannot be loaded is mended.
            editor = self._editor(write, pending) if self._slot.learner else None
            restored, receipt = roll_back(action, self._folder, pending, self._device, editor)
            self._slot.learner = restored or self._slot.learner
            self._slot.load_error = None
        else:
            receipt = self._editor(write, pending).apply(action)
        if pending.changes_settings:
            self.planning_write = receipt.write
        changes_plan = isinstance(action, Rollback | CheckedRebuild) or pending.changes_settings
        if changes_plan or action == SetHistory(0):
            self._rebuilder.cancel()
        return receipt

    def _editor(self, write: Write, pending: PendingCommit) -> Editor:
        learner = self._slot.require()
        changes_before = len(pending.changes)

        def should_stop() -> bool:
            # Once the learner has been touched, stopping would cost a reload.
            return write.chain.is_broken and len(pending.changes) == changes_before

        def accept(batch: Learn) -> LabelledBatch:
            began = time.monotonic()
            with interruptible(should_stop):
                encoded = self._lookahead.result(batch)
                accepted = learner.accept(batch.samples, batch.labels, encoded)
            if accepted.schema.embeds:
                pending.stem_seconds += time.monotonic() - began
            return accepted

        return Editor(
            learner, pending, accept, self._max_input_bytes, write.source, write.origin, write.as_of
        )
