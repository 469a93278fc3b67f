"""Answering a model's queries in groups, each from the snapshot that is the latest by then."""

import heapq
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from sedem_client.batch import Batch
from sedem_client.results import Prediction
from sedem_stream.errors import LimitExceeded, Refusal
from sedem_stream.interruption import interruptible
from sedem_stream.learner import Snapshot
from sedem_stream.runtime.concurrency.batching_queue import BatchingQueue
from sedem_stream.runtime.concurrency.threads import LEARNING, SERVING
from sedem_stream.runtime.limits import MAX_CANDIDATE_BYTES
from sedem_stream.runtime.requests import PredictOptions, Query

# Queries are joined up to this many rows. Larger ones have a queue of their own, so that someone
# who scores a whole file does not hold up the callers who are waiting for one answer.
GROUP_ROWS = 64
# For this long after a query, a model is taken to have callers who wait for answers.
BUSY_SECONDS = 60.0
# The most that one character takes in UTF-8.
CHARACTER_BYTES = 4


@dataclass(slots=True)
class _Job:
    query: Query
    is_abandoned: bool = False


class Predictor:
    """One model's queues of queries, with the counts of what it has answered."""

    def __init__(self, latest: Callable[[], Snapshot]) -> None:
        self.answered = 0
        """The number of samples answered."""
        self.unknown = 0
        """How many of them were flagged as unknown."""
        self.routed: Counter[int] = Counter()
        """How many of them each expert answered."""
        self._latest = latest
        self._asked_at = -math.inf
        self._small = BatchingQueue(SERVING, self._answer)
        self._large = BatchingQueue(LEARNING, self._answer)

    def __len__(self) -> int:
        """Count the queries that are queued or being answered."""
        return len(self._small) + len(self._large)

    @property
    def is_queried(self) -> bool:
        """Say whether a query has come lately."""
        return time.monotonic() - self._asked_at < BUSY_SECONDS

    async def predict(self, query: Query) -> Prediction:
        self._asked_at = time.monotonic()
        queue = self._small if query.rows <= GROUP_ROWS else self._large
        job = _Job(query)
        try:
            prediction = await (await queue.submit(job, query.size))
        finally:
            job.is_abandoned = True
        self.answered += query.rows
        self.unknown += sum(prediction.unknown.tolist())
        self.routed.update(prediction.experts.tolist())
        return prediction

    async def close(self, refusal: Refusal) -> None:
        """Answer the queued queries, and give later ones `refusal`."""
        await self._small.close(refusal)
        await self._large.close(refusal)

    def _answer(self, jobs: list[_Job]) -> list[Prediction | Exception]:
        """Answer the first `GROUP_ROWS` rows' jobs, joining those of like input and options."""
        snapshot = self._latest()
        if len(jobs) == 1:
            return [_answer_alone(snapshot, jobs[0])]
        joinable: defaultdict[Hashable, dict[int, _Job]] = defaultdict(dict)
        rows = 0
        for place, job in enumerate(jobs):
            rows += job.query.rows
            if rows > GROUP_ROWS and place > 0:
                break
            joinable[job.query.samples.form, job.query.options][place] = job
        results: dict[int, Prediction | Exception] = {}
        for group in joinable.values():
            answers = _answer_together(snapshot, list(group.values()))
            results.update(zip(group, answers, strict=True))
        return [results[place] for place in range(len(results))]


def _answer_alone(snapshot: Snapshot, job: _Job) -> Prediction | Exception:
    try:
        with interruptible(lambda: job.is_abandoned):
            return _predict(snapshot, job.query.samples, job.query.options)
    except Exception as error:
        return error


def _answer_together(snapshot: Snapshot, jobs: list[_Job]) -> list[Prediction | Exception]:
    """Answer the jobs as one batch. If one is at fault, or is abandoned, answer each alone."""
    if len(jobs) == 1:
        return [_answer_alone(snapshot, jobs[0])]
    try:
        with interruptible(lambda: any(job.is_abandoned for job in jobs)):
            samples = Batch.joined([job.query.samples for job in jobs])
            whole = _predict(snapshot, samples, jobs[0].query.options)
    except Exception:
        return [_answer_alone(snapshot, job) for job in jobs]
    parts: list[Prediction | Exception] = []
    start = 0
    for job in jobs:
        end = start + job.query.rows
        parts.append(whole.of_rows(slice(start, end)))
        start = end
    return parts


def _predict(snapshot: Snapshot, samples: Batch, options: PredictOptions) -> Prediction:
    _require_small_reply(snapshot, len(samples), options.top_k + options.similar)
    return snapshot.predict(samples, **vars(options))


def _require_small_reply(snapshot: Snapshot, rows: int, labels_per_row: int) -> None:
    # Most replies would fit even with the longest labels allowed, and need no look at the labels.
    longest_label_bytes = CHARACTER_BYTES * snapshot.settings.max_label_length
    if rows * labels_per_row * longest_label_bytes <= MAX_CANDIDATE_BYTES:
        return
    label_sizes = (len(str(label).encode()) for label in snapshot.labels.values())
    size = rows * sum(heapq.nlargest(labels_per_row, label_sizes))
    if size > MAX_CANDIDATE_BYTES:
        raise LimitExceeded(
            f"the reply's labels could take {size} bytes; the limit is {MAX_CANDIDATE_BYTES}, "
            "so send fewer rows at a time, or lower top_k"
        )
