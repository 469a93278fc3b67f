"""Making a write with an `Idempotency-Key` safe to send again."""

import asyncio
import hashlib
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from sedem_stream.errors import InvalidInput
from sedem_stream.runtime.limits import MAX_ID_LENGTH
from sedem_stream.runtime.requests import Origin

T = TypeVar("T")

# A judgement: far more models and checkpoints than are made or deleted while a caller retries.
MAX_CACHED_REPLIES = 10_000


@dataclass(frozen=True)
class IdempotencyKey:
    name: str
    """A digest of the header's value."""
    fingerprint: int
    """A digest of the request, which tells a retry from another request with the same key."""

    @classmethod
    def of(cls, header: str, *request_parts: bytes) -> Self:
        if not 1 <= len(header) <= MAX_ID_LENGTH:
            raise InvalidInput(f"an Idempotency-Key must have 1 to {MAX_ID_LENGTH} characters")
        name = hashlib.sha256(header.encode()).hexdigest()[:32]
        part_digests = b"".join(hashlib.sha256(part).digest() for part in request_parts)
        digest = hashlib.sha256(part_digests).digest()
        # It is stored as a sequence number, which is a positive 64-bit integer.
        return cls(name, 1 + int.from_bytes(digest[:7]))

    def as_origin(self) -> Origin:
        """Return the key as an origin, which is committed with the write and outlasts a crash."""
        return Origin(f"key:{self.name}", self.fingerprint, is_key=True)


class ReplyCache:
    """The outcomes of creating and deleting models and checkpoints, which no model's log records.

    They are kept in memory only. After a restart, a retry finds its name taken, or gone.
    """

    def __init__(self) -> None:
        self._writes: dict[tuple[str, str], tuple[int, asyncio.Task[Any]]] = {}
        """By model and key, the request's fingerprint and the task that does the write."""

    async def run_once(
        self, model: str, key: IdempotencyKey, write: Callable[[], Coroutine[Any, Any, T]]
    ) -> T:
        """Do a write, or return the outcome of the earlier one with this key.

        The write goes on if its caller leaves, so that the next attempt gets its outcome.
        """
        entry = (model, key.name)

        def forget_if_failed(task: asyncio.Task[T]) -> None:
            if task.cancelled() or task.exception():
                self._writes.pop(entry, None)

        if entry not in self._writes:
            task = asyncio.create_task(write())
            task.add_done_callback(forget_if_failed)
            self._writes[entry] = key.fingerprint, task
            if len(self._writes) > MAX_CACHED_REPLIES:
                oldest = next(iter(self._writes))
                del self._writes[oldest]
        fingerprint, task = self._writes[entry]
        if fingerprint != key.fingerprint:
            raise InvalidInput("the idempotency key has been used for another request")
        return await asyncio.shield(task)
