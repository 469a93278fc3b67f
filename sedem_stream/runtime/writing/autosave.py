"""Automatic checkpoints, which keep the log, and so a restart, short."""

import math
import time
from concurrent.futures import Future

import structlog

from sedem_stream.learner import Learner
from sedem_stream.runtime.concurrency.threads import SAVING
from sedem_stream.runtime.faults import diagnose
from sedem_stream.runtime.limits import Limits
from sedem_stream.runtime.process import release_free_memory
from sedem_stream.runtime.writing.schedule import Backlog
from sedem_stream.store.checkpoint import Checkpoint
from sedem_stream.store.files import disk_errors
from sedem_stream.store.model_folder import ModelFolder

log = structlog.get_logger()

# A failed checkpoint is tried again after this long, so that every commit does not fill the disk.
RETRY_SECONDS = 10.0


class Autosave:
    """A model's automatic checkpoints. The writer copies the state; another thread saves it."""

    def __init__(self, folder: ModelFolder, limits: Limits) -> None:
        self.saves = 0
        self.failures = 0
        self.backlog = Backlog()
        self.max_gap_bytes = math.inf
        """The most log between two checkpoints.

        A small history needs less than the limits allow.
        """
        self._folder = folder
        self._limits = limits
        self._saving: Future[None] | None = None
        self._retry_at: float | None = None

    @property
    def has_unsaved(self) -> bool:
        return self.backlog.size_bytes > 0 or self.is_failing

    @property
    def is_failing(self) -> bool:
        return self._retry_at is not None

    @property
    def is_busy(self) -> bool:
        return bool(self._saving and not self._saving.done())

    def is_due(self, samples_seen: int) -> bool:
        if self.is_busy:
            return False
        if self._retry_at is not None:
            return time.monotonic() >= self._retry_at
        return self.backlog.is_due(samples_seen, self._limits, time.monotonic(), self.max_gap_bytes)

    def begin(self, learner: Learner, position: int) -> None:
        """Start writing a checkpoint.

        A failure is only logged, since the log still has everything.
        """
        began = time.monotonic()
        self.backlog = Backlog(learner.samples_seen)
        self._retry_at = None
        try:
            self._saving = SAVING.submit(self._save, [Checkpoint.of(learner)], position, began)
        except Exception as error:
            self._fail(error)

    def wait(self) -> None:
        if self._saving:
            self._saving.result()

    def _save(self, held: list[Checkpoint], position: int, began: float) -> None:
        """Write the one checkpoint in `held`, which is emptied so that the memory can be freed."""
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
        is_bug = diagnose(error) is None
        log.error("checkpoint failed", model=self._folder.name, cause=str(error), exc_info=is_bug)
