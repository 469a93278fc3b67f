import pytest

from sedem_stream.datasets.sources import read_csv
from sedem_stream.errors import InvalidInput

CLEAN = "width,height,kind\n1.5,2,007\n3,4e1,nut\n"


@pytest.fixture
def read(tmp_path):
    def read(text, label=None, encoding="utf-8"):
        (tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return read_csv(tmp_path / "table.csv", label)

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", ",\n") + ",,,\n",
        CLEAN.replace("kind", "KIND"),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("1.5", '"1,5"'),
        "Parts list\n\n" + CLEAN,
        "Parts list,,\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        ",width,height,kind\n0,1.5,2,007\n1,3,40,nut\n",
        "kind,width,height\n007,1.5,2\nnut,3,40\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    x, y = read(text, label="kind")
    assert x.tolist() == [[1.5, 2], [3, 40]]
    assert y.tolist() == ["007", "nut"]


def test_rows_with_no_label_are_left_out_with_a_warning(read):
    with pytest.warns(UserWarning, match="no label are left out: 2"):
        assert read(CLEAN + "5,6,\n7,8,NA\n")[1].tolist() == ["007", "nut"]


def test_plain_integer_labels_are_integers(read):
    assert read("a,b\n1,10\n2,-3\n")[1].tolist() == [10, -3]


def test_a_column_called_label_is_the_label_wherever_it_stands(read):
    x, y = read("Label,a,b\ncat,1,2\n")
    assert (x.tolist(), y.tolist()) == ([[1, 2]], ["cat"])


def test_categories_and_gaps_make_rows(read):
    x, _ = read("size,colour,y\n1,red,a\nN/A,,b\n")
    assert x.tolist() == [{"size": 1.0, "colour": "red"}, {"size": None, "colour": None}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a table"),
        ("width,kind\n", "no rows"),
        ("width,,kind\n1,2,a\n", "line 2: column 2 has no name"),
        ("1.5,2,a\n3,4,b\n", "add a header"),
        (CLEAN + "5,6\n", "line 4: fewer fields"),
        (CLEAN + "5,tall,x\n", "line 4: 'height' holds numbers, but 'tall'"),
        ("a;y\n1.5;x\n2,5;y\n", "line 3: 'a' holds numbers, but '2,5'"),
        ("a;y\n1,500;x\n", "line 2: '1,500' could have decimals or thousands"),
        ("a;y\n1.500;x\n", "line 2: '1.500' could have decimals or thousands"),
        ("a,y\n1e39,x\n", "line 2: 'a' holds '1e39'"),
        (CLEAN + "5,6,x,7\n", "line 4: column 4 has no name"),
        (CLEAN + '5,6,"x\n7,8,y\n', "line 4: a quotation mark"),
        ("kind,a,y\nx,1,1\ny,2,2\nTotal,3,3\n", "line 4: this looks like a row of totals"),
    ],
)
def test_an_ambiguous_table_is_refused_with_the_cause(read, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(text)


def test_a_missing_label_column_lists_the_columns(read):
    with pytest.raises(InvalidInput, match="width, height, kind"):
        read(CLEAN, label="class")


def test_another_encoding_is_named(read):
    with pytest.raises(InvalidInput, match="UTF-8"):
        read(CLEAN, encoding="utf-16")


def test_a_multi_label_table_keeps_its_rows_with_no_label(tmp_path):
    (tmp_path / "tags.csv").write_text("a,label\n1,x|y\n2,\n3,y\n")
    assert read_csv(tmp_path / "tags.csv", multi_label=True)[1].tolist() == [("x", "y"), (), ("y",)]
