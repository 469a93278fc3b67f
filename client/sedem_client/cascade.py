"""A model in front of a teacher: it answers when it is sure, and otherwise asks and learns."""

import asyncio
import inspect
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from sedem_client.consulting import Answers, CascadeBase, deferred_rows, merged, samples_at
from sedem_client.docstrings import documented_like
from sedem_client.results import Prediction
from sedem_client.targets import Target


class Cascade(CascadeBase):
    """A model that answers what it is sure of, and asks a teacher, such as an LLM, about the rest.

    It learns from the teacher's replies, and so calls the teacher ever less.

    Args:
        client: A `Client` or a `Sedem`.
        teacher: A function from one sample to its label or, for a multi-label model, a list of
            them. It returns None if it has no answer.
        target_accuracy: The rate at which the model's own answers are to agree with the teacher.
        source: A name for the teacher's labels, for `undo`.
        new_labels: Whether a reply that the model does not know becomes a label. By default it does
            only if the model has no label at first.
        attempts: How many times to call a teacher that raises, for each sample.
        concurrency: How many calls of the teacher one `predict` may have under way.

    Example:
        >>> from sedem_client import Client
        >>> def teacher(row):
        ...     return "apple" if row["grams"] > 50 else "grape"
        >>> cascade = Cascade(Client("127.0.0.1:50051", model="sorter"), teacher)
        >>> answers = cascade.predict([{"grams": 150}, {"grams": 8}])
        >>> answers.labels, answers.answered_by
        (['apple', 'grape'], ['teacher', 'teacher'])
    """

    def predict(self, x: Any, *, ids: Any = None) -> Answers:
        """Answer each sample, by the model or else by the teacher.

        Args:
            x: The samples, as for `Client.learn`.
            ids: An id for each sample, for later corrections. By default they are random.
        """
        answers = Answers()
        for chunk, chunk_ids in self._chunks(x, ids):
            if not self._labels:
                self._read_labels()
            prediction = self._ask_model(chunk, chunk_ids) if self._labels else None
            answers.extend(self.resolve(chunk, chunk_ids, prediction))
        return answers

    def resolve(self, x: Any, ids: list[str], prediction: Prediction | None) -> Answers:
        """Ask the teacher about the samples that a prediction has deferred, and learn its labels.

        Args:
            x: The samples.
            ids: The ids with which they were predicted.
            prediction: The model's answers, or None if it has no label yet, and so defers all.
        """
        replies = self._ask_teacher(x, deferred_rows(prediction, len(ids)))
        if self._needs_labels(replies):
            self._read_labels()
        taught = self._accepted(replies)
        if prediction and replies:
            self._send_feedback(ids, replies, taught)
        elif taught:
            self._send_first_samples(x, ids, taught)
        return merged(ids, prediction, taught)

    def _ask_teacher(self, x: Any, rows: list[int]) -> dict[int, Target]:
        samples = samples_at(x, rows)
        if self._concurrency == 1:
            return _by_row(rows, list(map(self._ask_about, samples)))
        with ThreadPoolExecutor(self._concurrency) as pool:
            return _by_row(rows, list(pool.map(self._ask_about, samples)))

    def _ask_about(self, sample: Any) -> Target | None:
        for pause in self._pauses():
            time.sleep(pause)
            try:
                return self._note_reply(self.teacher(sample))
            except Exception as error:
                failure = error
        self._note_failure(failure)
        return None

    def _read_labels(self) -> None:
        with self._allowing_no_model():
            self._take_labels(self.client.status())


@documented_like(Cascade)
class AsyncCascade(CascadeBase):
    """`Cascade`, with the same arguments, for an `AsyncClient`.

    The teacher may be a coroutine function. Any other runs on a thread.
    """

    async def predict(self, x: Any, *, ids: Any = None) -> Answers:
        answers = Answers()
        for chunk, chunk_ids in self._chunks(x, ids):
            if not self._labels:
                await self._read_labels()
            prediction = await self._ask_model(chunk, chunk_ids) if self._labels else None
            answers.extend(await self.resolve(chunk, chunk_ids, prediction))
        return answers

    async def resolve(self, x: Any, ids: list[str], prediction: Prediction | None) -> Answers:
        replies = await self._ask_teacher(x, deferred_rows(prediction, len(ids)))
        if self._needs_labels(replies):
            await self._read_labels()
        taught = self._accepted(replies)
        if prediction and replies:
            await self._send_feedback(ids, replies, taught)
        elif taught:
            await self._send_first_samples(x, ids, taught)
        return merged(ids, prediction, taught)

    async def _ask_teacher(self, x: Any, rows: list[int]) -> dict[int, Target]:
        turns = asyncio.Semaphore(self._concurrency)

        async def in_turn(sample: Any) -> Target | None:
            async with turns:
                return await self._ask_about(sample)

        return _by_row(rows, await asyncio.gather(*map(in_turn, samples_at(x, rows))))

    async def _ask_about(self, sample: Any) -> Target | None:
        for pause in self._pauses():
            await asyncio.sleep(pause)
            try:
                return self._note_reply(await self._call_teacher(sample))
            except Exception as error:
                failure = error
        self._note_failure(failure)
        return None

    async def _call_teacher(self, sample: Any) -> object:
        if inspect.iscoroutinefunction(self.teacher):
            return await self.teacher(sample)
        reply = await asyncio.to_thread(self.teacher, sample)
        return await reply if inspect.isawaitable(reply) else reply

    async def _read_labels(self) -> None:
        with self._allowing_no_model():
            self._take_labels(await self.client.status())


def _by_row(rows: list[int], replies: list[Target | None]) -> dict[int, Target]:
    """Key the teacher's replies by their rows, leaving out those where it gave none."""
    return {row: reply for row, reply in zip(rows, replies, strict=True) if reply is not None}
