"""Confidences are calibrated, and inputs of unknown classes are flagged."""

import numpy as np
import pytest

from sedem_stream.errors import InvalidInput
from tests.learner.teaching import clusters, small_learner, teach


@pytest.fixture(scope="module")
def overlapping():
    """Learn classes that overlap, so that a fair share of answers are wrong."""
    learner = small_learner()
    teach(learner, *clusters(range(6), 6000, spread=2.5), batch=500)
    return learner.snapshot()


def test_confidences_match_accuracy(overlapping):
    x, labels = clusters(range(6), 2000, seed=1, spread=2.5)
    prediction = overlapping.predict(x)
    right = np.equal(prediction.labels, labels)
    assert right.mean() < 0.9
    for half in np.array_split(prediction.confidences.argsort(), 2):
        assert prediction.confidences[half].mean() == pytest.approx(right[half].mean(), abs=0.06)


@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_known_labels_are_flagged_unknown_at_the_chosen_rate(overlapping, rate):
    x = clusters(range(6), 2000, seed=1, spread=2.5)[0]
    assert overlapping.predict(x, false_alarm_rate=rate).unknown.mean() == pytest.approx(
        rate, rel=0.7
    )


@pytest.mark.parametrize("known", [["a"], ["a", "b", "c"]])
def test_inputs_of_other_classes_are_flagged_unknown(known):
    learner = small_learner()
    teach(learner, *clusters(known, 900))
    assert learner.snapshot().predict(clusters(["x", "y"], 100)[0]).unknown.mean() > 0.9


@pytest.mark.parametrize("options", [{"top_k": 0}, {"false_alarm_rate": 1}])
def test_bad_options_are_named(overlapping, options):
    with pytest.raises(InvalidInput, match=next(iter(options))):
        overlapping.predict(np.zeros((1, 12)), **options)
