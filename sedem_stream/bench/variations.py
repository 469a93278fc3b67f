"""Harder versions of a data set."""

from dataclasses import replace

import numpy as np

from sedem_stream.datasets import Dataset, Samples
from sedem_stream.errors import InvalidInput

JUNK_NUMBER_COLUMNS = 30
JUNK_CATEGORY_COLUMNS = 5
CATEGORIES_PER_COLUMN = 200


def with_junk(data: Dataset) -> Dataset:
    """Add useless columns to a table: some of normal noise, and some of random categories."""
    if data.has_images:
        raise InvalidInput(f"{data.name} holds images; --junk takes tables only")
    random = np.random.default_rng(0)

    def widened(x: Samples) -> Samples:
        rows = []
        for row in x.tolist():
            cells = row if isinstance(row, dict) else {f"x{n}": v for n, v in enumerate(row)}
            numbers = random.standard_normal(JUNK_NUMBER_COLUMNS).tolist()
            codes = random.integers(CATEGORIES_PER_COLUMN, size=JUNK_CATEGORY_COLUMNS)
            junk = numbers + [f"k{code}" for code in codes]
            rows.append(cells | {f"junk{n}": cell for n, cell in enumerate(junk)})
        return np.array(rows, object)

    name = f"{data.name}-junk"
    return replace(data, name=name, x_train=widened(data.x_train), x_test=widened(data.x_test))


def with_shots(data: Dataset, shots: int, seed: int) -> Dataset:
    """Keep at most `shots` training samples of each label, which the seed picks."""
    order = np.random.default_rng([seed, 2]).permutation(len(data.y_train))
    labels = data.y_train[order]
    rows_by_label = [order[labels == label][:shots] for label in np.unique(labels)]
    return data.with_training_rows(np.sort(np.concatenate(rows_by_label)))
