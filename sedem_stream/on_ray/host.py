"""A daemon's replica, gate and servicers inside a Ray actor, with Ray in place of gRPC's server."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import prometheus_client
import structlog
from google.protobuf.empty_pb2 import Empty
from grpc import StatusCode
from grpc.aio import EOF
from grpc_health.v1 import health_pb2

from sedem_stream.learner import find_device
from sedem_stream.on_ray.config import ReplicaConfig
from sedem_stream.on_ray.metrics import mirror_metrics
from sedem_stream.on_ray.proxy import FROM_REPLICA, HEALTH_CHECK
from sedem_stream.runtime.process import tune_process
from sedem_stream.runtime.replication.replica import Replica
from sedem_stream.service.gate import Gate
from sedem_stream.service.logs import configure_logging
from sedem_stream.service.metrics import CallMetrics, ModelMetrics
from sedem_stream.service.roles import as_replica
from sedem_stream.service.tokens import Tokens
from sedem_stream.store.published.location import Location

log = structlog.get_logger()


@dataclass
class _GrpcContext:
    """The part of gRPC's servicer context that the gate and the servicers use, on top of Ray's."""

    ray_context: Any
    requests: bytes | AsyncIterator[bytes]
    replies: asyncio.Queue[Any] = field(default_factory=asyncio.Queue)

    def invocation_metadata(self) -> Any:
        return self.ray_context.invocation_metadata()

    def peer(self) -> str:
        """Name the proxy as the peer, since every message comes whole from there."""
        return "proxy"

    async def read(self) -> Any:
        """Return the next request. A call that is not a stream is read only once."""
        if isinstance(self.requests, bytes):
            return self.requests
        return await anext(self.requests, EOF)

    async def write(self, reply: Any) -> None:
        self.replies.put_nowait(reply)

    async def abort(self, code: StatusCode, details: str) -> None:
        self.ray_context.set_code(code)
        self.ray_context.set_details(FROM_REPLICA + details)
        self.replies.put_nowait(Empty())


@dataclass(frozen=True)
class _CallDetails:
    method: str
    invocation_metadata: Any


class ReplicaHost:
    """Stands in for a gRPC server: servicers register with it, and Ray calls its entry points."""

    def __init__(self, config: ReplicaConfig) -> None:
        configure_logging(as_json=config.log_as_json)
        tune_process(config.threads)
        # Ray sets a GPU aside only for a replica that asked for one.
        device = find_device("cpu" if config.device == "auto" else config.device)
        self._replica = Replica(Location(config.follow), device, config.limits)
        self._tokens = Tokens(config.tokens)
        role = as_replica(self._replica, self._tokens, asyncio.Event())

        prometheus_client.disable_created_metrics()
        self._registry = prometheus_client.CollectorRegistry()
        self._registry.register(ModelMetrics(role.readings))
        self._gate = Gate(self._tokens, CallMetrics(self._registry), config.limits)
        self._services: list[Any] = []
        role.add_to(self)

    def add_generic_rpc_handlers(self, services: Sequence[Any]) -> None:
        self._services += services

    def add_registered_method_handlers(self, service: str, handlers: Any) -> None:
        """Ignore these, since generated code also passes them to `add_generic_rpc_handlers`."""

    async def start(self) -> None:
        # The config may be older than the tokens, and a change of their file takes two polls.
        await self._tokens.refresh()
        await self._tokens.refresh()
        self._following = asyncio.create_task(self._tokens.follow())
        self._mirroring = asyncio.create_task(mirror_metrics(self._registry))
        self._replica.start()
        await self._replica.ready.wait()
        log.info("replica ready", pid=os.getpid())

    async def close(self) -> None:
        self._following.cancel()
        self._mirroring.cancel()
        await self._replica.close()

    def entry_point(self, method: Any) -> Callable[..., Any]:
        """Return the function that Ray calls for a gRPC method.

        Ray inspects it, to see whether it streams and whether it takes a `grpc_context`.
        """
        path = f"/{method.containing_service.full_name}/{method.name}"

        async def check(request: bytes) -> health_pb2.HealthCheckResponse:
            """Always succeed, since Ray sends calls only to a replica that is ready."""
            return health_pb2.HealthCheckResponse(status=health_pb2.HealthCheckResponse.SERVING)

        async def unary(request: Any, grpc_context: Any) -> Any:
            return await self._handle(path, _GrpcContext(grpc_context, request)) or Empty()

        async def streamed(request: Any, grpc_context: Any) -> AsyncIterator[Any]:
            context = _GrpcContext(grpc_context, request)
            handling = asyncio.create_task(self._handle(path, context))
            handling.add_done_callback(lambda _: context.replies.put_nowait(None))
            try:
                while (reply := await context.replies.get()) is not None:
                    yield reply
                handling.result()
            finally:
                handling.cancel()

        if method is HEALTH_CHECK:
            return check
        return streamed if method.server_streaming else unary

    async def _handle(self, path: str, context: _GrpcContext) -> Any:
        details = _CallDetails(path, context.invocation_metadata())
        gated = await self._gate.intercept_service(self._find_handler, details)
        behaviour = gated.stream_unary or gated.stream_stream
        return await behaviour(None, context)

    async def _find_handler(self, details: _CallDetails) -> Any:
        handlers = (service.service(details) for service in self._services)
        return next(handler for handler in handlers if handler)
