"""`Groups`, against plain Python."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.learner.groups import NONE, Groups


@settings(derandomize=True)
@given(st.lists(st.integers(NONE, 5), max_size=12))
def test_groups_hold_each_ids_indices_in_order(ids):
    indices = {key: [at for at, id_ in enumerate(ids) if id_ == key] for key in set(ids) - {NONE}}
    groups = Groups.by(np.array(ids, np.int64))
    assert [(key, members.tolist()) for key, members in groups] == sorted(indices.items())
    if indices:
        sums = groups.reduce(np.add, np.arange(len(ids))[None])
        assert sums.tolist() == [[sum(indices[key]) for key in sorted(indices)]]


@settings(derandomize=True)
@given(st.lists(st.integers(0, 3), max_size=12))
def test_each_member_knows_how_many_follow_it(ids):
    expected = [ids[at + 1 :].count(id_) for at, id_ in enumerate(ids)]
    assert Groups.by(np.array(ids, np.int64)).counts_after().tolist() == expected
