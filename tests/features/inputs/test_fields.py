"""A batch of several fields takes the same way as a batch of one."""

import numpy as np
import pytest

from sedem_client.batch import INPUT, Batch
from sedem_client.values import as_batch
from sedem_stream.errors import InvalidInput
from sedem_stream.store.format.codec import dumps, loads
from tests.learner.teaching import accuracy, clusters, reloaded, small_learner, teach


def mixed(rows, seed):
    """The label needs both fields: a cluster of wide vectors, and a table's category."""
    vectors, looks = clusters(["a", "b"], rows, seed, width=130)
    sizes = np.random.default_rng(seed + 100).choice(["small", "large"], rows).tolist()
    parts = {"embedding": vectors, "cells": [{"size": size} for size in sizes]}
    batch = Batch({name: as_batch(x).fields[INPUT] for name, x in parts.items()})
    return batch, [f"{size} {look}" for size, look in zip(sizes, looks, strict=True)]


def test_each_field_goes_through_its_own_stem_also_from_the_log_and_after_a_restart():
    learner, (batch, labels) = small_learner(), mixed(410, seed=0)
    teach(learner, loads(dumps(batch)), labels)
    learner = reloaded(learner)
    assert accuracy(learner, *mixed(200, seed=1)) > 0.95
    assert learner.snapshot().status.input == "vectors of width 130 and table rows of 1 columns"
    with pytest.raises(InvalidInput, match=r"1 columns, not vectors of width 130$"):
        learner.snapshot().predict(np.zeros((1, 130)))
