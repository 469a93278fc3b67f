"""A daemon as a child process on free loopback ports, for the demo, benchmarks and tests."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import Any, Self

from sedem_stream.service.errors import CannotStart

START_SECONDS = 300.0


class DaemonProcess:
    """`options` are those of `sedem serve`. Without `--data-dir`, the daemon is ephemeral.

    with DaemonProcess("--set", "seed=1") as daemon, Client(daemon.address) as client: ...
    """

    def __init__(self, *options: object) -> None:
        self.options = [str(option) for option in options]
        self.address = self.metrics_address = "127.0.0.1:0"
        """Once started, the actual ones. Starting again reuses them."""
        self.http_address: str | None = None
        """Likewise, if the options have `--http-listen`."""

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
        return f"{'https' if '--tls-cert' in self.options else 'http'}://{self.http_address}"

    def start(self, until: str = "ready") -> Self:
        """Return when the daemon has logged that event."""
        command = [sys.executable, "-m", "sedem_stream", "serve", "--log-format", "json"]
        command += ["--listen", self.address, "--metrics-listen", self.metrics_address]
        command += self.options if "--data-dir" in self.options else ["--ephemeral", *self.options]
        if self.http_address and "--http-listen" in self.options:
            command += ["--http-listen", self.http_address]
        # The variables that configure the user's own daemon are not meant for this one.
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SEDEM_")}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(command, stderr=self._log, env=environment)
        try:
            ready = self._await(until)
        except BaseException:
            self.kill()
            raise
        self.address, self.metrics_address = ready["listen"], ready["metrics_listen"]
        self.http_address = ready.get("http_listen")
        return self

    def stop(self) -> int:
        """Send SIGTERM, and return the exit status."""
        self._process.terminate()
        return self._process.wait()

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def output(self) -> str:
        """Standard error since the last start."""
        descriptor = self._log.fileno()
        return os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode(errors="replace")

    def events(self, name: str) -> list[dict[str, Any]]:
        """The log lines of one kind since the last start."""
        lines = []
        for line in self.output().splitlines():
            with suppress(ValueError):
                # Ray puts the name of a replica before each of its lines.
                lines.append(json.loads(line[line.index("{") :]))
        return [line for line in lines if line.get("event") == name]

    def _await(self, event: str) -> dict[str, Any]:
        deadline = time.monotonic() + START_SECONDS
        while not (ready := self.events(event)):
            if self._process.poll() is not None or time.monotonic() > deadline:
                last_line = self.output().strip().rpartition("\n")[2]
                raise CannotStart(f"the daemon did not start: {last_line.removeprefix('Error: ')}")
            time.sleep(0.02)
        return ready[0]
