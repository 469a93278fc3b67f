"""Harder versions of a data set."""

from dataclasses import replace

import numpy as np

from sedem_stream.datasets import Dataset, Samples
from sedem_stream.errors import InvalidInput

JUNK_NUMBERS, JUNK_CATEGORICALS, JUNK_CATEGORIES = 30, 5, 200


def with_junk(data: Dataset) -> Dataset:
    """A table with more columns, of normal noise and of random categories."""
    if data.has_images:
        raise InvalidInput(f"{data.name} holds images; --junk takes tables only")
    random = np.random.default_rng(0)

    def widened(x: Samples) -> Samples:
        rows = []
        for row in x.tolist():
            cells = row if isinstance(row, dict) else {f"x{n}": v for n, v in enumerate(row)}
            junk = random.standard_normal(JUNK_NUMBERS).tolist()
            junk += [f"k{n}" for n in random.integers(JUNK_CATEGORIES, size=JUNK_CATEGORICALS)]
            rows.append(cells | {f"junk{n}": cell for n, cell in enumerate(junk)})
        return np.array(rows, object)

    name = f"{data.name}-junk"
    return replace(data, name=name, x_train=widened(data.x_train), x_test=widened(data.x_test))


def with_shots(data: Dataset, shots: int, seed: int) -> Dataset:
    """At most `shots` training samples of each label, which the seed picks."""
    order = np.random.default_rng([seed, 2]).permutation(len(data.y_train))
    labels = data.y_train[order]
    kept = np.sort(np.concatenate([order[labels == each][:shots] for each in np.unique(labels)]))
    return replace(data, x_train=data.x_train[kept], y_train=data.y_train[kept])
