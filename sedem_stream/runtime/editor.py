"""What each write does to a learner and its history, alike in a daemon and in process."""

import time
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain, groupby

from sedem_client.marks import ERASED, MARK, UNNUMBERED, Marks
from sedem_client.results import Receipt
from sedem_client.targets import Target, key_of
from sedem_stream.errors import InvalidInput, NotFound, NotReady, Refusal
from sedem_stream.features.inputs import Schema
from sedem_stream.features.inputs.labels import read_label
from sedem_stream.learner import LabelledBatch, Learner
from sedem_stream.runtime.commit import PendingCommit
from sedem_stream.runtime.errors import CLOSING, NO_HISTORY
from sedem_stream.runtime.keys import named_by_keys
from sedem_stream.runtime.labelling_dates import follow_label_order
from sedem_stream.runtime.language_change import follow_language
from sedem_stream.runtime.late_columns import LateColumns
from sedem_stream.runtime.ranks import Ranks
from sedem_stream.runtime.requests import (
    Action,
    Delete,
    Feedback,
    Origin,
    Refit,
    Relabel,
    SetHistory,
    Undo,
)
from sedem_stream.runtime.respelling import respelled
from sedem_stream.runtime.staleness import require_current
from sedem_stream.store.changes import Change, Forget, Learn, Rename, Restore, Start, apply
from sedem_stream.store.files import disk_errors
from sedem_stream.store.history import amendments, choices
from sedem_stream.store.history.digests import digests_of
from sedem_stream.store.history.index import Entry, number_in
from sedem_stream.store.history.outcomes import DORMANT, Kind, Outcome, Version
from sedem_stream.store.history.writes import Written


class Editor:
    """Makes one write. Until a change has joined `pending`, a refusal is harmless."""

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
        self._learner, self._pending = learner, pending
        self._late = LateColumns(learner, pending.store.history, accept)
        self._accept = self._late.accept
        self._store, self._history = pending.store, pending.store.history
        self._state, self._index = self._history.state, self._history.index
        self._max_input_bytes = max_input_bytes
        self.settings = learner.settings
        self._written = Written(pending.next_write(self._state), time.time(), source)
        self._keys = origin.keys if origin else ()
        self._marks = origin.marks if origin else None
        self._as_of = as_of
        self._first_change = len(pending.changes)
        self._first_basis = learner.basis

    def apply(self, action: Action | choices.Choice) -> Receipt:
        if isinstance(action, Learn | Feedback | Relabel):
            action = respelled(action, self._learner.vocabulary)
        if self._as_of is not None and not isinstance(action, choices.Choice):
            require_current(action, self._as_of, self._history, self._pending.waiting)
        match action:
            case Learn():
                action = self._named(action)
                receipt = self._learn(action)
                self._record_origin(action)
            case Feedback():
                receipt = self._feedback(action)
                self._record_origin(action)
            case Relabel():
                receipt = self._relabel(action)
            case Delete():
                receipt = self._delete(action)
            case Forget(erase=True):
                receipt = self._erase_label(action)
            case Forget() | Rename():
                receipt = self._edit_label(action)
            case Undo(writes=[_, *_]):
                receipt = self._undo_writes(action)
            case Undo(source, force):
                self._require_history()
                receipt = self._choose(choices.without_source(self._history, source, force=force))
                first = self._index.first_number(self._state.next_number)
                self._pending.effects.append(partial(self._store.marks.take_back, source, first))
                self._pending.change_verdicts(partial(self._store.referrals.drop_verdicts, source))
            case choices.Choice():
                receipt = self._choose(action)
            case Refit():
                receipt = self._refit(action)
            case SetHistory(capacity):
                receipt = self._set_history(capacity)
            case _:
                raise TypeError(f"a {type(action).__name__} is not for an editor")
        only_adds = all(isinstance(change, Learn) for change in self._pending.changes)
        if isinstance(action, Learn | Feedback) and only_adds:
            self._pending.ids.update(filter(None, [*action.ids, *self._keys]))
        else:
            self._pending.is_closed = True
        receipt = self._late.finish(receipt, self._pending)
        if isinstance(action, Learn | Feedback):
            follow_language(self._learner, self._pending)
            if self._learner.basis is not self._first_basis:
                follow_label_order(self._learner, self._pending)
        receipt = replace(receipt, samples_seen=self._learner.samples_seen)
        is_idle = isinstance(action, Feedback) and not action.ids
        if is_idle or not self._state.capacity:
            return receipt
        self._pending.written.append(self._written)
        return replace(receipt, write=self._written.number)

    def _named(self, batch: Learn) -> Learn:
        if not self._keys:
            return batch
        index = self._index if self._state.capacity else None
        return named_by_keys(batch, self._keys, index, self._pending.ids)

    def _record_origin(self, action: Learn | Feedback) -> None:
        """Have the commit tie the write's keys or marks to its samples."""
        if self._keys and self._state.capacity:
            keys = zip(self._numbers_of(action), self._keys, strict=True)
            self._pending.effects.append(partial(self._index.set_keys, list(keys)))
        if self._marks:
            numbers = self._marked_numbers(action, self._marks)
            source, write = self._written.source, self._written.number
            add = partial(self._store.marks.add, self._marks, source, numbers, write)
            self._pending.effects.append(add)

    def _marked_numbers(self, action: Learn | Feedback, marks: Marks) -> list[int]:
        """A row that replaces a sample under its automatic id is known by that id's number."""
        if not (action.labels and self._state.capacity):
            number = ERASED if marks.erased else UNNUMBERED
            return [number] * (len(marks.digests) // MARK.itemsize)
        numbers = self._numbers_of(action)
        for row, id_ in enumerate(action.ids):
            first = number_in(id_)
            if first is not None and self._index.named(id_):
                numbers[row] = first
        return numbers

    def _numbers_of(self, action: Learn | Feedback) -> list[int]:
        """Return the number of the sample that each row has added or has found."""
        named, unnamed = dict[str, int](), list[int]()
        for change in self._pending.changes[self._first_change :]:
            if isinstance(change, Learn) and not change.is_revival:
                ids = change.ids or [""] * len(change.numbers)
                named |= dict(zip(ids, change.numbers, strict=True))
                unnamed += [n for id_, n in zip(ids, change.numbers, strict=True) if not id_]
        ids, in_order = action.ids or [""] * len(action.labels), iter(unnamed)
        found = self._latest([id_ for id_ in ids if id_ and id_ not in named])
        named |= {id_: entry.number for id_, entry in found.items()}
        return [named.get(id_, UNNUMBERED) if id_ else next(in_order) for id_ in ids]

    def _learn(self, batch: Learn) -> Receipt:
        ids = [id_ for id_ in batch.ids if id_]
        sealed = _among(ids, self._history.sealed_among(ids)) if ids else ()
        if not (known := self._latest(ids)):
            return replace(self._make([batch]), sealed_ids=sealed)
        labels = self._learner.accept_labels(batch.labels, len(batch.samples))
        digests = digests_of(batch.samples)
        same = {
            known[id_]: label
            for id_, label, digest in zip(batch.ids, labels, digests, strict=True)
            if id_ in known and known[id_].digest == digest
        }
        outcomes = self._labelling(same, Kind.TAUGHT)
        repeated = len(same) - len(outcomes)
        for id_, latest in known.items():
            if latest not in same:
                outcomes |= {e: DORMANT for e in self._index.named(id_) if e.label is not None}
        fresh = [row for row, id_ in enumerate(batch.ids) if known.get(id_) not in same]
        untouched = len(self._pending.changes)
        try:
            receipt = self._edit(outcomes, [batch.take(fresh)] if fresh else [])
        except Refusal:
            if len(self._pending.changes) == untouched:
                self._accept(batch)  # Refuses it too, and numbers the rows as the caller does.
            raise
        return replace(receipt, edited=len(known) - repeated, repeated=repeated, sealed_ids=sealed)

    def _feedback(self, feedback: Feedback) -> Receipt:
        """An id may come again with a new input, and then stands for one more sample."""
        ids, waiting = feedback.ids, self._pending.waiting
        labels = self._learner.read_labels(feedback.labels, len(ids))
        inputs, known = waiting.find(ids, self._max_input_bytes), self._latest(ids)
        if self._state.capacity:
            known |= self._index.latest_under(set(ids).intersection(self._keys))
        if feedback.numbers:
            listed = set(zip(ids, feedback.numbers, strict=True))
            inputs = {id_: kept for id_, kept in inputs.items() if (id_, kept.arrival) in listed}
            known = {id_: entry for id_, entry in known.items() if id_ in inputs}
        ranks = Ranks(feedback, self._written.source, inputs, known, self._store)
        new, amended, answered, outranked = list[Learn](), {}, {}, 0
        for id_, label in zip(ids, labels, strict=True):
            sample = inputs[id_].sample if id_ in inputs else None
            if id_ in known and (sample is None or known[id_].digest == digests_of(sample)[0]):
                if id_ not in ranks.teachers:
                    amended[known[id_]] = label
                elif ranks.may_amend(id_):
                    answered[known[id_]] = label
                else:
                    outranked += 1
            elif sample is not None:
                new.append(Learn(sample, [label], [id_], corrections=[id_ not in ranks.teachers]))
        batches = ranks.without_outranked(_joined(new), self._learner)
        outranked += len(new) - sum(len(batch.labels) for batch in batches)
        # All at once, since a refusal must come before the first of them is learned.
        if given := [*amended.values(), *answered.values(), *(each.labels[0] for each in new)]:
            self._learner.accept_labels(given, len(given))
        outcomes = self._labelling(amended, Kind.RELABELLED)
        outcomes |= self._labelling(answered, Kind.ANSWERED)
        receipt = self._edit(outcomes, batches, Kind.ADDED)
        self._record_verdicts(ranks, dict(zip(ids, labels, strict=True)), feedback.disputed)
        if arrivals := {kept.arrival for kept in inputs.values()}:
            self._pending.effects.append(partial(waiting.discard, arrivals))
        expired = tuple(id_ for id_ in ids if id_ not in inputs and id_ not in known)
        amended |= answered
        edited = _count_other_labels(amended)
        receipt = replace(receipt, expired_ids=expired, outranked=outranked)
        return replace(receipt, edited=edited, repeated=len(amended) - edited)

    def _record_verdicts(
        self, ranks: Ranks, labels: dict[str, Target], disputed: list[str]
    ) -> None:
        """Have the commit compare the teacher's labels with the answers that the model deferred."""
        referrals = ranks.referrals | (self._store.referrals.find(disputed) if disputed else {})
        if verdicts := {referral: labels.get(id_) for id_, referral in referrals.items()}:
            source, seen = self._written.source, self._learner.samples_seen
            close = partial(self._store.referrals.close, verdicts, source, seen)
            self._pending.change_verdicts(close)

    def _relabel(self, relabel: Relabel) -> Receipt:
        self._require_history()
        ids = relabel.ids
        labels = self._learner.accept_labels(relabel.labels, len(ids))
        if relabel.numbers:
            found = self._listed(ids, relabel.numbers)
        else:
            found = list(map(self._latest(ids).get, ids))
        wanted = {entry: label for entry, label in zip(found, labels, strict=True) if entry}
        outcomes = self._labelling(wanted, Kind.CHOSEN if relabel.numbers else Kind.RELABELLED)
        self._edit(outcomes)
        missing = {id_ for id_, entry in zip(ids, found, strict=True) if not entry}
        receipt = self._out_of_reach(ids, missing)
        edited = _count_other_labels(wanted)
        return replace(receipt, edited=edited, repeated=len(wanted) - edited)

    def _delete(self, delete: Delete) -> Receipt:
        self._require_history()
        if delete.waiting:
            return self._discard(delete)
        ids, arrivals = delete.ids, {}
        with self._store.database.transaction():
            if delete.numbers:
                listed = self._listed(ids, delete.numbers)
                entries = self._with_versions(filter(None, listed))
                missing = {id_ for id_, entry in zip(ids, listed, strict=True) if not entry}
                count = sum(entry is not None for entry in listed)
            else:
                reached = {id_: self._index.reached(id_, is_key=delete.by_key) for id_ in ids}
                entries = self._with_versions(chain.from_iterable(reached.values()))
                arrivals = self._pending.waiting.arrivals_of(ids)
                missing = {id_ for id_ in ids if not reached[id_]} - arrivals.keys()
                count = len(ids) - len(missing)
        receipt = self._out_of_reach(ids, missing)
        if delete.by_key:
            sealed = {*receipt.sealed_ids, *self._history.sealed_keys_among(ids)}
            unknown = _among(ids, missing - sealed)
            receipt = Receipt(0, unknown_ids=unknown, sealed_ids=_among(ids, sealed))
        numbers = [entry.number for entry in entries]
        named = [] if delete.numbers else ids
        if delete.by_key:  # A key may also be the id of a sample under another key.
            named = [key for key in ids if set(self._index.named(key)) <= set(reached[key])]
        holding, held = self._checkpoints_holding(named, numbers)
        self._make(amendments.changes_for(self._index, dict.fromkeys(entries, DORMANT)))
        if held:
            self._pending.effects.append(partial(self._index.mark_erased, held))
        # An id that names nothing may be that of an expired input, which only a new file is rid of.
        if count or (missing and self._pending.waiting.has_remains()):
            self._erase(numbers, arrivals.values())
            self._pending.effects.append(partial(self._store.referrals.drop, ids))
        return replace(receipt, edited=count, checkpoints=holding)

    def _discard(self, delete: Delete) -> Receipt:
        arrivals = self._pending.waiting.arrivals_of(delete.ids)
        if delete.numbers:
            listed = set(zip(delete.ids, delete.numbers, strict=True))
            arrivals = dict(arrivals.items() & listed)
        copies = self._undone_copies(list(arrivals))
        holding, _ = self._checkpoints_holding([], copies)
        if arrivals:
            self._erase(copies, arrivals.values())
            self._pending.effects.append(partial(self._store.referrals.drop, list(arrivals)))
        unknown = tuple(id_ for id_ in delete.ids if id_ not in arrivals)
        return Receipt(0, edited=len(arrivals), unknown_ids=unknown, checkpoints=holding)

    def _undone_copies(self, ids: list[str]) -> list[int]:
        """Return the samples that these waiting inputs were, until their labels were taken back."""
        dormant = [entry for id_ in ids for entry in self._index.named(id_) if entry.label is None]
        labelled = self._history.writes.latest_on(entry.number for entry in dormant)
        undone = [entry for entry in dormant if entry.number not in labelled]
        inputs = self._pending.waiting.find([entry.id for entry in undone], self._max_input_bytes)
        digests = {id_: digests_of(kept.sample)[0] for id_, kept in inputs.items()}
        return [entry.number for entry in undone if digests.get(entry.id) == entry.digest]

    def _erase(self, numbers: list[int], arrivals: Iterable[int] = ()) -> None:
        self._pending.effects.append(partial(self._history.erase, numbers))
        self._pending.effects.append(partial(self._pending.waiting.discard, set(arrivals)))

    def _checkpoints_holding(
        self, ids: list[str], numbers: list[int]
    ) -> tuple[tuple[str, ...], list[int]]:
        """Also the numbers that the ids have there, some of which may have left the history."""
        names, named = [], set[int]()
        for name, inventory in self._store.inventories() if ids or numbers else ():
            held = inventory.numbers_named(ids)
            is_own = inventory.identity == self._state.identity
            if held or (is_own and inventory.count_among(numbers)):
                names.append(name)
                named.update(held if self._history.descends_from(inventory) else ())
        return tuple(names), sorted(named)

    def _edit_label(self, change: Forget | Rename) -> Receipt:
        apply(change, self._learner)
        self._pending.changes.append(change)
        into = change.new_label if isinstance(change, Rename) else None
        self._pending.change_verdicts(partial(self._store.referrals.relabel, change.label, into))
        return Receipt(0)

    def _erase_label(self, forget: Forget) -> Receipt:
        self._require_history()
        label = read_label(forget.label, self._learner.settings.max_label_length)
        writes = self._history.writes
        earlier = self._index.numbered({*writes.dormant_with(label), *writes.deprived_of(label)})
        entries = sorted({*self._index.with_label(label), *earlier})
        numbers = [entry.number for entry in self._with_versions(entries)]
        holding, _ = self._checkpoints_holding([], numbers)
        if self.settings.multi_label:  # Forgetting a label leaves its samples in such a model.
            self._make(amendments.changes_for(self._index, dict.fromkeys(entries, DORMANT)))
        try:
            self._edit_label(forget)
        except NotFound:
            # The learner may have forgotten the label, while the history still has its samples.
            if not entries:
                raise
            self._pending.change_verdicts(partial(self._store.referrals.relabel, label, None))
        if self._history.is_whole:
            self._pending.effects.append(partial(self._history.writes.drop_forgets, label))
        self._erase(numbers)
        return Receipt(0, edited=len(entries), checkpoints=holding)

    def _undo_writes(self, undo: Undo) -> Receipt:
        self._require_history()
        choice = choices.without_writes(self._history, set(undo.writes), force=undo.force)
        versions = self._history.writes.versions_by(undo.writes)
        unlabelled = [
            version.number
            for version in versions
            if version.kind == Kind.ADDED and choice.outcomes.get(version.number) == DORMANT
        ]
        schema = self._learner.snapshot().schema
        receipt = self._choose(choice)
        self._pending.effects.append(partial(self._store.marks.take_back_writes, undo.writes))
        self._pending.effects.append(partial(self._wait_again, unlabelled, schema))
        return receipt

    def _wait_again(self, numbers: list[int], schema: Schema | None) -> None:
        """Return samples to the waiting inputs, unless another input waits under the id by now."""
        waiting, entries = self._pending.waiting, sorted(self._index.numbered(numbers))
        taken = waiting.arrivals_of([entry.id for entry in entries])
        latest = {entry.id: entry for entry in entries if entry.id not in taken}
        for run in self._index.inputs(latest.values()):
            ids = [entry.id for entry in run.entries]
            waiting.keep(ids, run.taken.samples, schema)

    def _choose(self, choice: choices.Choice) -> Receipt:
        entries = self._index.numbered(choice.outcomes)
        self._edit({entry: choice.outcomes[entry.number] for entry in entries})
        self._written.versions += choice.versions(self._written.number)
        self._pending.effects.append(partial(self._history.drop_writes, choice.dropped))
        return Receipt(0, edited=len(choice.outcomes))

    def _refit(self, refit: Refit) -> Receipt:
        self._require_history()
        if refit.settings.multi_label != self._learner.settings.multi_label:
            raise InvalidInput("a rebuild cannot change multi_label; teach a new model instead")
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
            self._erase(numbers)
        self._pending.effects.append(partial(self._history.plan_rebuild, plan))
        return Receipt(0)

    def _set_history(self, capacity: int) -> Receipt:
        history, learner = self._history, self._learner
        if capacity and self._state.closed_at is not None:
            raise NotReady(CLOSING)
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

    def _labelling(self, labels: Mapping[Entry, Target], kind: Kind) -> dict[Entry, Outcome]:
        """Give each sample a version, and return the samples that it changes.

        To confirm a label changes a sample too, since it is a correction from then on.
        """
        is_correction = kind not in (Kind.TAUGHT, Kind.ANSWERED)
        speakers = self._history.writes.speakers(entry.number for entry in labels)
        for entry, label in labels.items():
            own = Kind.OVERRULED if is_correction and speakers[entry.number].teachers else kind
            self._written.versions.append(Version(self._written.number, entry.number, own, label))
        return {
            entry: Outcome(label, is_correction)
            for entry, label in labels.items()
            if key_of(label) != entry.label or (is_correction and not entry.is_correction)
        }

    def _edit(
        self,
        outcomes: Mapping[Entry, Outcome],
        batches: Iterable[Learn] = (),
        kind: Kind = Kind.TAUGHT,
    ) -> Receipt:
        """Change earlier samples, and then learn new ones."""
        receipt = self._make([*amendments.changes_for(self._index, outcomes), *batches], kind)
        if outcomes:
            by_number = {entry.number: outcome for entry, outcome in outcomes.items()}
            self._pending.effects.append(partial(self._history.edit, by_number))
        return receipt

    def _make(self, changes: list[Change], kind: Kind = Kind.TAUGHT) -> Receipt:
        learner, pending, new_columns, events = self._learner, self._pending, tuple[str, ...](), []
        # A refusal must come before any change. But each batch is then read in its turn, as a
        # replay will read it, since an earlier change may alter how.
        changes = [*changes[:1], *map(self._checked, changes[1:])]
        for change in changes:
            if not isinstance(change, Learn) or change.is_revival:
                pending.changes.append(change)
                apply(change, learner)
                continue
            accepted = self._accept(change)
            numbers = self._numbers(len(accepted.labels))
            logged = replace(
                change, samples=accepted.samples, labels=accepted.labels, numbers=numbers
            )
            pending.changes.append(logged)
            kinds = [kind] * len(numbers)
            if kind == Kind.ADDED:
                kinds = [kind if by_person else Kind.ANSWERED for by_person in logged.corrections]
            self._written.first_versions += [
                Version(self._written.number, *version)
                for version in zip(numbers, kinds, logged.labels, strict=False)
            ]
            receipt, more_events = learner.learn(accepted, logged.names, logged.corrections)
            events += more_events
            new_columns += receipt.new_columns
        pending.events += events
        return Receipt(0, new_columns=new_columns)

    def _checked(self, change: Change) -> Change:
        if not isinstance(change, Learn) or change.is_revival:
            return change
        return replace(change, samples=self._accept(change).samples)

    def _numbers(self, count: int) -> list[int]:
        if not self._state.capacity:
            return []
        batches = (each for each in reversed(self._pending.changes) if isinstance(each, Learn))
        first = next((each.numbers[-1] + 1 for each in batches), self._state.next_number)
        return list(range(first, first + count))

    def _latest(self, ids: list[str]) -> dict[str, Entry]:
        return self._index.latest(ids) if self._state.capacity and ids else {}

    def _listed(self, ids: list[str], numbers: list[int]) -> list[Entry | None]:
        """Return for each id and number the learned sample that has both, if there is one."""
        found = {
            (entry.id, entry.number): entry
            for entry in self._index.numbered(numbers)
            if entry.label is not None and entry.position > self._index.sealing_through
        }
        return list(map(found.get, zip(ids, numbers, strict=True)))

    def _with_versions(self, entries: Iterable[Entry]) -> list[Entry]:
        """Add the dormant samples under their ids, which an undo could put in their place."""
        found = set(entries)
        for id_ in {entry.id for entry in found}:
            found.update(each for each in self._index.named(id_) if each.label is None)
        return sorted(found)

    def _out_of_reach(self, ids: list[str], missing: set[str]) -> Receipt:
        """An id that is found may also name an older sample, which is sealed."""
        sealed = self._history.sealed_among(ids)
        if self._state.is_opaque:
            sealed |= missing
        return Receipt(0, unknown_ids=_among(ids, missing - sealed), sealed_ids=_among(ids, sealed))

    def _require_history(self) -> None:
        if not self._state.capacity:
            raise NotReady(NO_HISTORY)


def _among(ids: list[str], some: Container[str]) -> tuple[str, ...]:
    return tuple(id_ for id_ in ids if id_ in some)


def _count_other_labels(labels: Mapping[Entry, Target]) -> int:
    return sum(key_of(label) != entry.label for entry, label in labels.items())


def _joined(samples: list[Learn]) -> list[Learn]:
    """In the caller's order, a batch for each run of one form."""
    runs = (list(run) for _, run in groupby(samples, key=lambda each: each.samples.form))
    return list(map(Learn.joined, runs))
