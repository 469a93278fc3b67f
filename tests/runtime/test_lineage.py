"""A writer that is behind its own publication does not overwrite it."""

import asyncio
import json
import shutil
from contextlib import asynccontextmanager, closing
from functools import partial

import pytest

from sedem_stream.runtime.core import WriterCore
from sedem_stream.runtime.errors import Contested
from sedem_stream.runtime.hosting.catalogue import Catalogue
from sedem_stream.runtime.hosting.models import Models
from sedem_stream.runtime.replication.lineage import Lineage
from sedem_stream.runtime.replication.offers import Offers
from sedem_stream.runtime.replication.publisher import Publisher
from sedem_stream.runtime.requests import Rollback
from sedem_stream.service.codes import status_of
from sedem_stream.store.data_folder import DataFolder
from sedem_stream.store.published.index import PublishedIndex
from sedem_stream.store.published.location import INDEX_FILE, Location
from sedem_stream.store.published.pieces import SnapshotLoader
from tests.runtime.rig import CPU, LIMITS, lesson
from tests.streams import SMALL

A = lesson("a", 10)


class Site:
    def __init__(self, root):
        self.data, self.backup, self.url = root / "data", root / "backup", root / "published"
        self.location = Location(str(self.url))

    @asynccontextmanager
    async def running(self):
        with closing(DataFolder(self.data)) as data:
            models = Models(data, Catalogue(overrides=SMALL), CPU, LIMITS)
            models.open()
            lineage = Lineage(data.deletions, models.has_passed)
            publisher = Publisher(
                self.location, 1, data.identity(), Offers(models.all), lineage=lineage
            )
            self.publish, self.scrub = (
                partial(asyncio.to_thread, publisher.publish),
                publisher.scrub,
            )
            try:
                yield WriterCore(models, None)
            finally:
                await models.close()

    def restore(self):
        shutil.rmtree(self.data)
        shutil.copytree(self.backup, self.data)

    def samples(self):
        entries, load = (
            PublishedIndex.read(self.location).models,
            SnapshotLoader(self.location, CPU).load,
        )
        return {name: load(entry.manifest).samples_seen for name, entry in entries.items()}


@pytest.fixture
def site(tmp_path):
    """Model "m" has 10 samples in the backup, and 20 in the folder and at the URL."""

    async def begin():
        async with site.running() as core:
            await core.write("m", A)
            await core.create_checkpoint("m", "ten")
        shutil.copytree(site.data, site.backup)
        async with site.running() as core:
            await core.write("m", A)
            await site.publish()

    site = Site(tmp_path)
    asyncio.run(begin())
    return site


def test_an_older_backup_is_refused_even_once_it_has_learned_more(site):
    async def run():
        site.restore()
        for _ in range(3):
            async with site.running() as core:
                with pytest.raises(Contested, match=f"writes to 'm'.*delete {INDEX_FILE}"):
                    await site.publish()
                await core.write("m", A)
        assert site.samples() == {"m": 20}
        async with site.running():
            with pytest.raises(Contested):
                await site.publish()
            (site.url / INDEX_FILE).unlink()
            await site.publish()
        assert site.samples() == {"m": 40}
        assert PublishedIndex.read(site.location).models["m"].version == 2

    asyncio.run(run())


def test_an_erasure_that_cannot_be_published_after_a_restore_says_so(site):
    async def run():
        site.restore()
        async with site.running():
            scrubbed = site.scrub()
            with pytest.raises(Contested):
                await site.publish()
        return scrubbed.exception()

    code, message = status_of(asyncio.run(run()))
    assert code.name == "FAILED_PRECONDITION"
    assert "restored backup" in message
    assert "'m'" not in message
    assert "what was erased is still published" in message


@pytest.mark.parametrize("was_deleted_before", [False, True])
def test_a_backup_that_lacks_a_published_model_is_refused(site, was_deleted_before):
    async def run():
        async with site.running() as core:
            if was_deleted_before:
                await core.write("later", A)
                await core.delete_model("later")
        shutil.rmtree(site.backup)
        shutil.copytree(site.data, site.backup)
        async with site.running() as core:
            await core.write("later", A)
            await site.publish()
        site.restore()
        async with site.running():
            with pytest.raises(Contested, match="writes to 'later' that"):
                await site.publish()

    asyncio.run(run())


@pytest.mark.parametrize(
    ("change", "samples"), [("rollback", {"m": 10}), ("deletion", {}), ("new start", {"m": 10})]
)
def test_what_was_done_on_purpose_is_published_after_a_restart(site, change, samples):
    async def run():
        async with site.running() as core:
            await (
                core.write("m", Rollback("ten")) if change == "rollback" else core.delete_model("m")
            )
            if change == "new start":
                await core.write("m", A)
        async with site.running():
            await site.publish()

    asyncio.run(run())
    assert site.samples() == samples
    assert not list(site.data.glob("deleted/*"))


def test_a_publication_of_version_1_is_taken_over(site):
    async def run():
        async with site.running() as core:
            await core.write("m", A)
            await site.publish()

    index = json.loads((site.url / INDEX_FILE).read_text()) | {"format_version": 1}
    del index["models"]["m"]["point"]
    (site.url / INDEX_FILE).write_text(json.dumps(index))
    asyncio.run(run())
    assert site.samples() == {"m": 30}
