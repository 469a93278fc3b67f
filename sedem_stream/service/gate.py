"""What every call passes through: its token, its parsing, its status code and its metrics."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

import grpc
import structlog
from google.protobuf.message import DecodeError
from grpc import StatusCode

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.service.codes import status_of
from sedem_stream.service.metrics import CallMetrics
from sedem_stream.service.tokens import Tokens

log = structlog.get_logger()

HEALTH = "/grpc.health.v1.Health/"
# What a read-only token may call, by prefix. Anything else needs full rights.
READS = (
    "/sedem.v1.SedemService/Predict",
    "/sedem.v1.SedemService/Status",
    "/sedem.v1.SedemService/List",
    "/inference.GRPCInferenceService/",
    "/grpc.reflection.",
)

_HANDLERS: dict[tuple[bool, bool], Callable[..., Any]] = {
    (False, False): grpc.unary_unary_rpc_method_handler,
    (False, True): grpc.unary_stream_rpc_method_handler,
    (True, False): grpc.stream_unary_rpc_method_handler,
    (True, True): grpc.stream_stream_rpc_method_handler,
}


class Gate(grpc.aio.ServerInterceptor):
    def __init__(self, tokens: Tokens, metrics: CallMetrics, max_streams: int) -> None:
        self._tokens, self._metrics, self._max_streams = tokens, metrics, max_streams
        self._open_streams = 0
        self._gated: dict[str, Any] = {}
        metrics.open_streams.set_function(lambda: self._open_streams)

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        path = handler_call_details.method
        if path not in self._gated:
            handler = await continuation(handler_call_details)
            if handler is None or path.startswith(HEALTH):
                return handler
            # Requests arrive as bytes, since gRPC reports one that it cannot parse as UNKNOWN.
            self._gated[path] = _HANDLERS[handler.request_streaming, handler.response_streaming](
                partial(self._serve, _method(path), handler), None, handler.response_serializer
            )
        try:
            metadata = handler_call_details.invocation_metadata
            self._tokens.require(metadata, write=not path.startswith(READS))
        except Exception as error:
            # Handled as a stream, the call is refused before its message is read.
            return _HANDLERS[True, True](partial(self._turn_away, _method(path), error))
        return self._gated[path]

    async def _turn_away(self, method: str, error: Exception, _: Any, context: Any) -> None:
        code, details = _status(method, error)
        self._metrics.count(method, code, None)
        await context.abort(code, details)

    async def _serve(self, method: str, handler: Any, received: Any, context: Any) -> Any:
        began, code, details = time.perf_counter(), StatusCode.OK, ""
        is_stream = handler.request_streaming or handler.response_streaming
        try:
            if is_stream:
                return await self._stream(handler, received, context)
            return await handler.unary_unary(_parse(handler, received), context)
        except (asyncio.CancelledError, grpc.aio.BaseError):
            code = StatusCode.CANCELLED
            raise asyncio.CancelledError from None
        except Exception as error:
            code, details = _status(method, error)
        finally:
            self._metrics.count(method, code, None if is_stream else time.perf_counter() - began)
        await context.abort(code, details)

    async def _stream(self, handler: Any, received: Any, context: Any) -> Any:
        if self._open_streams >= self._max_streams:
            raise LimitExceeded(f"the daemon has its limit of {self._max_streams} open streams")
        self._open_streams += 1
        try:
            request = (_parse_each if handler.request_streaming else _parse)(handler, received)
            if not handler.response_streaming:
                return await handler.stream_unary(request, context)
            behaviour = handler.stream_stream or handler.unary_stream
            async with aclosing(behaviour(request, context)) as responses:
                async for response in responses:
                    await context.write(response)
        finally:
            self._open_streams -= 1


def _method(path: str) -> str:
    return path.rpartition("/")[2]


def _parse(handler: Any, message: bytes) -> Any:
    try:
        return handler.request_deserializer(message)
    except DecodeError as error:
        raise InvalidInput(f"the request is not a valid message: {error}") from None


async def _parse_each(handler: Any, messages: AsyncIterator[bytes]) -> AsyncIterator[Any]:
    async for message in messages:
        yield _parse(handler, message)


def _status(method: str, error: Exception) -> tuple[StatusCode, str]:
    if status := status_of(error):
        return status
    log.error("call failed", method=method, exc_info=error)
    return StatusCode.INTERNAL, f"the daemon raised {type(error).__name__}; its log has the details"
