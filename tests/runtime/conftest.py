import gc
import math

import pytest
import structlog

from sedem_stream.runtime.writing import schedule
from tests.runtime.rig import Rig


@pytest.fixture(autouse=True)
def no_checkpoints_by_the_clock(monkeypatch):
    monkeypatch.setattr(schedule, "MIN_REPLAY_SECONDS", math.inf)
    monkeypatch.setattr(schedule, "IDLE_SECONDS", math.inf)


@pytest.fixture(autouse=True)
def plain_tracebacks():
    """structlog's default ones print every local tensor, which takes seconds."""
    earlier = structlog.get_config()["processors"]
    renderer = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
    structlog.configure(processors=[structlog.processors.add_log_level, renderer])
    yield
    structlog.configure(processors=earlier)


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def rig(tmp_path):
    rig = Rig(tmp_path)
    yield rig
    rig.crash()
