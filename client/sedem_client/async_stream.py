"""A stream of batches that outlives its connection, for asyncio."""

import asyncio
from collections.abc import AsyncIterable, Callable
from contextlib import suppress
from typing import Any

import grpc

from sedem_client.errors import SedemError
from sedem_client.retries import RetryPolicy
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.window import Window, in_batch


class AsyncLearnStream:
    """One run of `learn_stream`. `connect` opens a gRPC call, anew after each failure."""

    def __init__(
        self, connect: Callable[[], Any], retry_policy: Callable[[], RetryPolicy], window: Window
    ) -> None:
        self._connect = connect
        self._retry_policy = retry_policy
        self._window = window
        self._changed = asyncio.Event()

    async def run(self, batches: AsyncIterable[pb.LearnStreamRequest]) -> None:
        """Send the batches, and return once all have been acknowledged."""
        feeding = asyncio.create_task(self._feed(batches))
        try:
            await self._deliver()
            await feeding
        finally:
            feeding.cancel()

    async def _feed(self, batches: AsyncIterable[pb.LearnStreamRequest]) -> None:
        try:
            async for batch in batches:
                self._window.add(batch)
                self._changed.set()
                # A source that never awaits would otherwise keep its batches from being sent.
                await asyncio.sleep(0)
                await self._until(lambda: self._window.has_room)
        finally:
            self._window.closed = True
            self._changed.set()

    async def _deliver(self) -> None:
        window = self._window
        policy = self._retry_policy()
        resumed_at = None
        while True:
            await self._until(lambda: window.added > window.acknowledged or window.closed)
            if window.finished:
                return
            first = window.acknowledged
            try:
                await self._exchange(resumed_at)
            except grpc.RpcError as failure:
                if window.acknowledged > first:  # After progress, the patience starts afresh.
                    policy = self._retry_policy()
                try:
                    await asyncio.sleep(policy.pause_after(failure))
                except SedemError as error:
                    raise in_batch(window.acknowledged, error) from None
            resumed_at = window.acknowledged

    async def _exchange(self, resumed_at: int | None) -> None:
        call = self._connect()
        sending = asyncio.create_task(self._send(call, self._window.acknowledged, resumed_at))
        try:
            async for reply in call:
                self._window.acknowledge(reply)
                self._changed.set()
        finally:
            sending.cancel()
            call.cancel()

    async def _send(self, call: Any, number: int, resumed_at: int | None) -> None:
        window = self._window

        def all_sent() -> bool:
            return window.closed and number == window.added

        def can_go_on() -> bool:
            return all_sent() or window.may_send(number, resumed_at)

        # The reading side reports how the call ended.
        with suppress(grpc.RpcError, asyncio.InvalidStateError, grpc.aio.InternalError):
            while True:
                await self._until(can_go_on)
                if all_sent():
                    break
                await call.write(window.request(number))
                number += 1
            await call.done_writing()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()
