"""Which failures are worth another try, and how long to keep trying."""

import random
import time
from typing import Any

import grpc

from sedem_client.errors import SedemError

# An address that has never answered is more likely mistyped than restarting.
FIRST_CONTACT_SECONDS = 10.0
# The pause between two tries doubles, from the first of these to the second.
FIRST_PAUSE_SECONDS = 0.05
LONGEST_PAUSE_SECONDS = 1.0
# This is a grpc.health.v1.HealthCheckResponse whose status is SERVING.
_SERVING = b"\x08\x01"


class RetryPolicy:
    """Exponential back-off with jitter for one call, for `seconds` from its first failure."""

    def __init__(self, address: str, seconds: float) -> None:
        self._address = address
        self._seconds = seconds
        self._give_up_at: float | None = None
        self._pause = FIRST_PAUSE_SECONDS

    def pause_after(self, failure: Any) -> float:
        """Return the seconds to wait after a gRPC error, or raise `SedemError` to give up."""
        code = failure.code()
        details = failure.details() or ""
        if code is not grpc.StatusCode.UNAVAILABLE and not _hides_its_status(code, details):
            raise SedemError(code, details) from None
        now = time.monotonic()
        if self._give_up_at is None:
            self._give_up_at = now + self._seconds
        if now >= self._give_up_at:
            message = f"the daemon at {self._address} is unavailable: {details}"
            raise SedemError(grpc.StatusCode.UNAVAILABLE, message) from None
        pause = self._pause * random.uniform(0.5, 1)
        self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)
        return min(pause, self._give_up_at - now)


class _NotServing(grpc.RpcError):
    def code(self) -> grpc.StatusCode:
        return grpc.StatusCode.UNAVAILABLE

    def details(self) -> str:
        return "it is stopping, or is a replica with no snapshot yet"


def require_serving(health_reply: bytes) -> None:
    """Raise an error that is worth another try, unless a health check's reply says SERVING."""
    if health_reply != _SERVING:
        raise _NotServing


def _hides_its_status(code: grpc.StatusCode, details: str) -> bool:
    """Recognise what grpc.aio puts in place of a stream's status if a send races with its end."""
    return code is grpc.StatusCode.INTERNAL and details == "Internal error from Core"
