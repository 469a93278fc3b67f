"""How fast single images and rows are answered, beside a bare echo of the same bytes."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any

import grpc
import numpy as np

from sedem_client import AsyncClient
from sedem_client.connection import channel_options
from sedem_client.encoding import encode_samples
from sedem_stream.bench.measurement import Measurement, wall_seconds
from sedem_stream.bench.rig import BATCH_SIZE, Rig, in_label_order
from sedem_stream.bench.scratch_daemon import ScratchDaemon
from sedem_stream.bench.speed.echo import METHOD, echo_server
from sedem_stream.datasets import Dataset, batches

ECHO = "A bare echo"
CALLS = 2000
# The two sides take turns of several calls, so that each runs with warm caches.
CALLS_PER_TURN = 20
CALLERS = 32


class DaemonAndEcho:
    """A daemon and an echo server, which are sent the same queries in turn."""

    def __init__(self, daemon: ScratchDaemon, echo_address: str, queries: Sequence[Any]) -> None:
        """Each of `queries` is a batch of one sample."""
        self.client = daemon.new_client()
        self._daemon = daemon
        self._queries = queries
        self._payloads = [encode_samples(query).SerializeToString() for query in queries]
        self._echo_address = echo_address
        self._echo_channel = grpc.insecure_channel(echo_address, channel_options(echo_address))

    def close(self) -> None:
        self._echo_channel.close()

    def time_one_turn(self, first_call: int) -> list[tuple[float, float]]:
        """Return the milliseconds that each call of a turn takes the daemon and the echo."""
        echo: Any = self._echo_channel.unary_unary(METHOD)
        numbers = [(first_call + call) % len(self._queries) for call in range(CALLS_PER_TURN)]
        ours = [_time_ms(self.client.predict, self._queries[number]) for number in numbers]
        echoes = [_time_ms(echo, self._payloads[number]) for number in numbers]
        return list(zip(ours, echoes, strict=True))

    def measure_idle(self, sample: str, target: float) -> Iterator[Measurement]:
        """Time one caller, and then many at once, while the daemon learns nothing."""
        self.time_one_turn(0)  # This turn is not counted, since it may wait for a fit.
        self._daemon.wait_until_idle()
        latencies = []
        for first_call in range(0, len(self._queries), CALLS_PER_TURN):
            latencies += self.time_one_turn(first_call)
        ours, echo = np.median(latencies, axis=0)
        yield Measurement(f"One {sample}, median", "ms", ours, ECHO, echo, at_most=target)

        ours, echo = asyncio.run(self._concurrent_rates())
        what = f"{CALLERS} callers, one {sample} each"
        yield Measurement(what, "calls/s", ours, ECHO, echo, at_least=0.5)

    async def _concurrent_rates(self) -> tuple[float, float]:
        options = channel_options(self._echo_address)
        async with (
            AsyncClient(self._daemon.address, self.client.model) as client,
            grpc.aio.insecure_channel(self._echo_address, options) as channel,
        ):
            echo: Any = channel.unary_unary(METHOD)
            our_rate = await _calls_per_second(client.predict, self._queries)
            echo_rate = await _calls_per_second(echo, self._payloads)
        return our_rate, echo_rate


def measure_images(rig: Rig, images: Dataset) -> Iterator[Measurement]:
    x, y = in_label_order(images)
    queries = [image[None] for image in images.x_test[: rig.scaled(CALLS, CALLERS)]]
    with _start(rig, queries) as servers, ThreadPoolExecutor(1) as background:
        servers.client.learn(x[:BATCH_SIZE], y[:BATCH_SIZE])
        servers.time_one_turn(0)  # This turn is not counted, since its first calls connect.
        rest = batches(x[BATCH_SIZE:], y[BATCH_SIZE:], BATCH_SIZE)
        learning = background.submit(servers.client.learn_stream, rest)
        busy_latencies = servers.time_one_turn(0)
        while not learning.done():
            busy_latencies += servers.time_one_turn(len(busy_latencies))
        learning.result()
        yield from servers.measure_idle(f"{images.name} image", target=3.5)

    ours, echo = np.quantile(busy_latencies, 0.99, axis=0)
    what = f"One {images.name} image while learning, 99th percentile"
    yield Measurement(what, "ms", ours, ECHO, echo, at_most=10)


def measure_rows(rig: Rig, table: Dataset) -> Iterator[Measurement]:
    table = table.with_named_columns()
    queries = [[row] for row in table.x_test[: rig.scaled(CALLS, CALLERS)]]
    with _start(rig, queries) as servers:
        servers.client.learn_stream(batches(table.x_train, table.y_train, BATCH_SIZE))
        yield from servers.measure_idle(f"{table.name} row", target=2.5)


@contextmanager
def _start(rig: Rig, queries: Sequence[Any]) -> Iterator[DaemonAndEcho]:
    with rig.daemon() as daemon, echo_server() as echo_address:
        servers = DaemonAndEcho(daemon, echo_address, queries)
        try:
            yield servers
        finally:
            servers.close()


def _time_ms(call: Callable[[Any], object], request: Any) -> float:
    return 1000 * wall_seconds(partial(call, request))


async def _calls_per_second(
    call: Callable[[Any], Awaitable[object]], requests: Sequence[Any]
) -> float:
    async def caller(first: int) -> None:
        for request in requests[first::CALLERS]:
            await call(request)

    await call(requests[0])
    start = time.perf_counter()
    await asyncio.gather(*map(caller, range(CALLERS)))
    return len(requests) / (time.perf_counter() - start)
