"""One request in progress: reading it within the daemon's limits, and what its handler may use."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, TypeVar

from python_multipart.multipart import parse_options_header
from starlette.requests import Request

from sedem_client.batch import Batch
from sedem_stream.errors import InvalidInput, Refusal
from sedem_stream.runtime.concurrency.threads import in_thread
from sedem_stream.runtime.core import ReadCore, WriterCore
from sedem_stream.runtime.errors import ReadOnly
from sedem_stream.runtime.hosting.models import model_name
from sedem_stream.runtime.limits import Limits
from sedem_stream.service.gate import Gate
from sedem_stream.service.http.form_body import FormBody
from sedem_stream.service.http.idempotency import IdempotencyKey, ReplyCache
from sedem_stream.service.http.inputs import read_inputs
from sedem_stream.service.http.json_body import JsonBody
from sedem_stream.service.http.routing import Body, Route
from sedem_stream.service.http.shapes.base import Shape
from sedem_stream.service.open_inference import VALUES_PER_OBJECT
from sedem_stream.service.receiving import INLINE_BYTES, SMALL_BYTES
from sedem_stream.service.roles import Role
from sedem_stream.service.tokens import Caller

T = TypeVar("T")

# A request whose body stalls for this long is refused, which frees the memory that it holds.
SILENCE_SECONDS = 60.0
# Decoding this much base64 takes about as long as converting one value.
BYTES_PER_VALUE = 512


class Call:
    """One request, with its route, its caller and the core that is to serve it."""

    def __init__(
        self, route: Route, request: Request, role: Role, gate: Gate, reply_cache: ReplyCache
    ) -> None:
        self.route = route
        self.request = request
        self.role = role
        self.gate = gate
        self.core: ReadCore = role.core
        self.resources = AsyncExitStack()
        """What the call holds until its reply has been sent, such as its share of memory."""
        self.value_count = 0
        """The cost of converting the body, as a number of JSON values."""
        self.idempotency_key: IdempotencyKey | None = None
        self._reply_cache = reply_cache
        self._is_read = asyncio.Event()

    @property
    def model(self) -> str:
        return model_name(self.request.path_params["model"])

    @property
    def writer(self) -> WriterCore:
        return self.require_writer()

    @property
    def declared_size(self) -> int:
        """The body's size in bytes by its header, or 0 for a body that comes in chunks."""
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
        """Read and validate the request's fields. A file is left for the handler to read."""
        if self.route.body in (Body.NONE, Body.FILE):
            if self.route.body is Body.NONE:
                self._is_read.set()
            self.idempotency_key = self._idempotency_key(str(self.declared_size).encode())
            return self.route.request.from_pairs(self.request.query_params.multi_items())
        if self.request.scope["query_string"]:
            raise InvalidInput("this call takes its fields in the body, not in the query string")
        boundary = self._form_boundary()
        data = await self._read_whole_body()
        if "idempotency-key" in self.request.headers:
            make_key = partial(self._idempotency_key, data, boundary)
            is_quick = len(data) <= INLINE_BYTES
            self.idempotency_key = make_key() if is_quick else await in_thread(make_key)
        measure = partial(self._measure, data, boundary)
        if len(data) <= SMALL_BYTES:
            return measure().parse()
        held = self.resources.enter_context(ExitStack())
        return await self.gate.receiver.admit(self.route.method, len(data), measure, held)

    async def read_batch(self, purpose: str, inputs: list[Any]) -> Batch:
        """Convert a request's inputs to a batch, and empty their list."""
        columns: tuple[str, ...] = ()
        # If something is wrong with the model, the write or the prediction itself will say so.
        with suppress(Refusal):
            schema = await self.core.schema(self.model)
            columns = schema.columns
        objects = self.value_count
        if isinstance(inputs[0], list):
            objects //= VALUES_PER_OBJECT
        decode = partial(read_inputs, inputs, columns, self.core.limits)
        batch = await self.core.convert(self.model, purpose, objects, decode)
        inputs.clear()  # They take several times the memory of the batch, which may wait long.
        return batch

    async def chunks(self) -> AsyncIterator[bytes]:
        """Yield the body as it arrives."""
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

    async def run_once(self, model: str, write: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Do a write that takes no origin, unless an earlier request with this key has done it."""
        if self.idempotency_key is None:
            return await write()
        return await self._reply_cache.run_once(model, self.idempotency_key, write)

    async def wait_for_disconnect(self) -> None:
        # Until the body has been read, a message that is received here would be part of it.
        await self._is_read.wait()
        while (await self.request.receive())["type"] != "http.disconnect":
            pass

    def _idempotency_key(
        self, content: bytes, boundary: bytes | None = None
    ) -> IdempotencyKey | None:
        header = self.request.headers.get("idempotency-key")
        if header is None:
            return None
        if boundary:
            # A form gets a new boundary each time that it is sent.
            content = content.replace(boundary, b"")
        verb_and_path = f"{self.route.verb} {self.request.scope['path']}"
        return IdempotencyKey.of(header, verb_and_path.encode(), content)

    def _form_boundary(self) -> bytes | None:
        """Return a form's boundary, or None for JSON.

        Other content types are refused, since a browser lets any site's page send them.
        """
        kind, options = parse_options_header(self.request.headers.get("content-type"))
        body = self.route.body
        if kind.lower() == b"multipart/form-data" and body in (Body.FORM, Body.JSON_OR_FORM):
            return options.get(b"boundary", b"")
        if body is Body.FORM:
            raise InvalidInput("the body must be a form, such as curl's -F files=@table.csv makes")
        if kind.lower() == b"application/json" or body is Body.JSON_OF_ANY_TYPE:
            return None
        raise InvalidInput("the body must be JSON, sent with 'Content-Type: application/json'")

    async def _read_whole_body(self) -> bytes:
        """Read the body, reserving memory as it arrives, so that a declared size reserves none."""
        receiver = self.gate.receiver
        receiver.require_size(self.declared_size)
        if self.request.headers.get("content-encoding", "identity") != "identity":
            raise InvalidInput("the body must not be compressed")
        owner = self.request.path_params.get("model"), self.route.method
        data = bytearray()
        allowed_bytes = SMALL_BYTES
        with ExitStack() as reservations:
            async for chunk in self.chunks():
                receiver.require_size(len(data) + len(chunk))
                data += chunk
                while len(data) > allowed_bytes:
                    reservations.enter_context(receiver.hold(owner, INLINE_BYTES))
                    allowed_bytes += INLINE_BYTES
            return bytes(data)

    def _measure(self, data: bytes, boundary: bytes | None) -> "_MeasuredBody":
        limits = self.core.limits
        body = JsonBody(data, limits) if boundary is None else FormBody(data, boundary, limits)
        self.value_count = body.value_count + len(data) // BYTES_PER_VALUE
        model = self.request.path_params.get("model", "")
        return _MeasuredBody(model, body.growth, body, self.route.request, limits)


@dataclass(frozen=True)
class _MeasuredBody:
    """A body that is not parsed yet, with the bytes by which parsing will make it grow."""

    model: str
    growth: int
    body: JsonBody | FormBody
    shape: type[Shape]
    limits: Limits

    def parse(self) -> Shape:
        if isinstance(self.body, FormBody):
            return self.shape.from_pairs(self.body.parse())
        fields = self.body.parse()
        if isinstance(fields, dict):
            # An overlong list is refused before each of its items is validated.
            for name in ("labels", "ids"):
                values = fields.get(name)
                if isinstance(values, list) and values:
                    self.limits.require_rows(len(values))
        return self.shape.from_json(fields)
