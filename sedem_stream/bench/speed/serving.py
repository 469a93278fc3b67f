"""How fast single images and rows are answered, beside a bare echo of the same bytes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from typing import Any

import grpc
import numpy as np
import torch

from sedem_client import AsyncClient, Client
from sedem_client.connection import channel_options
from sedem_client.encoding import encode_samples
from sedem_stream.bench.speed.echo import METHOD, echo_server
from sedem_stream.bench.speed.ratios import Ratio, seconds
from sedem_stream.bench.speed.rig import LARGE_BATCH, durable_daemon, named_rows, split_stream
from sedem_stream.datasets import Dataset, batches

ECHO = "A bare echo"
# Calls alternate in runs of this many, so that both meet the same machine, each with warm caches.
RUN = 20
# Long enough for the daemon to write the checkpoint that a pause brings.
SETTLING_SECONDS = 4
CALLERS = 32


class _Pair:
    """A daemon and an echo, which are sent the same queries in turn."""

    def __init__(self, queries: Sequence[Any], client: Client, address: str, echo_address: str):
        """Each of `queries` is a batch of one sample."""
        self.client = client
        self._address, self._echo_address = address, echo_address
        self._queries = queries
        self._payloads = [encode_samples(query).SerializeToString() for query in queries]
        self._channel = grpc.insecure_channel(echo_address, channel_options(echo_address))

    def close(self) -> None:
        self._channel.close()

    def timed_run(self, first: int) -> list[tuple[float, float]]:
        """Return the milliseconds of each call in a run, ours and the echo's."""
        echo: Any = self._channel.unary_unary(METHOD)
        run = [number % len(self._queries) for number in range(first, first + RUN)]
        ours = [1000 * seconds(partial(self.client.predict, self._queries[n])) for n in run]
        echoes = [1000 * seconds(partial(echo, self._payloads[n])) for n in run]
        return list(zip(ours, echoes, strict=True))

    def idle_ratios(self, sample: str, target: float) -> Iterator[Ratio]:
        """Time one caller, and then many at once."""
        self.timed_run(0)  # It is left out, since it may wait for a fit.
        time.sleep(SETTLING_SECONDS)
        firsts = range(0, len(self._queries), RUN)
        ours, echo = np.median([pair for at in firsts for pair in self.timed_run(at)], axis=0)
        yield Ratio(f"One {sample}, median", ECHO, "ms", ours, echo, at_most=target)
        ours, echo = asyncio.run(self._concurrent_rates())
        what = f"{CALLERS} callers, one {sample} each"
        yield Ratio(what, ECHO, "calls/s", ours, echo, at_least=0.5)

    async def _concurrent_rates(self) -> tuple[float, float]:
        options = channel_options(self._echo_address)
        async with (
            AsyncClient(self._address) as client,
            grpc.aio.insecure_channel(self._echo_address, options) as channel,
        ):
            echo: Any = channel.unary_unary(METHOD)
            return await _rate(client.predict, self._queries), await _rate(echo, self._payloads)


def of_images(data: Dataset, device: torch.device, calls: int) -> Iterator[Ratio]:
    x, y = split_stream(data)
    queries = [image[None] for image in data.x_test[:calls]]
    with _served(queries, device) as pair, ThreadPoolExecutor(1) as background:
        pair.client.learn(x[:LARGE_BATCH], y[:LARGE_BATCH])
        pair.timed_run(0)  # It is left out, since the first calls connect.
        rest = batches(x[LARGE_BATCH:], y[LARGE_BATCH:], LARGE_BATCH)
        learning = background.submit(pair.client.learn_stream, rest)
        busy = pair.timed_run(0)
        while not learning.done():
            busy += pair.timed_run(len(busy))
        learning.result()

        yield from pair.idle_ratios(f"{data.name} image", target=3.5)
        ours, echo = np.quantile(busy, 0.99, axis=0)
        what = f"One {data.name} image while learning, 99th percentile"
        yield Ratio(what, ECHO, "ms", ours, echo, at_most=10)


def of_rows(data: Dataset, device: torch.device, calls: int) -> Iterator[Ratio]:
    rows = np.array(named_rows(data.x_train), object)
    with _served([[row] for row in named_rows(data.x_test[:calls])], device) as pair:
        pair.client.learn_stream(batches(rows, data.y_train, LARGE_BATCH))
        yield from pair.idle_ratios(f"{data.name} row", target=2.5)


@contextmanager
def _served(queries: Sequence[Any], device: torch.device) -> Iterator[_Pair]:
    with (
        durable_daemon(device) as daemon,
        Client(daemon.address) as client,
        echo_server() as echo_address,
        closing(_Pair(queries, client, daemon.address, echo_address)) as pair,
    ):
        yield pair


async def _rate(call: Callable[[Any], Awaitable[object]], requests: Sequence[Any]) -> float:
    async def caller(first: int) -> None:
        for request in requests[first::CALLERS]:
            await call(request)

    await call(requests[0])
    start = time.perf_counter()
    await asyncio.gather(*map(caller, range(CALLERS)))
    return len(requests) / (time.perf_counter() - start)
