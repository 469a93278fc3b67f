"""What has changed in the model's structure."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from sedem_client.results import Event, Label

Kind = Literal["expansion", "merge", "new_look", "new_answer"]

# Events kept in full; older ones are only counted.
LATEST = 64


@dataclass(frozen=True)
class LoggedEvent:
    """It holds a label's id, so it follows the label through a rename."""

    kind: Kind
    at: int
    expert: int
    label: int | None = None


@dataclass(frozen=True)
class EventLog:
    latest: tuple[LoggedEvent, ...] = ()
    totals: dict[str, int] = field(default_factory=dict)

    def since(self, earlier: "EventLog") -> tuple[LoggedEvent, ...]:
        added = sum(self.totals.values()) - sum(earlier.totals.values())
        return self.latest[-added:] if added else ()

    def including(self, event: LoggedEvent) -> "EventLog":
        totals = self.totals | {event.kind: self.totals.get(event.kind, 0) + 1}
        return EventLog((*self.latest, event)[-LATEST:], totals)


def named(events: Iterable[LoggedEvent], labels: dict[int, Label]) -> list[Event]:
    return [
        Event(e.kind, e.at, e.expert, None if e.label is None else labels.get(e.label))
        for e in events
    ]
