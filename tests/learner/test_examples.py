import doctest

import pytest

from sedem_stream import settings
from sedem_stream.learner import learner, snapshot


@pytest.mark.parametrize("module", [learner, settings, snapshot])
def test_an_entry_points_example_runs(module):
    results = doctest.testmod(module)
    assert results.attempted
    assert not results.failed
