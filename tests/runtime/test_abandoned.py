"""Work stops when its caller has gone, and takes no other caller's with it."""

import asyncio
import threading
from contextlib import closing

import numpy as np
import pytest

from sedem_client.values import as_batch
from sedem_stream.errors import InvalidInput
from sedem_stream.features.inputs import Schema, pixels
from sedem_stream.learner import Snapshot
from sedem_stream.runtime.core import WriterCore
from sedem_stream.runtime.hosting.catalogue import Catalogue
from sedem_stream.runtime.hosting.models import Models
from sedem_stream.runtime.requests import PredictOptions, Query
from sedem_stream.store.data_folder import DataFolder
from tests.reliability.extremes import png
from tests.runtime.rig import CPU, LIMITS, learning, lesson
from tests.streams import SMALL, WIDTH

PHOTO = png(8)


class Paused:
    """Counts the calls of a function, and holds them up until released."""

    def __init__(self, monkeypatch, owner, name):
        self.calls, self.began, self.release = 0, threading.Event(), threading.Event()
        function = getattr(owner, name)

        def paused(*arguments):
            self.calls += 1
            self.began.set()
            self.release.wait(60)
            return function(*arguments)

        monkeypatch.setattr(owner, name, paused)

    async def abandon(self, call):
        task = asyncio.ensure_future(call)
        assert await asyncio.to_thread(self.began.wait, 60)
        task.cancel()
        await asyncio.sleep(0.01)
        self.release.set()


@pytest.fixture
def run(tmp_path):
    async def with_core(scenario):
        with closing(DataFolder(tmp_path)) as data:
            models = Models(data, Catalogue(overrides=SMALL), CPU, LIMITS)
            try:
                await scenario(WriterCore(models, None))
            finally:
                await models.close(save=False)

    return lambda scenario: asyncio.run(with_core(scenario))


def ask(core, x, **options):
    return core.predict(
        "", Query(as_batch(x), PredictOptions(**options)), lambda answers: answers.labels
    )


def photos(count):
    return learning([PHOTO] * count, ["blank"] * count)


def test_a_prediction_stops_between_photos(run, monkeypatch):
    async def scenario(core):
        await core.write("", photos(2))
        decoding = Paused(monkeypatch, pixels, "decoded")
        await decoding.abandon(ask(core, [PHOTO] * 50))
        assert (await ask(core, [PHOTO]), decoding.calls) == (["blank"], 2)

    run(scenario)


def test_a_prediction_stops_between_chunks(run, monkeypatch):
    async def scenario(core):
        await core.write("", lesson("cat"))
        encoding = Paused(monkeypatch, Snapshot, "_encode")
        await encoding.abandon(ask(core, np.zeros((5000, WIDTH))))
        assert (await ask(core, np.zeros((100, WIDTH))), encoding.calls) == (["cat"] * 100, 2)

    run(scenario)


@pytest.mark.parametrize("earlier", [0, 2])
def test_a_write_stops_between_photos_and_changes_nothing(run, monkeypatch, earlier):
    async def scenario(core):
        if earlier:
            await core.write("", photos(earlier))
        decoding = Paused(monkeypatch, pixels, "decoded")
        await decoding.abandon(core.write("", photos(50)))
        assert (await core.write("", photos(1))).samples_seen == earlier + 1
        assert decoding.calls <= 3

    run(scenario)


def test_no_write_of_a_stream_overtakes_one_that_was_dropped(run, monkeypatch):
    async def scenario(core):
        await core.write("", photos(2))
        decoding, stream = Paused(monkeypatch, pixels, "decoded"), core.open_stream()
        first, second = [await stream.start("", photos(5), None) for _ in range(2)]
        await decoding.abandon(first)
        await asyncio.wait([second])
        assert second.exception()
        assert (await core.status("")).samples_seen == 2

    run(scenario)


def test_a_failing_or_abandoned_query_fails_no_other(run, monkeypatch):
    async def scenario(core):
        await core.write("", lesson("cat"))
        x, predict = lesson("cat", 1).samples, Snapshot.predict

        def faulty(snapshot, samples, top_k, **options):
            return 1 / 0 if top_k == 3 else predict(snapshot, samples, top_k, **options)

        monkeypatch.setattr(Snapshot, "predict", faulty)
        encoding, nan = Paused(monkeypatch, Schema, "read"), np.full((1, WIDTH), np.nan, "f")
        calls = [ask(core, x), ask(core, x), ask(core, x, top_k=3), ask(core, nan), ask(core, x)]
        queued = asyncio.gather(*calls, return_exceptions=True)
        await encoding.abandon(ask(core, x))
        first, before, fault, bad, after = await queued
        assert first == before == after == ["cat"]
        assert (type(fault), type(bad)) == (ZeroDivisionError, InvalidInput)

    run(scenario)
