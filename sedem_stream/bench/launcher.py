"""A daemon as a child process on free loopback ports, for the demo, benchmarks and tests."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from subprocess import Popen
from typing import Any, Self

from sedem_stream.service.errors import CannotStart

# A judgement: long enough to download and convert a pretrained stem on a slow machine.
EVENT_TIMEOUT_SECONDS = 300.0
POLL_SECONDS = 0.02


def start_sedem(arguments: Sequence[object], **streams: Any) -> Popen[bytes]:
    """Start the `sedem` command as a child process. `streams` are as for `Popen`."""
    # The variables that configure the user's own daemon are not meant for this process.
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith("SEDEM_")
    }
    command = [sys.executable, "-m", "sedem_stream", *map(str, arguments)]
    return Popen(command, env=environment, **streams)


class DaemonProcess:
    """A running `sedem serve` with the given options. Without `--data-dir`, it is ephemeral.

    Example:
        with DaemonProcess("--set", "seed=1") as daemon, Client(daemon.address) as client: ...
    """

    def __init__(self, *options: object) -> None:
        self.options = [str(option) for option in options]
        # The first start replaces these with the actual addresses, and later starts reuse them.
        self.address = "127.0.0.1:0"
        self.metrics_address = "127.0.0.1:0"
        self.http_address: str | None = None

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._log.close()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def metrics_url(self) -> str:
        return f"http://{self.metrics_address}/metrics"

    @property
    def http_url(self) -> str:
        scheme = "https" if "--tls-cert" in self.options else "http"
        return f"{scheme}://{self.http_address}"

    def start(self, until: str = "ready") -> Self:
        """Start the daemon, and return once it has logged the event `until`."""
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  It is closed in __exit__.
        self._process = start_sedem(self._arguments(), stderr=self._log)
        try:
            event = self.wait_for_event(until)
        except BaseException:
            self.kill()
            raise
        self.address = event["listen"]
        self.metrics_address = event["metrics_listen"]
        self.http_address = event.get("http_listen")
        return self

    def stop(self) -> int:
        """Send SIGTERM, and return the exit status."""
        self._process.terminate()
        return self._process.wait()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def output(self) -> str:
        """Return what the daemon has written to standard error since its last start."""
        descriptor = self._log.fileno()
        size = os.fstat(descriptor).st_size
        return os.pread(descriptor, size, 0).decode(errors="replace")

    def events(self, name: str, **fields: object) -> list[dict[str, Any]]:
        """Return the log's events since the last start that have this name and these fields."""
        wanted = {"event": name, **fields}
        events = []
        for line in self.output().splitlines():
            with suppress(ValueError):
                # Ray puts the name of a replica before each of its lines.
                events.append(json.loads(line[line.index("{") :]))
        return [event for event in events if wanted.items() <= event.items()]

    def wait_for_event(self, name: str, **fields: object) -> dict[str, Any]:
        """Wait until the log has such an event, and return the first."""
        deadline = time.monotonic() + EVENT_TIMEOUT_SECONDS
        while not (events := self.events(name, **fields)):
            has_exited = self._process.poll() is not None
            if has_exited or time.monotonic() > deadline:
                last_line = self.output().strip().rpartition("\n")[2]
                failure = "did not start" if name == "ready" else f"did not log {name!r}"
                raise CannotStart(f"the daemon {failure}: {last_line.removeprefix('Error: ')}")
            time.sleep(POLL_SECONDS)
        return events[0]

    def _arguments(self) -> list[str]:
        arguments = ["serve", "--log-format", "json"]
        arguments += ["--listen", self.address, "--metrics-listen", self.metrics_address]
        if "--data-dir" not in self.options:
            arguments.append("--ephemeral")
        arguments += self.options
        if self.http_address and "--http-listen" in self.options:
            arguments += ["--http-listen", self.http_address]
        return arguments
