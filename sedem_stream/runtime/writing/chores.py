"""The timers that drive a model's background work while it is in memory.

They run on the event loop, so an idle model takes no thread's time.
"""

import asyncio
import time
from contextlib import suppress
from typing import Any

from sedem_stream.errors import Refusal
from sedem_stream.learner import Snapshot
from sedem_stream.runtime.concurrency.batching_queue import BatchingQueue
from sedem_stream.runtime.concurrency.threads import FITTING, in_thread
from sedem_stream.runtime.writing.writer import Writer
from sedem_stream.store.waiting import WaitingInputs

# This is how often a model is checked for work that is due.
CHORE_SECONDS = 1.0


class Chores:
    def __init__(self, waiting: WaitingInputs) -> None:
        self._waiting = waiting
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    def start(self, writer: Writer, writes: BatchingQueue[Any, Any]) -> None:
        # These are two tasks, so that a finished rebuild never waits for a fit.
        work = self._work_when_due(writer, writes), _fit_when_idle(writer)
        self._tasks = [asyncio.create_task(each) for each in work]

    def stop(self) -> None:
        while self._tasks:
            self._tasks.pop().cancel()

    def wake(self) -> None:
        """Have the background work done now. Any thread may call this."""
        self._loop.call_soon_threadsafe(self._woken.set)

    async def _work_when_due(self, writer: Writer, writes: BatchingQueue[Any, Any]) -> None:
        counted_at = None
        with suppress(Refusal):  # The model is being closed.
            while True:
                # A new summary means a new write, which may have labelled some waiting inputs.
                if writer.summary is not counted_at or time.time() >= self._waiting.expires_at:
                    counted_at = writer.summary
                    await writes.call(self._expire)
                with suppress(TimeoutError):
                    async with asyncio.timeout(CHORE_SECONDS):
                        await self._woken.wait()
                if self._woken.is_set() or writer.has_background_work:
                    self._woken.clear()
                    await writes.call(writer.do_background_work)

    def _expire(self) -> None:
        # A shortage or a damaged log is reported by the calls that it refuses.
        with suppress(Refusal, MemoryError):
            self._waiting.expire()


async def _fit_when_idle(writer: Writer) -> None:
    """Once the stream has paused, make any fit that the next query would have to wait for."""

    def fit() -> None:
        # The snapshot is fetched only now, so that none is held while this waits for a thread.
        snapshot = writer.snapshot
        if snapshot and writer.summary is earlier:
            snapshot.prepare()

    while True:
        earlier = writer.summary
        await asyncio.sleep(CHORE_SECONDS)
        if writer.history and writer.history.rebuilding:
            continue  # The snapshot is about to be replaced, and any fit with it.
        if writer.summary is earlier and _is_unfitted(writer.snapshot):
            # If the fit fails, the next query reports that.
            with suppress(Exception):
                await in_thread(fit, FITTING)


def _is_unfitted(snapshot: Snapshot | None) -> bool:
    return snapshot is not None and not snapshot.is_prepared
