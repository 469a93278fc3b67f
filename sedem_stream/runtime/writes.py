"""What callers ask of a model's writer, and what it answers."""

from dataclasses import dataclass, field

from sedem_stream.learner.reports import Label
from sedem_stream.store.changes import Forget, Learn, Rename


@dataclass(frozen=True)
class Feedback:
    ids: list[str]
    labels: list[Label]


@dataclass(frozen=True)
class Rollback:
    name: str


Action = Learn | Feedback | Forget | Rename | Rollback


@dataclass(frozen=True)
class Origin:
    producer: str
    sequence: int


@dataclass
class Chain:
    """The writes of one stream. Once one has failed, those queued behind it are not applied."""

    is_broken: bool = False


@dataclass(frozen=True)
class Write:
    action: Action
    origin: Origin | None = None
    chain: Chain = field(default_factory=Chain)


@dataclass(frozen=True)
class Outcome:
    """Stored as JSON for each producer's last write, so that a resend gets the same answer."""

    samples_seen: int
    duplicate: bool = False
    new_columns: list[str] = field(default_factory=list)
    expired_ids: list[str] = field(default_factory=list)
