"""One live model, as the event loop sees it. Nothing here blocks the loop."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch

from sedem_client import CheckpointInfo
from sedem_client.results import ModelInfo, Prediction, Receipt, Status
from sedem_client.transfers import CHUNK_BYTES
from sedem_stream.errors import Refusal
from sedem_stream.learner import Snapshot
from sedem_stream.learner.deferral.report import with_query_counts
from sedem_stream.learner.deferral.track_record import QueryCounts
from sedem_stream.runtime.concurrency.batching_queue import BatchingQueue
from sedem_stream.runtime.concurrency.threads import (
    CHECKING,
    LEARNING,
    SERVING,
    KeyedLocks,
    in_thread,
    on_disk,
)
from sedem_stream.runtime.hosting.residency import Residency, Resident
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.querying.audits import with_audits
from sedem_stream.runtime.querying.listings import Listings
from sedem_stream.runtime.querying.predictor import Predictor
from sedem_stream.runtime.requests import Query, Write
from sedem_stream.runtime.writing.chores import Chores
from sedem_stream.runtime.writing.writer import Writer, WriterHooks
from sedem_stream.store.encoders import open_with_encoders
from sedem_stream.store.log import LogPoint
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.summary import ModelSummary, read_summary
from sedem_stream.store.waiting import Retention, WaitingInputs

T = TypeVar("T")

# This suffices to rebuild a young model, and is under the minute at which proxies give up.
REBUILD_WAIT_SECONDS = 30.0
DAY_SECONDS = 86_400

# An export that is being given its encoders holds a model and two copies of them in memory.
# So these take turns, across all models.
_exports = KeyedLocks()


class LiveModel(Resident):
    """One model of a writer: its queues, its writer and its predictor.

    It is light while out of memory, so a daemon has one for each of its models. One that fails to
    load stays in its place, to say why and to be rolled back or deleted.
    """

    def __init__(
        self,
        folder: ModelFolder,
        device: torch.device,
        limits: Limits,
        hooks: WriterHooks,
        residency: Residency,
    ) -> None:
        super().__init__(folder.name, residency)
        self.folder = folder
        self.is_saving = False
        self.owes_rebuild = False
        """Whether a rebuild was due when it was last surveyed, or left memory."""
        self.query_counts: QueryCounts | None = None
        """The cascade's counts, if a query has had ids and a target since the daemon started."""
        self._device = device
        self._limits = limits
        retention = Retention(
            limits.max_waiting_inputs,
            limits.max_waiting_mib * MIB,
            limits.max_waiting_days * DAY_SECONDS,
        )
        self.waiting = WaitingInputs(folder.database, retention)
        self.predictor = Predictor(self.snapshot)
        self._chores = Chores(self.waiting)
        hooks = replace(hooks, wake=self._chores.wake, is_queried=lambda: self.predictor.is_queried)
        self.writer = Writer(folder, self.waiting, device, limits, hooks)
        self.writes = BatchingQueue(LEARNING, self.writer.write)
        self._keeping = BatchingQueue(SERVING, self._keep)
        """The answered queries whose inputs are to be kept for feedback."""
        self._naming = asyncio.Lock()
        """This is held by whatever reads or changes the named checkpoints."""
        self._reading = KeyedLocks()

    @property
    def summary(self) -> ModelSummary | None:
        return self.writer.summary

    @property
    def is_surveyed(self) -> bool:
        return bool(self.writer.summary or self.writer.failure)

    @property
    def is_idle(self) -> bool:
        """Say whether it may be evicted. It may not during a rebuild, which would be lost."""
        return super().is_idle and not self.writer.rebuilder.has_begun

    @property
    def is_in_use(self) -> bool:
        queued = len(self.writes) + len(self.predictor) + len(self._keeping)
        return super().is_in_use or queued > 0

    async def survey(self) -> None:
        """Read its summary, and whether a rebuild is due. Load it only if it has no summary."""
        async with self._moving:
            if not self.is_loaded:
                await self.writes.call(self._survey)
        if not self.is_surveyed:
            await self.warm()

    async def close(self, refusal: Refusal, *, save: bool) -> None:
        """Finish what is queued, and give later calls `refusal`."""
        async with self._naming:
            await self.writes.close(refusal)
        await self.predictor.close(refusal)
        await self._keeping.close(refusal)

        def close() -> None:
            self.writer.close(save=save, refusal=refusal)
            self.folder.database.close()

        async with self._moving:
            self._chores.stop()
            self._mark_unloaded()
            self.is_saving = save
            await in_thread(close, LEARNING)
            self.is_saving = False

    def snapshot(self) -> Snapshot:
        """Return the latest snapshot. Call this only while the model is `in_memory`."""
        if self.writer.snapshot is None:
            raise self.writer.refusal()
        return self.writer.snapshot

    def info(self, published_version: int | None) -> ModelInfo:
        return self._info(self.writer.failure, published_version)

    def has_passed(self, point: LogPoint) -> bool:
        """Say whether its log has come through `point`. It blocks, and is for another thread."""
        if point == self.writer.head:
            return True
        with self.folder.database.lock:
            try:
                return self.folder.log.includes(point)
            finally:
                if not self.is_loaded:
                    self.folder.database.disconnect()

    async def submit(self, write: Write) -> asyncio.Future[Receipt]:
        """Queue a write. Cancelling its result stops the rest of its chain, so none overtakes."""
        chain = write.chain  # The callback must not keep the write's samples.

        def break_chain_if_cancelled(result: asyncio.Future[Receipt]) -> None:
            if result.cancelled():
                chain.is_broken = True

        async with self.in_memory():
            result = await self.writes.submit(write, write.size)
        result.add_done_callback(break_chain_if_cancelled)
        schema = self.writer.snapshot and self.writer.snapshot.schema
        # Only a table's rows, or inputs for a pretrained stem, can call for a rebuild.
        if schema and not (schema.columns or schema.embeds):
            return result
        reply = asyncio.ensure_future(self._after_its_rebuild(result))
        reply.add_done_callback(break_chain_if_cancelled)
        reply.add_done_callback(lambda _: result.cancel())
        return reply

    async def predict(self, query: Query) -> Prediction:
        async with self.in_memory():
            if query.ids:
                return await self._predict_and_keep(query)
            return await self.predictor.predict(query)

    async def _predict_and_keep(self, query: Query) -> Prediction:
        snapshot = self.snapshot()
        if snapshot.schema and snapshot.schema.embeds:
            # Embeddings are kept with the inputs, so that no later call runs the stem again.
            samples = await self._reading.run("embed", partial(snapshot.embedded, query.samples))
            query = replace(query, samples=samples)
        prediction = await self.predictor.predict(query)
        return await (await self._keeping.submit((query, prediction), query.size))

    async def status(self, target_accuracy: float) -> Status:
        async with self.in_memory():
            snapshot = self.snapshot()
            history = self.writer.history
            status = await self._reading.run("status", lambda: snapshot.status_for(target_accuracy))
        return replace(with_query_counts(status, self.query_counts), history=history)

    async def listed(self, kind: str, make: Callable[[Listings], T]) -> T:
        """Make a listing on a thread, after any other of its kind."""
        return await self.read(
            kind, lambda: make(Listings(self.folder, self.waiting, self.snapshot()))
        )

    async def read(self, kind: str, work: Callable[[], T]) -> T:
        """Do work that reads the model or its log, after any other of its kind."""
        async with self.in_memory():
            return await self._reading.run(kind, work)

    async def until_exact(self) -> None:
        """Wait until every edit so far has been made exact by a rebuild."""
        async with self.in_memory():
            await asyncio.wrap_future(await self.writes.call(self.writer.when_exact))

    async def create_checkpoint(self, name: str) -> CheckpointInfo:
        async with self.in_memory(), self._naming:
            saving = await self.writes.call(partial(self.writer.create_checkpoint, name))
            saved = asyncio.wrap_future(saving)
            try:
                return await asyncio.shield(saved)
            finally:
                # It is written even if its caller leaves, and its name is taken meanwhile.
                await asyncio.gather(saved, return_exceptions=True)

    async def adopt_checkpoint(self, name: str, file: Path) -> CheckpointInfo:
        """Move an imported file in among the model's named checkpoints."""
        async with self._naming:
            limit = self._limits.max_checkpoints
            return await on_disk(lambda: self.folder.named.adopt(name, file, limit))

    async def list_checkpoints(self) -> list[CheckpointInfo]:
        async with self._naming:
            return await on_disk(self.folder.named.describe)

    async def delete_checkpoint(self, name: str) -> None:
        async with self._naming:
            await on_disk(lambda: self.folder.named.delete(name))

    async def read_checkpoint(self, name: str, with_encoders: bool) -> AsyncGenerator[bytes]:
        """Yield a named checkpoint's file in chunks."""
        path = await on_disk(lambda: self.folder.named.find(name))
        if with_encoders:
            async with _exports["with encoders"]:
                file = await on_disk(lambda: open_with_encoders(path, self._device), CHECKING)
        else:
            file = await on_disk(lambda: path.open("rb"))
        with file:
            while chunk := await on_disk(lambda: file.read(CHUNK_BYTES)):
                yield chunk

    async def _after_its_rebuild(self, result: asyncio.Future[Receipt]) -> Receipt:
        """Hold a receipt back for any rebuild that its samples called for, if that is short."""
        receipt = await result
        if receipt.write != self.writer.planning_write:
            return receipt
        # The write is on disk whatever becomes of the rebuild, of which Status tells.
        with suppress(Refusal, TimeoutError):
            await asyncio.wait_for(self.until_exact(), REBUILD_WAIT_SECONDS)
        return receipt

    def _keep(self, answered: list[tuple[Query, Prediction]]) -> list[Prediction]:
        """Keep the inputs for feedback, and return their answers with the audits deferred."""
        snapshot = self.snapshot()
        counts = self.query_counts
        results = []
        with self.folder.database.transaction():
            for query, answers in answered:
                self.waiting.keep(query.ids, query.samples, snapshot.schema)
                if target := query.options.target_accuracy:
                    answers = with_audits(
                        answers, query.ids, target, snapshot, self.folder, self.waiting
                    )
                    counts = self.folder.referrals.query_counts()
                results.append(answers)
        self.query_counts = counts
        return results

    async def _load(self) -> None:
        await self.writes.call(self.writer.open)
        self._chores.start(self.writer, self.writes)

    async def _unload(self) -> None:
        def unload() -> None:
            self.writer.close(save=True)
            self._survey()

        self._chores.stop()
        await self.writes.call(unload)

    def _survey(self) -> None:
        folder = self.folder
        writer = self.writer
        with suppress(Refusal, MemoryError):
            self.waiting.expire()
        # If this fails, so will loading, which reports it.
        with suppress(Exception):
            summary = writer.summary or read_summary(folder.database)
            head = folder.log.point(folder.log.head())
            if summary and summary.position == head.position:
                self.owes_rebuild = folder.history.state.is_rebuild_due
                writer.head = head
                writer.summary = summary
        folder.database.disconnect()

    def _contents(self) -> list[object]:
        return self.writer.contents()
