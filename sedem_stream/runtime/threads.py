"""Work off the event loop. asyncio's own pool has so few threads that one model can take all."""

import asyncio
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from sedem_stream.interruption import interruptible
from sedem_stream.store.files import disk_errors

T = TypeVar("T")

# A thread is started only when none is idle. What keeps them few is that work takes turns.
_POOL = ThreadPoolExecutor(1024, "work")


class Turns:
    """A lock for each key, which lasts while somebody holds it or waits for it."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[Hashable, asyncio.Lock] = WeakValueDictionary()

    def __getitem__(self, key: Hashable) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    async def run(self, key: Hashable, work: Callable[[], T]) -> T:
        """On a thread, after the earlier work of that key."""
        async with self[key]:
            return await in_thread(work)


async def in_thread(work: Callable[[], T]) -> T:
    """A cancellation interrupts the work, and waits for its end before any lock is released."""
    is_abandoned = False

    def run() -> T:
        with interruptible(lambda: is_abandoned):
            return work()

    running = asyncio.get_running_loop().run_in_executor(_POOL, run)
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        is_abandoned = True
        await asyncio.gather(running, return_exceptions=True)
        raise
    finally:
        # An error's traceback leads here, and the cycle would keep the request in memory.
        del running


async def on_disk(operation: Callable[[], T]) -> T:
    with disk_errors():
        return await in_thread(operation)
