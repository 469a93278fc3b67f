"""The log of changes to a model's structure: new experts, retired experts and drift."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from sedem_client.results import Event, Label

EventKind = Literal["expansion", "merge", "new_look", "new_answer"]
"""An expert was added; an expert was retired at the cap; covariate shift; concept drift."""

# This many events are kept in full, which bounds a snapshot's size. Older ones are only counted.
MAX_EVENTS = 64


@dataclass(frozen=True)
class LoggedEvent:
    """An `Event` as the learner keeps it.

    Attributes:
        kind: What happened.
        at: The number of samples that had been seen.
        expert: The id of the expert concerned.
        label: The id of the label that drifted, so that the event follows it through a renaming.
    """

    kind: EventKind
    at: int
    expert: int
    label: int | None = None


@dataclass(frozen=True)
class EventLog:
    """The latest events, oldest first, and the number of each kind since the start."""

    latest: tuple[LoggedEvent, ...] = ()
    totals: dict[str, int] = field(default_factory=dict)

    def since(self, earlier: "EventLog") -> tuple[LoggedEvent, ...]:
        """Return the events that have been added to an earlier state of this log."""
        added = sum(self.totals.values()) - sum(earlier.totals.values())
        return self.latest[-added:] if added else ()

    def including(self, event: LoggedEvent) -> "EventLog":
        latest = (*self.latest, event)[-MAX_EVENTS:]
        totals = self.totals | {event.kind: self.totals.get(event.kind, 0) + 1}
        return EventLog(latest, totals)


def public_events(events: Iterable[LoggedEvent], labels: dict[int, Label]) -> list[Event]:
    """Turn events into what a caller sees. A label that has been forgotten becomes None."""
    public = []
    for event in events:
        label = None if event.label is None else labels.get(event.label)
        public.append(Event(event.kind, event.at, event.expert, label))
    return public
