"""One request in progress: reading it within the daemon's limits, and what its handler may use."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from sedem_stream.errors import InvalidInput
from sedem_stream.runtime.core import Reads, WriterCore
from sedem_stream.runtime.errors import ReadOnly
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.models import model_name
from sedem_stream.runtime.threads import in_thread
from sedem_stream.service.gate import Gate
from sedem_stream.service.http.form_body import FormBody
from sedem_stream.service.http.idempotency import Key, Replays
from sedem_stream.service.http.json_body import JsonBody
from sedem_stream.service.http.route import Body, Route
from sedem_stream.service.http.shapes import Shape
from sedem_stream.service.receiving import INLINE_BYTES, SMALL_BYTES
from sedem_stream.service.roles import Role
from sedem_stream.service.tokens import Caller

T = TypeVar("T")

# A sender that is silent for this long, in the middle of a body, loses what it holds.
SILENCE_SECONDS = 60.0
# Decoding this much base64 takes about as long as converting one value.
BYTES_PER_VALUE = 512


class Call:
    def __init__(
        self, route: Route, request: Request, role: Role, gate: Gate, replays: Replays
    ) -> None:
        self.route, self.request, self.role, self.gate = route, request, role, gate
        self.core: Reads = role.core
        self.held = AsyncExitStack()
        """What it gives back once its reply has been sent."""
        self.values = 0
        """What converting its body will cost, as a count of JSON values."""
        self.key: Key | None = None
        self._replays, self._is_read = replays, asyncio.Event()

    @property
    def model(self) -> str:
        return model_name(self.request.path_params["model"])

    @property
    def writer(self) -> WriterCore:
        return self.require_writer()

    @property
    def declared_size(self) -> int:
        """0 for a body that comes in chunks."""
        return int(self.request.headers.get("content-length", 0))

    @cached_property
    def caller(self) -> Caller:
        return self.gate.tokens.require(self.request.headers.items(), write=False)

    def require_writer(self) -> WriterCore:
        if not isinstance(self.core, WriterCore):
            raise ReadOnly(
                f"this is a read-only replica; send {self.route.method} to the model's writer"
            )
        return self.core

    def require_token(self, *, write: bool) -> None:
        self.caller.require(write=write)

    async def read(self) -> Shape:
        """The request's fields. A file is left for the handler to read."""
        if self.route.body in (Body.NONE, Body.FILE):
            if self.route.body is Body.NONE:
                self._is_read.set()
            self.key = self._key(str(self.declared_size).encode())
            return self.route.request.from_pairs(self.request.query_params.multi_items())
        if self.request.scope["query_string"]:
            raise InvalidInput("this call takes its fields in the body, not in the query string")
        boundary = self._form_boundary()
        data = await self._whole_body()
        if "idempotency-key" in self.request.headers:
            find = partial(self._key, data, boundary)
            self.key = find() if len(data) <= INLINE_BYTES else await in_thread(find)
        measure = partial(self._measure, data, boundary)
        if len(data) <= SMALL_BYTES:
            return measure().parse()
        held = self.held.enter_context(ExitStack())
        return await self.gate.receiver.admit(self.route.method, len(data), measure, held)

    async def chunks(self) -> AsyncIterator[bytes]:
        stream = self.request.stream()
        while True:
            try:
                async with asyncio.timeout(SILENCE_SECONDS):
                    chunk = await anext(stream)
            except StopAsyncIteration:
                break
            except TimeoutError:
                raise InvalidInput(f"the body stalled for {SILENCE_SECONDS:.0f} seconds") from None
            self.caller.require()  # The token may have been revoked meanwhile.
            yield chunk
        self._is_read.set()

    async def once(self, model: str, write: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """For a write that takes no origin."""
        return await (self._replays.once(model, self.key, write) if self.key else write())

    async def caller_leaves(self) -> None:
        await self._is_read.wait()
        while (await self.request.receive())["type"] != "http.disconnect":
            pass

    def _key(self, content: bytes, boundary: bytes | None = None) -> Key | None:
        if (header := self.request.headers.get("idempotency-key")) is None:
            return None
        # A form gets a new boundary each time that it is sent.
        content = content.replace(boundary, b"") if boundary else content
        return Key.of(header, f"{self.route.verb} {self.request.scope['path']}".encode(), content)

    def _form_boundary(self) -> bytes | None:
        """None for JSON. Other types are refused, as any page may send them without asking."""
        kind, options = parse_options_header(self.request.headers.get("content-type"))
        body = self.route.body
        if kind.lower() == b"multipart/form-data" and body in (Body.FORM, Body.JSON_OR_FORM):
            return options.get(b"boundary", b"")
        if body is Body.FORM:
            raise InvalidInput("the body must be a form, such as curl's -F files=@table.csv makes")
        if kind.lower() == b"application/json" or body is Body.JSON_OF_ANY_TYPE:
            return None
        raise InvalidInput("the body must be JSON, sent with 'Content-Type: application/json'")

    async def _whole_body(self) -> bytes:
        """Counted as it arrives, so that only promising a large one takes nobody's room."""
        receiver, headers = self.gate.receiver, self.request.headers
        receiver.require_size(self.declared_size)
        if headers.get("content-encoding", "identity") != "identity":
            raise InvalidInput("the body must not be compressed")
        data, counted = bytearray(), SMALL_BYTES
        with ExitStack() as arriving:
            async for chunk in self.chunks():
                receiver.require_size(len(data) + len(chunk))
                data += chunk
                while len(data) > counted:
                    owner = self.request.path_params.get("model"), self.route.method
                    arriving.enter_context(receiver.hold(owner, INLINE_BYTES))
                    counted += INLINE_BYTES
            return bytes(data)

    def _measure(self, data: bytes, boundary: bytes | None) -> "_Measured":
        limits = self.core.limits
        body = JsonBody(data, limits) if boundary is None else FormBody(data, boundary, limits)
        self.values = body.values + len(data) // BYTES_PER_VALUE
        model = self.request.path_params.get("model", "")
        return _Measured(model, body.growth, body, self.route.request, limits)


@dataclass(frozen=True)
class _Measured:
    model: str
    growth: int
    body: JsonBody | FormBody
    shape: type[Shape]
    limits: Limits

    def parse(self) -> Shape:
        if isinstance(self.body, FormBody):
            return self.shape.from_pairs(self.body.parse())
        if isinstance(fields := self.body.parse(), dict):
            for name in ("labels", "ids"):
                if isinstance(listed := fields.get(name), list) and listed:
                    self.limits.require_rows(len(listed))
        return self.shape.from_json(fields)
