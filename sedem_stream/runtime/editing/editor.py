"""Applying one write to a learner, and noting what its commit must record."""

from collections.abc import Callable
from dataclasses import replace

from sedem_client.results import Receipt
from sedem_client.targets import labels_in, mapped
from sedem_stream.features.inputs.labels import Vocabulary
from sedem_stream.learner import LabelledBatch, Learner
from sedem_stream.notation.spellings import LabelSpellings
from sedem_stream.runtime.adaptation.labelling_dates import plan_rebuild_for_dates
from sedem_stream.runtime.adaptation.language_change import plan_rebuild_for_language
from sedem_stream.runtime.adaptation.late_columns import LateColumns
from sedem_stream.runtime.editing import erasing, origins, reconfiguring, relabelling, undo
from sedem_stream.runtime.editing.commit import PendingCommit
from sedem_stream.runtime.editing.context import WriteContext
from sedem_stream.runtime.editing.feedback import give_feedback
from sedem_stream.runtime.editing.learning import learn
from sedem_stream.runtime.editing.staleness import require_current
from sedem_stream.runtime.requests import (
    Action,
    CheckedRebuild,
    Delete,
    Feedback,
    Origin,
    Relabel,
    SetHistory,
    Undo,
)
from sedem_stream.store.changes import Forget, Learn, Rename
from sedem_stream.store.history.selection import WriteSelection

_LabelledAction = Learn | Feedback | Relabel


class Editor:
    """The maker of one write. Call `apply` once.

    Args:
        learner: The learner to change.
        pending: The commit that the write joins.
        accept: The function that checks a batch and turns it into features.
        max_input_bytes: How much of the waiting inputs the write may read.
        source: The name under which the write can be undone.
        origin: The write's producer, with any keys or marks for its samples.
        as_of: The latest write that the caller knew of, if a stale write is to be refused.
    """

    def __init__(
        self,
        learner: Learner,
        pending: PendingCommit,
        accept: Callable[[Learn], LabelledBatch],
        max_input_bytes: int,
        source: str = "",
        origin: Origin | None = None,
        as_of: int | None = None,
    ) -> None:
        self.settings = learner.settings
        self._late_columns = LateColumns(learner, pending.store.history, accept)
        self._write = WriteContext(
            learner, pending, self._late_columns.accept, max_input_bytes, source, origin
        )
        self._as_of = as_of

    def apply(self, action: Action | WriteSelection) -> Receipt:
        write = self._write
        learner = write.learner
        pending = write.pending
        basis_before = learner.basis

        if isinstance(action, _LabelledAction):
            action = _respelled(action, learner.vocabulary)
        if self._as_of is not None and not isinstance(action, WriteSelection):
            require_current(action, self._as_of, write.history, pending.waiting)
        if isinstance(action, Learn):
            action = origins.with_keys_as_ids(write, action)

        receipt = _handle(write, action)
        receipt = replace(receipt, new_columns=tuple(write.new_columns))
        receipt = self._late_columns.finish(receipt, pending)
        if isinstance(action, Learn | Feedback):
            origins.record(write, action)
            pending.note_samples([*action.ids, *write.keys])
            plan_rebuild_for_language(learner, pending)
            if learner.basis is not basis_before:
                plan_rebuild_for_dates(learner, pending)
        else:
            pending.is_closed = True

        if not write.is_numbered(action):
            return receipt
        pending.records.append(write.record)
        return replace(receipt, write=write.record.number)


def _handle(context: WriteContext, action: Action | WriteSelection) -> Receipt:
    match action:
        case Learn():
            return learn(context, action)
        case Feedback():
            return give_feedback(context, action)
        case Relabel():
            return relabelling.relabel(context, action)
        case Delete(waiting=True):
            return erasing.delete_waiting_inputs(context, action)
        case Delete():
            return erasing.delete(context, action)
        case Forget(erase=True):
            return erasing.erase_label(context, action)
        case Forget() | Rename():
            return relabelling.edit_label(context, action)
        case Undo() if action.writes:
            return undo.undo_writes(context, action)
        case Undo():
            return undo.undo_source(context, action)
        case WriteSelection():
            return undo.apply_selection(context, action)
        case CheckedRebuild():
            return reconfiguring.rebuild(context, action)
        case SetHistory(capacity):
            return reconfiguring.set_history(context, capacity)
    raise TypeError(f"a {type(action).__name__} is not for an editor")


def _respelled(action: _LabelledAction, vocabulary: Vocabulary) -> _LabelledAction:
    """Give a write's labels the spellings that the model has for them.

    This comes before the log, so that replaying it never merges labels that were learned apart.
    """
    if all(label in vocabulary for target in action.labels for label in labels_in(target)):
        return action
    spellings = LabelSpellings(vocabulary.labels.values())
    labels = [mapped(target, spellings.first) for target in action.labels]
    return action if labels == action.labels else replace(action, labels=labels)
