"""Refusing a write that was decided on a view of the model which no longer holds."""

from collections.abc import Iterable

from sedem_client.targets import Label, Target, key_of, labels_in
from sedem_stream.errors import Stale
from sedem_stream.runtime.requests import Action, Delete, Feedback, Relabel
from sedem_stream.store.changes import Forget, Learn, Rename
from sedem_stream.store.history.history import History
from sedem_stream.store.waiting import WaitingInputs


def require_current(action: Action, as_of: int, history: History, waiting: WaitingInputs) -> None:
    """Raise `Stale` if a write after number `as_of` has changed what the action concerns."""
    is_for_waiting = isinstance(action, Feedback) or (isinstance(action, Delete) and action.waiting)
    if is_for_waiting and isinstance(action, Feedback | Delete):
        _require_waiting(action, history, waiting)
    if not history.state.capacity:
        return
    if isinstance(action, Learn | Relabel | Delete) and not is_for_waiting:
        _require_unchanged(action, as_of, history)
    if isinstance(action, Learn | Feedback | Relabel):
        _require_names(action.labels, as_of, history)
    if isinstance(action, Rename):
        _require_names([action.label, action.new_label], as_of, history)
    if isinstance(action, Forget):
        _require_names([action.label], as_of, history)
    if isinstance(action, Forget | Rename):
        _require_unmerged(action.label, as_of, history)


def _require_waiting(action: Feedback | Delete, history: History, waiting: WaitingInputs) -> None:
    arrivals = waiting.arrivals_of(action.ids)
    listed = dict(zip(action.ids, action.numbers, strict=False))
    for id_ in action.ids:
        if id_ in arrivals and arrivals[id_] != listed.get(id_, arrivals[id_]):
            raise Stale(f"another input has come to wait under the id {id_!r}")
        if id_ not in arrivals:
            learned = history.index.latest([id_]) if history.state.capacity else {}
            fate = _now(learned[id_].number, history) if learned else "discarded, or has expired"
            raise Stale(f"the input {id_!r} no longer waits for a label: it has been {fate}")


def _require_unchanged(action: Learn | Relabel | Delete, as_of: int, history: History) -> None:
    index = history.index
    if isinstance(action, Learn) or not action.numbers:
        ids = {entry.number: id_ for id_ in filter(None, action.ids) for entry in index.named(id_)}
        stale = index.changed_after(as_of, ids)
    else:
        ids = dict(zip(action.numbers, action.ids, strict=True))
        learned = {entry.number for entry in index.numbered(ids) if entry.label is not None}
        stale = [*index.changed_after(as_of, ids), *(ids.keys() - learned)]
    if stale:
        number = max(stale)
        raise Stale(f"meanwhile, the sample {ids[number]!r} has been {_now(number, history)}")


def _require_names(targets: Iterable[Target], as_of: int, history: History) -> None:
    """Giving a label that has just been renamed or forgotten would bring it back."""
    names = {str(label) for target in targets for label in labels_in(target)}
    for edit in history.writes.label_edits(after=0):
        if edit.write > as_of and edit.label in names:
            fate = "forgotten" if edit.into is None else f"renamed to {edit.into!r}"
            raise Stale(f"meanwhile, the label {edit.label!r} has been {fate}")


def _require_unmerged(label: Label, as_of: int, history: History) -> None:
    for edit in history.writes.label_edits(after=0):
        if edit.write > as_of and edit.into is not None and str(edit.into) == str(label):
            raise Stale(f"meanwhile, the label {edit.label!r} has been merged into {label!r}")


def _now(number: int, history: History) -> str:
    """Say what has become of a sample, in words that follow "has been"."""
    entry = next(history.index.numbered([number]), None)
    if entry is None or entry.label is None:
        return "deleted, replaced or taken back"
    past = history.writes.past_of([number])
    is_last_word = (
        bool(past.sources and past.sources[-1]) and key_of(past.labels[-1]) == entry.label
    )
    labels = ", ".join(map(repr, labels_in(entry.label))) or "with nothing"
    return f"labelled {labels}" + (f" by {past.sources[-1]!r}" if is_last_word else "")
