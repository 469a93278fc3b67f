"""Waiting for a daemon or a broker, and telling that from a bad message."""

import time

import structlog
from grpc import StatusCode

from sedem_client import SedemError

log = structlog.get_logger()

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 5.0
REMINDER_SECONDS = 60.0
# These codes are a bad message's, unless the text begins with the daemon's own trouble.
_SHARED = {
    StatusCode.RESOURCE_EXHAUSTED: ("the disk", "the daemon", "the model could not be loaded"),
    StatusCode.INVALID_ARGUMENT: ("cannot load the weights",),
}
# A step that raises is the daemon's fault: it holds earlier samples too.
_PASSING = {
    StatusCode.UNAVAILABLE,
    StatusCode.CANCELLED,
    StatusCode.DEADLINE_EXCEEDED,
    StatusCode.INTERNAL,
    StatusCode.UNKNOWN,
    StatusCode.DATA_LOSS,
}


class Outage:
    def __init__(self, of: str) -> None:
        self.of = of
        self._cause: str | None = None
        self._pause, self._remind_at = FIRST_PAUSE, 0.0

    @property
    def is_on(self) -> bool:
        return self._cause is not None

    def report(self, cause: str) -> None:
        if cause != self._cause or time.monotonic() > self._remind_at:
            log.warning(f"waiting for the {self.of}", cause=cause)
            self._cause, self._remind_at = cause, time.monotonic() + REMINDER_SECONDS

    def wait(self, cause: str) -> None:
        self.report(cause)
        time.sleep(self._pause)
        self._pause = min(2 * self._pause, LONGEST_PAUSE)

    def end(self) -> None:
        if self.is_on:
            log.info(f"the {self.of} is back")
            self._cause, self._pause = None, FIRST_PAUSE


def will_pass(error: SedemError) -> bool:
    """Whether the daemon is in trouble, so that the same call may succeed later."""
    return error.code in _PASSING or str(error).startswith(_SHARED.get(error.code, ()))


def blames_messages(error: SedemError) -> bool:
    return error.code in _SHARED and not will_pass(error)
