"""Workbooks, compressed tables, and files that are no table."""

import gzip
import pickle
import zipfile

import openpyxl
import pandas as pd
import pytest
from openpyxl.xml.constants import ARC_SHARED_STRINGS, SHARED_STRINGS, SHEET_MAIN_NS

from sedem_stream.errors import InvalidInput, LimitExceeded
from tests.ingest.reading import read

FRAME = pd.DataFrame({"label": ["007", "b"], "size": [1.5, None], "colour": ["=red", None]})
READ = [{"size": 1.5, "colour": "=red"}, {"size": None, "colour": None}], ["007", "b"], [1, 2]


@pytest.fixture
def workbook(tmp_path):
    """Saves rows, and then replaces some of the sheet's XML."""

    def workbook(rows, old=b"", new=b""):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.create_sheet("Cover", 0).append(["hello"])
        book.save(tmp_path / "first.xlsx")
        with (
            zipfile.ZipFile(tmp_path / "first.xlsx") as first,
            zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as edited,
        ):
            assert old in first.read("xl/worksheets/sheet2.xml")
            for name in first.namelist():
                data = first.read(name)
                edited.writestr(name, data.replace(old, new) if "sheet2" in name else data)
        return tmp_path / "a.xlsx"

    return workbook


@pytest.mark.parametrize("name", ["a.csv.gz", "a.gz", "a.csv.bz2", "a.csv.xz", "a.jsonl.gz"])
def test_a_compressed_table_is_the_table(tmp_path, name):
    if "json" in name:
        FRAME.to_json(tmp_path / name, orient="records", lines=True)
    else:
        FRAME.to_csv(tmp_path / name, index=False)
    assert read(tmp_path / name) == READ


def test_a_cut_gzip_is_refused(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a,label\n" + b"1,x\n" * 999)[:-9])
    with pytest.raises(InvalidInput, match=r"cannot unpack .*a\.csv\.gz"):
        read(tmp_path / "a.csv.gz")


def test_a_gzip_bomb_is_refused(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"1,x\n" * (1 << 20)) * 1000)
    with pytest.raises(LimitExceeded, match="unpacks to over 64 MiB"):
        read(tmp_path / "a.csv.gz")


def test_a_workbook_is_its_first_table(workbook):
    rows = [["Parts"], [], ["label", "size", 2024], ["007", 1.5, True], [], [7], ["#N/A", 2]]
    notes = []
    x, labels, _ = read(workbook(rows), note=notes.append)
    assert x == [{"size": 1.5, "2024": 1}, {"size": None, "2024": None}]
    assert labels == ["007", 7]
    assert "read the sheet 'Sheet', and not Cover" in notes[0]


def test_a_margin_is_no_column_of_ids(workbook):
    assert read(workbook([[None, "a", "label"], [None, 5, "x"]])) == ([{"a": 5}], ["x"], [1])


def test_a_sheet_is_read_past_its_declared_end(workbook):
    path = workbook([["a", "label"], [1, "x"], [2, "y"]], b'ref="A1:B3"', b'ref="A1:B2"')
    assert read(path)[1] == ["x", "y"]


def test_a_formula_is_its_saved_value_and_noted_if_it_has_none(workbook):
    rows, notes = [["a", "id", "label"], *[["=1+1", 1, "x"]] * 10], []
    assert read(workbook(rows, b"</f>", b"</f><v>2</v>"), "predict")[0][0] == {"a": 2}
    read(workbook(rows), note=notes.append)
    assert "'a' is empty" in notes[-1]


@pytest.mark.parametrize(
    ("piece", "times", "cause"),
    [
        (b" ", 70 << 20, "unpacks to over"),
        (b'<row r="999999999999"/>', 1, "over 1,048,576 rows"),
        (b'<row><c r="XFD1"/></row>', 4000, "50,000,000 cells"),
    ],
)
def test_a_workbook_bomb_is_refused(workbook, piece, times, cause):
    path = workbook([["a", "label"], [1, "x"]], b"</sheetData>", piece * times + b"</sheetData>")
    with pytest.raises(LimitExceeded, match=cause):
        read(path)


def test_one_long_text_in_many_cells_is_a_bomb_too(workbook, tmp_path):
    row = b'<row><c t="s"><v>0</v></c><c><v>1</v></c></row>'
    path = workbook([["a", "label"]], b"</sheetData>", row * 3000 + b"</sheetData>")
    part = f'<Override PartName="/{ARC_SHARED_STRINGS}" ContentType="{SHARED_STRINGS}"/></Types>'
    with (
        zipfile.ZipFile(path) as first,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w", zipfile.ZIP_DEFLATED) as edited,
    ):
        for name in set(first.namelist()) - {ARC_SHARED_STRINGS}:
            edited.writestr(name, first.read(name).replace(b"</Types>", part.encode()))
        edited.writestr(
            ARC_SHARED_STRINGS, f'<sst xmlns="{SHEET_MAIN_NS}"><si><t>{"x" * 30_000}</t></si></sst>'
        )
    with pytest.raises(LimitExceeded, match="unpacks to over"):
        read(tmp_path / "b.xlsx")


@pytest.mark.parametrize("purpose", ["learn", "predict"])
@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.libsvm", b"0 1:0.5 2:1.5\n1 1:4.5 2:3.5\n"),
        ("a.csv", b"0 1:0.5 2:1.5\n1 1:4.5 2:3.5\n"),
        ("a.arff", b"@relation a\n@attribute a real\n@data\n" + b"1,2,x\n3,4,y\n" * 9),
        ("a.xml", b"<rows>\n<row a='1'/>\n</rows>\n"),
        ("a.pkl", pickle.dumps([1.5])),
    ],
)
def test_another_format_is_named_with_those_that_are_read(tmp_path, purpose, name, data):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InvalidInput, match=f"{name} is not a table.*formats read are CSV"):
        read(tmp_path / name, purpose, model_columns=("a", "b"))


@pytest.mark.parametrize(
    "text",
    [
        "old,n,keep\nnew,n,drop\nold,s,keep\nold,n,keep\n",
        "5.1,red,cat\n4.9,red,dog\n4.7,blue,cat\n",
        "y,y,n\nn,y,n\ny,n,y\n",
    ],
)
def test_a_missing_header_is_named(saved, text):
    with pytest.raises(InvalidInput, match=r"line 1: .* a header seems to be missing"):
        read(saved(text, "a.csv"))


def test_a_header_may_recur_in_its_own_columns(saved):
    x, _, _ = read(saved("milk,eggs,kind\nmilk,,a\n,eggs,b\n"), label="kind")
    assert x == [{"milk": "milk", "eggs": None}, {"milk": None, "eggs": "eggs"}]
