"""Scheduling a model's rebuilds, which make edits exact while the live model goes on serving."""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

import structlog

from sedem_client.results import HistoryStatus
from sedem_stream.errors import InvalidInput, LimitExceeded, Refusal
from sedem_stream.interruption import interruptible
from sedem_stream.learner import Learner
from sedem_stream.runtime.concurrency.threads import REBUILDING
from sedem_stream.runtime.faults import reported
from sedem_stream.store.files import disk_errors
from sedem_stream.store.history.replay import HistoryReplay
from sedem_stream.store.model_folder import ModelFolder

log = structlog.get_logger()

# Unless a caller is waiting, a rebuild starts once edits have paused for this long.
PAUSE_SECONDS = 1.0
# If edits never pause, it starts this long after the first.
GATHER_SECONDS = 10.0
# The writer takes over once the replay can catch up with the log in this time.
CAUGHT_UP_SECONDS = 0.2
# A failed rebuild is tried again after this long.
RETRY_SECONDS = 30.0
# A history seals nothing from an edit until its rebuild, so each rebuild could outlast the last.
# Past this many times its capacity, learning slows to a quarter and rebuilds run back to back.
OVERFULL_RATIO = 2


@dataclass
class _Rebuild:
    replay: HistoryReplay[ModelFolder]
    draft: ModelFolder
    began: float = field(default_factory=time.monotonic)
    done: Future[None] = field(default_factory=Future)
    is_catching_up: bool = False
    is_cancelled: bool = False
    is_outdated: bool = False
    """Whether an edit has come since the rebuild began."""


class Rebuilder:
    """The scheduler of one model's rebuilds, which the writer's thread calls.

    `wake` asks that thread, from another, to call `finish` soon.
    """

    def __init__(self, folder: ModelFolder, wake: Callable[[], None]) -> None:
        self.rebuilds = 0
        self.failures = 0
        self.error: str | None = None
        self._is_overfull = False
        self._folder = folder
        self._wake = wake
        self._log = log.bind(model=folder.name)
        self._rebuild: _Rebuild | None = None
        self._callers_of_next: list[Future[None]] = []
        """The callers of `when_exact` whose edits need a rebuild that has not begun."""
        self._callers_of_running: list[Future[None]] = []
        """The callers whose edits the running rebuild covers."""
        self._first_edit = 0.0
        self._last_edit = 0.0
        self._not_before = 0.0

    @property
    def has_result(self) -> bool:
        return bool(self._rebuild and self._rebuild.done.done())

    @property
    def has_begun(self) -> bool:
        """Whether work would be lost by cancelling. Any thread may ask."""
        rebuild = self._rebuild
        return bool(rebuild and (rebuild.done.running() or rebuild.done.done()))

    def wake_if_finished(self) -> None:
        """Wake the writer if a rebuild is ready to be swapped in. Any thread may call this."""
        rebuild = self._rebuild
        if rebuild and rebuild.done.done():
            self._wake()

    def throttle_writer(self, busy_seconds: float) -> None:
        """Sleep after a group of writes, since a fast stream would outrun the replay for ever."""
        if self._rebuild and (self._is_overfull or self._rebuild.is_catching_up):
            # This slows learning to a quarter, or to a half, of its speed.
            factor = 3 if self._is_overfull else 1
            time.sleep(min(busy_seconds, 1) * factor)

    def note_size(self, history: HistoryStatus | None) -> None:
        if history is None or not history.capacity_bytes:
            self._is_overfull = False
        else:
            self._is_overfull = history.size_bytes > OVERFULL_RATIO * history.capacity_bytes

    def note_edit(self) -> None:
        now = time.monotonic()
        if now > self._last_edit + PAUSE_SECONDS:
            self._first_edit = now
        self._last_edit = now
        if self._rebuild:
            self._rebuild.is_outdated = True

    def when_exact(self) -> Future[None]:
        """Return a future that is done once every edit so far is exact."""
        exact = Future[None]()
        exact.set_running_or_notify_cancel()
        if not self._is_needed():
            exact.set_result(None)
        elif self._rebuild and not self._rebuild.is_outdated:
            self._callers_of_running.append(exact)
        else:
            self._callers_of_next.append(exact)
        return exact

    def start_if_due(self, live: Learner) -> None:
        if self._rebuild or not self._is_time_to_start():
            return
        try:
            if self._is_needed():
                draft = self._folder.draft()
                rebuild = _Rebuild(HistoryReplay(self._folder, live), draft)
                self._rebuild = rebuild
                self._callers_of_running = self._take_callers()
                self._first_edit = rebuild.began
                rebuild.done = REBUILDING.submit(_replay_history, rebuild)
                rebuild.done.add_done_callback(lambda _: self._wake())
        except Exception as error:
            self._fail(error)

    def finish(self, install: Callable[[Learner | None, bool], None]) -> None:
        """Swap in the rebuilt files, once the rebuilder `has_result`.

        `install` gets the new learner, or None if the swap failed and the model must be loaded
        again. It also gets whether the rebuild erases data.
        """
        rebuild = self._rebuild
        assert rebuild
        try:
            rebuild.done.result()
            is_erasure = self._folder.history.state.is_erasing
        except Exception as error:
            self._fail(error)
            return
        try:
            with disk_errors(), self._folder.database.lock:
                rebuild.replay.finish()
                rebuild.draft.replace(self._folder)
            self.cancel()
            install(rebuild.replay.learner, is_erasure)
        except Exception as error:
            self._fail(error)
            install(None, is_erasure)
            return
        self.rebuilds += 1
        self.error = None
        samples = rebuild.replay.learner.samples_seen
        seconds = time.monotonic() - rebuild.began
        # Even if edits never stop, rebuilds take only half of the time.
        self._not_before = time.monotonic() + seconds
        self._log.info("rebuilt", samples=samples, seconds=round(seconds, 2))
        if not self._is_needed():
            self._callers_of_running = self._take_callers()
        while self._callers_of_running:
            self._callers_of_running.pop().set_result(None)

    def cancel(self) -> None:
        """Drop the running rebuild. Its callers wait for the next."""
        rebuild = self._rebuild
        if rebuild is None:
            return
        rebuild.is_cancelled = True
        self._rebuild = None
        if not rebuild.done.cancel():
            rebuild.done.exception()  # This waits for its thread to stop.
        rebuild.draft.discard()
        rebuild.replay.close()

    def refuse(self, refusal: Refusal) -> None:
        """Fail every caller of `when_exact` with a copy of the refusal."""
        for caller in self._take_callers():
            caller.set_exception(type(refusal)(*refusal.args))

    def close(self, refusal: Refusal) -> None:
        self.cancel()
        self.refuse(refusal)

    def _take_callers(self) -> list[Future[None]]:
        callers = self._callers_of_running + self._callers_of_next
        self._callers_of_running = []
        self._callers_of_next = []
        return callers

    def _is_time_to_start(self) -> bool:
        if self._callers_of_running or self._callers_of_next:
            return True
        now = time.monotonic()
        gathered_at = min(self._last_edit + PAUSE_SECONDS, self._first_edit + GATHER_SECONDS)
        is_urgent = self._is_overfull and not self.error
        return now >= gathered_at and (is_urgent or now >= self._not_before)

    def _is_needed(self) -> bool:
        return self._folder.history.state.is_rebuild_due

    def _fail(self, error: Exception) -> None:
        self.cancel()
        cause = reported(error, "rebuild failed", self._folder.name, "learning raised {}")
        self.failures += 1
        self.error = str(cause)
        self._not_before = time.monotonic() + RETRY_SECONDS
        outcome = "the edits are kept, and it will be tried again"
        with suppress(Refusal):
            # Settings that cannot learn these samples must not hold up an erasure for ever.
            if isinstance(cause, InvalidInput | LimitExceeded) and self._folder.history.state.plan:
                self._folder.history.set_plan(None)
                outcome = "the model keeps its settings"
        self.refuse(type(cause)(f"{cause}; so the rebuild failed, but {outcome}"))


def _replay_history(rebuild: _Rebuild) -> None:
    def catch_up() -> None:
        while True:
            began = time.monotonic()
            rebuild.replay.catch_up()
            if time.monotonic() - began < CAUGHT_UP_SECONDS:
                return

    with disk_errors(), interruptible(lambda: rebuild.is_cancelled):
        rebuild.replay.run(rebuild.draft.emptied)
        rebuild.is_catching_up = True
        catch_up()
        rebuild.replay.save()
        catch_up()
