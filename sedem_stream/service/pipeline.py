"""A bidirectional stream: requests are read ahead, and answered in order."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from typing import TypeVar

from sedem_stream.runtime.errors import Unavailable

Request = TypeVar("Request")
Result = TypeVar("Result")


async def pipeline(
    requests: AsyncIterable[Request],
    start: Callable[[Request], Awaitable[asyncio.Future[Result]]],
    depth: int,
    stopping: asyncio.Event,
) -> AsyncGenerator[Result]:
    """Keep up to `depth` requests started. An error ends the stream, after the earlier results.

    Once `stopping` is set, nothing more is read, and what was started is still answered.
    """
    started: asyncio.Queue[asyncio.Future[Result] | None] = asyncio.Queue()
    room = asyncio.Semaphore(depth)

    async def read() -> None:
        async for request in requests:
            await room.acquire()
            started.put_nowait(await start(request))

    reading, watching = asyncio.create_task(read()), asyncio.create_task(stopping.wait())
    reading.add_done_callback(lambda _: started.put_nowait(None))
    watching.add_done_callback(lambda _: reading.cancel())
    try:
        while (result := await started.get()) is not None:
            yield await result
            room.release()
        if reading.cancelled():
            raise Unavailable("the daemon is stopping")
        reading.result()
    finally:
        watching.cancel()
        # Cancelling also keeps asyncio from logging the errors that nobody will read.
        reading.cancel()
        while not started.empty():
            if result := started.get_nowait():
                result.cancel()
