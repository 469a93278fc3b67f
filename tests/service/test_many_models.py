"""The benchmark of many models, scaled down."""

import pytest

from sedem_stream.bench.cost import many_models


@pytest.mark.slow
def test_more_models_than_fit_in_memory_outlast_a_restart_and_share_the_threads():
    options = "--text-stem", "ngrams", "--set", "ngram_features=128", "--max-loaded-models", 4
    report = many_models.run(20, 4, *options)
    assert report.wrong_answers == 0
    # Evictions may lag behind the last answers, by as many as there are turns to load.
    assert report.loaded <= 4 + 8
    assert report.threads < many_models.MAX_THREADS
