"""The deadline for stopping. All that was acknowledged is in the log, so any exit is safe."""

import os
import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import structlog

log = structlog.get_logger()

# Calls in progress get this long to finish, once the daemon is told to stop.
GRACE_SECONDS = 15.0
# Then work that cannot be interrupted, such as a long write, gets a little more.
STOP_SECONDS = 20.0
# A save shortens the next start, so it gets most of the two minutes that deploy/ allows.
SAVE_SECONDS = 100.0


@dataclass
class Deadline:
    """A watchdog that ends the process if stopping takes too long."""

    is_saving: Callable[[], bool] = lambda: False
    temporary: Path | None = None
    """A folder that must go with the process."""

    def start(self) -> None:
        threading.Thread(target=self._enforce, name="deadline", daemon=True).start()

    def _enforce(self) -> None:
        began = time.monotonic()
        time.sleep(STOP_SECONDS)
        while self.is_saving() and time.monotonic() < began + SAVE_SECONDS:
            time.sleep(0.1)
        if self.temporary:
            shutil.rmtree(self.temporary, ignore_errors=True)
        log.warning("stopped with work unfinished", seconds=round(time.monotonic() - began))
        os._exit(0)
