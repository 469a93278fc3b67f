import asyncio
import weakref
from contextlib import closing

from sedem_stream.runtime.catalogue import Catalogue
from sedem_stream.runtime.models import Models
from sedem_stream.runtime.requests import Write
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
