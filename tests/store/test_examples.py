import doctest

import pytest

from sedem_stream.store.history import bases, outcomes


@pytest.mark.parametrize("module", [bases, outcomes])
def test_the_examples_run(module):
    results = doctest.testmod(module)
    assert results.attempted
    assert not results.failed
