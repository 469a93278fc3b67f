"""Writes that the learner has applied, on their way to one commit."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import structlog

from sedem_client.results import Event, Receipt
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner.deferral.track_record import TrackRecord
from sedem_stream.runtime.errors import Overtaken
from sedem_stream.runtime.limits import MAX_SOURCES
from sedem_stream.runtime.requests import Action, Feedback, Origin
from sedem_stream.settings import Settings
from sedem_stream.store.changes import Amend, Change, Forget, Learn, Rename, Restore
from sedem_stream.store.history.state import State
from sedem_stream.store.history.writes import Written
from sedem_stream.store.model_store import ModelStore
from sedem_stream.store.producers import LastWrite
from sedem_stream.store.waiting import WaitingInputs

log = structlog.get_logger()


@dataclass
class PendingCommit:
    """Writes share one only as long as none has to look up what another has done to samples."""

    store: ModelStore
    waiting: WaitingInputs
    changes: list[Change] = field(default_factory=list)
    written: list[Written] = field(default_factory=list)
    effects: list[Callable[[], object]] = field(default_factory=list)
    """What else the commit does, after it has appended the changes."""
    events: list[Event] = field(default_factory=list)
    last_writes: dict[str, LastWrite] = field(default_factory=dict)
    offsets: dict[str, int] = field(default_factory=dict)
    marked: Counter[str] = field(default_factory=Counter)
    """How many of its writes have marks, by file."""
    ids: set[str] = field(default_factory=set)
    """Those that its writes name, and their keys."""
    stem_seconds: float = 0.0
    """Spent on pretrained stems. Their output is in the log, so a replay would not spend it."""
    is_closed: bool = False
    """It has done more than add samples, so a further write would look up stale facts."""
    changes_settings: bool = False
    """It plans a rebuild, with other settings, which replaces any other."""
    changes_verdicts: bool = False
    track_record: TrackRecord | None = None
    """If it changes the teacher's verdicts, the model's track record once it is committed."""

    @property
    def is_milestone(self) -> bool:
        """It holds an expansion, a drift, a correction or a rollback."""
        return bool(self.events) or not all(isinstance(each, Learn) for each in self.changes)

    @property
    def is_empty(self) -> bool:
        return not (self.changes or self.written or self.effects or self.last_writes)

    @property
    def may_change_settings(self) -> bool:
        """A rebuild with other settings takes the whole history. One that is planned goes first."""
        history = self.store.history
        has_plan = self.changes_settings or history.state.plan is not None
        return not has_plan and bool(history.state.capacity) and history.is_whole

    def change_settings(self, settings: Settings) -> None:
        """Have the commit ask for a rebuild with these."""
        self.effects.append(partial(self.store.history.plan_rebuild, settings))
        self.is_closed = True
        self.changes_settings = True

    def next_write(self, state: State) -> int:
        return state.next_write + len(self.written)

    def admits(self, action: Action) -> bool:
        """If not, the action must wait for the next commit."""
        if isinstance(action, Learn | Feedback):
            return not self.is_closed and self.ids.isdisjoint(action.ids)
        return not (self.is_closed or self.changes or self.written)

    def receipt_if_resent(self, origin: Origin, ids: list[str]) -> Receipt | None:
        last = self.last_writes.get(origin.producer)
        if not (last := last or self.store.producers.last_write(origin.producer)):
            return None
        if origin.sequence == last.sequence:
            return replace(last.receipt(ids), duplicate=True)
        if origin.is_key:
            raise InvalidInput("the idempotency key has been used for another request")
        is_earlier = origin.sequence < last.sequence
        return Receipt(last.receipt([]).samples_seen, duplicate=True) if is_earlier else None

    def require_spans(self, origin: Origin) -> None:
        if not origin.spans:
            return
        offsets = self.store.offsets.all() | self.offsets
        for source, start, _ in origin.spans:
            if start != (reached := offsets.setdefault(source, 0)):
                raise Overtaken(
                    f"the model has come to {reached} in {source!r}, and not to {start}"
                )
        if len(offsets) > MAX_SOURCES:
            raise LimitExceeded(f"a model keeps the offsets of {MAX_SOURCES} sources at most")

    def require_marks(self, origin: Origin) -> None:
        if origin.marks is None:
            return
        file = origin.marks.file
        if origin.marks.after != self.store.marks.writes_of(file) + self.marked[file]:
            raise Overtaken("another run has taught rows of this file meanwhile")

    def record(self, origin: Origin, ids: list[str], receipt: Receipt) -> None:
        self.last_writes[origin.producer] = LastWrite.of(origin.sequence, receipt, ids)
        self.offsets |= {span.source: span.end for span in origin.spans}
        if origin.marks:
            self.marked[origin.marks.file] += 1

    def change_verdicts(self, effect: Callable[[], object]) -> None:
        self.effects.append(effect)
        self.changes_verdicts = True

    def commit(self) -> int:
        """Put all of it on disk, or none. Returns the bytes that the log grew by."""
        with self.store.database.transaction():
            for producer, write in self.last_writes.items():
                self.store.producers.record(producer, write)
            self.store.offsets.record(self.offsets)
            size = self.store.history.append(self.changes, self.written)
            for effect in self.effects:
                effect()
            if self.changes_verdicts:
                self.track_record = self.store.referrals.track_record()
            return size

    def report(self) -> None:
        """Log what an operator would want to find later."""
        model = self.store.name
        for change in self.changes:
            # Field by field, so that no change's samples can reach the log.
            match change:
                case Forget(label):
                    log.info("forget", model=model, label=label)
                case Amend(numbers, into=into):
                    log.info(
                        "delete" if into is None else "relabel", model=model, samples=len(numbers)
                    )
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
