"""Writes that the learner has applied, and that the store has yet to commit."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import structlog

from sedem_client.results import Event, Receipt
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner.deferral.track_record import TrackRecord
from sedem_stream.runtime.errors import Overtaken
from sedem_stream.runtime.limits import MAX_SOURCES
from sedem_stream.runtime.requests import Action, Feedback, Origin
from sedem_stream.settings import Settings
from sedem_stream.store.changes import Amend, Change, Forget, Learn, Rename, Restore
from sedem_stream.store.history.state import HistoryState
from sedem_stream.store.history.writes import WriteRecord
from sedem_stream.store.model_store import ModelStore
from sedem_stream.store.producers import LastWrite
from sedem_stream.store.waiting import WaitingInputs

log = structlog.get_logger()


class Savepoint(NamedTuple):
    """The lengths of a pending commit's lists, and its flags, before a write joined it."""

    changes: int
    records: int
    effects: int
    events: int
    changes_settings: bool
    changes_verdicts: bool


@dataclass
class PendingCommit:
    """All that one transaction is to store for a group of writes.

    A write reads the store, which does not show the group's earlier writes yet. So writes share a
    commit only as long as none needs to see what another has done to samples.
    """

    store: ModelStore
    waiting: WaitingInputs
    changes: list[Change] = field(default_factory=list)
    records: list[WriteRecord] = field(default_factory=list)
    effects: list[Callable[[], object]] = field(default_factory=list)
    """The commit's other statements, which run in order after it has appended the changes."""
    events: list[Event] = field(default_factory=list)
    last_writes: dict[str, LastWrite] = field(default_factory=dict)
    offsets: dict[str, int] = field(default_factory=dict)
    marked_writes: Counter[str] = field(default_factory=Counter)
    """For each file, how many of the writes have marks of its rows."""
    ids: set[str] = field(default_factory=set)
    """The ids and the keys that the writes name."""
    stem_seconds: float = 0.0
    """The time spent on pretrained stems, which a replay saves, since the log has their output."""
    is_closed: bool = False
    """Whether a write has done more than add samples, so that no other may join."""
    changes_settings: bool = False
    """Whether a write has planned a rebuild with other settings, which replaces any other."""
    changes_verdicts: bool = False
    track_record: TrackRecord | None = None
    """After a commit that has changed the teacher's verdicts, the model's new track record."""

    @property
    def is_milestone(self) -> bool:
        """Whether it has an expansion, a drift, an edit or a rollback."""
        return bool(self.events) or not self._only_learns

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.records or self.effects or self.last_writes)

    @property
    def may_change_settings(self) -> bool:
        """Whether a rebuild with other settings may be planned. It needs the whole history."""
        history = self.store.history
        has_plan = self.changes_settings or history.state.plan is not None
        return not has_plan and bool(history.state.capacity) and history.is_whole

    @property
    def _only_learns(self) -> bool:
        return all(isinstance(change, Learn) for change in self.changes)

    def savepoint(self) -> Savepoint:
        return Savepoint(
            len(self.changes),
            len(self.records),
            len(self.effects),
            len(self.events),
            self.changes_settings,
            self.changes_verdicts,
        )

    def revert_to(self, savepoint: Savepoint) -> None:
        """Drop all that a failed write has added, so that the commit stores no part of it."""
        del self.changes[savepoint.changes :]
        del self.records[savepoint.records :]
        del self.effects[savepoint.effects :]
        del self.events[savepoint.events :]
        self.changes_settings = savepoint.changes_settings
        self.changes_verdicts = savepoint.changes_verdicts

    def change_settings(self, settings: Settings) -> None:
        """Have the commit plan a rebuild with these settings."""
        self.effects.append(partial(self.store.history.plan_rebuild, settings))
        self.is_closed = True
        self.changes_settings = True

    def next_write(self, state: HistoryState) -> int:
        return state.next_write + len(self.records)

    def note_samples(self, ids_and_keys: list[str]) -> None:
        """Note what a learn or a feedback has named, which no later write of the group may name."""
        if self._only_learns:
            self.ids.update(name for name in ids_and_keys if name)
        else:
            self.is_closed = True

    def admits(self, action: Action) -> bool:
        """Say whether an action may join this commit, or must be left for the next."""
        if isinstance(action, Learn | Feedback):
            return not self.is_closed and self.ids.isdisjoint(action.ids)
        return not (self.is_closed or self.changes or self.records)

    def receipt_if_resent(self, origin: Origin, ids: list[str]) -> Receipt | None:
        """Return the receipt for a write that has been applied before, or None for a new one."""
        producer = origin.producer
        last = self.last_writes.get(producer) or self.store.producers.last_write(producer)
        if last is None:
            return None
        if origin.sequence == last.sequence:
            return replace(last.receipt(ids), duplicate=True)
        if origin.is_key:
            raise InvalidInput("the idempotency key has been used for another request")
        if origin.sequence < last.sequence:
            return Receipt(last.receipt([]).samples_seen, duplicate=True)
        return None

    def require_spans(self, origin: Origin) -> None:
        """Refuse a write that does not begin at the model's offsets in its external logs."""
        if not origin.spans:
            return
        offsets = self.store.offsets.all() | self.offsets
        for source, start, _ in origin.spans:
            reached = offsets.setdefault(source, 0)
            if start != reached:
                raise Overtaken(
                    f"the model has come to {reached} in {source!r}, and not to {start}"
                )
        if len(offsets) > MAX_SOURCES:
            raise LimitExceeded(f"a model keeps the offsets of {MAX_SOURCES} sources at most")

    def require_marks(self, origin: Origin) -> None:
        """Refuse a write whose caller has not seen all the earlier writes of its file."""
        if origin.marks is None:
            return
        file = origin.marks.file
        if origin.marks.after != self.store.marks.count_writes(file) + self.marked_writes[file]:
            raise Overtaken("another run has taught rows of this file meanwhile")

    def record_origin(self, origin: Origin, ids: list[str], receipt: Receipt) -> None:
        self.last_writes[origin.producer] = LastWrite.of(origin.sequence, receipt, ids)
        self.offsets |= {span.source: span.end for span in origin.spans}
        if origin.marks:
            self.marked_writes[origin.marks.file] += 1

    def change_verdicts(self, effect: Callable[[], object]) -> None:
        """Add an effect that changes the teacher's verdicts, and so the track record."""
        self.effects.append(effect)
        self.changes_verdicts = True

    def commit(self) -> int:
        """Store all of it or none, and return the bytes by which the log and the history grew."""
        with self.store.database.transaction():
            for producer, write in self.last_writes.items():
                self.store.producers.record(producer, write)
            self.store.offsets.record(self.offsets)
            size = self.store.history.append(self.changes, self.records)
            for effect in self.effects:
                effect()
            if self.changes_verdicts:
                self.track_record = self.store.referrals.track_record()
            return size

    def report(self) -> None:
        """Log what an operator would want to find later."""
        model = self.store.name
        for change in self.changes:
            # Only chosen fields are logged, so that no sample's input is.
            match change:
                case Forget(label):
                    log.info("forget", model=model, label=label)
                case Amend(numbers, into=into):
                    verb = "delete" if into is None else "relabel"
                    log.info(verb, model=model, samples=len(numbers))
                case Rename(label, new_label):
                    log.info("rename", model=model, label=label, new_label=new_label)
                case Restore(position):
                    log.info("restore", model=model, position=position)
        for event in self.events:
            details = {"model": model, "at": event.at, "expert": event.expert}
            if event.label is None:
                log.info(event.kind, **details)
            else:
                log.info("drift", kind=event.kind, label=event.label, **details)
