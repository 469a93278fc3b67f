"""Sending a client's calls over a gRPC channel, with retries: by blocking, or with asyncio."""

import asyncio
import time
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import grpc

from sedem_client.async_stream import AsyncLearnStream
from sedem_client.calls import Call, Request, stream_request
from sedem_client.connection import TLS, FilePath, open_channel
from sedem_client.decoding import checkpoint
from sedem_client.errors import SedemError, invalid
from sedem_client.producers import Producers
from sedem_client.results import CheckpointInfo, Receipt
from sedem_client.retries import FIRST_CONTACT_SECONDS, RetryPolicy, require_serving
from sedem_client.stream import LearnStream
from sedem_client.transfers import import_requests, writing_whole
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.v1.sedem_pb2_grpc import SedemServiceStub
from sedem_client.window import OnReceipt, Window

T = TypeVar("T")

# A request with an origin is a write. It is numbered, so that it is safe to send again.
_WRITES = frozenset(
    method.name
    for method in pb.DESCRIPTOR.services_by_name["SedemService"].methods
    if "origin" in method.input_type.fields_by_name
)


class _Transport:
    _api: Any
    """This is `grpc` or `grpc.aio`."""

    def __init__(
        self,
        address: str,
        token: str | None,
        tls: TLS | None,
        retry_for: float,
        timeout: float | None,
    ) -> None:
        if token and not (token.isascii() and token.isprintable()):
            raise invalid("the token holds a line break or another character that no token has")
        self._address = address
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._retry_for = retry_for
        self._timeout = timeout
        self._has_answered = False
        self._producers = Producers()
        self.channel = open_channel(self._api, address, tls)
        self._stub = SedemServiceStub(self.channel)
        # An empty request and a reply of two bytes need no stubs.
        self._health_check = self.channel.unary_unary("/grpc.health.v1.Health/Check")

    def _attempt(self, request: Request) -> Any:
        method = getattr(self._stub, request.method)
        return method(request.message, metadata=self._metadata, timeout=self._timeout)

    def _attempt_import(self, model: str, name: str, path: FilePath) -> Any:
        requests = import_requests(model, name, path)
        return self._stub.ImportCheckpoint(requests, metadata=self._metadata)

    def _open_export(self, model: str, name: str, with_encoders: bool) -> Any:
        request = pb.ExportCheckpointRequest(model=model, name=name, with_encoders=with_encoders)
        return self._stub.ExportCheckpoint(request, metadata=self._metadata)

    def _open_stream(self, *requests: Any) -> Any:
        return self._stub.LearnStream(*requests, metadata=self._metadata)

    def _retry_policy(self) -> RetryPolicy:
        if self._has_answered:
            return RetryPolicy(self._address, self._retry_for)
        return RetryPolicy(self._address, min(self._retry_for, FIRST_CONTACT_SECONDS))

    def _stream_retry_policy(self, window: Window) -> RetryPolicy:
        self._has_answered |= window.acknowledged > 0
        return self._retry_policy()


class BlockingTransport(_Transport):
    _api = grpc

    def run(self, call: Call[T]) -> T:
        """Send each request of a call, and return the call's result."""
        try:
            request = next(call)
            while True:
                try:
                    reply = self._send(request)
                except SedemError as error:
                    request = call.throw(error)
                else:
                    request = call.send(reply)
        except StopIteration as finished:
            result: T = finished.value
            return result

    def wait_until_ready(self, seconds: float) -> None:
        def check() -> None:
            require_serving(self._health_check(b"", timeout=self._timeout))

        self._retry(check, RetryPolicy(self._address, seconds))

    def learn_stream(
        self,
        model: str,
        batches: Iterable[tuple[Any, ...]],
        on_receipt: OnReceipt | None,
        producer: str | None,
        source: str | None,
    ) -> Receipt | None:
        window = Window(on_receipt)
        stream = LearnStream(self._open_stream, partial(self._stream_retry_policy, window), window)
        with self._producers.borrow(producer) as sender:
            stream.run(
                stream_request(model, batch, source, sender, window.added) for batch in batches
            )
        return window.last_receipt

    def export_checkpoint(self, model: str, name: str, path: FilePath, with_encoders: bool) -> None:
        def download() -> None:
            with writing_whole(path) as file:
                for reply in self._open_export(model, name, with_encoders):
                    file.write(reply.chunk)

        self._retry(download)

    def import_checkpoint(self, model: str, name: str, path: FilePath) -> CheckpointInfo:
        reply = self._retry(partial(self._attempt_import, model, name, path))
        return checkpoint(reply.checkpoint)

    def _send(self, request: Request) -> Any:
        attempt = partial(self._attempt, request)
        if request.method not in _WRITES:
            return self._retry(attempt)
        with self._producers.borrow() as producer:
            producer.stamp(request.message.origin)
            return self._retry(attempt)

    def _retry(self, attempt: Callable[[], T], policy: RetryPolicy | None = None) -> T:
        while True:
            try:
                reply = attempt()
            except grpc.RpcError as failure:
                policy = policy or self._retry_policy()
                time.sleep(policy.pause_after(failure))
            else:
                self._has_answered = True
                return reply


class AsyncTransport(_Transport):
    _api = grpc.aio

    async def run(self, call: Call[T]) -> T:
        """Send each request of a call, and return the call's result."""
        try:
            request = next(call)
            while True:
                try:
                    reply = await self._send(request)
                except SedemError as error:
                    request = call.throw(error)
                else:
                    request = call.send(reply)
        except StopIteration as finished:
            result: T = finished.value
            return result

    async def wait_until_ready(self, seconds: float) -> None:
        async def check() -> None:
            require_serving(await self._health_check(b"", timeout=self._timeout))

        await self._retry(check, RetryPolicy(self._address, seconds))

    async def learn_stream(
        self,
        model: str,
        batches: Iterable[tuple[Any, ...]] | AsyncIterable[tuple[Any, ...]],
        on_receipt: OnReceipt | None,
        producer: str | None,
        source: str | None,
    ) -> Receipt | None:
        window = Window(on_receipt)
        retry_policy = partial(self._stream_retry_policy, window)
        stream = AsyncLearnStream(self._open_stream, retry_policy, window)
        with self._producers.borrow(producer) as sender:
            await stream.run(
                stream_request(model, batch, source, sender, window.added)
                async for batch in _each(batches)
            )
        return window.last_receipt

    async def export_checkpoint(
        self, model: str, name: str, path: FilePath, with_encoders: bool
    ) -> None:
        async def download() -> None:
            with writing_whole(path) as file:
                async for reply in self._open_export(model, name, with_encoders):
                    await asyncio.to_thread(file.write, reply.chunk)

        await self._retry(download)

    async def import_checkpoint(self, model: str, name: str, path: FilePath) -> CheckpointInfo:
        reply = await self._retry(partial(self._attempt_import, model, name, path))
        return checkpoint(reply.checkpoint)

    async def _send(self, request: Request) -> Any:
        attempt = partial(self._attempt, request)
        if request.method not in _WRITES:
            return await self._retry(attempt)
        with self._producers.borrow() as producer:
            producer.stamp(request.message.origin)
            return await self._retry(attempt)

    async def _retry(
        self, attempt: Callable[[], Awaitable[T]], policy: RetryPolicy | None = None
    ) -> T:
        while True:
            try:
                reply = await attempt()
            except grpc.RpcError as failure:
                policy = policy or self._retry_policy()
                await asyncio.sleep(policy.pause_after(failure))
            else:
                self._has_answered = True
                return reply


async def _each(items: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item
