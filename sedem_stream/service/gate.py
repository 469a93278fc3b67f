"""What every call passes through: its token, its parsing, its status code and its metrics."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import ExitStack, aclosing, contextmanager
from dataclasses import dataclass
from functools import partial
from operator import methodcaller
from typing import Any, Self

import grpc
import structlog
from google.protobuf import descriptor_pool
from google.protobuf.message_factory import GetMessageClass
from grpc import StatusCode

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.runtime.limits import Limits
from sedem_stream.service.codes import status_of
from sedem_stream.service.metrics import CallMetrics
from sedem_stream.service.receiving import Receiver
from sedem_stream.service.scope import model_reader, require_scope
from sedem_stream.service.tokens import Caller, Tokens

log = structlog.get_logger()

HEALTH = "/grpc.health.v1.Health/"
# A read-only token may call the methods whose paths start so. Anything else needs full rights.
READS = (
    "/sedem.v1.SedemService/Predict",
    "/sedem.v1.SedemService/Status",
    "/sedem.v1.SedemService/List",
    "/inference.GRPCInferenceService/",
    "/grpc.reflection.",
)


@dataclass(frozen=True)
class _Method:
    """What the gate needs to know of a gRPC method, worked out at its first call."""

    name: str
    handler: Any
    request_type: Any
    needs_full_rights: bool
    model_of: Callable[[Any], str | None]

    @classmethod
    def at(cls, path: str, handler: Any) -> Self:
        _, service, name = path.split("/")
        descriptor = descriptor_pool.Default().FindServiceByName(service).methods_by_name[name]
        return cls(
            name=name,
            handler=handler,
            request_type=GetMessageClass(descriptor.input_type),
            needs_full_rights=not path.startswith(READS),
            model_of=model_reader(descriptor),
        )


class Gate(grpc.aio.ServerInterceptor):
    """The interceptor of every gRPC call. HTTP shares its tokens, its metrics and its limits."""

    def __init__(self, tokens: Tokens, metrics: CallMetrics, limits: Limits) -> None:
        self.tokens = tokens
        self.metrics = metrics
        self.receiver = Receiver(limits)
        self._max_streams = limits.max_streams
        # These are counted apart, since streams may be idle for ever and a backup must get through.
        self._open = Counter({"streams": 0, "transfers": 0})
        self._handlers_by_path: dict[str, Any] = {}
        metrics.open_streams.set_function(self._open.total)

    @contextmanager
    def opened(self, sort: str) -> Iterator[None]:
        """Count one more of the open "streams" or "transfers", or refuse it."""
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
        """Return the handler that takes a call through the gate. Health checks go around it."""
        path = handler_call_details.method
        if path not in self._handlers_by_path:
            handler = await continuation(handler_call_details)
            if handler is None:
                self.metrics.count("unknown", StatusCode.UNIMPLEMENTED, None)
            if handler is None or path.startswith(HEALTH):
                return handler
            self._handlers_by_path[path] = self._gated(_Method.at(path, handler))
        return self._handlers_by_path[path]

    def _gated(self, method: _Method) -> Any:
        # Every call is handled as a stream of bytes, which the gate reads itself. gRPC would read a
        # message before its token is checked, keep it to the call's end, and hide a failed read.
        serve = partial(self._serve, method)
        serialize = methodcaller("SerializeToString")
        if method.handler.response_streaming:
            return grpc.stream_stream_rpc_method_handler(serve, None, serialize)
        return grpc.stream_unary_rpc_method_handler(serve, None, serialize)

    async def _serve(self, method: _Method, _: Any, context: Any) -> Any:
        """Run one call: check its token, read it, answer it, and count it."""
        began = time.perf_counter()
        handler = method.handler
        code = StatusCode.OK
        is_timed = False
        try:
            metadata = context.invocation_metadata() if self.tokens else None
            caller = self.tokens.require(metadata, write=method.needs_full_rights)
            if handler.request_streaming or handler.response_streaming:
                async with caller.while_allowed():
                    return await self._stream(method, caller, context)
            is_timed = True
            with ExitStack() as held:
                request = await self._request(method, caller, context, held)
                return await handler.unary_unary(request, context)
        except (asyncio.CancelledError, grpc.aio.BaseError):
            code = StatusCode.CANCELLED
            raise asyncio.CancelledError from None
        except Exception as error:
            code, details = report(method.name, error)
        finally:
            self.metrics.count(method.name, code, time.perf_counter() - began if is_timed else None)
        await context.abort(code, details)

    async def _stream(self, method: _Method, caller: Caller, context: Any) -> Any:
        handler = method.handler
        with self.opened("streams" if handler.stream_stream else "transfers"), ExitStack() as held:
            if handler.request_streaming:
                request = self._requests(method, caller, context, held)
            else:
                request = await self._request(method, caller, context, held)
            if not handler.response_streaming:
                return await handler.stream_unary(request, context)
            respond = handler.stream_stream or handler.unary_stream
            async with aclosing(respond(request, context)) as responses:
                async for response in responses:
                    await context.write(response)
                    del response  # An idle stream must not keep it.

    async def _request(self, method: _Method, caller: Caller, context: Any, held: ExitStack) -> Any:
        """Read a call's one request, and refuse it unless the token covers its model."""
        request = await self.receiver.only(method.name, method.request_type, context, held)
        require_scope(caller, method.name, method.model_of(request))
        return request

    async def _requests(
        self, method: _Method, caller: Caller, context: Any, held: ExitStack
    ) -> AsyncIterator[Any]:
        """Yield a stream's requests, and refuse one whose model the token does not cover.

        Each request of a two-way stream names its model, and only the first of an upload does.
        """
        is_upload = not method.handler.response_streaming
        is_first = True
        async for request in self.receiver.each(method.name, method.request_type, context, held):
            if is_first or not is_upload:
                require_scope(caller, method.name, method.model_of(request))
            is_first = False
            yield request
            del request  # An idle stream must not keep it.
        if is_first and is_upload:
            raise InvalidInput("the call has no request")


def report(method: str, error: Exception) -> tuple[StatusCode, str]:
    """Return what the caller is told of an error. One that nobody foresaw goes to the log."""
    if status := status_of(error):
        return status
    log.error("call failed", method=method, exc_info=error)
    return StatusCode.INTERNAL, f"the daemon raised {type(error).__name__}; its log has the details"
