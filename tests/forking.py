"""Starts real daemons in a fraction of the usual time, by forking them from a warm process.

Most of a daemon's start is spent importing torch. multiprocessing's fork server does that once.
"""

import multiprocessing
import os
import subprocess
import sys
from contextlib import contextmanager
from multiprocessing.connection import Connection
from unittest import mock

from sedem_stream.bench import launcher

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        __name__,
        "sedem_stream.cli.commands.serve",
        "sedem_stream.service.daemon",
        "sedem_stream.service.http.server",
        "lightgbm",
    ]
)


@contextmanager
def forked_daemons():
    with mock.patch.object(launcher, "Popen", _start):
        yield


def _start(command, **options):
    # Ray starts processes of its own, which a fork would not speed up.
    if "serve" in command and "--ray" not in command:
        return ForkedDaemon(command[command.index("serve") :], **options)
    return subprocess.Popen(command, **options)


class ForkedDaemon:
    """Has the part of `Popen`'s interface that the launcher uses."""

    def __init__(self, arguments, env, stderr):
        # multiprocessing passes a Connection's descriptor on to the child.
        with Connection(os.dup(stderr.fileno())) as log:
            self._process = CONTEXT.Process(target=_run, args=(arguments, env, log))
            self._process.start()
        self.pid = self._process.pid
        self.terminate = self._process.terminate
        self.kill = self._process.kill

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()
        return self._process.exitcode


def _run(arguments, environment, log):
    from sedem_stream.cli import main

    os.dup2(log.fileno(), sys.stderr.fileno())
    os.environ.clear()
    os.environ.update(environment)
    main(arguments, prog_name="sedem")
