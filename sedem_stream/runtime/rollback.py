"""Returning a model to a named checkpoint, less what has been erased since."""

import time
from dataclasses import replace
from functools import partial

import torch

from sedem_client.results import Receipt
from sedem_stream.errors import NotReady
from sedem_stream.learner import Learner
from sedem_stream.runtime.commit import PendingCommit
from sedem_stream.runtime.editor import Editor
from sedem_stream.runtime.errors import CLOSING
from sedem_stream.runtime.requests import Rollback
from sedem_stream.store.changes import Restore
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.files import disk_errors
from sedem_stream.store.history.choices import Choice, as_at
from sedem_stream.store.history.history import History
from sedem_stream.store.history.inventory import Inventory
from sedem_stream.store.history.writes import Written
from sedem_stream.store.marks import read_marks
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.provenance import Provenance


def roll_back(
    rollback: Rollback,
    folder: ModelFolder,
    pending: PendingCommit,
    device: torch.device,
    editor: Editor | None,
) -> tuple[Learner | None, Receipt]:
    """Return the learner that is the model's once `pending` is committed, if that is another.

    There is no `editor` if the model could not be loaded. The receipt names the checkpoint if it
    holds erased samples, and the rollback is then exact only after a rebuild.
    """
    history, source = folder.history, folder.named.find(rollback.name)
    with disk_errors():
        inventory = Provenance.read(source).inventory
        restore_marks = partial(folder.marks.restore, read_marks(source))
        learner = Checkpoint.read(source).restore(device)
    history.upgrade(learner)
    if history.state.closed_at is not None:
        raise NotReady(CLOSING)
    has_other_settings = bool(editor and editor.settings != learner.settings)
    # Sealed samples cannot be learned with other settings.
    choice = as_at(history, inventory) if history.is_whole or not has_other_settings else None
    holds_erased = history.has_erased_from(inventory)
    holding = (rollback.name,) if holds_erased and choice else ()

    if holds_erased and choice and editor:
        # The checkpoint's own state would answer with those samples, so the live model is edited.
        receipt = editor.apply(choice)
        pending.change_verdicts(folder.referrals.drop_verdicts)
        pending.effects.append(restore_marks)
        pending.effects.append(partial(history.set_plan, None))
        if has_other_settings:
            pending.effects.append(partial(history.plan_rebuild, learner.settings))
        return None, replace(receipt, checkpoints=holding)

    holds_erased_base = not choice and history.has_erased_base_of(inventory)
    if (holds_erased or holds_erased_base) and not rollback.force:
        raise NotReady(
            f"checkpoint {rollback.name!r} holds samples that have been erased since, and the "
            "history cannot make it again without them; force the rollback to bring them back"
        )

    position = folder.log.head() + 1
    with disk_errors():
        folder.keep_for_restore(source, position)
    pending.changes.append(Restore(position))
    pending.change_verdicts(folder.referrals.drop_verdicts)
    pending.effects.append(restore_marks)
    pending.is_closed = True
    if inventory and choice:
        written = Written(pending.next_write(history.state), time.time(), "")
        written.versions += choice.versions(written.number)
        pending.written.append(written)
        pending.effects.append(partial(_follow, history, inventory, choice))
        if not inventory.has_writes:
            pending.effects.append(partial(history.note_migrated, learner))
        if has_other_settings or not editor:
            # The history's own checkpoints are then of no use to a rebuild.
            first = history.state.base + 1
            pending.effects.append(
                partial(history.note_stale, first, is_due=holds_erased, is_erasing=holds_erased)
            )
    elif history.state.capacity:
        pending.effects.append(partial(_begin_anew, history, inventory, learner.samples_seen))
    return learner, Receipt(learner.samples_seen, checkpoints=holding)


def _follow(history: History, inventory: Inventory, choice: Choice) -> None:
    """Give the history the checkpoint's samples, and any rebuild that was due at its moment."""
    history.set_plan(None)
    history.edit(choice.outcomes, is_exact=True)
    history.drop_writes(choice.dropped, is_exact=True)
    if inventory.stale_from is not None:
        first = max(inventory.stale_from, history.state.base + 1)
        history.note_stale(first, is_due=inventory.was_rebuilding)


def _begin_anew(history: History, inventory: Inventory | None, samples_seen: int) -> None:
    """The history cannot give the checkpoint's samples, so the checkpoint becomes its base."""
    history.set_plan(None)
    history.begin(history.state.capacity, samples_seen)
    history.skip_numbers(inventory.next_number if inventory else 0)
