"""A typed date that only follows the order of labelling, in rows that a program sends."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from sedem_stream import Sedem
from tests.streams import SMALL, in_batches

START = datetime(2024, 12, 20)
SORTED = np.repeat([0, 1, 2], 50)


def rows_of(labels, hours, seed=0):
    sizes = labels + np.random.default_rng(seed).normal(0, 0.3, len(labels))
    times = [START + timedelta(hours=float(each)) for each in hours]
    return [{"size": size, "seen": time} for size, time in zip(sizes, times, strict=True)]


def teach(model, labels, hours):
    for x, y in in_batches(rows_of(labels, hours), labels, 30):
        model.learn(x, y)
    return model


def reads_the_date(model):
    row = rows_of(np.ones(1), [0], 1)[0]
    early, late = model.predict([row, row | {"seen": START + timedelta(hours=440)}]).confidences
    return abs(early - late) > 1e-6


def test_a_daemon_does_not_answer_by_the_date_of_labelling(client):
    teach(client, SORTED, 3 * np.arange(150))
    later = np.tile([0, 1, 2], 40)
    answers = client.predict(rows_of(later, 450 + np.arange(120), 2)).labels
    assert np.mean(answers == later) > 0.85
    assert not reads_the_date(client)


@pytest.mark.parametrize(
    ("labels", "hours", "is_read"),
    [
        (SORTED, 450 - 3 * np.arange(150), False),
        (SORTED, np.random.default_rng(0).permutation(450)[:150], True),
        (np.arange(150) // 4 % 2, 3 * np.arange(150), True),
        (np.repeat([0, 1], [140, 10]), 3 * np.arange(150), True),
    ],
    ids=["newest first", "dates in no order", "a time series", "a rare label"],
)
def test_a_date_is_left_out_only_if_it_runs_with_the_labels(labels, hours, is_read):
    assert reads_the_date(teach(Sedem(**SMALL), labels, hours)) == is_read


def test_a_date_is_read_again_once_the_labels_have_come_round():
    model = teach(Sedem(**SMALL), SORTED[::2], 3 * np.arange(75))
    assert not reads_the_date(model)
    assert reads_the_date(teach(model, np.tile(SORTED[::2], 2), 3 * np.arange(75, 225)))
