"""How fast single images are answered, beside a bare echo of the same bytes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import grpc
import numpy as np
import torch

from sedem_client import AsyncClient, Client
from sedem_client.connection import channel_options
from sedem_stream.bench.speed.echo import METHOD, echo_server
from sedem_stream.bench.speed.ratios import Ratio, seconds
from sedem_stream.bench.speed.rig import LARGE_BATCH, durable_daemon, split_stream
from sedem_stream.datasets import Dataset, Samples, batches

ECHO = "A bare echo"
# Calls alternate in runs of this many, so that both meet the same machine, each with warm caches.
RUN = 20
# Long enough for the daemon to write the checkpoint that a pause brings.
SETTLING_SECONDS = 4
CALLERS = 32


def measure(data: Dataset, device: torch.device, calls: int) -> Iterator[Ratio]:
    x, y = split_stream(data)
    queries = data.x_test[:calls]
    with (
        durable_daemon(device) as daemon,
        Client(daemon.address) as client,
        echo_server() as echo_address,
        grpc.insecure_channel(echo_address, channel_options(echo_address)) as channel,
        ThreadPoolExecutor(1) as background,
    ):
        echo: Any = channel.unary_unary(METHOD)

        def timed_run(first: int) -> list[tuple[float, float]]:
            run = queries.take(range(first, first + RUN), axis=0, mode="wrap")
            ours = [1000 * seconds(partial(client.predict, image[None])) for image in run]
            echoes = [1000 * seconds(partial(echo, image.tobytes())) for image in run]
            return list(zip(ours, echoes, strict=True))

        client.learn(x[:LARGE_BATCH], y[:LARGE_BATCH])
        timed_run(0)  # Left out: the first calls connect, and nothing is being learned yet.
        rest = batches(x[LARGE_BATCH:], y[LARGE_BATCH:], LARGE_BATCH)
        learning = background.submit(client.learn_stream, rest)
        busy = timed_run(0)
        while not learning.done():
            busy += timed_run(len(busy))
        learning.result()

        time.sleep(SETTLING_SECONDS)
        idle = [pair for first in range(0, calls, RUN) for pair in timed_run(first)]
        yield Ratio("One prediction, idle, median", ECHO, "ms", *np.median(idle, axis=0))
        slowest = np.quantile(busy, 0.99, axis=0)
        yield Ratio("One prediction while learning, 99th percentile", ECHO, "ms", *slowest)
        rates = asyncio.run(_concurrent_rates(daemon.address, echo_address, queries))
        yield Ratio(f"{CALLERS} concurrent callers", ECHO, "calls/s", *rates)


async def _concurrent_rates(address: str, echo_address: str, queries: Samples) -> list[float]:
    async def rate(call: Callable[[Samples], Awaitable[object]]) -> float:
        async def caller(images: Samples) -> None:
            for image in images:
                await call(image)

        await call(queries[0])
        start = time.perf_counter()
        await asyncio.gather(*map(caller, np.array_split(queries, CALLERS)))
        return len(queries) / (time.perf_counter() - start)

    async with (
        AsyncClient(address) as client,
        grpc.aio.insecure_channel(echo_address, channel_options(echo_address)) as channel,
    ):
        echo: Any = channel.unary_unary(METHOD)
        ours = await rate(lambda image: client.predict(image[None]))
        return [ours, await rate(lambda image: echo(image.tobytes()))]
