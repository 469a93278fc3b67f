"""A model in front of a teacher: it answers when it is sure, and otherwise asks and learns."""

import asyncio
import inspect
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from grpc import StatusCode

from sedem_client.consulting import Answers, Consulting, deferred_rows, merged, samples_at
from sedem_client.errors import SedemError
from sedem_client.results import Prediction
from sedem_client.targets import Target
from sedem_client.values import as_batch


class Cascade(Consulting):
    """The model's own answers agree with the teacher at the rate of `target_accuracy`.

    `client` is a `Client` or a `Sedem`, and `teacher` is any function from a sample to its label.
    """

    def predict(self, x: Any, *, ids: Any = None) -> Answers:
        """Answer each sample. Without `ids`, it makes some up."""
        answers = Answers()
        for batch, names in self._chunks(x, ids):
            if not self._labels:
                self._read_labels()
            prediction = None
            if self._labels:
                target = self.target_accuracy
                prediction = self.client.predict(batch, ids=names, target_accuracy=target)
            answers.extend(self.resolve(batch, names, prediction))
        return answers

    def resolve(self, x: Any, ids: list[str], prediction: Prediction | None) -> Answers:
        """Ask the teacher about the rows that a prediction has deferred, and learn its labels."""
        replies = self._ask_all(x, deferred_rows(prediction, len(ids)))
        if self._needs_labels(replies):
            self._read_labels()
        taught = self._accepted(replies)
        names, labels = [ids[row] for row in taught], list(taught.values())
        disputed = [ids[row] for row in replies if row not in taught]
        if replies and prediction:
            self.client.feedback(names, labels, source=self.source, teacher=True, disputed=disputed)
        elif taught:
            batch = as_batch(x).take(list(taught))
            self.client.learn(batch, labels, ids=names, source=self.source)
        return merged(ids, prediction, taught)

    def _ask_all(self, x: Any, rows: list[int]) -> dict[int, Target]:
        samples = samples_at(x, rows)
        if self._concurrency == 1:
            replies = list(map(self._ask, samples))
        else:
            with ThreadPoolExecutor(self._concurrency) as pool:
                replies = list(pool.map(self._ask, samples))
        return {row: reply for row, reply in zip(rows, replies, strict=True) if reply is not None}

    def _ask(self, sample: Any) -> Target | None:
        for pause in self._pauses():
            time.sleep(pause)
            try:
                return self._replied(self.teacher(sample))
            except Exception as error:
                failure = error
        self._failed(failure)
        return None

    def _read_labels(self) -> None:
        try:
            self._take_labels(self.client.status())
        except SedemError as error:
            if error.code is not StatusCode.NOT_FOUND:
                raise
            self._take_labels(None)


class AsyncCascade(Consulting):
    """`Cascade`, for an `AsyncClient`. A teacher that is no coroutine function runs on a thread."""

    async def predict(self, x: Any, *, ids: Any = None) -> Answers:
        answers = Answers()
        for batch, names in self._chunks(x, ids):
            if not self._labels:
                await self._read_labels()
            prediction = None
            if self._labels:
                target = self.target_accuracy
                prediction = await self.client.predict(batch, ids=names, target_accuracy=target)
            answers.extend(await self.resolve(batch, names, prediction))
        return answers

    async def resolve(self, x: Any, ids: list[str], prediction: Prediction | None) -> Answers:
        replies = await self._ask_all(x, deferred_rows(prediction, len(ids)))
        if self._needs_labels(replies):
            await self._read_labels()
        taught = self._accepted(replies)
        names, labels = [ids[row] for row in taught], list(taught.values())
        disputed = [ids[row] for row in replies if row not in taught]
        if replies and prediction:
            await self.client.feedback(
                names, labels, source=self.source, teacher=True, disputed=disputed
            )
        elif taught:
            batch = as_batch(x).take(list(taught))
            await self.client.learn(batch, labels, ids=names, source=self.source)
        return merged(ids, prediction, taught)

    async def _ask_all(self, x: Any, rows: list[int]) -> dict[int, Target]:
        turns = asyncio.Semaphore(self._concurrency)

        async def in_turn(sample: Any) -> Target | None:
            async with turns:
                return await self._ask(sample)

        replies = await asyncio.gather(*map(in_turn, samples_at(x, rows)))
        return {row: reply for row, reply in zip(rows, replies, strict=True) if reply is not None}

    async def _ask(self, sample: Any) -> Target | None:
        for pause in self._pauses():
            await asyncio.sleep(pause)
            try:
                return self._replied(await self._call_teacher(sample))
            except Exception as error:
                failure = error
        self._failed(failure)
        return None

    async def _call_teacher(self, sample: Any) -> object:
        if inspect.iscoroutinefunction(self.teacher):
            return await self.teacher(sample)
        reply = await asyncio.to_thread(self.teacher, sample)
        return await reply if inspect.isawaitable(reply) else reply

    async def _read_labels(self) -> None:
        try:
            self._take_labels(await self.client.status())
        except SedemError as error:
            if error.code is not StatusCode.NOT_FOUND:
                raise
            self._take_labels(None)
