"""Returning a model to a named checkpoint, without the samples that have been erased since.

There are three cases:

1. The history can give the checkpoint's samples, and none has been erased. The checkpoint is
   loaded, and the history drops the later writes.
2. It can, but some have been erased. The checkpoint would answer with those, so the live model is
   edited instead, as for an undo. That is exact only after a rebuild.
3. It cannot. The checkpoint is loaded, and becomes the base of a new history.
"""

import time
from dataclasses import replace
from functools import partial

import torch

from sedem_client.results import Receipt
from sedem_stream.errors import NotReady
from sedem_stream.learner import Learner
from sedem_stream.runtime.editing.commit import PendingCommit
from sedem_stream.runtime.editing.editor import Editor
from sedem_stream.runtime.errors import HISTORY_CLOSING
from sedem_stream.runtime.requests import Rollback
from sedem_stream.store.changes import Restore
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.files import disk_errors
from sedem_stream.store.history.history import History
from sedem_stream.store.history.inventory import (
    Inventory,
    holds_erased_samples,
    may_hold_erased_base,
)
from sedem_stream.store.history.selection import WriteSelection, as_at_checkpoint
from sedem_stream.store.history.upgrade import rebuild_if_lossy, upgrade_history
from sedem_stream.store.history.writes import WriteRecord
from sedem_stream.store.marks import MarkRow, read_marks
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.provenance import Provenance


def roll_back(
    rollback: Rollback,
    folder: ModelFolder,
    pending: PendingCommit,
    device: torch.device,
    editor: Editor | None,
) -> tuple[Learner | None, Receipt]:
    """Add a rollback to a pending commit. There is no `editor` if the model could not be loaded.

    Returns:
        The checkpoint's learner, or None if the live one was edited instead, and the receipt. The
        receipt names the checkpoint if a rebuild must still remove its erased samples.
    """
    history = folder.history
    path = folder.named.find(rollback.name)
    with disk_errors():
        inventory = Provenance.read(path).inventory
        marks = read_marks(path)
        learner = Checkpoint.read(path).restore(device)
    upgrade_history(history, learner)
    if history.state.closed_at is not None:
        raise NotReady(HISTORY_CLOSING)

    has_other_settings = bool(editor and editor.settings != learner.settings)
    selection = None
    # Sealed samples cannot be learned with other settings.
    if history.is_whole or not has_other_settings:
        selection = as_at_checkpoint(history, inventory)
    holds_erased = holds_erased_samples(inventory, history)
    named_in_receipt = (rollback.name,) if holds_erased and selection else ()

    if holds_erased and selection and editor:
        receipt = editor.apply(selection)
        _reset_side_tables(pending, marks)
        if has_other_settings:
            pending.effects.append(partial(history.plan_rebuild, learner.settings))
        else:
            pending.effects.append(partial(history.set_plan, None))
        return None, replace(receipt, checkpoints=named_in_receipt)

    holds_erased_base = not selection and may_hold_erased_base(inventory, history)
    if (holds_erased or holds_erased_base) and not rollback.force:
        raise NotReady(
            f"checkpoint {rollback.name!r} holds samples that have been erased since, and the "
            "history cannot make it again without them; force the rollback to bring them back"
        )

    position = folder.log.head() + 1
    with disk_errors():
        folder.keep_for_restore(path, position)
    pending.changes.append(Restore(position))
    pending.is_closed = True
    _reset_side_tables(pending, marks)
    if inventory and selection:
        record = WriteRecord(pending.next_write(history.state), time.time(), source="")
        record.later_versions += selection.missing_versions(record.number)
        pending.records.append(record)
        pending.effects.append(partial(_match_checkpoint, history, inventory, selection, learner))
        if has_other_settings or not editor:
            # The history's own checkpoints are then of no use to a rebuild.
            first = history.state.base + 1
            pending.effects.append(
                partial(history.note_stale, first, is_due=holds_erased, is_erasing=holds_erased)
            )
    elif history.state.capacity:
        pending.effects.append(partial(_begin_anew, history, inventory, learner.samples_seen))
    return learner, Receipt(learner.samples_seen, checkpoints=named_in_receipt)


def _reset_side_tables(pending: PendingCommit, marks: list[MarkRow]) -> None:
    """Have the commit drop the teacher's verdicts, and restore the checkpoint's marks."""
    pending.change_verdicts(pending.store.referrals.drop_verdicts)
    pending.effects.append(partial(pending.store.marks.restore, marks))


def _match_checkpoint(
    history: History, inventory: Inventory, selection: WriteSelection, learner: Learner
) -> None:
    """Give the history the checkpoint's samples, and any rebuild that was due at its moment."""
    history.set_plan(None)
    history.edit(selection.outcomes, is_exact=True)
    history.drop_writes(selection.dropped, is_exact=True)
    if inventory.stale_from is not None:
        first = max(inventory.stale_from, history.state.base + 1)
        history.note_stale(first, is_due=inventory.was_rebuilding)
    if not inventory.has_writes:
        rebuild_if_lossy(history, learner)


def _begin_anew(history: History, inventory: Inventory | None, samples_seen: int) -> None:
    """Make the checkpoint the history's base."""
    history.set_plan(None)
    history.begin(history.state.capacity, samples_seen)
    history.skip_numbers(inventory.next_number if inventory else 0)
