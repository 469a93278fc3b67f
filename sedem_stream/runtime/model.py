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
from sedem_client.calls import CHUNK_BYTES
from sedem_client.results import ModelInfo, Prediction, Receipt, Status
from sedem_stream.errors import Refusal
from sedem_stream.learner import Snapshot
from sedem_stream.learner.deferral.report import with_tally
from sedem_stream.learner.deferral.track_record import Tally
from sedem_stream.runtime.audits import audited
from sedem_stream.runtime.batching_queue import BatchingQueue
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.listings import Listings
from sedem_stream.runtime.predictor import Predictor
from sedem_stream.runtime.requests import Query, Write
from sedem_stream.runtime.threads import Turns, in_thread, on_disk
from sedem_stream.runtime.writer import Hooks, Writer
from sedem_stream.store.encoders import open_with_encoders
from sedem_stream.store.model_folder import ModelFolder
from sedem_stream.store.waiting import Retention, WaitingInputs

T = TypeVar("T")

CHORE_SECONDS = 1.0
# Long enough to rebuild a young model, and short of the minute at which proxies give up on a call.
REBUILD_WAIT_SECONDS = 30.0
DAY = 86_400

# An export that is being given its encoders holds a model and two copies of them in memory.
_across_models = Turns()


class LiveModel:
    def __init__(
        self,
        folder: ModelFolder,
        device: torch.device,
        limits: Limits,
        hooks: Hooks,
    ) -> None:
        self.name, self.folder = folder.name, folder
        self.is_saving = False
        self.tally: Tally | None = None
        """As of the latest query with ids and a target, if there has been one since the start."""
        self._device, self._limits = device, limits
        retention = Retention(
            limits.max_waiting_inputs, limits.max_waiting_mib * MIB, limits.max_waiting_days * DAY
        )
        self.waiting = WaitingInputs(folder.database, retention)
        self._woken, loop = asyncio.Event(), asyncio.get_running_loop()

        def wake() -> None:
            loop.call_soon_threadsafe(self._woken.set)

        self.predictor = Predictor(self.snapshot)
        hooks = replace(hooks, wake=wake, is_queried=lambda: self.predictor.is_queried)
        self.writer = Writer(folder, self.waiting, device, limits, hooks)
        self.writes = BatchingQueue("write", self.writer.write)
        self._keeping = BatchingQueue("keep", self._keep)
        self._naming, self._reading = asyncio.Lock(), Turns()
        self._chores: list[asyncio.Task[None]] = []

    async def open(self) -> None:
        """A model that fails to load stays open, to say why and to be rolled back or deleted."""
        await self.writes.call(self.writer.open)
        # Apart, so that a finished rebuild never waits for a fit.
        self._chores = [asyncio.create_task(work) for work in (self._do_chores(), self._fit_idly())]

    async def close(self, refusal: Refusal, *, save: bool) -> None:
        """Finish what is queued, and give later calls `refusal`."""
        for chore in self._chores:
            chore.cancel()
        async with self._naming:
            await self.writes.close(refusal)
        await self.predictor.close(refusal)
        await self._keeping.close(refusal)
        self.is_saving = save
        await in_thread(lambda: self.writer.close(save=save, refusal=refusal))
        await in_thread(self.folder.database.close)
        self.is_saving = False

    def snapshot(self) -> Snapshot:
        if self.writer.snapshot is None:
            raise self.writer.refusal()
        return self.writer.snapshot

    def info(self, published_version: int | None) -> ModelInfo:
        writer, snapshot = self.writer, self.writer.snapshot
        samples_seen = snapshot.samples_seen if snapshot else 0
        samples_held = snapshot.samples_held if snapshot else 0
        return ModelInfo(
            self.name, writer.stem, samples_seen, writer.failure, published_version, samples_held
        )

    async def submit(self, write: Write) -> asyncio.Future[Receipt]:
        """Queue a write. Cancelling its result stops the rest of its chain, so none overtakes."""

        def on_done(result: asyncio.Future[Receipt]) -> None:
            if result.cancelled():
                chain.is_broken = True

        chain, result = write.chain, await self.writes.submit(write, write.size)
        result.add_done_callback(on_done)
        schema = self.writer.snapshot and self.writer.snapshot.schema
        if schema and not (schema.columns or schema.embeds):
            return result
        reply = asyncio.ensure_future(self._after_its_rebuild(result))
        reply.add_done_callback(on_done)
        reply.add_done_callback(lambda _: result.cancel())
        return reply

    async def predict(self, query: Query) -> Prediction:
        if query.ids and (snapshot := self.snapshot()).schema and snapshot.schema.embeds:
            # Kept with the inputs, so that neither `review` nor feedback runs the stem again.
            samples = await self._reading.run("embed", partial(snapshot.embedded, query.samples))
            query = replace(query, samples=samples)
        prediction = await self.predictor.predict(query)
        if query.ids:
            return await (await self._keeping.submit((query, prediction), query.size))
        return prediction

    async def status(self, target_accuracy: float) -> Status:
        snapshot, history = self.snapshot(), self.writer.history
        status = await self._reading.run("status", lambda: snapshot.status_for(target_accuracy))
        return replace(with_tally(status, self.tally), history=history)

    async def listed(self, kind: str, make: Callable[[Listings], T]) -> T:
        """One list of each kind is made at a time."""
        return await self._reading.run(
            kind, lambda: make(Listings(self.folder, self.waiting, self.snapshot()))
        )

    async def until_exact(self) -> None:
        await asyncio.wrap_future(await self.writes.call(self.writer.when_exact))

    async def create_checkpoint(self, name: str) -> CheckpointInfo:
        async with self._naming:
            saving = await self.writes.call(partial(self.writer.create_checkpoint, name))
            return await in_thread(saving.result)

    async def adopt_checkpoint(self, name: str, file: Path) -> CheckpointInfo:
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
        path = await on_disk(lambda: self.folder.named.find(name))
        if with_encoders:
            async with _across_models["export"]:
                file = await on_disk(lambda: open_with_encoders(path, self._device))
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
        snapshot, tally, results = self.snapshot(), self.tally, []
        with self.folder.database.transaction():
            for query, answers in answered:
                self.waiting.keep(query.ids, query.samples, snapshot.schema)
                if target := query.options.target_accuracy:
                    seed = snapshot.settings.seed
                    answers = audited(answers, query.ids, target, seed, self.folder, self.waiting)
                    tally = self.folder.referrals.tally()
                results.append(answers)
        self.tally = tally
        return results

    async def _do_chores(self) -> None:
        while True:
            # A shortage or a damaged log is reported by the calls that it refuses.
            with suppress(Refusal, MemoryError):
                await self._keeping.call(self.waiting.expire)
            with suppress(TimeoutError):
                async with asyncio.timeout(CHORE_SECONDS):
                    await self._woken.wait()
            self._woken.clear()
            await self.writes.call(self.writer.rest)

    async def _fit_idly(self) -> None:
        """Once the stream has paused, make any fit that the next query would have to wait for."""
        while True:
            earlier = self.writer.snapshot
            await asyncio.sleep(CHORE_SECONDS)
            if self.writer.history and self.writer.history.rebuilding:
                continue  # The snapshot is about to be replaced, and any fit with it.
            if earlier and earlier is self.writer.snapshot and not earlier.is_prepared:
                # The next query would report a failure.
                with suppress(Exception):
                    await self._reading.run("status", earlier.prepare)
