import asyncio
import threading

import numpy as np
import pytest

from sedem_stream.errors import NotFound
from sedem_stream.runtime.concurrency.batching_queue import (
    QUEUE_BYTES,
    QUEUE_JOBS,
    WAITING_BYTES,
    BatchingQueue,
)
from sedem_stream.runtime.concurrency.threads import SERVING
from sedem_stream.runtime.errors import Unavailable
from sedem_stream.runtime.requests import Feedback, Write
from tests.runtime.rig import learning


class HeldWork:
    """Records each group, and finishes none until released."""

    def __init__(self):
        self.groups, self.began, self.release = [], threading.Event(), threading.Event()

    def __call__(self, jobs):
        self.groups.append(jobs)
        self.began.set()
        self.release.wait(60)
        return [ValueError(job) if job == "bad" else job for job in jobs]


def with_a_busy_queue(scenario):
    async def run():
        work = HeldWork()
        queue = BatchingQueue(SERVING, work)
        await queue.submit("first", 0)
        await asyncio.to_thread(work.began.wait)
        try:
            await scenario(queue, work)
        finally:
            work.release.set()
            await queue.close(NotFound("closed"))
        return work.groups

    return asyncio.run(run())


def test_a_lone_job_starts_alone_and_those_that_come_meanwhile_share_a_group():
    async def scenario(queue, work):
        futures = [await queue.submit(job, 0) for job in (1, "bad", 3)]
        work.release.set()
        one, bad, three = await asyncio.gather(*futures, return_exceptions=True)
        assert (one, type(bad), three) == (1, ValueError, 3)

    assert with_a_busy_queue(scenario) == [["first"], [1, "bad", 3]]


def test_a_full_queue_makes_callers_wait_in_turn():
    async def scenario(queue, work):
        callers = [asyncio.create_task(queue.submit(n, 0)) for n in range(3 * QUEUE_JOBS)]
        await asyncio.sleep(0.01)
        assert len(queue) == QUEUE_JOBS
        work.release.set()
        await asyncio.gather(*callers)

    done = [job for group in with_a_busy_queue(scenario) for job in group]
    assert done == ["first", *range(3 * QUEUE_JOBS)]


def test_a_flood_is_told_to_come_back():
    async def scenario(queue, work):
        await queue.submit("fills the queue", QUEUE_BYTES)
        waiting = asyncio.create_task(queue.submit("waits", WAITING_BYTES))
        await asyncio.sleep(0)
        with pytest.raises(Unavailable):
            await queue.submit("refused", 1)
        work.release.set()
        await waiting

    assert with_a_busy_queue(scenario)[-1] == ["waits"]


def test_labels_and_ids_count_towards_a_queues_bytes():
    texts = ["x" * 200] * 10
    assert Write(learning(np.zeros((10, 1), np.uint8), texts)).size == 2010
    assert Write(Feedback([f"{n:200}" for n in range(10)], [7] * 10)).size == 2000
