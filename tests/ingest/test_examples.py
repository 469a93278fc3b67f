import doctest

import pytest

from sedem_stream.ingest.tables import header
from sedem_stream.notation import column_names, numerals, spellings


@pytest.mark.parametrize("module", [column_names, header, numerals, spellings])
def test_a_modules_examples_run(module):
    results = doctest.testmod(module)
    assert results.attempted
    assert not results.failed
