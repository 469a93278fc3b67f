import pytest

from sedem_stream.runtime.limits import MIB, Limits
from sedem_stream.runtime.writing.schedule import Backlog


@pytest.fixture
def no_checkpoints_by_the_clock():
    """Here the clock is an argument."""


@pytest.mark.parametrize(
    ("seconds", "size", "samples", "pause", "is_due"),
    [
        (29, MIB, 1001, 0, False),
        (30, MIB, 1001, 0, True),
        (0.1, 128 * MIB, 1001, 0, True),
        (2, MIB, 2000, 0, False),
        (4, MIB, 1051, 0, True),
        (0.1, 100, 1001, 5, False),
        (0.1, 8 * MIB, 1001, 5, False),
        (1, 100, 1001, 5, True),
        (0.1, 100, 1001, 601, True),
        (0, 0, 1000, 601, False),
    ],
)
def test_when_a_checkpoint_is_due(seconds, size, samples, pause, is_due):
    backlog = Backlog(saved_samples=1000)
    backlog.add(seconds, size, now=5000)
    assert backlog.is_due(samples, Limits(), now=5000 + pause) is is_due
