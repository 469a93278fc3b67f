"""What goes on while a step or a checkpoint takes for ever."""

import asyncio
import threading
from contextlib import closing

import pytest

from sedem_stream.errors import InvalidInput
from sedem_stream.learner import Learner
from sedem_stream.runtime.concurrency.batching_queue import QUEUE_JOBS
from sedem_stream.runtime.concurrency.threads import CHECKING
from sedem_stream.runtime.hosting.catalogue import Catalogue
from sedem_stream.runtime.hosting.models import Models
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.requests import Query, Write
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.data_folder import DataFolder
from tests.runtime.rig import CPU, lesson
from tests.streams import SMALL


class Stall:
    """Holds up the next call of a method until it is released."""

    def __init__(self, monkeypatch, kind, name):
        self.began, self.release, method = threading.Event(), threading.Event(), getattr(kind, name)

        def stalling(*arguments):
            if not self.began.is_set():
                self.began.set()
                self.release.wait()
            return method(*arguments)

        monkeypatch.setattr(kind, name, stalling)


async def teach(models, name, batch):
    return await (await (await models.for_batch(name, batch)).submit(Write(batch)))


@pytest.fixture
def run(tmp_path, monkeypatch):
    async def stalled(kind, method, start, meanwhile):
        with closing(DataFolder(tmp_path)) as data:
            models = Models(data, Catalogue(overrides=SMALL), CPU, Limits())
            await teach(models, "busy", lesson("cat"))
            stall = Stall(monkeypatch, kind, method)
            started = asyncio.create_task(start(models))
            try:
                assert await asyncio.to_thread(stall.began.wait, 60)
                await asyncio.wait_for(meanwhile(models, models.get("busy")), 60)
            finally:
                stall.release.set()
                await started
                await models.close()

    return lambda *arguments: asyncio.run(stalled(*arguments))


def test_a_step_and_a_full_queue_hold_up_neither_predictions_nor_another_model(run):
    async def meanwhile(models, busy):
        for _ in range(QUEUE_JOBS - 1):
            await busy.submit(Write(lesson("dog", 1)))
        prediction = await busy.predict(Query(lesson("dog", 1).samples, ids=["kept"]))
        assert (prediction.labels, (await busy.status(0.95)).samples_seen) == (["cat"], 20)
        assert (await teach(models, "other", lesson("fox"))).samples_seen == 20

    run(Learner, "learn", lambda models: teach(models, "busy", lesson("dog")), meanwhile)


def test_a_checkpoint_holds_up_neither_predictions_nor_learning(run):
    async def meanwhile(models, busy):
        await teach(models, "busy", lesson("dog"))
        assert (await busy.predict(Query(lesson("dog", 1).samples))).labels == ["dog"]

    run(Checkpoint, "write", lambda models: models.get("busy").create_checkpoint("a"), meanwhile)


def test_other_models_first_batches_hold_up_no_model_that_exists(run, monkeypatch):
    async def meanwhile(models, busy):
        stalled, release = lesson("dog"), threading.Event()
        accept, arrived = Learner.accept, asyncio.Semaphore(0)
        loop = asyncio.get_running_loop()

        def stalling(learner, samples, *rest):
            if samples is stalled.samples:
                loop.call_soon_threadsafe(arrived.release)
                release.wait(60)
                raise InvalidInput("it creates nothing")
            return accept(learner, samples, *rest)

        monkeypatch.setattr(Learner, "accept", stalling)
        firsts = [asyncio.create_task(teach(models, f"m{n}", stalled)) for n in range(33)]
        try:
            for _ in range(CHECKING._max_workers):
                await arrived.acquire()
            assert (await busy.status(0.95)).samples_seen == 20
            assert (await teach(models, "busy", lesson("fox"))).samples_seen == 40
        finally:
            release.set()
            await asyncio.gather(*firsts, return_exceptions=True)

    run(Checkpoint, "write", lambda models: models.get("busy").create_checkpoint("a"), meanwhile)


def test_a_deletion_that_waits_for_a_step_holds_up_no_other_model(run):
    async def meanwhile(models, busy):
        deleting = asyncio.create_task(models.delete("busy"))
        await asyncio.sleep(0.01)
        assert (await teach(models, "other", lesson("fox"))).samples_seen == 20
        await models.delete("other")
        assert not deleting.done()

    run(Learner, "learn", lambda models: teach(models, "busy", lesson("dog")), meanwhile)
