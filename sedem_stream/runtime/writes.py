"""What callers ask of a model's writer, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sedem_stream.learner.reports import Label
from sedem_stream.store.changes import Forget, Learn, Rename
from sedem_stream.store.samples import size_of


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

    @property
    def size(self) -> int:
        """Roughly the bytes that it holds while it is queued."""
        match self.action:
            case Learn(samples, labels):
                return size_of(samples) + _text_size(labels)
            case Feedback(ids, labels):
                return _text_size(ids) + _text_size(labels)
        return 0


@dataclass(frozen=True)
class Outcome:
    """Stored as JSON for each producer's last write, so that a resend gets the same answer."""

    samples_seen: int
    duplicate: bool = False
    new_columns: list[str] = field(default_factory=list)
    expired_ids: list[str] = field(default_factory=list)


def _text_size(values: Sequence[Label]) -> int:
    return sum(len(value) for value in values if isinstance(value, str))
