"""The examples in docstrings run."""

import doctest

import pytest

from sedem_stream import settings
from sedem_stream.learner import groups, learner, snapshot


@pytest.mark.parametrize("module", [groups, learner, settings, snapshot])
def test_a_modules_examples_run(module):
    results = doctest.testmod(module)
    assert results.attempted
    assert not results.failed
