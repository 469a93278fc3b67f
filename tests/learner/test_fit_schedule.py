"""A file that is sorted by label often ends with a few rows of the label that matters most."""

import numpy as np
import pytest
from scipy.stats import norm

from sedem_stream.learner import Learner, Settings

COMMON = norm(50, 10)
RARE = norm(75, 10)
AMOUNTS = np.linspace(20, 110, 181)


def probabilities_of_rare(rare_rows, batch_size=1000):
    rng = np.random.default_rng(0)
    amounts = [*COMMON.rvs(980, rng), *RARE.rvs(rare_rows, rng)]
    rows = [{"amount": amount} for amount in amounts]
    labels = ["fine"] * 980 + ["fraud"] * rare_rows
    learner = Learner(Settings())
    for start in range(0, len(rows), batch_size):
        batch = slice(start, start + batch_size)
        learner.learn(learner.accept(rows[batch], labels[batch]))
    names, probabilities = learner.snapshot().probabilities([{"amount": a} for a in AMOUNTS])
    return probabilities[:, names.index("fraud")].astype(float)


@pytest.mark.parametrize("rare_rows", [10, 20])
def test_a_rare_label_at_the_end_is_calibrated(rare_rows):
    common = 980 * COMMON.pdf(AMOUNTS)
    rare = rare_rows * RARE.pdf(AMOUNTS)

    def log_loss(probabilities):
        probabilities = probabilities.clip(1e-12, 1 - 1e-12)
        return -(rare @ np.log(probabilities) + common @ np.log1p(-probabilities))

    # A fit that lacks the label gives about four times the best possible loss.
    assert log_loss(probabilities_of_rare(rare_rows)) < 2.5 * log_loss(rare / (rare + common))


def test_the_fits_that_it_brings_do_not_depend_on_the_batches():
    assert probabilities_of_rare(20, batch_size=7) == pytest.approx(
        probabilities_of_rare(20), abs=0.01
    )


def test_a_table_that_is_asked_for_the_prior_auto_answers_as_by_default():
    rows = [{"amount": amount} for amount in COMMON.rvs(330, np.random.default_rng(0))]
    learner = Learner(Settings())
    learner.learn(learner.accept(rows, ["fine"] * 300 + ["fraud"] * 30))
    by_default, asked = (
        learner.snapshot().predict([{"amount": 50}], prior=prior) for prior in (None, "auto")
    )
    assert asked.confidences == pytest.approx(by_default.confidences)
