"""The daemon that benchmarks measure."""

import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

from sedem_client import Client
from sedem_stream.bench import launcher, usage
from sedem_stream.errors import InvalidInput

# This outlasts the pause after which a daemon writes a checkpoint (runtime/writing/schedule.py).
IDLE_WINDOW_SECONDS = 4.0
# An idle daemon's chores take a few ticks of 10 ms in that window.
IDLE_CPU_SECONDS = 0.05


class ScratchDaemon(launcher.DaemonProcess):
    """A daemon with its log in a temporary folder. It owns that folder and its clients."""

    def __enter__(self) -> Self:
        self._model_numbers = count()
        with ExitStack() as resources:
            self.folder = Path(resources.enter_context(TemporaryDirectory(prefix="sedem-bench-")))
            self.data_folder = self.folder / "data"
            self.options += ["--data-dir", str(self.data_folder)]
            self.start()
            resources.callback(super().__exit__)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def new_client(self) -> Client:
        """Return a client of a model that does not exist yet."""
        model = f"model-{next(self._model_numbers)}"
        return self._resources.enter_context(Client(self.address, model))

    def run_command(self, *arguments: object) -> None:
        """Run a command such as `sedem learn` on this daemon, and wait for it to end."""
        command = launcher.start_sedem(
            [*arguments, "--address", self.address], stdout=subprocess.DEVNULL
        )
        if command.wait() != 0:
            raise InvalidInput(f"`sedem {arguments[0]}` failed")

    def cpu_seconds(self) -> float:
        return usage.cpu_seconds(self.pid)

    def cpu_seconds_for(self, work: Callable[[], object]) -> float:
        """Call `work`, and return the CPU time that the daemon spent meanwhile."""
        before = self.cpu_seconds()
        work()
        return self.cpu_seconds() - before

    def wait_until_idle(self) -> None:
        """Wait for the fit and the checkpoint that a daemon makes once its stream has paused."""
        while self.cpu_seconds_for(lambda: time.sleep(IDLE_WINDOW_SECONDS)) > IDLE_CPU_SECONDS:
            pass
