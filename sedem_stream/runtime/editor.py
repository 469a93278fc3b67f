"""What each write does to a learner and its history, alike in a daemon and in process."""

from collections.abc import Callable, Container
from dataclasses import replace
from functools import partial
from itertools import groupby

from sedem_client.results import Label, Receipt
from sedem_stream.errors import NotReady, Refusal
from sedem_stream.features.inputs.labels import read_label, read_labels
from sedem_stream.learner import LabelledBatch, Learner
from sedem_stream.runtime.commit import PendingCommit
from sedem_stream.runtime.errors import NO_HISTORY
from sedem_stream.runtime.requests import Action, Delete, Feedback, Refit, Relabel, SetHistory
from sedem_stream.store.changes import Amend, Change, Forget, Learn, Rename, Restore, Start, apply
from sedem_stream.store.files import disk_errors
from sedem_stream.store.history import amendments
from sedem_stream.store.history.digests import digests_of
from sedem_stream.store.history.index import Entry


class Editor:
    """A change joins `pending` before it touches the learner. Until then, a refusal is harmless."""

    def __init__(
        self,
        learner: Learner,
        pending: PendingCommit,
        accept: Callable[[Learn], LabelledBatch],
        max_input_bytes: int,
    ) -> None:
        self._learner, self._pending, self._accept = learner, pending, accept
        self._store, self._history = pending.store, pending.store.history
        self._state, self._index = self._history.state, self._history.index
        self._max_input_bytes = max_input_bytes

    def apply(self, action: Action) -> Receipt:
        match action:
            case Learn():
                receipt = self._learn(action)
            case Feedback():
                receipt = self._feedback(action)
            case Relabel():
                receipt = self._relabel(action)
            case Delete(ids):
                receipt = self._delete(ids)
            case Forget() | Rename():
                receipt = self._edit_label(action)
            case Refit():
                receipt = self._refit(action)
            case SetHistory(capacity):
                receipt = self._set_history(capacity)
            case _:
                raise TypeError(f"a {type(action).__name__} is not for an editor")
        if isinstance(action, Learn | Feedback) and not receipt.edited:
            self._pending.ids.update(filter(None, action.ids))
        else:
            self._pending.is_closed = True
        return replace(receipt, samples_seen=self._learner.samples_seen)

    def _learn(self, batch: Learn) -> Receipt:
        ids = [id_ for id_ in batch.ids if id_]
        sealed = _among(ids, self._history.sealed_among(ids)) if ids else ()
        if not (known := self._latest(ids)):
            return replace(self._make([batch]), sealed_ids=sealed)
        labels = self._learner.accept_labels(batch.labels, len(batch.samples))
        digests = digests_of(batch.samples)
        same = {
            id_: label
            for id_, label, digest in zip(batch.ids, labels, digests, strict=True)
            if id_ in known and known[id_].digest == digest
        }
        replaced = [entry for id_ in known if id_ not in same for entry in self._index.named(id_)]
        fresh = [row for row, id_ in enumerate(batch.ids) if id_ not in same]
        relabelling, repeated = self._relabelling(known, same)
        changes = [*amendments.deleting(self._index, replaced), *relabelling]
        untouched = len(self._pending.changes)
        try:
            receipt = self._make([*changes, *([batch.take(fresh)] if fresh else [])])
        except Refusal:
            if len(self._pending.changes) == untouched:
                self._accept(batch)  # Refuses it too, and numbers the rows as the caller does.
            raise
        return replace(receipt, edited=len(known) - repeated, repeated=repeated, sealed_ids=sealed)

    def _feedback(self, feedback: Feedback) -> Receipt:
        """An id may come again with a new input, and then stands for one more sample."""
        ids, waiting = feedback.ids, self._pending.waiting
        labels = read_labels(feedback.labels, len(ids), self._learner.settings.max_label_length)
        inputs, known = waiting.find(ids, self._max_input_bytes), self._latest(ids)
        new, amended = list[Learn](), {}
        for id_, label in zip(ids, labels, strict=True):
            sample = inputs[id_].sample if id_ in inputs else None
            if id_ in known and (sample is None or known[id_].digest == digests_of(sample)[0]):
                amended[id_] = label
            elif sample is not None:
                new.append(Learn(sample, [label], [id_], corrections=[True]))
        # All at once, since a refusal must come before the first of them is learned.
        if given := [*amended.values(), *(each.labels[0] for each in new)]:
            self._learner.accept_labels(given, len(given))
        relabelling, repeated = self._relabelling(known, amended)
        receipt = self._make([*relabelling, *_joined(new)])
        if arrivals := {kept.arrival for kept in inputs.values()}:
            self._pending.effects.append(partial(waiting.discard, arrivals))
        expired = tuple(id_ for id_ in ids if id_ not in inputs and id_ not in known)
        edited = len(amended) - repeated
        return replace(receipt, expired_ids=expired, edited=edited, repeated=repeated)

    def _relabel(self, relabel: Relabel) -> Receipt:
        self._require_history()
        labels = self._learner.accept_labels(relabel.labels, len(relabel.ids))
        known = self._latest(relabel.ids)
        wanted = {id_: each for id_, each in zip(relabel.ids, labels, strict=True) if id_ in known}
        relabelling, repeated = self._relabelling(known, wanted)
        self._make(list(relabelling))
        numbers = [entry.number for entry in known.values()]
        self._pending.effects.append(partial(self._index.mark_checked, numbers))
        receipt = self._out_of_reach(relabel.ids, found=known)
        return replace(receipt, edited=len(known) - repeated, repeated=repeated)

    def _delete(self, ids: list[str]) -> Receipt:
        self._require_history()
        with self._store.database.transaction():
            entries = [entry for id_ in ids for entry in self._index.named(id_)]
            arrivals = self._pending.waiting.arrivals_of(ids)
        found = {entry.id for entry in entries} | arrivals.keys()
        receipt = self._out_of_reach(ids, found)
        holding, held = self._checkpoints_holding(ids)
        self._make([*amendments.deleting(self._index, entries)])
        if held:
            self._pending.effects.append(partial(self._index.mark_erased, held))
        if found:
            self._pending.effects += [
                partial(self._history.erase, [entry.number for entry in entries]),
                partial(self._pending.waiting.discard, set(arrivals.values())),
            ]
        return replace(receipt, edited=len(found), checkpoints=holding)

    def _checkpoints_holding(self, ids: list[str]) -> tuple[tuple[str, ...], list[int]]:
        """Also the numbers of those samples, some of which the history may no longer have."""
        names, numbers = [], set[int]()
        for name, inventory in self._store.inventories() if ids else ():
            if held := inventory.numbers_named(ids):
                names.append(name)
                numbers.update(held if self._history.descends_from(inventory) else ())
        return tuple(names), sorted(numbers)

    def _edit_label(self, change: Forget | Rename) -> Receipt:
        numbers = []
        if isinstance(change, Forget) and change.erase:
            self._require_history()
            label = read_label(change.label, self._learner.settings.max_label_length)
            numbers = self._index.numbers_of(label)
        inventories = self._store.inventories() if numbers else ()
        own = ((name, each) for name, each in inventories if each.identity == self._state.identity)
        holding = tuple(name for name, each in own if each.count_among(numbers))
        apply(change, self._learner)
        self._pending.changes.append(change)
        return Receipt(0, edited=len(numbers), checkpoints=holding)

    def _refit(self, refit: Refit) -> Receipt:
        self._require_history()
        # A forced rebuild that is still due has given up the base already.
        is_forced = refit.force or self._state.plan is not None
        is_other = refit.settings != self._learner.settings
        if is_other and not is_forced and not self._history.is_whole:
            raise NotReady(
                "some of the model's samples are in its base checkpoint, and cannot be learned "
                "with other settings; force the rebuild to go on without them"
            )
        plan = refit.settings if is_other or is_forced else None
        if refit.force and (numbers := self._history.overflow()):
            self._pending.effects.append(partial(self._history.erase, numbers))
        self._pending.effects.append(partial(self._history.plan_rebuild, plan))
        return Receipt(0)

    def _set_history(self, capacity: int) -> Receipt:
        history, learner = self._history, self._learner
        if not capacity and self._state.inexact_from is not None:
            raise NotReady("the history is needed for a rebuild that is due; try again after that")
        if self._state.capacity:
            self._pending.effects.append(partial(history.resize, capacity))
        elif capacity:
            first: Change = Start(learner.settings)
            if learner.samples_seen:
                first = Restore(position := self._store.log.head() + 1)
                with disk_errors():
                    self._store.keep_state(learner, position)
            self._pending.changes.append(first)
            self._pending.effects.append(partial(history.begin, capacity, learner.samples_seen))
        return Receipt(0)

    def _make(self, changes: list[Change]) -> Receipt:
        learner, pending, new_columns, events = self._learner, self._pending, tuple[str, ...](), []
        # A refusal must come before any change. But each batch is then read in its turn, as a
        # replay will read it, since an earlier change may alter how.
        changes = [*changes[:1], *map(self._checked, changes[1:])]
        for change in changes:
            if not isinstance(change, Learn):
                pending.changes.append(change)
                apply(change, learner)
                continue
            accepted = self._accept(change)
            numbers = self._numbers(len(accepted.labels))
            logged = Learn(
                accepted.samples, accepted.labels, change.ids, numbers, change.corrections
            )
            pending.changes.append(logged)
            receipt, more_events = learner.learn(accepted, logged.names, logged.corrections)
            events += more_events
            new_columns += receipt.new_columns
        pending.events += events
        return Receipt(0, new_columns=new_columns)

    def _checked(self, change: Change) -> Change:
        if not isinstance(change, Learn):
            return change
        return replace(change, samples=self._accept(change).samples)

    def _numbers(self, count: int) -> list[int]:
        if not self._state.capacity:
            return []
        batches = (each for each in reversed(self._pending.changes) if isinstance(each, Learn))
        first = next((each.numbers[-1] + 1 for each in batches), self._state.next_number)
        return list(range(first, first + count))

    def _relabelling(
        self, known: dict[str, Entry], labels: dict[str, Label]
    ) -> tuple[list[Amend], int]:
        """Also returns how many of the samples have their label already."""
        changes = amendments.relabelling(self._index, {known[id_]: labels[id_] for id_ in labels})
        return changes, len(labels) - sum(len(change.numbers) for change in changes)

    def _latest(self, ids: list[str]) -> dict[str, Entry]:
        return self._index.latest(ids) if self._state.capacity and ids else {}

    def _out_of_reach(self, ids: list[str], found: Container[str]) -> Receipt:
        """An id that is found may also name an older sample, which is sealed."""
        missing, sealed = {id_ for id_ in ids if id_ not in found}, self._history.sealed_among(ids)
        if self._state.is_opaque:
            sealed |= missing
        return Receipt(0, unknown_ids=_among(ids, missing - sealed), sealed_ids=_among(ids, sealed))

    def _require_history(self) -> None:
        if not self._state.capacity:
            raise NotReady(NO_HISTORY)


def _among(ids: list[str], some: Container[str]) -> tuple[str, ...]:
    return tuple(id_ for id_ in ids if id_ in some)


def _joined(samples: list[Learn]) -> list[Learn]:
    """In the caller's order, a batch for each run of one form."""
    runs = (list(run) for _, run in groupby(samples, key=lambda each: each.samples.form))
    return list(map(Learn.joined, runs))
