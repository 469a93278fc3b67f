"""Predictions, from whichever snapshot is the latest when their turn comes."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import torch

from sedem_stream.errors import Refusal
from sedem_stream.learner import Inputs, Snapshot
from sedem_stream.learner.reports import Prediction
from sedem_stream.runtime.lane import Lane
from sedem_stream.store.samples import Samples, size_of

# Queries are joined up to this many rows. A larger one takes a lane of its own, so that someone
# scoring a whole file does not hold up the callers who are waiting for one answer.
GROUP_ROWS = 64


@dataclass(frozen=True)
class Query:
    samples: Samples
    top_k: int = 1
    false_alarm_rate: float = 0.05


class Predictor:
    def __init__(self, latest: Callable[[], Snapshot]) -> None:
        self.routed: Counter[int] = Counter()
        """Samples answered, by expert."""
        self.answered = self.unknown = 0
        self._latest = latest
        self._quick = Lane("predict", self._answer, may_skip=True)
        self._bulk = Lane("predict-bulk", self._answer, may_skip=True)

    def __len__(self) -> int:
        return len(self._quick) + len(self._bulk)

    async def predict(self, query: Query) -> Prediction:
        lane = self._quick if len(query.samples) <= GROUP_ROWS else self._bulk
        prediction = await (await lane.submit(query, size_of(query.samples)))
        self.routed.update(prediction.experts.tolist())
        self.answered += len(prediction.labels)
        self.unknown += sum(prediction.unknown.tolist())
        return prediction

    async def close(self, refusal: Refusal) -> None:
        await self._quick.close(refusal)
        await self._bulk.close(refusal)

    def _answer(self, queries: list[Query]) -> list[Prediction | Exception]:
        snapshot, rows = self._latest(), 0
        results: dict[int, Prediction | Exception] = {}
        alike: defaultdict[tuple[int, float], dict[int, Inputs]] = defaultdict(dict)
        for index, query in enumerate(queries):
            try:
                alike[query.top_k, query.false_alarm_rate][index] = snapshot.accept(query.samples)
            except Exception as error:
                results[index] = error
            rows += len(query.samples)
            if rows >= GROUP_ROWS:
                break
        for options, members in alike.items():
            results |= zip(members, _together(snapshot, members, *options), strict=True)
        return [results[index] for index in range(len(results))]


def _together(
    snapshot: Snapshot, members: dict[int, Inputs], top_k: int, false_alarm_rate: float
) -> list[Prediction]:
    """One snapshot accepted them all, so they have one layout."""
    first, *others = members.values()
    if not others:
        return [snapshot.predict(first, top_k, false_alarm_rate)]
    joined = Inputs(torch.cat([inputs.values for inputs in members.values()]), first.layout)
    whole = vars(snapshot.predict(joined, top_k, false_alarm_rate))
    parts, start = [], 0
    for inputs in members.values():
        rows = slice(start, start := start + len(inputs))
        parts.append(Prediction(**{name: column[rows] for name, column in whole.items()}))
    return parts
