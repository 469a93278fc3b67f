"""Asking for a rebuild, perhaps with other settings, and resizing a model's history."""

from functools import partial

from sedem_client.results import Receipt
from sedem_stream.errors import InvalidInput, NotReady
from sedem_stream.runtime.editing.context import WriteContext
from sedem_stream.runtime.editing.erasing import erase_on_commit
from sedem_stream.runtime.errors import HISTORY_CLOSING
from sedem_stream.runtime.requests import CheckedRebuild
from sedem_stream.store.changes import Restore, Start
from sedem_stream.store.files import disk_errors


def rebuild(context: WriteContext, request: CheckedRebuild) -> Receipt:
    context.require_history()
    history = context.history
    settings = context.learner.settings
    if request.settings.multi_label != settings.multi_label:
        raise InvalidInput("a rebuild cannot change multi_label; teach a new model instead")
    # A forced rebuild that is still due has given up the base already.
    is_forced = request.force or context.state.plan is not None
    changes_settings = request.settings != settings
    if changes_settings and not is_forced and not history.is_whole:
        raise NotReady(
            "some of the model's samples are in its base checkpoint, and cannot be learned "
            "with other settings; force the rebuild to go on without them"
        )
    overflow = history.sealer.overflow() if request.force else []
    if overflow:
        erase_on_commit(context, overflow)
    plan = request.settings if changes_settings or is_forced else None
    context.pending.effects.append(partial(history.plan_rebuild, plan))
    return context.receipt()


def set_history(context: WriteContext, capacity: int) -> Receipt:
    if capacity and context.state.closed_at is not None:
        raise NotReady(HISTORY_CLOSING)
    if context.has_history:
        context.pending.effects.append(partial(context.history.resize, capacity))
    elif capacity:
        _begin_history(context, capacity)
    return context.receipt()


def _begin_history(context: WriteContext, capacity: int) -> None:
    """Begin a history whose base is the learner as it is now."""
    learner = context.learner
    if learner.samples_seen:
        position = context.store.log.head() + 1
        with disk_errors():
            context.store.save_restore_state(learner, position)
        context.pending.changes.append(Restore(position))
    else:
        context.pending.changes.append(Start(learner.settings))
    context.pending.effects.append(partial(context.history.begin, capacity, learner.samples_seen))
