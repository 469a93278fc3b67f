"""Which gRPC methods have a queue of their own for the calls that wait to be picked up."""

from collections.abc import Sequence
from typing import Any

# With these apart, a flood of writes delays no prediction, and no flood delays a health check.
METHODS_WITH_OWN_QUEUE = frozenset({"Predict", "Check"})


class SharedPickup:
    """A stand-in for a `grpc.aio` server, to which generated code adds its services.

    That code adds each method twice: to a generic handler, and as a registered method, which has a
    queue of its own. The server waits anew on every queue each time that it picks up a call, which
    with all our methods registered costs more than the rest of the gate. So only a few are.
    """

    def __init__(self, server: Any) -> None:
        self._server = server

    def add_generic_rpc_handlers(self, handlers: Sequence[Any]) -> None:
        self._server.add_generic_rpc_handlers(handlers)

    def add_registered_method_handlers(self, service: str, handlers: dict[str, Any]) -> None:
        kept = {name: each for name, each in handlers.items() if name in METHODS_WITH_OWN_QUEUE}
        self._server.add_registered_method_handlers(service, kept)
