"""A bounded queue on a lane of its own, which takes as many jobs at a time as are waiting.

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
from sedem_stream.runtime.errors import Unavailable
from sedem_stream.runtime.limits import MIB
from sedem_stream.runtime.threads import Lane

Job = TypeVar("Job")
Result = TypeVar("Result")
T = TypeVar("T")

# A full queue makes callers wait, which slows a stream through gRPC's flow control.
QUEUE_JOBS, QUEUE_BYTES = 256, 32 * MIB
# Each waiting caller holds its request in memory, so past these they are told to come back.
WAITING_JOBS, WAITING_BYTES = 4096, 128 * MIB


@dataclass(frozen=True)
class _Ticket(Generic[Job, Result]):
    job: Job
    size: int
    result: asyncio.Future[Result]


class BatchingQueue(Generic[Job, Result]):
    """`work` returns a result or an exception for the first of its jobs, and as many more as it
    likes; the rest come again.
    """

    def __init__(
        self, pool: Executor, work: Callable[[list[Job]], Sequence[Result | Exception]]
    ) -> None:
        self._work = work
        self._lane = Lane(pool)
        self._queue: deque[_Ticket[Job, Result]] = deque()
        self._bytes = self._waiting_jobs = self._waiting_bytes = 0
        self._turn = asyncio.Lock()
        self._shrank = asyncio.Event()
        self._idle = asyncio.Event()
        self._idle.set()
        self._closed: Refusal | None = None

    def __len__(self) -> int:
        return len(self._queue)

    async def submit(self, job: Job, size: int) -> asyncio.Future[Result]:
        """Wait for room, in turn, and return the job's future result."""
        if self._waiting_jobs or self._is_full:
            await self._wait_for_room(size)
        self._require_open()
        result: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._queue.append(_Ticket(job, size, result))
        self._bytes += size
        if self._idle.is_set():
            self._start_group()
        return result

    async def call(self, function: Callable[[], T]) -> T:
        """Run `function` on the queue's lane, between two groups."""
        self._require_open()
        return await asyncio.wrap_future(self._lane.submit(function))

    async def close(self, refusal: Refusal) -> None:
        """Finish the queued jobs, and give later ones `refusal`."""
        self._closed = refusal
        await self._idle.wait()
        if self._lane.is_busy:
            await asyncio.wrap_future(self._lane.submit(lambda: None))

    def _require_open(self) -> None:
        if self._closed:
            raise type(self._closed)(*self._closed.args)

    @property
    def _is_full(self) -> bool:
        return len(self._queue) >= QUEUE_JOBS or self._bytes >= QUEUE_BYTES

    async def _wait_for_room(self, size: int) -> None:
        if self._waiting_jobs >= WAITING_JOBS or self._waiting_bytes >= WAITING_BYTES:
            raise Unavailable("the model has too many requests waiting; try again")
        self._waiting_jobs += 1
        self._waiting_bytes += size
        try:
            async with self._turn:
                while self._is_full:
                    self._shrank.clear()
                    await self._shrank.wait()
        finally:
            self._waiting_jobs -= 1
            self._waiting_bytes -= size

    def _start_group(self) -> None:
        """By callbacks, since a task would cost each group two more turns of the loop."""
        if self._queue:
            jobs = [ticket.job for ticket in self._queue]
            self._lane.submit(partial(self._run_group, jobs, asyncio.get_running_loop()))
            self._idle.clear()
        else:
            self._idle.set()

    def _run_group(self, jobs: list[Job], loop: asyncio.AbstractEventLoop) -> None:
        try:
            results = self._work(jobs)
        except Exception as error:
            results = [error] * len(jobs)
        loop.call_soon_threadsafe(self._end_group, results)

    def _end_group(self, results: Sequence[Result | Exception]) -> None:
        for result in results:
            future = self._pop().result
            if future.cancelled():
                continue
            if isinstance(result, Exception):
                future.set_exception(result)
            else:
                future.set_result(result)
        self._start_group()

    def _pop(self) -> _Ticket[Job, Result]:
        ticket = self._queue.popleft()
        self._bytes -= ticket.size
        self._shrank.set()
        return ticket
