"""Tables as labelling tools, issue trackers, spreadsheets and Spark save them."""

import random
from datetime import datetime, timedelta

import openpyxl
import pandas as pd
import pytest

from sedem_stream.errors import InvalidInput
from tests.ingest.reading import read


@pytest.fixture
def merged(tmp_path):
    def merged(rows, *ranges):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for cells in ranges:
            book.active.merge_cells(cells)
        book.save(tmp_path / "a.xlsx")
        return read(tmp_path / "a.xlsx")[:2]

    return merged


def test_a_merged_cell_counts_in_each_of_its_rows_and_columns(merged):
    rows = [["Parts"], ["label", "a", "b"], ["x", 1, 2], [None, 3], ["Spares"], ["y", None, 4]]
    x, labels = merged(rows, "A1:C1", "A3:A4", "B4:C4", "A5:C5")
    assert labels == ["x", "x", "y"]
    assert [tuple(row.values()) for row in x] == [(1, 2), (3, 3), (None, 4)]


def test_the_lower_row_of_a_merged_header_names_the_columns(merged):
    rows = [["label", "size"], [None, "grams", "mm"], ["x", 1, 2], ["y", 3, 4]]
    x, labels = merged(rows, "A1:A2", "B1:C1")
    assert (x, labels) == ([{"grams": 1, "mm": 2}, {"grams": 3, "mm": 4}], ["x", "y"])


def test_repeated_names_are_numbered_as_pandas_numbers_them(saved, tmp_path):
    table = saved("a,Sprint,Sprint,label\n1,s4,s5,x\n2,s4,,y\n")
    pd.read_csv(table).to_csv(tmp_path / "resaved.csv", index=False)
    assert read(table)[0][0] == {"a": 1, "Sprint": "s4", "Sprint.1": "s5"}
    assert read(table) == read(tmp_path / "resaved.csv")
    assert read(table, ignore=("sprint",))[0] == [{"a": 1}, {"a": 2}]


def test_a_repeated_label_column_is_no_input(saved):
    text = "a,label,label\n1,x,\n2,,y\n3,z,z\n"
    assert read(saved(text))[:2] == ([{"a": 1}, {"a": 2}, {"a": 3}], ["x", "y", "z"])
    with pytest.raises(InvalidInput, match=r"line 5: .* several labels"):
        read(saved(text + "4,x,y\n"))


def test_the_header_of_each_page_is_left_out(saved):
    assert read(saved("a,label\n1,x\na,label\n2,y\n"))[1] == ["x", "y"]


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1, "label": ["x"]}\n{"a": 2, "label": []}\n{"a": 3, "label": [7]}\n',
        "a,label\n1,['x']\n2,[]\n3,[7]\n",
        'a,label\n1,"{""choices"": [""x""]}"\n2,\n3,7\n',
    ],
)
def test_a_list_of_one_label_is_that_label(saved, text):
    assert read(saved(text))[1] == ["x", 7]


@pytest.mark.parametrize(
    "cells",
    [
        ["b#a", "a#b"],
        ["b#a", "a#b", "a"],
        ["b|a", "a|b", "a", "b"],
        ["['b' 'a']", "['a', 'b']"],
    ],
)
def test_several_labels_are_refused_with_advice_that_works(saved, cells):
    table = saved("n,label\n" + "".join(f'1,"{cell}"\n' for cell in cells))
    with pytest.raises(InvalidInput, match=r"is several labels.*--mixed"):
        read(table)
    first, second, *_ = read(table, mixed=("label",))[1]
    assert first == second


def test_a_label_may_have_a_mark_in_its_name(saved):
    names = ["C#", "C", "Smith, John", "Smith", "bug#12", "bug", "FOOD#PRICE"]
    notes = []
    table = saved("n,label\n" + "".join(f'1,"{name}"\n' for name in names))
    assert read(table)[1] == names
    assert read(table, note=notes.append, is_new_model=True)[1] == names
    assert "'Smith, John' is taken as one label" in notes[0] and "--multi-label" in notes[0]


def test_a_spreadsheet_does_not_make_new_labels(saved):
    table = saved("a,label\n1,TRUE\n2,0\n3,WAHR\n4,7\n5,2.0\n6,2\n")
    labels = read(table, model_labels={"True", "False", "007"})[1]
    assert labels == ["True", "False", "True", "007", "2.0", "2.0"]


def test_fasttext_lines_are_texts_with_labels(saved):
    lines = saved(
        "__label__billing charged, twice\n\n__label__2 , locked out\nlate __label__post\n"
    )
    assert read(lines)[:2] == (["charged, twice", "locked out", "late"], ["billing", 2, "post"])
    assert len(read(lines, "predict", model_inputs={"input": "text"})[0]) == 3
    with pytest.raises(InvalidInput, match=r"line 1: .* several labels"):
        read(saved("__label__a __label__b both\n"))


def test_a_partitioned_folder_is_one_table(tmp_path):
    frame = pd.DataFrame({"kg": [1.5, 2.5], "site": ["a/b", None], "label": ["007", "x y"]})
    frame.to_parquet(tmp_path / "table", partition_cols=["label", "site"], index=False)
    (tmp_path / "table" / "_SUCCESS").touch()
    x, labels, _ = read(tmp_path / "table")
    assert x == [{"kg": 1.5, "site": "a/b"}, {"kg": 2.5, "site": None}]
    assert labels == ["007", "x y"]


def test_a_folder_of_splits_is_not_learned_whole(tmp_path):
    for split in ("train", "test"):
        pd.DataFrame({"a": [1], "label": ["x"]}).to_parquet(tmp_path / f"{split}-00000.parquet")
    with pytest.raises(InvalidInput, match="splits test, train; give the file"):
        read(tmp_path)


def log(labels):
    """Rows in the order in which they were written."""
    rng, rows = random.Random(0), ["seen,stamp_ts,weight,size,label"]
    for number, label in enumerate(labels):
        moment = datetime(2024, 3, 4) + timedelta(minutes=17 * number)
        rows.append(f"{moment},{1_700_000_000 + 99 * number},{number**2},{rng.random()},{label}")
    return "\n".join(rows)


@pytest.mark.parametrize("labels", ["a" * 30 + "b" * 30, "a" * 28 + "ba" + "b" * 30, "a" * 40])
def test_a_clock_is_left_out_if_the_labels_follow_it(saved, labels):
    notes = []
    assert list(read(saved(log(labels)), note=notes.append)[0][0]) == ["weight", "size"]
    assert "left out seen, stamp_ts" in notes[0]
    told = read(saved(log(labels)), date=("seen",), number=("stamp_ts",))[0][0]
    assert {"seen (hour)", "stamp_ts"} <= told.keys()


@pytest.mark.parametrize(
    ("values", "labels", "is_learned"),
    [
        ([45355 + row // 20 for row in range(60)], "a" * 30 + "b" * 30, False),
        ([45355.375 + row / 80 for row in range(60)], "a" * 30 + "b" * 30, False),
        ([45355 + row // 20 for row in range(60)], "ab" * 30, True),
        ([41000 + 150 * row for row in range(60)], "a" * 30 + "b" * 30, True),
        ([25000 + row for row in range(60)], "a" * 30 + "b" * 30, True),
    ],
    ids=["days", "times", "mixed labels", "salaries", "too early"],
)
def test_serial_days_are_left_out_if_the_labels_follow_them(tmp_path, values, labels, is_learned):
    workbook = tmp_path / "rows.xlsx"
    frame = pd.DataFrame({"seen": values, "size": [1, 2, 3] * 20, "label": list(labels)})
    frame.to_excel(workbook, index=False)
    notes = []
    assert ("seen" in read(workbook, note=notes.append)[0][0]) == is_learned
    assert is_learned or "left out seen" in notes[0]
    assert "seen" in read(workbook, number=("seen",))[0][0]


def test_a_clock_is_learned_if_the_labels_recur(saved):
    table = saved(log(("a" * 10 + "b" * 10) * 5))
    assert "seen (hour)" in read(table, order=("seen",))[0][0]


def test_a_labelling_tools_own_columns_are_left_out_in_any_order(saved):
    text = "annotation_id,created_at,lead_time,size,label\n1,2024-03-04,3.5,1,a\n"
    assert read(saved(text))[0] == [{"size": 1}]
