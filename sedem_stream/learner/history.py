"""What has changed in the model's structure."""

from dataclasses import dataclass, field

from sedem_stream.learner.reports import Kind
from sedem_stream.learner.state import stored

# Changes kept in full; older ones are only counted.
LATEST = 64


@stored
@dataclass(frozen=True)
class Change:
    kind: Kind
    at: int
    expert: int
    label: int | None = None


@stored
@dataclass(frozen=True)
class History:
    latest: tuple[Change, ...] = ()
    totals: dict[str, int] = field(default_factory=dict)

    def since(self, earlier: "History") -> tuple[Change, ...]:
        added = sum(self.totals.values()) - sum(earlier.totals.values())
        return self.latest[-added:] if added else ()

    def including(self, change: Change) -> "History":
        totals = self.totals | {change.kind: self.totals.get(change.kind, 0) + 1}
        return History((*self.latest, change)[-LATEST:], totals)
