"""Refusing a write whose caller has not seen a later change to the same samples or labels."""

from collections.abc import Iterable

from sedem_client.targets import Label, Target, key_of, labels_in
from sedem_stream.errors import Stale
from sedem_stream.runtime.requests import Action, Delete, Feedback, Relabel
from sedem_stream.store.changes import Forget, Learn, Rename
from sedem_stream.store.history.history import History
from sedem_stream.store.waiting import WaitingInputs


def require_current(action: Action, as_of: int, history: History, waiting: WaitingInputs) -> None:
    """Raise `Stale` if a write after number `as_of` has changed what the action concerns."""
    match action:
        case Feedback() | Delete(waiting=True):
            _require_waiting(action, history, waiting)
        case Learn() | Relabel() | Delete() if history.state.capacity:
            _require_unchanged(action, as_of, history)
    if not history.state.capacity:
        return
    match action:
        case Learn() | Feedback() | Relabel():
            _require_labels_unedited(action.labels, as_of, history)
        case Rename(label, new_label):
            _require_labels_unedited([label, new_label], as_of, history)
            _require_unmerged(label, as_of, history)
        case Forget(label):
            _require_labels_unedited([label], as_of, history)
            _require_unmerged(label, as_of, history)


def _require_waiting(action: Feedback | Delete, history: History, waiting: WaitingInputs) -> None:
    arrivals = waiting.arrivals_of(action.ids)
    listed_arrivals = dict(zip(action.ids, action.numbers, strict=False))
    for id_ in action.ids:
        if id_ not in arrivals:
            learned = history.index.latest([id_]) if history.state.capacity else {}
            fate = "discarded, or has expired"
            if learned:
                fate = _describe_sample(learned[id_].number, history)
            raise Stale(f"the input {id_!r} no longer waits for a label: it has been {fate}")
        if id_ in listed_arrivals and listed_arrivals[id_] != arrivals[id_]:
            raise Stale(f"another input has come to wait under the id {id_!r}")


def _require_unchanged(action: Learn | Relabel | Delete, as_of: int, history: History) -> None:
    index = history.index
    if isinstance(action, Learn) or not action.numbers:
        id_by_number: dict[int, str] = {}
        for id_ in filter(None, action.ids):
            id_by_number |= {sample.number: id_ for sample in index.with_id(id_)}
        stale = index.changed_after(as_of, id_by_number)
    else:
        id_by_number = dict(zip(action.numbers, action.ids, strict=True))
        counted = {sample.number for sample in index.numbered(id_by_number) if sample.counts}
        stale = [*index.changed_after(as_of, id_by_number), *(id_by_number.keys() - counted)]
    if stale:
        number = max(stale)
        fate = _describe_sample(number, history)
        raise Stale(f"meanwhile, the sample {id_by_number[number]!r} has been {fate}")


def _require_labels_unedited(targets: Iterable[Target], as_of: int, history: History) -> None:
    """Refuse a label that has just been renamed or forgotten, which the write would bring back."""
    names = {str(label) for target in targets for label in labels_in(target)}
    for edit in history.label_edits.counted():
        if edit.write > as_of and edit.label in names:
            fate = "forgotten" if edit.into is None else f"renamed to {edit.into!r}"
            raise Stale(f"meanwhile, the label {edit.label!r} has been {fate}")


def _require_unmerged(label: Label, as_of: int, history: History) -> None:
    for edit in history.label_edits.counted():
        if edit.write > as_of and edit.into is not None and str(edit.into) == str(label):
            raise Stale(f"meanwhile, the label {edit.label!r} has been merged into {label!r}")


def _describe_sample(number: int, history: History) -> str:
    """Say what has become of a sample, in words that follow "has been"."""
    sample = next(history.index.numbered([number]), None)
    if sample is None or sample.label is None:
        return "deleted, replaced or taken back"
    labels = ", ".join(map(repr, labels_in(sample.label))) or "with nothing"
    trail = history.versions.trail([number])
    source = trail.sources[-1] if trail.sources else ""
    if source and key_of(trail.labels[-1]) == sample.label:
        return f"labelled {labels} by {source!r}"
    return f"labelled {labels}"
