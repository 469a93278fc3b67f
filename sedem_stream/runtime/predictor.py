"""Predictions, from whichever snapshot is the latest when their turn comes."""

import heapq
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import accumulate, pairwise

from sedem_client.batch import Batch
from sedem_client.results import Prediction
from sedem_stream.errors import LimitExceeded, Refusal
from sedem_stream.interruption import interruptible
from sedem_stream.learner import Snapshot
from sedem_stream.runtime.batching_queue import BatchingQueue
from sedem_stream.runtime.limits import MAX_CANDIDATE_BYTES
from sedem_stream.runtime.requests import Query
from sedem_stream.runtime.threads import LEARNING, SERVING

# Queries are joined up to this many rows. A larger one takes a queue of its own, so that someone
# scoring a whole file does not hold up the callers who are waiting for one answer.
GROUP_ROWS = 64
# For this long after a query, a model is taken to have callers who wait for answers.
BUSY_SECONDS = 60.0


@dataclass
class _Job:
    query: Query
    is_abandoned: bool = False


class Predictor:
    def __init__(self, latest: Callable[[], Snapshot]) -> None:
        self.routed: Counter[int] = Counter()
        """Samples answered, by expert."""
        self.answered = self.unknown = 0
        self._latest = latest
        self._asked_at = -math.inf
        self._quick = BatchingQueue(SERVING, self._answer)
        self._bulk = BatchingQueue(LEARNING, self._answer)

    def __len__(self) -> int:
        return len(self._quick) + len(self._bulk)

    @property
    def is_queried(self) -> bool:
        return time.monotonic() - self._asked_at < BUSY_SECONDS

    async def predict(self, query: Query) -> Prediction:
        self._asked_at = time.monotonic()
        queue = self._quick if len(query.samples) <= GROUP_ROWS else self._bulk
        job = _Job(query)
        try:
            prediction = await (await queue.submit(job, query.size))
        finally:
            job.is_abandoned = True
        self.routed.update(prediction.experts.tolist())
        self.answered += len(prediction.labels)
        self.unknown += sum(prediction.unknown.tolist())
        return prediction

    async def close(self, refusal: Refusal) -> None:
        await self._quick.close(refusal)
        await self._bulk.close(refusal)

    def _answer(self, jobs: list[_Job]) -> list[Prediction | Exception]:
        snapshot, rows = self._latest(), 0
        alike: defaultdict[Hashable, dict[int, _Job]] = defaultdict(dict)
        for index, job in enumerate(jobs):
            if (rows := rows + len(job.query.samples)) > GROUP_ROWS and index:
                break
            alike[job.query.samples.form, job.query.options][index] = job
        results: dict[int, Prediction | Exception] = {}
        for members in alike.values():
            results |= zip(members, _together(snapshot, list(members.values())), strict=True)
        return [results[index] for index in range(len(results))]


def _together(snapshot: Snapshot, jobs: list[_Job]) -> list[Prediction | Exception]:
    """If one of them is at fault, or is abandoned, each is answered alone."""
    first, *others = queries = [job.query for job in jobs]
    try:
        with interruptible(lambda: any(job.is_abandoned for job in jobs)):
            samples = Batch.joined([each.samples for each in queries]) if others else first.samples
            _require_small_reply(
                snapshot, len(samples), first.options.top_k + first.options.similar
            )
            whole = snapshot.predict(samples, **vars(first.options))
    except Exception as error:
        return [_together(snapshot, [job])[0] for job in jobs] if others else [error]
    if not others:
        return [whole]
    ends = accumulate((len(query.samples) for query in queries), initial=0)
    columns = vars(whole).items()
    return [type(whole)(**{name: each[a:b] for name, each in columns}) for a, b in pairwise(ends)]


def _require_small_reply(snapshot: Snapshot, rows: int, top_k: int) -> None:
    # A character takes up to four bytes. Most replies fit even so, and need no look at the labels.
    if rows * top_k * 4 * snapshot.settings.max_label_length <= MAX_CANDIDATE_BYTES:
        return
    sizes = (len(str(label).encode()) for label in snapshot.labels.values())
    if (size := rows * sum(heapq.nlargest(top_k, sizes))) > MAX_CANDIDATE_BYTES:
        raise LimitExceeded(
            f"the reply's labels could take {size} bytes; the limit is {MAX_CANDIDATE_BYTES}, "
            "so send fewer rows at a time, or lower top_k"
        )
