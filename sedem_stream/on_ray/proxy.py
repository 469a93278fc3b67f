"""Our methods in Ray's gRPC proxy, which passes their requests on as bytes."""

from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc
from grpc import StatusCode
from grpc_health.v1 import health_pb2
from open_inference.grpc import protocol as oip

from sedem_client.v1 import sedem_pb2

HEALTH_CHECK = health_pb2.DESCRIPTOR.services_by_name["Health"].methods_by_name["Check"]
METHODS: list[Any] = [
    *sedem_pb2.DESCRIPTOR.services_by_name["SedemService"].methods,
    *oip.DESCRIPTOR.services_by_name["GRPCInferenceService"].methods,
    HEALTH_CHECK,
]
# This starts the details of a status that a replica chose, which tells it from one of Ray's own.
FROM_REPLICA = "sedem: "


def add_services(_: object, server: Any) -> None:
    """Add our methods to the proxy. A Serve config names this in `grpc_servicer_functions`."""
    ray_factory = server.service_handler_factory

    def factory(service_method: str, streaming_type: Any) -> Callable[..., Any]:
        forward = ray_factory(service_method=service_method, streaming_type=streaming_type)
        streams_replies = streaming_type.name.endswith("STREAM")
        return _streamed(forward) if streams_replies else _unary(forward)

    server.service_handler_factory = factory
    for method in METHODS:
        server.add_generic_rpc_handlers([_placeholder(method)])
    server.service_handler_factory = ray_factory


def _placeholder(method: Any) -> grpc.GenericRpcHandler:
    """Return an empty handler, from which Ray reads the method's name and whether it streams."""
    sides = (method.client_streaming, method.server_streaming)
    shape = "_".join("stream" if is_streaming else "unary" for is_streaming in sides)
    handler = getattr(grpc, f"{shape}_rpc_method_handler")(None)
    service = method.containing_service.full_name
    return grpc.method_handlers_generic_handler(service, {method.name: handler})


def _unary(forward: Callable[..., Any]) -> Callable[..., Any]:
    async def behaviour(request: Any, context: Any) -> bytes:
        reply: bytes = await forward(request, context)
        _translate_status(context)
        return reply

    return behaviour


def _streamed(forward: Callable[..., Any]) -> Callable[..., Any]:
    async def behaviour(request: Any, context: Any) -> AsyncIterator[bytes]:
        async for reply in forward(request, context):
            # A status travels from a replica only with a message, so a refusal sends an empty one.
            if reply:
                yield reply
        _translate_status(context)

    return behaviour


def _translate_status(context: Any) -> None:
    """Pass on a replica's own status, and turn Ray's into UNAVAILABLE, which clients retry.

    Ray reports a replica's death as INTERNAL, a full queue as RESOURCE_EXHAUSTED, and an
    application that is starting as NOT_FOUND.
    """
    details = context.details() or ""
    if details.startswith(FROM_REPLICA):
        context.set_details(details.removeprefix(FROM_REPLICA))
    elif context.code() in (
        StatusCode.INTERNAL,
        StatusCode.RESOURCE_EXHAUSTED,
        StatusCode.NOT_FOUND,
    ):
        context.set_code(StatusCode.UNAVAILABLE)
        context.set_details("no replica answered: " + details.strip().partition("\n")[0])
