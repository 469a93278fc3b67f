"""A bounded queue whose worker takes as many jobs at a time as are queued.

A lone job starts at once. Jobs that arrive meanwhile form the next group, so batching costs no
wait: it is how writes share a commit, and how predictions share a matrix product.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar

from sedem_stream.errors import Refusal
from sedem_stream.runtime.concurrency.threads import Lane
from sedem_stream.runtime.errors import Unavailable
from sedem_stream.runtime.limits import MIB

Job = TypeVar("Job")
Result = TypeVar("Result")
T = TypeVar("T")

# A full queue blocks its callers, which slows a stream through gRPC's flow control.
QUEUE_JOBS = 256
QUEUE_BYTES = 32 * MIB
# Each blocked caller holds its request in memory, so past these it is told to come back.
WAITING_JOBS = 4096
WAITING_BYTES = 128 * MIB


@dataclass(slots=True)
class _QueuedJob(Generic[Job, Result]):
    job: Job
    size: int
    result: asyncio.Future[Result]


class BatchingQueue(Generic[Job, Result]):
    """A queue on the event loop, which hands groups of jobs to `work` on a thread of `pool`.

    `work` returns a result or an exception for each of the first few of its jobs, at least one.
    The jobs that it leaves come again in the next group.
    """

    def __init__(
        self, pool: Executor, work: Callable[[list[Job]], Sequence[Result | Exception]]
    ) -> None:
        self._work = work
        self._lane = Lane(pool)
        self._queue: deque[_QueuedJob[Job, Result]] = deque()
        self._queued_bytes = 0
        self._blocked_jobs = 0
        self._blocked_bytes = 0
        self._first_blocked = asyncio.Lock()
        """The blocked caller who is next holds this, so that callers enter in order."""
        self._shrank = asyncio.Event()
        self._closed: Refusal | None = None

    def __len__(self) -> int:
        """Count the jobs that are queued or being worked on."""
        return len(self._queue)

    async def submit(self, job: Job, size: int) -> asyncio.Future[Result]:
        """Wait for room, queue a job of `size` bytes, and return its future result."""
        if self._blocked_jobs or self._is_full:
            await self._wait_for_room(size)
        self._require_open()
        loop = asyncio.get_running_loop()
        result: asyncio.Future[Result] = loop.create_future()
        self._queue.append(_QueuedJob(job, size, result))
        self._queued_bytes += size
        # A job stays in the queue until it is done, so any other means that a group is running.
        if len(self._queue) == 1:
            self._start_group(loop)
        return result

    async def call(self, function: Callable[[], T]) -> T:
        """Run `function` on the queue's lane, between two groups."""
        self._require_open()
        return await asyncio.wrap_future(self._lane.submit(function))

    async def close(self, refusal: Refusal) -> None:
        """Finish the queued jobs, and give later ones `refusal`."""
        self._closed = refusal
        while self._queue:
            await self._until_shrunk()
        if self._lane.is_busy:
            await asyncio.wrap_future(self._lane.submit(lambda: None))

    @property
    def _is_full(self) -> bool:
        return len(self._queue) >= QUEUE_JOBS or self._queued_bytes >= QUEUE_BYTES

    def _require_open(self) -> None:
        if self._closed:
            # A copy, since one exception would gather the traceback of every call.
            raise type(self._closed)(*self._closed.args)

    async def _wait_for_room(self, size: int) -> None:
        if self._blocked_jobs >= WAITING_JOBS or self._blocked_bytes >= WAITING_BYTES:
            raise Unavailable("the model has too many requests waiting; try again")
        self._blocked_jobs += 1
        self._blocked_bytes += size
        try:
            async with self._first_blocked:
                while self._is_full:
                    await self._until_shrunk()
        finally:
            self._blocked_jobs -= 1
            self._blocked_bytes -= size

    async def _until_shrunk(self) -> None:
        self._shrank.clear()
        await self._shrank.wait()

    # A group runs by callbacks, since a task would cost it two more turns of the event loop.

    def _start_group(self, loop: asyncio.AbstractEventLoop) -> None:
        jobs = [queued.job for queued in self._queue]
        self._lane.post(partial(self._run_group, jobs, loop))

    def _run_group(self, jobs: list[Job], loop: asyncio.AbstractEventLoop) -> None:
        try:
            results = self._work(jobs)
        except Exception as error:
            results = [error] * len(jobs)
        loop.call_soon_threadsafe(self._end_group, results, loop)

    def _end_group(
        self, results: Sequence[Result | Exception], loop: asyncio.AbstractEventLoop
    ) -> None:
        for result in results:
            queued = self._queue.popleft()
            self._queued_bytes -= queued.size
            if queued.result.cancelled():
                continue
            if isinstance(result, Exception):
                queued.result.set_exception(result)
            else:
                queued.result.set_result(result)
        self._shrank.set()
        if self._queue:
            self._start_group(loop)
