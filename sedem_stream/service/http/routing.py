"""Declaring a route: where it is, who may call it, and the shapes of its request and its reply."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, TypeVar

from sedem_stream.service.http.shapes.base import Nothing, Shape

JSON_LINES = "application/x-ndjson"
# Ids and labels may hold any character, so no path has one. They travel as fields.
MODEL = "/v1/models/{model}"

Handler = TypeVar("Handler", bound=Callable[..., Awaitable[Any]])


class Rights(Enum):
    """What a caller's token must allow."""

    NONE = auto()
    READ = auto()
    FULL = auto()


class Body(Enum):
    """The kinds of body that a route takes."""

    NONE = auto()
    """The request's fields are in its query string."""
    JSON = auto()
    JSON_OR_FORM = auto()
    FORM = auto()
    JSON_OF_ANY_TYPE = auto()
    """This suits clients that name no Content-Type. Only a route that changes nothing may use it,
    since any site's page can send such a request."""
    FILE = auto()


@dataclass(frozen=True)
class Route:
    verb: str
    path: str
    method: str
    """The gRPC method that does the same job. Metrics count the two together."""
    handler: Callable[..., Awaitable[Any]]
    """It takes a `Call` and the request, and returns a `Response`, encoded JSON, or a value."""
    request: type[Shape]
    reply: Any
    """The type of the reply, which is `bytes` for a file."""
    rights: Rights
    body: Body


class Routes(list[Route]):
    def add(
        self,
        verb_and_path: str,
        method: str,
        request: type[Shape] = Nothing,
        reply: Any = Nothing,
        rights: Rights = Rights.FULL,
        body: Body | None = None,
    ) -> Callable[[Handler], Handler]:
        """Return a decorator that registers a handler, whose docstring becomes the route's summary.

        By default, a POST takes JSON and any other verb takes no body.
        """
        verb, path = verb_and_path.split()
        default_body = Body.JSON if verb == "POST" else Body.NONE

        def register(handler: Handler) -> Handler:
            route = Route(verb, path, method, handler, request, reply, rights, body or default_body)
            self.append(route)
            return handler

        return register
