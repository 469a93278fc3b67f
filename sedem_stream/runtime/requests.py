"""What callers ask of a model, and the rules that hold whichever transport they use."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from sedem_client.batch import Batch, Table, Texts
from sedem_client.descriptions import description_id, description_text
from sedem_client.marks import MARK, Marks
from sedem_client.results import Label, Span
from sedem_client.targets import Target, labels_in
from sedem_client.values import as_table
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.inputs import refusing_malformed
from sedem_stream.interruption import stop_if_abandoned
from sedem_stream.learner import Settings
from sedem_stream.learner.snapshot import check_target
from sedem_stream.runtime.limits import (
    MAX_CANDIDATES,
    MAX_CATEGORIES,
    MAX_EXPLAINED,
    MAX_ID_LENGTH,
    MAX_LISTED,
    MAX_SEARCH_LENGTH,
    MAX_SOURCE_LENGTH,
    MAX_SOURCES,
    Limits,
)
from sedem_stream.store.changes import Forget, Learn, Rename

# About what one of a reply's labels takes, with its probability, until it has been sent.
CANDIDATE_BYTES = 256


@dataclass(frozen=True)
class Options:
    """The keywords of `Snapshot.predict`. Queries with equal options can be answered together."""

    top_k: int = 1
    false_alarm_rate: float = 0.05
    prior: str = ""
    similar: int = 0
    reasons: int = 0
    target_accuracy: float | None = None

    def __post_init__(self) -> None:
        if max(self.similar, self.reasons) > MAX_EXPLAINED:
            raise LimitExceeded(f"similar and reasons may each be {MAX_EXPLAINED} at most")
        if not 0 < (rate := self.false_alarm_rate) < 1:
            raise InvalidInput(f"false_alarm_rate must lie between 0 and 1, not {rate}")
        if self.target_accuracy is not None:
            check_target(self.target_accuracy)


@dataclass(frozen=True)
class Query:
    samples: Batch
    options: Options = Options()
    ids: list[str] = field(default_factory=list)
    """If given, one for each sample: the inputs are kept for feedback."""

    def __post_init__(self) -> None:
        check_ids(self.ids, len(self.samples))

    @property
    def candidates(self) -> int:
        """The most labels that its reply can list."""
        options = self.options
        return len(self.samples) * (options.top_k + options.similar + options.reasons)

    @property
    def size(self) -> int:
        """Roughly the bytes that it holds while it is queued."""
        return self.samples.nbytes + _text_size(self.ids)

    @property
    def reply_size(self) -> int:
        return self.candidates * CANDIDATE_BYTES


@dataclass(frozen=True)
class Listing:
    """A page of a model's samples, suspects or waiting inputs."""

    limit: int = 20
    inputs: bool = False
    """Whether to return the stored inputs, which a transport allows only with full rights."""

    def require_limit(self, most: int = MAX_LISTED) -> None:
        if self.limit < 1:
            raise InvalidInput(f"limit must be at least 1, not {self.limit}")
        if self.limit > (most := MAX_LISTED if self.inputs else most):
            raise LimitExceeded(f"limit is {self.limit}; it may be {most} at most")


@dataclass(frozen=True)
class Filter:
    """Which samples of the history to list."""

    label: Label | None = None
    ids: list[str] = field(default_factory=list)
    before: int | None = None
    """A sample's number."""
    source: str | None = None
    numbers: list[int] = field(default_factory=list)
    contains: str = ""
    """Words that the input must all hold. A transport allows them only with full rights."""

    def __post_init__(self) -> None:
        if not isinstance(self.contains, str) or len(self.contains) > MAX_SEARCH_LENGTH:
            raise InvalidInput(
                f"the words to find are a text of up to {MAX_SEARCH_LENGTH} characters"
            )


@dataclass(frozen=True)
class _LabelsForIds:
    ids: list[str]
    labels: list[Target]
    numbers: list[int] = field(default_factory=list)
    """None, or one for each id, as it was listed. Each pair reaches that very sample or nothing."""

    def __post_init__(self) -> None:
        if len(self.labels) != len(self.ids):
            raise InvalidInput(f"there are {len(self.ids)} ids but {len(self.labels)} labels")
        _check_targets(self.ids, self.numbers)


@dataclass(frozen=True)
class Feedback(_LabelsForIds):
    """Labels for waiting inputs, or for samples that an earlier feedback labelled."""

    teacher: bool | None = None
    """Whether they are a teacher's. With None, those that answer deferred inputs are."""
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
    ids: list[str]
    numbers: list[int] = field(default_factory=list)
    waiting: bool = False
    """Reach only waiting inputs, and no learned sample."""
    by_key: bool = False
    """The ids are keys that samples came under."""

    def __post_init__(self) -> None:
        _check_targets(self.ids, self.numbers)
        if self.by_key and (self.numbers or self.waiting):
            raise InvalidInput("a delete by key takes neither numbers nor waiting")


@dataclass(frozen=True)
class Undo:
    source: str
    force: bool = False
    """Go ahead even if some of the writes have left the history, or have been built on."""
    writes: list[int] = field(default_factory=list)
    """In place of a source, some writes' numbers."""

    def __post_init__(self) -> None:
        if bool(self.source) == bool(self.writes):
            raise InvalidInput(
                "give the source whose writes are to be taken back, or else their numbers"
            )
        check_source(self.source)


@dataclass(frozen=True)
class Rebuild:
    """Empty means the model's own."""

    preset: str = ""
    stem: str = ""
    force: bool = False
    """Discard the base, and so the samples that have left the history."""
    text_stem: str = ""


@dataclass(frozen=True)
class Refit:
    """A rebuild whose settings have been chosen and checked."""

    settings: Settings
    force: bool = False


@dataclass(frozen=True)
class SetHistory:
    capacity: int

    def __post_init__(self) -> None:
        if not 0 <= self.capacity < 2**63:
            raise InvalidInput(f"a history's size must be from 0 bytes up, not {self.capacity}")


@dataclass(frozen=True)
class Rollback:
    name: str
    force: bool = False


Edit = Relabel | Delete | Forget | Rename | Undo | Rebuild | Refit | SetHistory
Action = Learn | Feedback | Edit | Rollback


@dataclass(frozen=True)
class Origin:
    producer: str
    sequence: int
    spans: tuple[Span, ...] = ()
    is_key: bool = False
    """The producer names one write, and the sequence is that write's fingerprint."""
    keys: tuple[str, ...] = ()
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
            if not 1 <= len(source) <= 2 * MAX_ID_LENGTH or min(start, end) < 0:
                raise InvalidInput(
                    f"a span needs a source of 1 to {2 * MAX_ID_LENGTH} characters, "
                    "and offsets from 0 up"
                )


@dataclass
class Chain:
    """The writes of one caller. Once one has failed, or the caller has gone, none is begun."""

    is_broken: bool = False


@dataclass(frozen=True)
class Write:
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
        """Roughly the bytes that it holds while it is queued."""
        match self.action:
            case Learn(samples, labels, ids):
                return samples.nbytes + _text_size(labels) + _text_size(ids)
            case Feedback(ids, labels, disputed=disputed):
                return _text_size(ids) + _text_size(labels) + _text_size(disputed)
            case _LabelsForIds(ids, labels):
                return _text_size(ids) + _text_size(labels)
            case Delete(ids):
                return _text_size(ids)
        return 0


def described(descriptions: Sequence[tuple[Label, str]]) -> Learn:
    """Make one sample of each label and its description, which later samples soon outweigh."""
    if not descriptions:
        raise InvalidInput("there are no labels to describe")
    labels = [label for label, _ in descriptions]
    require_distinct(list(map(str, labels)), "label")
    texts = [description_text(*each) for each in descriptions]
    return Learn(Batch.of(Texts(texts)), list(labels), list(map(description_id, labels)))


def erases(action: Action) -> bool:
    match action:
        case Delete() | Forget(erase=True) | Rebuild(force=True):
            return True
    return False


def check_limits(request: Query | Action, limits: Limits, *, may_be_empty: bool = False) -> None:
    """A write with no ids is good for moving past a stretch of an outside log, or for marks."""
    match request:
        case Learn(samples, _, ids):
            limits.require_rows(len(samples))
            check_ids(ids, len(samples), may_be_blank=True)
        case _LabelsForIds(ids) | Delete(ids) if ids or not may_be_empty:
            limits.require_rows(len(ids))
        case Undo(writes=writes) if writes:
            limits.require_rows(len(writes))
        case Query(samples):
            limits.require_rows(len(samples))
            if (candidates := request.candidates) > MAX_CANDIDATES:
                raise LimitExceeded(
                    f"rows times top_k is {candidates}; the limit is {MAX_CANDIDATES}"
                )


def check_origin(origin: Origin | None, action: Action) -> None:
    """Refuse keys and marks that do not match the write's samples."""
    if origin is None or not (origin.keys or origin.marks):
        return
    if not isinstance(action, Learn | Feedback):
        raise InvalidInput("only Learn and Feedback take keys and marks")
    rows = len(action.labels)
    if len(origin.keys) not in (0, rows):
        raise InvalidInput(f"the batch has {rows} rows but {len(origin.keys)} keys")
    if any(len(key) > MAX_ID_LENGTH for key in origin.keys):
        raise InvalidInput(f"a key may have {MAX_ID_LENGTH} characters at most")
    if origin.marks is None:
        return
    count, rest = divmod(len(origin.marks.digests), MARK.itemsize)
    fits = count == rows if isinstance(action, Learn) else 0 == rows < count <= MAX_LISTED
    if rest or not fits or origin.keys or not 1 <= len(origin.marks.file) <= MAX_ID_LENGTH:
        raise InvalidInput(
            f"marks need a file of 1 to {MAX_ID_LENGTH} characters, no keys, and "
            f"{MARK.itemsize} bytes for each sample; alone, they may be {MAX_LISTED} at most"
        )


@refusing_malformed()
def read_table(columns: Sequence[str], rows: Iterable[Iterable[object]], count: int) -> Table:
    """From a transport's cells, once `Limits.require_rows` has judged their number."""

    def wanted() -> Iterator[Iterable[object]]:
        for row in rows:
            stop_if_abandoned()
            yield row

    return as_table(columns, wanted(), count, MAX_CATEGORIES)


def require_distinct(names: Sequence[str], what: str) -> None:
    if len(set(names)) < len(names):
        ((name, count),) = Counter(names).most_common(1)
        raise InvalidInput(f"{what} {name[:80]!r} is given {count} times")


def check_ids(ids: list[str], rows: int | None = None, *, may_be_blank: bool = False) -> None:
    """If they name a batch of `rows`, there may be none."""
    if ids and rows not in (None, len(ids)):
        raise InvalidInput(f"the batch has {rows} rows but {len(ids)} ids")
    for row, id_ in enumerate(ids):
        if len(id_) > MAX_ID_LENGTH or not (id_ or may_be_blank):
            raise InvalidInput(f"the id of row {row} must have 1 to {MAX_ID_LENGTH} characters")
    require_distinct(list(filter(None, ids)), "id")


def check_source(source: str) -> None:
    if not isinstance(source, str) or len(source) > MAX_SOURCE_LENGTH:
        raise InvalidInput(f"a source is a text of up to {MAX_SOURCE_LENGTH} characters")


def _check_targets(ids: list[str], numbers: list[int]) -> None:
    """With numbers, an id may come twice, since it may name two samples."""
    if not numbers:
        check_ids(ids)
        return
    if len(numbers) != len(ids):
        raise InvalidInput(f"there are {len(ids)} ids but {len(numbers)} numbers")
    check_ids(list(dict.fromkeys(ids)))
    require_distinct(list(map(str, numbers)), "number")


def _text_size(values: Sequence[Target]) -> int:
    return sum(len(each) for value in values for each in labels_in(value) if isinstance(each, str))
