"""The requests that change a model.

`Learn`, `Forget` and `Rename` are logged as they are, and so are defined in `store/changes.py`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sedem_client.batch import Batch, Texts
from sedem_client.descriptions import description_id, description_text
from sedem_client.marks import MARK, Marks
from sedem_client.results import Label, Span
from sedem_client.targets import Target, labels_in
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner import Settings
from sedem_stream.runtime.limits import (
    MAX_ID_LENGTH,
    MAX_LISTED,
    MAX_SOURCE_LENGTH,
    MAX_SOURCES,
    Limits,
)
from sedem_stream.runtime.requests.checks import check_ids, check_source, require_distinct
from sedem_stream.store.changes import Forget, Learn, Rename


@dataclass(frozen=True)
class _LabelsForIds:
    ids: list[str]
    labels: list[Target]
    numbers: list[int] = field(default_factory=list)
    """If given, each id's number as it was listed. The pair reaches that very sample or nothing."""

    def __post_init__(self) -> None:
        if len(self.labels) != len(self.ids):
            raise InvalidInput(f"there are {len(self.ids)} ids but {len(self.labels)} labels")
        _check_ids_and_numbers(self.ids, self.numbers)


@dataclass(frozen=True)
class Feedback(_LabelsForIds):
    """Labels for waiting inputs, or for samples that an earlier feedback labelled."""

    teacher: bool | None = None
    """Whether the labels are a teacher's. With None, those that answer deferred inputs are."""
    disputed: list[str] = field(default_factory=list)
    """Other deferred ids, to which the teacher gave a label that is not to be learned."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.disputed:
            check_ids([*self.ids, *self.disputed])
        if self.numbers:  # Only one input waits under an id.
            require_distinct(self.ids, "id")


class Relabel(_LabelsForIds):
    """Other labels for samples in the history."""


@dataclass(frozen=True)
class Delete:
    """Samples and waiting inputs to erase."""

    ids: list[str]
    numbers: list[int] = field(default_factory=list)
    waiting: bool = False
    """Reach only waiting inputs, and no learned sample."""
    by_key: bool = False
    """The ids are keys that samples came under."""

    def __post_init__(self) -> None:
        _check_ids_and_numbers(self.ids, self.numbers)
        if self.by_key and (self.numbers or self.waiting):
            raise InvalidInput("a delete by key takes neither numbers nor waiting")


@dataclass(frozen=True)
class Undo:
    """Writes to take back, named either by their source or by their numbers."""

    source: str
    force: bool = False
    """Go ahead even if some of the writes have left the history, or have been built on."""
    writes: list[int] = field(default_factory=list)

    def __post_init__(self) -> None:
        if bool(self.source) == bool(self.writes):
            raise InvalidInput(
                "give the source whose writes are to be taken back, or else their numbers"
            )
        check_source(self.source)


@dataclass(frozen=True)
class Rebuild:
    """A request to learn the history again. An empty name keeps the model's own setting."""

    preset: str = ""
    stem: str = ""
    force: bool = False
    """Discard the base checkpoint, and so the samples that have left the history."""
    text_stem: str = ""


@dataclass(frozen=True)
class CheckedRebuild:
    """A rebuild whose settings have been chosen and checked."""

    settings: Settings
    force: bool = False


@dataclass(frozen=True)
class SetHistory:
    """A new size for the history, in bytes."""

    capacity: int

    def __post_init__(self) -> None:
        if not 0 <= self.capacity < 2**63:
            raise InvalidInput(f"a history's size must be from 0 bytes up, not {self.capacity}")


@dataclass(frozen=True)
class Rollback:
    """A return to the checkpoint of this name."""

    name: str
    force: bool = False


Edit = Relabel | Delete | Forget | Rename | Undo | Rebuild | CheckedRebuild | SetHistory
Action = Learn | Feedback | Edit | Rollback


@dataclass(frozen=True)
class Origin:
    """Where a write comes from. A write whose producer and sequence are known is a resend."""

    producer: str
    sequence: int
    spans: tuple[Span, ...] = ()
    is_key: bool = False
    """The producer is an idempotency key, and the sequence is that one write's fingerprint."""
    keys: tuple[str, ...] = ()
    """If given, each sample's group, such as its customer, by which it can be deleted."""
    marks: Marks | None = None

    def __post_init__(self) -> None:
        if not 1 <= len(self.producer) <= MAX_ID_LENGTH or self.sequence < 1:
            raise InvalidInput(
                f"an origin needs a producer of 1 to {MAX_ID_LENGTH} characters "
                "and a sequence from 1"
            )
        if len(self.spans) > MAX_SOURCES:
            raise LimitExceeded(f"a write may have {MAX_SOURCES} spans at most")
        require_distinct([span.source for span in self.spans], "source")
        for source, start, end in self.spans:
            if not 1 <= len(source) <= MAX_SOURCE_LENGTH or min(start, end) < 0:
                raise InvalidInput(
                    f"a span needs a source of 1 to {MAX_SOURCE_LENGTH} characters, "
                    "and offsets from 0 up"
                )


@dataclass
class Chain:
    """The writes of one caller. Once one has failed, or the caller has gone, none is begun."""

    is_broken: bool = False


@dataclass(frozen=True)
class Write:
    """An action in a model's queue, with what its caller said about it."""

    action: Action
    origin: Origin | None = None
    chain: Chain = field(default_factory=Chain)
    source: str = ""
    as_of: int | None = None
    """The latest write that its caller knew of, if it is to be refused once it is stale."""

    @property
    def ids(self) -> list[str]:
        return self.action.ids if isinstance(self.action, Learn | _LabelsForIds | Delete) else []

    @property
    def size(self) -> int:
        """Estimate the bytes that the write holds while it is queued."""
        action = self.action
        size = _count_characters(self.ids)
        if isinstance(action, Learn | _LabelsForIds):
            size += _count_characters(action.labels)
        if isinstance(action, Learn):
            size += action.samples.nbytes
        if isinstance(action, Feedback):
            size += _count_characters(action.disputed)
        return size

    def check(self, limits: Limits) -> None:
        """Refuse a write that is too large, or whose parts do not match."""
        origin = self.origin
        # A write with no ids is good for moving past a stretch of an outside log, or for marks.
        may_be_empty = bool(origin and (origin.spans or origin.marks))
        match self.action:
            case Learn(samples, _, ids):
                limits.require_rows(len(samples))
                check_ids(ids, len(samples), may_be_blank=True)
            case _LabelsForIds(ids) | Delete(ids) if ids or not may_be_empty:
                limits.require_rows(len(ids))
            case Undo(writes=writes) if writes:
                limits.require_rows(len(writes))
        if origin and (origin.keys or origin.marks):
            _check_keys_and_marks(origin, self.action)
        check_source(self.source)


def described(descriptions: Sequence[tuple[Label, str]]) -> Learn:
    """Make one sample of each label and its description, which later samples soon outweigh."""
    if not descriptions:
        raise InvalidInput("there are no labels to describe")
    labels = [label for label, _ in descriptions]
    require_distinct(list(map(str, labels)), "label")
    texts = [description_text(label, description) for label, description in descriptions]
    ids = [description_id(label) for label in labels]
    return Learn(Batch.of(Texts(texts)), list(labels), ids)


def erases(action: Action) -> bool:
    """Say whether an action removes samples for good."""
    match action:
        case Delete() | Forget(erase=True) | Rebuild(force=True):
            return True
    return False


def _check_keys_and_marks(origin: Origin, action: Action) -> None:
    if not isinstance(action, Learn | Feedback):
        raise InvalidInput("only Learn and Feedback take keys and marks")
    rows = len(action.labels)
    if len(origin.keys) not in (0, rows):
        raise InvalidInput(f"the batch has {rows} rows but {len(origin.keys)} keys")
    if any(len(key) > MAX_ID_LENGTH for key in origin.keys):
        raise InvalidInput(f"a key may have {MAX_ID_LENGTH} characters at most")
    if origin.marks is None:
        return
    marks, spare_bytes = divmod(len(origin.marks.digests), MARK.itemsize)
    if isinstance(action, Learn):
        is_right_count = marks == rows
    else:  # A feedback with no labels carries the marks of rows that are not to be learned.
        is_right_count = rows == 0 and 1 <= marks <= MAX_LISTED
    has_file = 1 <= len(origin.marks.file) <= MAX_ID_LENGTH
    if spare_bytes or origin.keys or not (is_right_count and has_file):
        raise InvalidInput(
            f"marks need a file of 1 to {MAX_ID_LENGTH} characters, no keys, and "
            f"{MARK.itemsize} bytes for each sample; alone, they may be {MAX_LISTED} at most"
        )


def _check_ids_and_numbers(ids: list[str], numbers: list[int]) -> None:
    if not numbers:
        check_ids(ids)
        return
    if len(numbers) != len(ids):
        raise InvalidInput(f"there are {len(ids)} ids but {len(numbers)} numbers")
    # With numbers, an id may come twice, since it may name two samples.
    check_ids(list(dict.fromkeys(ids)))
    require_distinct(list(map(str, numbers)), "number")


def _count_characters(values: Sequence[Target]) -> int:
    labels = (label for value in values for label in labels_in(value))
    return sum(len(label) for label in labels if isinstance(label, str))
