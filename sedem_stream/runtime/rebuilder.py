"""Rebuilds, which make edits exact: the history is learned again beside the live model."""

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
from sedem_stream.runtime.faults import reported
from sedem_stream.runtime.threads import REBUILDING
from sedem_stream.store.files import disk_errors
from sedem_stream.store.history.replay import Replay
from sedem_stream.store.model_folder import ModelFolder

log = structlog.get_logger()

# Unless a caller waits, edits are gathered until they pause, but for no longer than the second.
PAUSE_SECONDS, GATHER_SECONDS = 1.0, 10.0
# The writer takes over once the replay can catch up with the log in this time.
CLOSE_SECONDS = 0.2
RETRY_SECONDS = 30.0
# A history seals nothing from an edit until its rebuild, so each could be longer than the last.
# Past this many times its capacity, learning slows to a quarter and rebuilds run back to back.
OVERFULL = 2


@dataclass
class _Run:
    replay: Replay[ModelFolder]
    draft: ModelFolder
    began: float = field(default_factory=time.monotonic)
    done: Future[None] = field(default_factory=Future)
    is_catching_up: bool = False
    is_cancelled: bool = False
    is_outdated: bool = False
    """An edit has come since it began."""


class Rebuilder:
    """For the writer's thread. `wake` asks that thread, from another, to call `finish` soon."""

    def __init__(self, folder: ModelFolder, wake: Callable[[], None]) -> None:
        self.rebuilds = self.failures = 0
        self.error: str | None = None
        self._is_overfull = False
        self._folder, self._wake, self._log = folder, wake, log.bind(model=folder.name)
        self._run: _Run | None = None
        self._waiting: list[Future[None]] = []
        self._served: list[Future[None]] = []
        """The callers whose edits the running rebuild covers."""
        self._first_edit = self._last_edit = self._rest_until = 0.0

    @property
    def has_result(self) -> bool:
        return bool(self._run and self._run.done.done())

    @property
    def has_begun(self) -> bool:
        """Whether work would be lost by cancelling. Any thread may ask."""
        run = self._run
        return bool(run and (run.done.running() or run.done.done()))

    def wake_if_finished(self) -> None:
        """From any thread."""
        if (run := self._run) and run.done.done():
            self._wake()

    def hold_back(self, seconds: float) -> None:
        """After so much writing, or a stream at full speed would outrun the replay for ever."""
        if self._run and (self._is_overfull or self._run.is_catching_up):
            time.sleep(min(seconds, 1) * (3 if self._is_overfull else 1))

    def note_size(self, history: HistoryStatus | None) -> None:
        capacity = history.capacity_bytes if history else 0
        self._is_overfull = bool(history and capacity and history.size_bytes > OVERFULL * capacity)

    def note_edit(self) -> None:
        now = time.monotonic()
        if now > self._last_edit + PAUSE_SECONDS:
            self._first_edit = now
        self._last_edit = now
        if self._run:
            self._run.is_outdated = True

    def when_exact(self) -> Future[None]:
        """Done once every edit so far is."""
        exact = Future[None]()
        exact.set_running_or_notify_cancel()
        if not self._is_needed():
            exact.set_result(None)
        elif self._run and not self._run.is_outdated:
            self._served.append(exact)
        else:
            self._waiting.append(exact)
        return exact

    def start_if_due(self, live: Learner) -> None:
        gathered = min(self._last_edit + PAUSE_SECONDS, self._first_edit + GATHER_SECONDS)
        rested = 0 if self._is_overfull and not self.error else self._rest_until
        is_awaited = bool(self._waiting or self._served)
        if self._run or not (is_awaited or time.monotonic() >= max(gathered, rested)):
            return
        try:
            if self._is_needed():
                draft = self._folder.draft()
                self._run = run = _Run(Replay(self._folder, live), draft)
                self._served, self._waiting = self._served + self._waiting, []
                self._first_edit = run.began
                run.done = REBUILDING.submit(_work, run)
                run.done.add_done_callback(lambda _: self._wake())
        except Exception as error:
            self._fail(error)

    def finish(self, install: Callable[[Learner | None, bool], None]) -> None:
        """Once it `has_result`.

        `install` gets the new learner, or None if the disk must decide, and whether it erases.
        """
        run = self._run
        assert run
        try:
            run.done.result()
            is_erasure = self._folder.history.state.is_erasing
        except Exception as error:
            self._fail(error)
            return
        try:
            with disk_errors(), self._folder.database.lock:
                run.replay.finish()
                run.draft.replace(self._folder)
            self.cancel()
            install(run.replay.learner, is_erasure)
        except Exception as error:
            self._fail(error)
            install(None, is_erasure)
            return
        self.rebuilds, self.error = self.rebuilds + 1, None
        samples, seconds = run.replay.learner.samples_seen, time.monotonic() - run.began
        # Edits that never stop leave half of the time free.
        self._rest_until = time.monotonic() + seconds
        self._log.info("rebuilt", samples=samples, seconds=round(seconds, 2))
        if not self._is_needed():
            self._served, self._waiting = self._served + self._waiting, []
        while self._served:
            self._served.pop().set_result(None)

    def cancel(self) -> None:
        """Drop the running rebuild. Its callers wait for the next."""
        if run := self._run:
            run.is_cancelled, self._run = True, None
            if not run.done.cancel():
                run.done.exception()
            run.draft.discard()
            run.replay.close()

    def refuse(self, refusal: Refusal) -> None:
        """Tell the callers who wait that they wait in vain."""
        waiting, self._served, self._waiting = self._served + self._waiting, [], []
        for each in waiting:
            each.set_exception(type(refusal)(*refusal.args))

    def close(self, refusal: Refusal) -> None:
        self.cancel()
        self.refuse(refusal)

    def _is_needed(self) -> bool:
        return self._folder.history.state.is_rebuild_due

    def _fail(self, error: Exception) -> None:
        self.cancel()
        cause = reported(error, "rebuild failed", self._folder.name, "learning raised {}")
        self.failures, self.error = self.failures + 1, str(cause)
        self._rest_until = time.monotonic() + RETRY_SECONDS
        outcome = "the edits are kept, and it will be tried again"
        with suppress(Refusal):
            # Settings that cannot learn these samples must not hold up an erasure for ever.
            if isinstance(cause, InvalidInput | LimitExceeded) and self._folder.history.state.plan:
                self._folder.history.set_plan(None)
                outcome = "the model keeps its settings"
        self.refuse(type(cause)(f"{cause}; so the rebuild failed, but {outcome}"))


def _work(run: _Run) -> None:
    def catch_up() -> None:
        while True:
            began = time.monotonic()
            run.replay.catch_up()
            if time.monotonic() - began < CLOSE_SECONDS:
                return

    with disk_errors(), interruptible(lambda: run.is_cancelled):
        run.replay.run(run.draft.emptied)
        run.is_catching_up = True
        catch_up()
        run.replay.save()
        catch_up()
