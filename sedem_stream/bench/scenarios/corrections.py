"""Mistakes that a user puts right."""

import numpy as np

from sedem_stream.bench.scoring import accuracy, ask, percent
from sedem_stream.bench.trial import Trial
from sedem_stream.datasets import Dataset, batches, shuffled_order

MISTAKES = 100
LATER_SHARE = 0.1


def corrections(trial: Trial, data: Dataset) -> None:
    """100 mistakes on the test part are corrected one by one, then all are asked again.

    This comes after nine tenths of a shuffled stream. They are asked once more at its end.
    """
    order = shuffled_order(data.y_train, trial.seed)
    early, late = np.split(order, [len(order) - int(LATER_SHARE * len(order))])
    x, y = data.x_test, data.y_test
    model = trial.new_model()
    trial.expect(len(order))
    trial.teach(model, data.x_train[early], data.y_train[early])

    before = ask(model, x).labels == y
    mistakes = trial.random.permutation(np.flatnonzero(~before))[:MISTAKES]
    model.correct(batches(x[mistakes], y[mistakes], 1))
    after = ask(model, x).labels == y
    trial.teach(model, data.x_train[late], data.y_train[late])
    trial.record(
        corrected=len(mistakes),
        corrections_held=percent(after[mistakes]),
        corrections_held_later=accuracy(model, x[mistakes], y[mistakes]),
        corrections_cost=percent(np.delete(before, mistakes)) - percent(np.delete(after, mistakes)),
    )
