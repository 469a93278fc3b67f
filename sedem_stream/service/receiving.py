"""Reading a call's messages, within the memory that the daemon has for them."""

import asyncio
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from typing import Any, Protocol, TypeVar

from google.protobuf.message import DecodeError
from grpc.aio import EOF

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.runtime.concurrency.budget import Budget
from sedem_stream.runtime.concurrency.threads import KeyedLocks, in_thread
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.service.upload_turns import Uploads
from sedem_stream.service.wire import LargeMessage

T = TypeVar("T", covariant=True)

# Up to this size a message is parsed at once, and only its model's queue counts it.
SMALL_BYTES = 1 << 14
# Up to this size it is measured and parsed on the event loop, which is quicker than a thread.
INLINE_BYTES = 3 << 16
# Requests that take more than this wait apart, so that a model's lighter ones pass them.
HEAVY_BYTES = 16 * MIB
# A request is copied about this many times as it is parsed, decoded, and learned or stored.
COPIES = 6
# gRPC reports a failed read as the end of the messages, and cancels the call a moment later.
# Waiting for that keeps the failure from being counted as something else.
CANCEL_SECONDS = 0.01


class Measured(Protocol[T]):
    """A request whose cost is known, and that has not been parsed yet."""

    @property
    def model(self) -> str:
        """Return the model that the request names."""

    @property
    def growth(self) -> int:
        """Estimate the bytes that parsing and decoding take, beyond a copy of the request each."""

    def parse(self) -> T: ...


class Receiver:
    """Admission control for requests: a large one is parsed only once there is memory for it."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        # An operator who allows larger requests has more memory.
        largest = max(limits.max_message_mib, Limits.max_message_mib) * MIB
        self._admitted = Budget(total=10 * largest, share=2 * largest)
        """The memory of the requests that have been parsed, and are being worked on."""
        self._unparsed = Budget(total=6 * largest, share=4 * largest)
        """The bytes that have arrived, and wait to be measured or admitted."""
        self._measuring = KeyedLocks()
        self._uploads = Uploads()

    async def only(self, method: str, kind: Any, context: Any, held: ExitStack) -> Any:
        """Read a call's one message. Its memory is counted until `held` is closed."""
        sender = context.peer(), method
        data = await self._uploads.read(sender, context)
        if data is EOF:
            await asyncio.sleep(CANCEL_SECONDS)
            raise InvalidInput("the call has no request")
        return await self._parse(method, kind, data, held)

    async def each(
        self, method: str, kind: Any, context: Any, held: ExitStack
    ) -> AsyncIterator[Any]:
        """Yield a stream's messages. Each is counted until the next is asked for, or the end."""
        # A stream takes no turn at uploading, since it may be silent for ever.
        while (data := await context.read()) is not EOF:
            message = await self._parse(method, kind, data, held)
            del data
            yield message
            del message  # An idle stream must not keep it.
            held.close()
        await asyncio.sleep(CANCEL_SECONDS)

    def require_size(self, size: int) -> None:
        limit = self._limits.max_message_mib
        if size > limit * MIB:
            raise LimitExceeded(f"the request is larger than the limit of {limit} MiB")

    def hold(self, owner: Hashable, size: int) -> AbstractContextManager[object]:
        """Count bytes that have arrived and cannot be parsed yet, or refuse them."""
        return self._unparsed.take_now(owner, size)

    async def admit(
        self, method: str, size: int, measure: Callable[[], Measured[T]], held: ExitStack
    ) -> T:
        """Parse a large request, once there is room. It is counted until `held` is closed."""
        self.require_size(size)
        is_inline = size <= INLINE_BYTES
        if is_inline:
            large = measure()
        else:
            # Until its model is known, a message waits only for those of about its own size.
            size_class = size.bit_length()
            with self.hold(size_class, size):
                large = await self._measuring.run(size_class, measure)
        cost = COPIES * size + large.growth
        owner = large.model, method, cost > HEAVY_BYTES
        # Only what has to wait can be turned away.
        must_wait = not self._admitted.has_room(owner, cost)
        with self.hold(owner, size) if must_wait else nullcontext():
            held.enter_context(await self._admitted.take(owner, cost))
        return large.parse() if is_inline else await in_thread(large.parse)

    async def _parse(self, method: str, kind: Any, data: bytes, held: ExitStack) -> Any:
        try:
            if len(data) <= SMALL_BYTES:
                return kind.FromString(data)
            measure = partial(LargeMessage, kind, data, self._limits)
            return await self.admit(method, len(data), measure, held)
        except DecodeError as error:
            raise InvalidInput(f"the request is not a valid message: {error}") from None
