"""Files whose rows have several labels."""

import json

import pandas as pd
import pytest

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest import ReadOptions, open_source
from sedem_stream.ingest.tables.label_readers import LabelSetReader
from tests.ingest.reading import read

SETS = [("a", "b"), ("b",), (), ("a",), ("a", "b", "c")]
NEW = {"is_new_model": True}


def table(cells):
    return pd.DataFrame({"n": range(len(cells)), "label": cells}).to_csv(index=False)


@pytest.mark.parametrize(
    "write",
    [*(each.join for each in ("|", " | ", ",", ", ", ";", "#")), json.dumps, lambda s: str([*s])],
)
def test_however_they_are_joined_a_new_model_gets_sets(saved, write):
    notes = []
    assert read(saved(table(list(map(write, SETS)))), note=notes.append, **NEW)[1] == SETS
    assert "multi-label" in notes[0] and "having no label" in notes[1]


def test_typed_formats_tell_no_label_from_an_unlabelled_row(saved, tmp_path):
    frame = pd.DataFrame({"n": range(4), "label": [["b", "a"], [], None, ["x, y"]]})
    frame.to_parquet(tmp_path / "rows.parquet")
    for file in (tmp_path / "rows.parquet", saved(frame.to_json(orient="records", lines=True))):
        assert read(file, **NEW)[1] == [("a", "b"), (), ("x, y",)]


def test_fasttext_and_repeated_columns_give_sets(saved):
    assert read(saved("__label__a __label__b both\n"), **NEW)[1] == [("a", "b")]
    assert read(saved("n,label,label\n1,x,y\n2,,y\n3,,\n"), **NEW)[1] == [("x", "y"), ("y",), ()]


def test_a_hierarchy_is_one_label_and_the_note_names_the_flag(saved):
    cells, notes = ["car|van", "car|coupe", "bike|road"], []
    assert read(saved(table(cells)), note=notes.append, **NEW)[1] == cells
    assert "--multi-label" in notes[0]
    assert read(saved(table(cells)), multi_label=True)[1][0] == ("car", "van")


def test_a_mark_inside_a_label_does_not_split_it(saved):
    cells = ["C#|java", "java|Smith, John", "C#"]
    expected = [("C#", "java"), ("Smith, John", "java"), ("C#",)]
    assert read(saved(table(cells)), **NEW)[1] == expected


@pytest.mark.parametrize("cells", [["a;b,c"], ["a", "b", "c", "a|b", "b,c"]])
def test_two_separators_are_refused_with_advice_that_works(saved, cells):
    with pytest.raises(InvalidInput, match="--label-separator"):
        read(saved(table(cells)), multi_label=True)
    labels = read(saved(table(cells)), multi_label=True, label_separator="|;,")[1]
    assert {"b", "c"} <= set(labels[-1])


@pytest.mark.parametrize(("cell", "usual"), [("a;b", ";"), (["a", "b"], None), ("['a', 'b']", "|")])
def test_a_file_is_not_surveyed_if_its_cells_need_no_new_separator(cell, usual):
    cells = iter(["unread"])
    reader = LabelSetReader(ReadOptions("learn", usual_label_separator=usual), cells)
    assert [reader.read(each) for each in ("a", cell)] == [("a",), ("a", "b")]
    assert list(cells) == ["unread"]


def test_a_file_may_have_another_separator_than_the_last(saved):
    path = saved(table(["Smith, John", "a|b", "a", "b"]))
    usual = {"multi_label": True, "usual_label_separator": ";"}
    assert read(path, **usual)[1][:2] == [("Smith, John",), ("a", "b")]
    with open_source(path, ReadOptions("learn", **usual)) as source:
        assert "usual_label_separator=|" in source.reading


def test_an_empty_cell_of_feedback_is_no_answer(saved):
    file = saved("id,label\n1,a|b\n2,\n3,[]\n")
    assert read(file, "feedback", multi_label=True)[1:] == ([("a", "b"), ()], [1, 3])


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "jsonl", "xlsx", "parquet"])
def test_a_long_file_is_judged_by_its_last_row_too_and_is_read_whole(tmp_path, suffix):
    frame = pd.DataFrame({"n": range(601), "label": ["a", "b"] * 300 + ["a|b"]})
    path = tmp_path / f"rows.{suffix}"
    if suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        {"xlsx": frame.to_excel, "parquet": frame.to_parquet}.get(suffix, frame.to_csv)(
            path, index=False
        )
    assert read(path, **NEW)[1] == [("a",), ("b",)] * 300 + [("a", "b")]
