"""The requests that change nothing that a model has learned: queries and listings."""

from dataclasses import dataclass, field

from sedem_client.batch import Batch
from sedem_client.results import Label
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.learner.snapshot import check_target
from sedem_stream.runtime.limits import (
    MAX_CANDIDATES,
    MAX_EXPLAINED,
    MAX_LISTED,
    MAX_SEARCH_LENGTH,
    Limits,
)
from sedem_stream.runtime.requests.checks import check_ids

# About what one of a reply's labels takes, with its probability, until it has been sent.
CANDIDATE_BYTES = 256


@dataclass(frozen=True)
class PredictOptions:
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
        if not 0 < self.false_alarm_rate < 1:
            raise InvalidInput(
                f"false_alarm_rate must lie between 0 and 1, not {self.false_alarm_rate}"
            )
        if self.target_accuracy is not None:
            check_target(self.target_accuracy)


@dataclass
class Query:
    """Samples to answer."""

    samples: Batch
    options: PredictOptions = field(default_factory=PredictOptions)
    ids: list[str] = field(default_factory=list)
    """If there are any, each sample has one, and the inputs are kept for feedback."""
    rows: int = field(init=False)
    candidates: int = field(init=False)
    """The most labels, similar samples and reasons that the reply can list."""

    def __post_init__(self) -> None:
        options = self.options
        self.rows = len(self.samples)
        self.candidates = self.rows * (options.top_k + options.similar + options.reasons)
        check_ids(self.ids, self.rows)

    @property
    def size(self) -> int:
        """Estimate the bytes that the query holds while it is queued."""
        return self.samples.nbytes + sum(map(len, self.ids))

    @property
    def reply_size(self) -> int:
        """Estimate the bytes that the reply holds until it has been sent."""
        return self.candidates * CANDIDATE_BYTES

    def check(self, limits: Limits) -> None:
        """Refuse a query that is too large, or whose reply would be."""
        limits.require_rows(self.rows)
        if self.candidates > MAX_CANDIDATES:
            raise LimitExceeded(
                f"rows times top_k is {self.candidates}; the limit is {MAX_CANDIDATES}"
            )


@dataclass(frozen=True)
class Listing:
    """A page of a model's samples, suspects or waiting inputs."""

    limit: int = 20
    inputs: bool = False
    """Whether to return the stored inputs, which a transport allows only with full rights."""

    def require_limit(self, most: int = MAX_LISTED) -> None:
        """Refuse a limit above `most`. A page with inputs is always held to `MAX_LISTED`."""
        if self.inputs:
            most = MAX_LISTED
        if self.limit < 1:
            raise InvalidInput(f"limit must be at least 1, not {self.limit}")
        if self.limit > most:
            raise LimitExceeded(f"limit is {self.limit}; it may be {most} at most")


@dataclass(frozen=True)
class Filter:
    """Which samples of the history to list."""

    label: Label | None = None
    ids: list[str] = field(default_factory=list)
    before: int | None = None
    """Only the samples with a lower number than this are listed."""
    source: str | None = None
    numbers: list[int] = field(default_factory=list)
    contains: str = ""
    """Words that the input must all hold. A transport allows them only with full rights."""

    def __post_init__(self) -> None:
        if not isinstance(self.contains, str) or len(self.contains) > MAX_SEARCH_LENGTH:
            raise InvalidInput(
                f"the words to find are a text of up to {MAX_SEARCH_LENGTH} characters"
            )
