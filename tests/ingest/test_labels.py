import numpy as np
import pytest

from sedem_stream.errors import InvalidInput
from tests.ingest.reading import read

GAPS = "a,label\n1,EU\n2,NA\n3,\n4,?\n5,US\n"


@pytest.mark.parametrize("purpose", ["learn", "evaluate"])
def test_rows_with_no_label_are_noted_and_left_out(saved, purpose):
    notes = []
    x, labels, ids = read(saved(GAPS), purpose, note=notes.append)
    assert (x, labels, ids) == ([{"a": 1}, {"a": 5}], ["EU", "US"], [1, 5])
    assert "left out 3 rows with no label in 'label', from line 3" in notes[0]


def test_predict_answers_rows_with_no_label(saved):
    assert read(saved(GAPS), "predict")[1] == ["EU", None, None, None, "US"]


def test_only_the_quoted_cell_is_a_label(saved):
    text = 'a,b,label\n"x ""NA"",\ny", "NA",NA\n"x ""NA"",\ny",NA, "NA"\n'
    assert read(saved(text)) == ([{"a": 'x "NA",\ny', "b": None}], ["NA"], [2])


def test_a_model_or_a_flag_makes_it_a_label(saved):
    assert read(saved(GAPS), model_labels={"NA"})[1] == ["EU", "NA", "US"]
    assert read(saved(GAPS), mixed=("label",))[1] == ["EU", "NA", "?", "US"]


def test_what_saving_did_to_a_label_is_undone(saved):
    notes, table = [], saved("a,label\n1,1.0\n2,2.0\n3,cafe\u0301\n")
    assert read(table, model_labels={"1"}, note=notes.append)[1] == [1, "2.0", "caf\u00e9"]
    assert "'1.0' is taken as 1" in notes[0]
    known = ["1.0", "2.0", "cafe\u0301"]
    assert read(table, model_labels={"1", *known})[1] == known


def test_in_json_only_null_is_missing(saved):
    notes, text = [], '{"a": 1, "label": "NA"}\n{"a": 2, "label": null}\n{"a": 3}'
    assert read(saved(text), note=notes.append)[1] == ["NA"]
    assert "'NA' is taken as a label" in notes[-1]


def test_an_archives_nan_is_no_label(tmp_path):
    np.savez(tmp_path / "a.npz", x=[[1], [2], [3]], y=[0, np.nan, 1])
    assert read(tmp_path / "a.npz") == ([[1], [3]], [0, 1], [1, 3])


def test_a_table_with_no_label_at_all_is_refused(saved):
    with pytest.raises(InvalidInput, match="no row has a label in 'label'"):
        read(saved("a,label\n1,NA\n2,\n"))
