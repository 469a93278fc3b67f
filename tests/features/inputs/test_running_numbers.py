"""Counters and clocks, in rows that a program sends label by label."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from sedem_client import Text
from sedem_client.values import as_batch
from sedem_stream.features.inputs import Schema
from sedem_stream.settings import Settings

SETTINGS = Settings(text_stem="ngrams", ngram_features=16)
ROWS = np.arange(40)


def is_read(name, values, other, reading=()):
    """Whether the column's first and last values give a row other features."""
    rows = [{name: value, "other": other(n)} for n, value in enumerate(values.tolist())]
    batch = replace(as_batch(rows), reading=reading)
    schema = Schema.of(batch, SETTINGS)
    encoder = schema.fit_encoder(schema.read(batch, SETTINGS), SETTINGS)
    pair = as_batch([rows[0], rows[0] | {name: rows[-1][name]}])
    first, last = encoder(schema.read(pair, SETTINGS))
    return not torch.allclose(first, last, atol=1e-4)


@pytest.mark.parametrize("other", [lambda n: n % 3, lambda n: Text(f"parcel {n}")])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", ROWS),
        ("x", 500 - 2 * ROWS),
        ("taskId", ROWS**2),
        ("x", 1.7e9 + 37.5 * ROWS),
        ("x", 1.7e12 - 1000 * (3 * ROWS // 4)),
    ],
)
def test_a_counter_or_a_clock_is_not_read_unless_its_user_asks(name, values, other):
    assert not is_read(name, values, other)
    assert is_read(name, values, other, reading=(f"number={name}",))


@pytest.mark.parametrize("values", [ROWS**2, ROWS / 7, ROWS // 2, 1.7e9 + 1e6 * (ROWS % 7)])
def test_a_quantity_is_read_even_if_the_rows_are_sorted_by_it(values):
    assert is_read("x", values, lambda n: n % 3)
