"""Waiting for a daemon or a broker that is in trouble, and telling that from a bad message."""

import time
from collections.abc import Callable
from typing import TypeVar

import structlog
from grpc import StatusCode

from sedem_client import SedemError

log = structlog.get_logger()

T = TypeVar("T")

FIRST_BACKOFF_SECONDS = 0.1
LONGEST_BACKOFF_SECONDS = 5.0
REMINDER_SECONDS = 60.0
# These codes are a bad message's, unless the text begins with the daemon's own trouble.
_DAEMON_TROUBLE_BY_CODE = {
    StatusCode.RESOURCE_EXHAUSTED: ("the disk", "the daemon", "the model could not be loaded"),
    StatusCode.INVALID_ARGUMENT: ("cannot load the weights",),
}
# INTERNAL is among these, since a learning step that fails holds earlier samples too.
_TRANSIENT_CODES = {
    StatusCode.UNAVAILABLE,
    StatusCode.CANCELLED,
    StatusCode.DEADLINE_EXCEEDED,
    StatusCode.INTERNAL,
    StatusCode.UNKNOWN,
    StatusCode.DATA_LOSS,
}


class Restart(Exception):
    """The job's partitions or offsets are out of date, so it must start from the recorded ones."""


class Outage:
    """Logs that a peer is away, and backs off exponentially between attempts to reach it."""

    def __init__(self, peer: str) -> None:
        self.peer = peer
        self._cause: str | None = None
        self._backoff_seconds = FIRST_BACKOFF_SECONDS
        self._remind_at = 0.0

    @property
    def is_ongoing(self) -> bool:
        return self._cause is not None

    def report(self, cause: str) -> None:
        if cause != self._cause or time.monotonic() > self._remind_at:
            log.warning(f"waiting for the {self.peer}", cause=cause)
            self._cause = cause
            self._remind_at = time.monotonic() + REMINDER_SECONDS

    def wait(self, cause: str) -> None:
        self.report(cause)
        time.sleep(self._backoff_seconds)
        self._backoff_seconds = min(2 * self._backoff_seconds, LONGEST_BACKOFF_SECONDS)

    def end(self) -> None:
        if self.is_ongoing:
            log.info(f"the {self.peer} is back")
            self._cause = None
            self._backoff_seconds = FIRST_BACKOFF_SECONDS


class DaemonRetries:
    """Repeats calls to the daemon for as long as its trouble lasts."""

    def __init__(self, awaited_codes: tuple[StatusCode, ...]) -> None:
        """Calls that fail with one of `awaited_codes` are repeated too."""
        self.outage = Outage("daemon")
        self._awaited_codes = awaited_codes

    def call(self, call: Callable[[], T]) -> T:
        while True:
            try:
                result = call()
            except SedemError as error:
                if error.code is StatusCode.ABORTED:
                    log.info("the model is at other offsets", cause=str(error))
                    raise Restart from None
                if not (is_transient(error) or error.code in self._awaited_codes):
                    raise
                self.outage.wait(str(error))
            else:
                self.outage.end()
                return result

    def call_if_model_exists(self, call: Callable[[], T]) -> T | None:
        try:
            return self.call(call)
        except SedemError as error:
            if error.code is not StatusCode.NOT_FOUND:
                raise
            return None


def is_transient(error: SedemError) -> bool:
    """Say whether the daemon is in trouble, so that the same call may succeed later."""
    troubles = _DAEMON_TROUBLE_BY_CODE.get(error.code, ())
    return error.code in _TRANSIENT_CODES or str(error).startswith(troubles)


def blames_messages(error: SedemError) -> bool:
    """Say whether the daemon has refused a call for what its messages hold."""
    return error.code in _DAEMON_TROUBLE_BY_CODE and not is_transient(error)
