"""Models that come into memory when they are used, and leave it to make room."""

import asyncio
import threading
import weakref
from contextlib import asynccontextmanager, closing

import numpy as np
import pytest
import torch

from sedem_stream.errors import NotFound
from sedem_stream.runtime.concurrency.threads import ENCODING, Lane
from sedem_stream.runtime.core import WriterCore
from sedem_stream.runtime.hosting import residency, upkeep
from sedem_stream.runtime.hosting.catalogue import Catalogue
from sedem_stream.runtime.hosting.footprint import footprint
from sedem_stream.runtime.hosting.models import Models
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.replication import publisher
from sedem_stream.runtime.replication.offers import Offers
from sedem_stream.runtime.requests import Delete, Query
from sedem_stream.runtime.writing import chores, rebuilder
from sedem_stream.service.metrics import writer_readings
from sedem_stream.store.data_folder import DataFolder
from sedem_stream.store.history.replay import HistoryReplay
from sedem_stream.store.published.index import PublishedIndex
from sedem_stream.store.published.location import Location
from sedem_stream.store.summary import write_summary
from tests.runtime.rig import CPU, lesson
from tests.runtime.test_isolation import Stall
from tests.streams import SMALL

QUERY = Query(lesson("cat", 1).samples)


class Site:
    """A writer's core with no transport, which can be started again on its folder."""

    def __init__(self, path):
        self.path = path

    @asynccontextmanager
    async def running(self, **limits):
        with closing(DataFolder(self.path / "data")) as data:
            self.models = Models(data, Catalogue(overrides=SMALL), CPU, Limits(**limits))
            self.models.open()
            self.core = WriterCore(self.models, None)
            try:
                async with asyncio.timeout(120):
                    yield self.models
            finally:
                await self.models.close()

    async def teach(self, *names):
        """Each model gets one label, which is its name."""
        for name in names:
            await self.core.write(name, lesson(name, 4))

    async def ask(self, name, query=QUERY):
        return await self.core.predict(name, query, lambda answers: answers.labels[0])

    async def loaded(self):
        await self.models.residency.make_room()
        return "".join(model.name for model in self.models.all() if model.is_loaded)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def scenario(test):
    """Run a coroutine as a test."""

    def run(site, monkeypatch):
        asyncio.run(test(site, monkeypatch))

    return run


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


@scenario
async def test_the_least_recently_used_model_makes_room_and_comes_back_whole(site, _):
    async with site.running(max_loaded_models=2):
        await site.teach("a", "b")
        await site.ask("a")
        await site.teach("c")
        assert await site.loaded() == "ac"
        assert await site.ask("b") == "b"
        assert await site.loaded() == "bc"


@scenario
async def test_the_budget_of_memory_spares_only_the_latest_model_and_those_in_use(site, patch):
    patch.setattr(residency, "footprint", lambda _: 2 * MIB)
    async with site.running(max_loaded_mib=1) as models:
        await site.teach("a")
        async with models.get("a").in_memory():
            await site.teach("b", "c")
            assert await site.loaded() == "ac"
        assert await site.loaded() == "a"


def test_an_evicted_model_frees_its_memory_and_its_files_at_once(site, no_collector):
    async def run():
        async with site.running() as models:
            await site.teach("a")
            await site.ask("a")
            model = models.get("a")
            tensor = weakref.ref(model.snapshot()._model.encoder.fields["input"].centre)
            await model.evict()
            assert tensor() is None
            assert not list(model.folder.path.glob("*-wal"))

    asyncio.run(run())


@scenario
async def test_a_burst_of_cold_calls_stays_near_the_budget(site, patch):
    patch.setattr(residency, "LOADS_AT_ONCE", 2)
    names, counts = "abcdefghij", []

    async def ask(name):
        answer = await site.ask(name)
        counts.append(sum(model.writer.snapshot is not None for model in models.all()))
        return answer

    async with site.running(max_loaded_models=2) as models:
        await site.teach(*names)
        assert await asyncio.gather(*map(ask, names * 2)) == list(names * 2)
    assert max(counts) < len(names)


@scenario
async def test_listing_and_scraping_load_nothing_and_the_series_are_bounded(site, _):
    def monitored():
        readings = list(writer_readings(models, None))
        assert ("models", 3, {}) in readings
        return {labels["model"] for _, _, labels in readings if labels}

    async with site.running():
        await site.teach("a", "b", "c", "c")
    async with site.running(max_monitored_models=2) as models:
        listed = await site.core.list_models(lambda _: True)
        assert [(each.name, each.samples_held) for each in listed] == [("a", 4), ("b", 4), ("c", 8)]
        assert (monitored(), models.residency.loads) == (set(), 0)
        for name in "cab":
            await site.ask(name)
        assert monitored() == {"a", "b"}


@scenario
async def test_a_model_without_a_summary_is_loaded_once_to_be_listed(site, _):
    async with site.running() as models:
        await site.teach("a")
        write_summary(models.get("a").folder.database, None)
    for loads in (1, 0):
        async with site.running() as models:
            (info,) = await site.core.list_models(lambda _: True)
            assert (info.samples_seen, models.residency.loads) == (4, loads)


@scenario
async def test_an_erasure_is_finished_though_nobody_calls_again(site, patch):
    with patch.context() as gathering:
        gathering.setattr(rebuilder, "PAUSE_SECONDS", 3600)
        gathering.setattr(rebuilder, "GATHER_SECONDS", 3600)
        async with site.running():
            await site.teach("a")
            await site.core.write("a", Delete(["auto:0"]))
            await site.teach("b")
    async with site.running() as models:
        models.start()
        await until(lambda: models.get("a").writer.rebuilder.rebuilds)


@scenario
async def test_waiting_inputs_expire_while_their_model_is_out_of_memory(site, patch):
    patch.setattr(upkeep, "POLL_SECONDS", 0.01)
    patch.setattr(chores, "CHORE_SECONDS", 3600)
    async with site.running(max_waiting_days=1) as models:
        models.start()
        await site.teach("a")
        await site.ask("a", Query(QUERY.samples, ids=["kept"]))
        model = models.get("a")
        await model.evict()
        assert model.waiting.count == 1
        patch.setattr("time.time", lambda later=model.waiting.expires_at + 1: later)
        await until(lambda: model.waiting.count == 0)
        assert not model.is_loaded


@scenario
async def test_a_rebuild_holds_up_no_other_and_keeps_its_model_in_memory(site, patch):
    async with site.running(max_loaded_models=1) as models:
        await site.teach("a")
        stall = Stall(patch, HistoryReplay, "run")
        try:
            await site.core.write("a", Delete(["auto:0"]))
            await asyncio.to_thread(stall.began.wait, 60)
            await site.teach("b")
            assert (await site.core.write("b", Delete(["auto:0"]), wait=True)).edited == 1
            assert await site.loaded() == "ab"
        finally:
            stall.release.set()
        await until(lambda: models.get("a").writer.rebuilder.rebuilds)


@scenario
async def test_a_stream_outlasts_an_eviction_but_not_a_deletion(site, _):
    async with site.running() as models:
        stream = site.core.open_stream()
        for samples in (4, 8):
            assert (await (await stream.start("a", lesson("a", 4), None))).samples_seen == samples
            await models.get("a").evict()
        await models.delete("a")
        await site.teach("a")
        with pytest.raises(NotFound, match="deleted"):
            await stream.start("a", lesson("a", 4), None)


@scenario
async def test_a_publisher_loads_only_the_models_that_have_changed(site, patch):
    location = Location(str(site.path / "published"))

    async def publish(rounds):
        writer = publisher.Publisher(location, 1, "ours", Offers(site.models.all))
        for _ in range(rounds):
            await asyncio.to_thread(writer.publish)
        return [
            entry.summary.samples_seen for entry in PublishedIndex.read(location).models.values()
        ]

    patch.setattr(publisher, "CATCHING_UP_SECONDS", 0)
    async with site.running(max_loaded_models=1):
        await site.teach("a", "b", "c")
        assert await publish(1) == [4, 4, 4]
        await site.teach("a", "b")
    async with site.running() as models:
        assert sorted(await publish(1)) == [4, 4, 8]
        assert await publish(2) == [8, 8, 4]
        assert (await site.loaded(), models.residency.loads) == ("ab", 2)


def test_busy_lanes_are_served_in_rotation_and_each_in_order():
    done, gate = [], threading.Event()
    blockers = [ENCODING.submit(gate.wait) for _ in range(2)]
    burst, other = Lane(ENCODING), Lane(ENCODING)
    jobs = [burst.submit(lambda n=n: done.append(n) or last.result(60)) for n in range(50)]
    last = other.submit(lambda: done.append("other"))
    gate.set()
    for each in (*blockers, *jobs):
        each.result(60)
    assert done.index("other") <= 1
    assert [each for each in done if each != "other"] == list(range(50))


def test_a_footprint_counts_shared_memory_once():
    tensor, array = torch.zeros(MIB // 4), np.zeros(MIB // 8)
    model = {"tensors": [tensor, tensor[:10], tensor.numpy()], "arrays": (array[::2], array[1:])}
    assert footprint([model]) == pytest.approx(2 * MIB, rel=0.01)
