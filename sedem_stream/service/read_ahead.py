"""A bidirectional stream: requests are read ahead, and answered in order."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable
from typing import TypeVar

from sedem_stream.runtime.errors import Unavailable
from sedem_stream.runtime.limits import MIB

Request = TypeVar("Request")
Result = TypeVar("Result")

# Nothing more is read while the unanswered requests, with their replies, take this much.
AHEAD_BYTES = 16 * MIB


async def pipeline(
    requests: AsyncIterable[Request],
    start: Callable[[Request], Awaitable[tuple[asyncio.Future[Result], int]]],
    depth: int,
    stopping: asyncio.Event,
) -> AsyncGenerator[Result]:
    """Keep up to `depth` requests started. An error ends the stream, after the earlier results.

    `start` returns a request's future result, and its size. Once `stopping` is set, nothing more
    is read, and what was started is still answered.
    """
    # None in this queue means that reading has ended.
    started: asyncio.Queue[asyncio.Future[Result] | None] = asyncio.Queue()
    sizes: deque[int] = deque()
    answered = asyncio.Event()

    async def read() -> None:
        async for request in requests:
            result, size = await start(request)
            started.put_nowait(result)
            sizes.append(size)
            del request, result  # An idle stream must not keep them.
            while len(sizes) >= depth or sum(sizes) >= AHEAD_BYTES:
                answered.clear()
                await answered.wait()

    reading = asyncio.create_task(read())
    watching = asyncio.create_task(stopping.wait())
    reading.add_done_callback(lambda _: started.put_nowait(None))
    watching.add_done_callback(lambda _: reading.cancel())
    try:
        while (result := await started.get()) is not None:
            yield await result
            del result
            sizes.popleft()
            answered.set()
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
