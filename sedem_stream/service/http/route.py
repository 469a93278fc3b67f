"""A route: where it is, who may call it, and the shapes of its request and its reply."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

from sedem_stream.service.http.shapes import Nothing, Shape

JSON_LINES = "application/x-ndjson"

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


class Rights(Enum):
    NONE = auto()
    READ = auto()
    FULL = auto()


class Body(Enum):
    NONE = auto()
    """The request's fields are in its query string."""
    JSON = auto()
    JSON_OR_FORM = auto()
    FORM = auto()
    JSON_OF_ANY_TYPE = auto()
    """For clients that name no Content-Type. Only for a route that changes nothing."""
    FILE = auto()


@dataclass(frozen=True)
class Route:
    verb: str
    path: str
    method: str
    """The gRPC method that does the same job. Metrics count the two together."""
    handler: Callable[..., Awaitable[Any]]
    """Takes a `Call` and the request. It returns a `Response`, JSON as bytes, or a value."""
    request: type[Shape]
    reply: Any
    """`bytes` for a file."""
    rights: Rights
    body: Body


class Routes(list[Route]):
    def add(
        self,
        where: str,
        method: str,
        request: type[Shape] = Nothing,
        reply: Any = Nothing,
        rights: Rights = Rights.FULL,
        body: Body | None = None,
    ) -> Callable[[Handler], Handler]:
        """A decorator. `where` is a verb and a path, and the handler's docstring is public."""
        verb, path = where.split()
        kind = body or (Body.JSON if verb == "POST" else Body.NONE)

        def register(handler: Handler) -> Handler:
            self.append(Route(verb, path, method, handler, request, reply, rights, kind))
            return handler

        return register
