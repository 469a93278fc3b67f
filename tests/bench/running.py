"""Runs `sedem bench` in the test's own process, without the waits that only real figures need."""

import signal
from contextlib import ExitStack
from unittest.mock import patch

from click.testing import CliRunner

from sedem_stream.bench import plots, scratch_daemon
from sedem_stream.bench.scenarios import orders
from sedem_stream.cli import main
from tests.forking import forked_daemons


def run_bench(*arguments, all_plots=False):
    """Return click's result. The two plots that most scenarios share are drawn only if asked."""
    with ExitStack() as stack:
        stack.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        stack.enter_context(forked_daemons())
        stack.enter_context(patch.object(scratch_daemon, "IDLE_WINDOW_SECONDS", 0.01))
        # Each point of the trace costs a fit.
        stack.enter_context(patch.object(orders, "RETENTION_POINTS", 3))
        if not all_plots:
            stack.enter_context(patch.dict(plots.PLOTS, retention=[], growth=[]))
        return CliRunner().invoke(main, ["bench", *map(str, arguments)], catch_exceptions=False)
