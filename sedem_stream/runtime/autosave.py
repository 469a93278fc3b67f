"""Automatic checkpoints, which keep the log, and so a restart, short."""

import time
from concurrent.futures import Future, ThreadPoolExecutor

import structlog

from sedem_stream.errors import Refusal
from sedem_stream.learner import Learner
from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.process import release_free_memory
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.files import disk_errors
from sedem_stream.store.model_folder import ModelFolder

log = structlog.get_logger()

# A pause this long is used to save, if that spares a restart at least this share of its limit.
IDLE_SECONDS, WORTHWHILE = 2.0, 0.1
# A trickle is saved too, so that its raw inputs leave the log.
STALE_SECONDS = 600.0
# After a failure, so that a full disk is not filled again at every commit.
RETRY_SECONDS = 10.0


class Autosave:
    """The writer copies the state; a thread of its own writes the copy and trims the log."""

    def __init__(self, folder: ModelFolder, limits: Limits) -> None:
        self.saves = self.failures = 0
        self._folder, self._limits = folder, limits
        self._thread = ThreadPoolExecutor(1, "autosave")
        self._saving: Future[None] | None = None
        self._retry_at: float | None = None
        self.start_from(0.0, 0)

    @property
    def has_unsaved(self) -> bool:
        return self._bytes > 0 or self._retry_at is not None

    def start_from(self, seconds: float, size: int) -> None:
        """Set what a restart would have to replay."""
        self._seconds, self._bytes, self._is_urgent = seconds, size, False
        self._first_write = self._last_write = time.monotonic()

    def count(self, seconds: float, size: int, *, urgent: bool) -> None:
        self._last_write = time.monotonic()
        self._first_write = self._first_write if self._bytes else self._last_write
        self._seconds += seconds
        self._bytes += size
        self._is_urgent |= urgent

    def is_due(self) -> bool:
        now, limits = time.monotonic(), self._limits
        if not self.has_unsaved or (self._saving and not self._saving.done()):
            return False
        if self._retry_at is not None:
            return now >= self._retry_at
        share = max(
            self._seconds / limits.max_replay_seconds, self._bytes / (limits.max_replay_mib * MIB)
        )
        is_idle, is_stale = (
            now - self._last_write > IDLE_SECONDS,
            now - self._first_write > STALE_SECONDS,
        )
        return self._is_urgent or is_stale or share >= (WORTHWHILE if is_idle else 1)

    def begin(self, learner: Learner, position: int) -> None:
        """Never raises: the log still holds everything."""
        began = time.monotonic()
        self.start_from(0.0, 0)
        self._retry_at = None
        try:
            self._saving = self._thread.submit(
                self._save, [Checkpoint.of(learner)], position, began
            )
        except Exception as error:
            self._fail(error)

    def wait(self) -> None:
        if self._saving:
            self._saving.result()

    def close(self) -> None:
        self._thread.shutdown()

    def _save(self, held: list[Checkpoint], position: int, began: float) -> None:
        """`held` is emptied, so that the copy is freed before memory is given back."""
        samples = held[0].samples_seen
        try:
            with disk_errors():
                self._folder.save_automatic(held.pop(), position)
        except Exception as error:
            self._fail(error)
        else:
            self.saves += 1
            seconds = round(time.monotonic() - began, 2)
            log.info("checkpoint", model=self._folder.name, samples=samples, seconds=seconds)
        release_free_memory()

    def _fail(self, error: Exception) -> None:
        self.failures += 1
        self._retry_at = time.monotonic() + RETRY_SECONDS
        trace = not isinstance(error, Refusal)
        log.error("checkpoint failed", model=self._folder.name, cause=str(error), exc_info=trace)
