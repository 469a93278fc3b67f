"""Predictions, from whichever snapshot is the latest when their turn comes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from itertools import accumulate, pairwise

from sedem_client.batch import Batch
from sedem_client.results import Prediction
from sedem_stream.errors import Refusal
from sedem_stream.learner import Snapshot
from sedem_stream.runtime.batching_queue import BatchingQueue
from sedem_stream.runtime.requests import Query

# Queries are joined up to this many rows. A larger one takes a queue of its own, so that someone
# scoring a whole file does not hold up the callers who are waiting for one answer.
GROUP_ROWS = 64


class Predictor:
    def __init__(self, latest: Callable[[], Snapshot]) -> None:
        self.routed: Counter[int] = Counter()
        """Samples answered, by expert."""
        self.answered = self.unknown = 0
        self._latest = latest
        self._quick = BatchingQueue("predict", self._answer, may_skip=True)
        self._bulk = BatchingQueue("predict-bulk", self._answer, may_skip=True)

    def __len__(self) -> int:
        return len(self._quick) + len(self._bulk)

    async def predict(self, query: Query) -> Prediction:
        queue = self._quick if len(query.samples) <= GROUP_ROWS else self._bulk
        prediction = await (await queue.submit(query, query.samples.nbytes))
        self.routed.update(prediction.experts.tolist())
        self.answered += len(prediction.labels)
        self.unknown += sum(prediction.unknown.tolist())
        return prediction

    async def close(self, refusal: Refusal) -> None:
        await self._quick.close(refusal)
        await self._bulk.close(refusal)

    def _answer(self, queries: list[Query]) -> list[Prediction | Exception]:
        snapshot, rows = self._latest(), 0
        alike: defaultdict[Hashable, dict[int, Query]] = defaultdict(dict)
        for index, query in enumerate(queries):
            alike[query.samples.form, query.top_k, query.false_alarm_rate, query.prior][index] = (
                query
            )
            if (rows := rows + len(query.samples)) >= GROUP_ROWS:
                break
        results: dict[int, Prediction | Exception] = {}
        for members in alike.values():
            results |= zip(members, _together(snapshot, list(members.values())), strict=True)
        return [results[index] for index in range(len(results))]


def _together(snapshot: Snapshot, queries: list[Query]) -> list[Prediction | Exception]:
    """If one of them is at fault, each is answered alone."""
    first, *others = queries
    try:
        samples = Batch.joined([query.samples for query in queries]) if others else first.samples
        whole = snapshot.predict(samples, first.top_k, first.false_alarm_rate, first.prior)
    except Exception as error:
        return [_together(snapshot, [query])[0] for query in queries] if others else [error]
    if not others:
        return [whole]
    ends = accumulate((len(query.samples) for query in queries), initial=0)
    columns = vars(whole).items()
    return [Prediction(**{name: each[a:b] for name, each in columns}) for a, b in pairwise(ends)]
