import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.ingest import SourceBatch
from tests.ingest.reading import batches_of


def names_of(path, **choices):
    return [name for batch in batches_of(path, **choices) for name in batch.names]


@pytest.mark.parametrize(
    ("heading", "choices", "names"),
    [
        ("ID", {}, ["007", "", "7"]),
        ("key", {"id": "key"}, ["007", "", "7"]),
        ("id", {"ignore": ("id",)}, [""] * 3),
        ("Unnamed: 0", {}, [""] * 3),
    ],
)
def test_only_an_id_column_names_rows(saved, heading, choices, names):
    assert names_of(saved(f"{heading},a,label\n007,1,x\nNA,2,x\n7,3,x\n"), **choices) == names


def test_a_column_that_names_customers_names_no_rows(saved):
    path, notes = saved("id,a,label\nann,1,x\nbob,2,x\nann,3,x\n"), []
    assert names_of(path, note=notes.append) == [""] * 3
    assert "line 4 has the 'id' of line 2 and another input" in notes[0]
    assert names_of(path, id="id") == ["ann", "bob", "ann"]


def test_a_stray_repeat_is_kept_and_a_correction_replaces(saved):
    rows = "".join(f"t{n},{n},x\n" for n in range(30))
    names = names_of(saved(f"id,a,label\n{rows}t1,1,y\nt2,99,x\nt2,99,y\nt2,2,y\n"))
    assert names[29:] == ["t29", "t1", "t2#2", "t2#2", "t2"]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["", "a", "b", "c"]), min_size=1))
def test_a_batch_is_cut_at_repeats_and_loses_no_row(names):
    rows = list(range(len(names)))
    parts = list(SourceBatch(rows, rows, rows, names, names, rows).split_at_repeated_names())
    assert [row for part in parts for row in part.x] == rows
    assert all(part.names.count(name) < 2 for part in parts for name in "abc")
