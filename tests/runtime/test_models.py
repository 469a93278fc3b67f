import asyncio
import threading
import weakref
from contextlib import closing

from sedem_stream.errors import LimitExceeded
from sedem_stream.learner import Snapshot
from sedem_stream.runtime.core import WriterCore
from sedem_stream.runtime.hosting.catalogue import Catalogue
from sedem_stream.runtime.hosting.models import Models
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.requests import Delete, Write
from sedem_stream.store.data_folder import DataFolder
from tests.runtime.rig import CPU, LIMITS, lesson
from tests.streams import SMALL


def test_deleting_a_model_frees_its_memory_at_once(tmp_path, no_collector):
    async def scenario(data):
        models, batch = Models(data, Catalogue(overrides=SMALL), CPU, LIMITS), lesson("cat", 40)
        await (await (await models.for_batch("a", batch)).submit(Write(batch)))
        tensor = weakref.ref(models.get("a").snapshot()._model.encoder.fields["input"].centre)
        await models.delete("a")
        assert tensor() is None

    with closing(DataFolder(tmp_path)) as data:
        asyncio.run(scenario(data))


def test_models_that_are_created_at_once_keep_to_the_limit(tmp_path):
    async def scenario(data):
        models = Models(data, Catalogue(overrides=SMALL), CPU, Limits(max_models=2))
        creations = (models.create(name, "", "") for name in "abcd")
        errors = await asyncio.gather(*creations, return_exceptions=True)
        assert [type(error) for error in errors if error] == [LimitExceeded] * 2
        assert len(models.all()) == 2
        await models.close()

    with closing(DataFolder(tmp_path)) as data:
        asyncio.run(scenario(data))


def test_an_erasure_does_not_wait_for_the_fit_of_an_idle_model(tmp_path, monkeypatch):
    is_fitting, may_end = threading.Event(), threading.Event()

    def slow_fit(_):
        is_fitting.set()
        may_end.wait()

    monkeypatch.setattr(Snapshot, "prepare", slow_fit)
    monkeypatch.setattr("sedem_stream.runtime.writing.chores.CHORE_SECONDS", 0.05)

    async def scenario(data):
        models = Models(data, Catalogue(overrides=SMALL), CPU, LIMITS)
        core = WriterCore(models, None)
        await core.write("a", lesson("cat", 40))
        try:
            assert await asyncio.to_thread(is_fitting.wait, 60)
            receipt = await asyncio.wait_for(core.write("a", Delete(["auto:0"]), wait=True), 60)
            assert receipt.edited == 1
        finally:
            may_end.set()
            await models.close()

    with closing(DataFolder(tmp_path)) as data:
        asyncio.run(scenario(data))
