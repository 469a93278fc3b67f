"""A thread that repeats a task, such as publishing or polling for snapshots."""

import threading
import time
from collections.abc import Callable

import structlog

from sedem_stream.runtime.faults import diagnose

log = structlog.get_logger()

# A stopping daemon waits this long for the task, and then leaves its thread behind.
STOP_SECONDS = 5.0
# A failure that lasts is logged again this often.
REMINDER_SECONDS = 60.0
# Even when it is woken, the task runs at most this often, since replicas would not poll sooner.
MIN_GAP_SECONDS = 1.0


class PeriodicTask:
    """A thread that starts `task` every `period()` seconds, and whenever `wake` is set."""

    def __init__(
        self,
        name: str,
        task: Callable[[], None],
        period: Callable[[], float],
        wake: threading.Event | None = None,
    ) -> None:
        self.failures = 0
        self.failure: Exception | None = None
        """The error of the latest run, if that failed."""
        self._name = name
        self._task = task
        self._period = period
        self._wake = wake or threading.Event()
        self._stopping = threading.Event()
        self._has_last_turn = False
        self._remind_at = 0.0
        self._thread = threading.Thread(target=self._repeat, name=name, daemon=True)

    def start(self) -> None:
        self._thread.start()

    def wake(self) -> None:
        self._wake.set()

    def stop(self, *, last_turn: bool) -> None:
        """Stop the thread. With `last_turn`, it first runs the task once more."""
        self._has_last_turn = last_turn
        self._stopping.set()
        self._wake.set()
        self._thread.join(STOP_SECONDS)
        if self._thread.is_alive():
            log.warning(f"{self._name} was left unfinished", waited_seconds=STOP_SECONDS)

    def _repeat(self) -> None:
        while not self._stopping.is_set():
            began = time.monotonic()
            self._take_turn()
            period = self._period()
            self._stopping.wait(began + min(period, MIN_GAP_SECONDS) - time.monotonic())
            self._wake.wait(began + period - time.monotonic())
            self._wake.clear()
        if self._has_last_turn:
            self._take_turn()

    def _take_turn(self) -> None:
        try:
            self._task()
        except Exception as error:
            is_bug = diagnose(error) is None
            if str(error) != str(self.failure) or time.monotonic() >= self._remind_at:
                log.error(f"{self._name} failed", cause=str(error), exc_info=is_bug)
                self._remind_at = time.monotonic() + REMINDER_SECONDS
            self.failure = error
            self.failures += 1
        else:
            if self.failure:
                log.info(f"{self._name} resumed")
            self.failure = None
