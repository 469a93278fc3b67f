from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_client.batch import INPUT, Batch
from sedem_client.values import as_batch

cells = st.none() | st.floats(allow_nan=False) | st.sampled_from(["", "x", "y", "z"])
tables = st.lists(st.dictionaries(st.sampled_from("abcd"), cells), min_size=1, max_size=8)


def present(rows):
    return [{name: cell for name, cell in row.items() if cell not in (None, "")} for row in rows]


def rows_of(batch):
    table = batch.fields[INPUT]
    categories = np.array([*table.categories, None], object)[table.codes]
    values = np.where(np.isnan(table.numbers), categories, table.numbers).tolist()
    return present(dict(zip(table.columns, row, strict=True)) for row in values)


@settings(derandomize=True, deadline=None)
@given(tables, st.sets(st.integers(1, 7)))
def test_a_table_keeps_its_cells_when_it_is_cut_or_joined(rows, cuts):
    bounds = list(pairwise([0, *sorted(cut for cut in cuts if cut < len(rows)), len(rows)]))
    whole = as_batch(rows)
    assert [row for a, b in bounds for row in rows_of(whole[a:b])] == present(rows)
    assert rows_of(Batch.joined([as_batch(rows[a:b]) for a, b in bounds])) == present(rows)


def test_a_part_of_a_table_holds_no_category_of_the_other_rows():
    batch = as_batch([{"name": "Ada"}, {"name": "Grace"}])
    assert batch[1:].fields[INPUT].categories == ("Grace",)
