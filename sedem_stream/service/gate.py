"""What every call passes through: its token, its parsing, its status code and its metrics."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, aclosing, contextmanager
from functools import partial
from operator import methodcaller
from typing import Any

import grpc
import structlog
from google.protobuf import descriptor_pool
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from sedem_stream.errors import LimitExceeded
from sedem_stream.runtime.limits import Limits
from sedem_stream.service.codes import status_of
from sedem_stream.service.metrics import CallMetrics
from sedem_stream.service.receiving import Receiver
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

# Every call is handled as a stream of bytes, which the gate reads itself. gRPC would read a
# message before its token is checked, keep it to the call's end, and hide a failure to read it.
_HANDLERS: dict[bool, Callable[..., Any]] = {
    False: grpc.stream_unary_rpc_method_handler,
    True: grpc.stream_stream_rpc_method_handler,
}


class Gate(grpc.aio.ServerInterceptor):
    """HTTP's requests share its tokens, its metrics and its room."""

    def __init__(self, tokens: Tokens, metrics: CallMetrics, limits: Limits) -> None:
        self.tokens, self.metrics, self._max_streams = tokens, metrics, limits.max_streams
        self.receiver = Receiver(limits)
        # Counted apart, since streams may be idle for ever and a backup must still get through.
        self._open = Counter({"streams": 0, "transfers": 0})
        self._gated: dict[str, Any] = {}
        metrics.open_streams.set_function(self._open.total)

    @contextmanager
    def opened(self, sort: str) -> Iterator[None]:
        """One more of the "streams" or the "transfers"."""
        if self._open[sort] >= self._max_streams:
            raise LimitExceeded(f"the daemon has its limit of {self._max_streams} open {sort}")
        self._open[sort] += 1
        try:
            yield
        finally:
            self._open[sort] -= 1

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        path = handler_call_details.method
        if path not in self._gated:
            handler = await continuation(handler_call_details)
            if handler is None:
                self.metrics.count("unknown", StatusCode.UNIMPLEMENTED, None)
            if handler is None or path.startswith(HEALTH):
                return handler
            serve = partial(self._serve, _method(path), _request_type(path), handler)
            self._gated[path] = _HANDLERS[handler.response_streaming](
                serve, None, methodcaller("SerializeToString")
            )
        try:
            metadata = handler_call_details.invocation_metadata
            self.tokens.require(metadata, write=not path.startswith(READS))
        except Exception as error:
            return _HANDLERS[True](partial(self._turn_away, _method(path), error))
        return self._gated[path]

    async def _turn_away(self, method: str, error: Exception, _: Any, context: Any) -> None:
        code, details = report(method, error)
        self.metrics.count(method, code, None)
        await context.abort(code, details)

    async def _serve(self, method: str, kind: Any, handler: Any, _: Any, context: Any) -> Any:
        began, code, details = time.perf_counter(), StatusCode.OK, ""
        is_stream = handler.request_streaming or handler.response_streaming
        try:
            if is_stream:
                return await self._stream(method, kind, handler, context)
            with ExitStack() as held:
                request = await self.receiver.only(method, kind, context, held)
                return await handler.unary_unary(request, context)
        except (asyncio.CancelledError, grpc.aio.BaseError):
            code = StatusCode.CANCELLED
            raise asyncio.CancelledError from None
        except Exception as error:
            code, details = report(method, error)
        finally:
            self.metrics.count(method, code, None if is_stream else time.perf_counter() - began)
        await context.abort(code, details)

    async def _stream(self, method: str, kind: Any, handler: Any, context: Any) -> Any:
        with self.opened("streams" if handler.stream_stream else "transfers"), ExitStack() as held:
            if handler.request_streaming:
                request = self.receiver.each(method, kind, context, held)
            else:
                request = await self.receiver.only(method, kind, context, held)
            if not handler.response_streaming:
                return await handler.stream_unary(request, context)
            behaviour = handler.stream_stream or handler.unary_stream
            async with aclosing(behaviour(request, context)) as responses:
                async for response in responses:
                    await context.write(response)
                    del response  # An idle stream must not keep it.


def _method(path: str) -> str:
    return path.rpartition("/")[2]


def _request_type(path: str) -> Any:
    _, service, method = path.split("/")
    described = descriptor_pool.Default().FindServiceByName(service).methods_by_name[method]
    return GetMessageClass(described.input_type)


def report(method: str, error: Exception) -> tuple[StatusCode, str]:
    """What the caller is told. An error that nobody foresaw goes to the log."""
    if status := status_of(error):
        return status
    log.error("call failed", method=method, exc_info=error)
    return StatusCode.INTERNAL, f"the daemon raised {type(error).__name__}; its log has the details"
