"""The thread pools that all models share, and the ways to run work on them.

There is a pool for each kind of work, so that no amount of a slow kind holds up a quick one. Within
a pool, each model runs its jobs one after another, and so holds only a few threads and a few places
in the queue. Work may wait only for work of a pool that is further down this file, which rules out
deadlock. A pool starts a thread only when none is idle. The pools' sizes are judgements.
"""

import asyncio
import threading
from collections import deque
from collections.abc import Callable, Hashable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar
from weakref import WeakValueDictionary

from sedem_stream.interruption import interruptible
from sedem_stream.store.files import disk_errors

T = TypeVar("T")

# Jobs on uploaded files, which make calls of their own for as long as they run.
UPLOADS = ThreadPoolExecutor(8, "upload")
# Small predictions, conversions, lists and files. A flood on one model takes about half of them.
SERVING = ThreadPoolExecutor(24, "serve")
# Checks of first batches, stems and imports, any of which may wait for a download.
CHECKING = ThreadPoolExecutor(8, "check")
# Writes, loads and large predictions. This many models can each be in a long one before any waits.
LEARNING = ThreadPoolExecutor(16, "learn")
# Rebuilds, each of which holds a second copy of its model.
REBUILDING = ThreadPoolExecutor(8, "rebuild")
SAVING = ThreadPoolExecutor(8, "save")
# These two work ahead of need: whoever needs a result sooner computes it instead. Each thread has
# half the cores, and behind a pretrained stem a writer leaves its half nearly idle.
ENCODING = ThreadPoolExecutor(2, "encode")
FITTING = ThreadPoolExecutor(2, "fit")


class Lane:
    """A serial executor: its jobs run one at a time and in order, on a shared pool.

    After each job it goes to the back of the pool's queue, so busy lanes are served in rotation.
    Any thread may use it.
    """

    def __init__(self, pool: Executor) -> None:
        self._pool = pool
        self._jobs: deque[Callable[[], None]] = deque()
        self._lock = threading.Lock()

    @property
    def is_busy(self) -> bool:
        return bool(self._jobs)

    def submit(self, job: Callable[[], T]) -> Future[T]:
        """Queue a job, and return its future result."""
        result = Future[T]()
        self.post(partial(_run_into, result, job))
        return result

    def post(self, job: Callable[[], None]) -> None:
        """Queue a job that reports its own outcome, and so needs no future."""
        with self._lock:
            self._jobs.append(job)
            if len(self._jobs) == 1:
                self._pool.submit(self._run_first)

    def _run_first(self) -> None:
        try:
            self._jobs[0]()
        finally:
            with self._lock:
                self._jobs.popleft()
                if self._jobs:
                    self._pool.submit(self._run_first)


def _run_into(result: Future[T], job: Callable[[], T]) -> None:
    try:
        if result.set_running_or_notify_cancel():
            result.set_result(job())
    except BaseException as error:
        result.set_exception(error)
    # An error's traceback leads here, and the cycle would keep the job in memory.
    del job, result


class KeyedLocks:
    """An asyncio lock for each key, which lasts while somebody holds it or waits for it."""

    def __init__(self, pool: Executor = SERVING) -> None:
        self._pool = pool
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    def __getitem__(self, key: Hashable) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    async def run(self, key: Hashable, work: Callable[[], T]) -> T:
        """Run `work` on a thread, after the earlier work of that key."""
        async with self[key]:
            return await in_thread(work, self._pool)


async def in_thread(work: Callable[[], T], pool: Executor = SERVING) -> T:
    """Run `work` on a thread of `pool`, and return its result.

    A cancellation interrupts the work and waits for its end, so that the caller releases no lock
    while the work still runs.
    """
    is_abandoned = False

    def run() -> T:
        with interruptible(lambda: is_abandoned):
            return work()

    submitted = pool.submit(run)
    running = asyncio.wrap_future(submitted)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        is_abandoned = True
        submitted.cancel()
        await asyncio.gather(running, return_exceptions=True)
        raise
    finally:
        # An error's traceback leads here, and the cycle would keep the request in memory.
        del running, submitted


async def on_disk(operation: Callable[[], T], pool: Executor = SERVING) -> T:
    """Run a file operation on a thread, and turn the system's errors into refusals."""
    with disk_errors():
        return await in_thread(operation, pool)
