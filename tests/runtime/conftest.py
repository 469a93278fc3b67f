import gc
import math

import pytest

from sedem_stream.runtime import schedule
from tests.runtime.rig import Rig


@pytest.fixture(autouse=True)
def no_checkpoints_by_the_clock(monkeypatch):
    monkeypatch.setattr(schedule, "LEAST_SECONDS", math.inf)
    monkeypatch.setattr(schedule, "IDLE_SECONDS", math.inf)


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
