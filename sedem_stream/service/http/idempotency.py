"""What makes a write with an `Idempotency-Key` safe to send again."""

import asyncio
import hashlib
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Self, TypeVar

from sedem_stream.errors import InvalidInput
from sedem_stream.runtime.limits import MAX_ID_LENGTH
from sedem_stream.runtime.requests import Origin

T = TypeVar("T")

REMEMBERED_REPLIES = 10_000


@dataclass(frozen=True)
class Key:
    name: str
    fingerprint: int
    """Of the request, to tell one that is sent again from another that has its key."""

    @classmethod
    def of(cls, header: str, *request: bytes) -> Self:
        if not 1 <= len(header) <= MAX_ID_LENGTH:
            raise InvalidInput(f"an Idempotency-Key must have 1 to {MAX_ID_LENGTH} characters")
        digest = hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in request))
        name = hashlib.sha256(header.encode()).hexdigest()[:32]
        return cls(name, 1 + int.from_bytes(digest.digest()[:7]))

    def as_origin(self) -> Origin:
        """A model commits it with the write, so it outlasts a crash."""
        return Origin(f"key:{self.name}", self.fingerprint, is_key=True)


class Replays:
    """For making and deleting models and checkpoints, which no model's log records.

    After a restart, such a write that is sent again finds its name taken, or gone.
    """

    def __init__(self) -> None:
        self._writes: dict[tuple[str, str], tuple[int, asyncio.Task[Any]]] = {}

    async def once(self, model: str, key: Key, write: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The write goes on if its caller leaves, so that the next attempt gets its outcome."""

        def forget_if_failed(task: asyncio.Task[T]) -> None:
            if task.cancelled() or task.exception():
                self._writes.pop(name, None)

        if (name := (model, key.name)) not in self._writes:
            self._writes[name] = key.fingerprint, (task := asyncio.create_task(write()))
            task.add_done_callback(forget_if_failed)
            if len(self._writes) > REMEMBERED_REPLIES:
                del self._writes[next(iter(self._writes))]
        fingerprint, task = self._writes[name]
        if fingerprint != key.fingerprint:
            raise InvalidInput("the idempotency key has been used for another request")
        return await asyncio.shield(task)
