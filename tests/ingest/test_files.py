import csv
import io
import json
import os
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest import ReadOptions, open_source
from sedem_stream.ingest.tables.parquet import Parquet
from tests.ingest.reading import read

ROWS = [
    {"id": "a-1", "size": 1.5, "colour": "red", "new": True, "label": "007"},
    {"id": "a-2", "size": None, "colour": None, "new": False, "label": "7"},
]


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.csv", lambda frame, path: frame.to_csv(path)),
        ("a.tsv", lambda frame, path: frame.to_csv(path, sep="\t", decimal=",", index=False)),
        ("a.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("a.PARQUET", lambda frame, path: frame.set_axis([5, 3]).to_parquet(path)),
    ],
)
def test_every_format_gives_the_same_rows(tmp_path, name, save):
    save(pd.DataFrame(ROWS), tmp_path / name)
    assert read(tmp_path / name) == (
        [{"size": 1.5, "colour": "red", "new": 1}, {"size": None, "colour": None, "new": 0}],
        ["007", 7],
        ["a-1", "a-2"],
    )


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    rows=st.lists(
        st.tuples(
            st.none() | st.floats(-1e30, 1e30),
            st.text('xyé,;\t|" \n', max_size=6).map("a{}z".format),
        ),
        min_size=1,
        max_size=5,
    ),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    title=st.sampled_from(["", "Parts\n", "Parts\n\nMay 2024\n"]),
)
def test_a_table_survives_any_dialect(tmp_path_factory, rows, separator, mark, title):
    writer = csv.writer(text := io.StringIO(), delimiter=separator)
    writer.writerow(["size", "weight", "label"])
    for size, label in rows:
        cells = ["" if size is None else repr(size), "0.5"]
        writer.writerow([*(cell.replace(".", mark) for cell in cells), label])
    path = tmp_path_factory.getbasetemp() / "dialect.csv"
    path.write_text(title + text.getvalue())
    x, labels, _ = read(path)
    assert [(row["size"], label) for row, label in zip(x, labels, strict=True)] == rows


def test_thousands_marks_follow_the_decimal_mark(saved):
    assert read(saved("a;b;label\n1.234;2,5;x\n"))[0] == [{"a": 1234, "b": 2.5}]
    assert read(saved('a,b,label\n"1,234",2.5,x\n'))[0] == [{"a": 1234, "b": 2.5}]
    assert read(saved("a;label\n1,234;x\n"), decimal=",")[0] == [{"a": 1.234}]


def test_a_mixed_column_keeps_its_numbers_and_its_text(saved):
    x, _, _ = read(saved("rooms,label\n1,a\n2,a\n4+,b\n"), mixed=("Rooms",))
    assert [row["rooms"] for row in x] == [1, 2, "4+"]


def test_columns_take_the_models_spelling(saved):
    notes = []
    model = {"model_columns": ("Sepal length", "age"), "note": notes.append}
    x, _, ids = read(saved(" SEPAL_LENGTH ,age,species\n1,2,x\n"), "predict", **model)
    assert (x, ids) == ([{"Sepal length": 1, "age": 2}], [1])
    assert "left out species" in notes[0]
    with pytest.raises(InvalidInput, match="lacks the model's age, but has years"):
        read(saved("sepal length,years\n1,2\n"), "predict", **model)


def test_slips_of_spelling_and_free_text_are_noted(saved):
    notes = []
    rows = "".join(f"red,part {n},x\n" for n in range(300))
    read(saved(f"colour,name,label\n{rows}Red.,a,x\n"), note=notes.append)
    assert "line 302: 'Red.' and 'red' are two categories of 'colour'" in notes[0]
    assert "'name' has many different texts" in notes[1]


def test_numbers_with_a_unit_are_noted(saved):
    notes = []
    read(saved("weight,place,label\n5 kg,1st,x\n6.5 kg,2nd,y\n"), note=notes.append)
    (note,) = notes
    assert "'weight' is read as categories; for numbers of 'kg', give --number" in note


def test_a_list_is_a_vector(saved):
    lines = [json.dumps({"embedding": [1, n / 2], "label": n}) for n in range(2)]
    assert read(saved("\n".join(lines)))[0] == [[1, 0], [1, 0.5]]
    with pytest.raises(InvalidInput, match=r"line 3: 'embedding' holds lists of shape \[2\]"):
        read(saved("\n".join([*lines, '{"embedding": [1], "label": 0}'])))
    with pytest.raises(InvalidInput, match="line 3: no list in 'embedding'"):
        read(saved("\n".join([*lines, '{"label": 0}'])))


def test_many_numbered_columns_are_a_vector_in_their_numbers_order(saved):
    order = sorted(range(128), key=str)
    text = ",".join(f"e{n}" for n in order) + ",label\n" + ",".join(map(str, order)) + ",x\n"
    assert read(saved(text))[0] == [list(range(128))]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": 1, "label": 1}\n{"a": 1, "label"\n', "line 2: not one JSON object"),
        ('[\n  {"a": 1, "label": 1}\n]', "JSON Lines has one on each line"),
        ('{"a": {"b": 1}, "label": 1}', "line 1: 'a' holds {'b': 1}"),
        ('{"a": 1, "label": [1, 2]}', "several labels"),
        ('{"a": 1, "label": 1}\n{"A": 1, "label": 1}', "line 2: 'A' is spelled 'a' elsewhere"),
        ("a,kind\n1,x\n", "give --label with one of .*: a, kind"),
        ("age,class,target\n1,first,0\n", "give --label with one of .*: class, target"),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(saved, text, cause):
    with pytest.raises(InvalidInput, match=cause):
        read(saved(text))


@pytest.mark.parametrize("name", ["a.parquet", "a.npz", "a.xlsx", "a.csv.gz", "a.png"])
def test_a_file_that_is_not_what_it_says_is_named(tmp_path, name):
    (tmp_path / name).write_text("nonsense")
    with pytest.raises(InvalidInput, match=name):
        read(tmp_path / name, "predict")


def test_photos_of_floats_and_of_16_bits_are_read(tmp_path):
    Image.new("F", (8, 8), 0.9).save(tmp_path / "depth.tif")
    Image.new("I;16", (8, 8), 900).save(tmp_path / "scan.tif")
    with open_source(tmp_path, ReadOptions("predict")) as source:
        (batch,) = source.batches()
    assert batch.ids == [str(tmp_path / "depth.tif"), str(tmp_path / "scan.tif")]


def test_a_pipe_is_passed_on_before_it_ends():
    def follow(path):
        with open_source(path, ReadOptions("learn")) as source:
            yield from source.batches()

    reader, writer = os.pipe()
    batches = follow(Path(f"/dev/fd/{reader}"))
    with ThreadPoolExecutor() as pool, os.fdopen(writer, "wb", buffering=0) as pipe:
        pipe.write(b"a,label\n1,x\n2,")
        assert pool.submit(next, batches).result(30).labels == ["x"]
        pipe.write(b"y\n")
        assert pool.submit(next, batches).result(30).ids == [2]
        pipe.write(b"tall,z\n")
        with pytest.raises(InvalidInput, match="line 4: 'a' holds numbers"):
            pool.submit(next, batches).result(30)
    os.close(reader)


def test_memory_does_not_grow_with_a_tables_length(saved):
    def peak(rows):
        path = saved("a,label\n" + "".join(f"{n % 99},{'x' * 200}\n" for n in range(rows)))
        tracemalloc.start()
        with open_source(path, ReadOptions("learn")) as source:
            assert sum(len(batch.ids) for batch in source.batches()) == rows
        highest = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return highest

    assert peak(10_000) < 1.5 * peak(1000)


def test_a_parquet_row_group_is_not_held_whole(tmp_path):
    column = np.random.default_rng(0).random(2_000_000)
    pq.write_table(pa.table({"a": column}), tmp_path / "a.parquet", row_group_size=len(column))
    before, records = pa.total_allocated_bytes(), iter(Parquet(tmp_path / "a.parquet"))
    assert next(records) == (1, {"a": column[0]})
    assert pa.total_allocated_bytes() - before < column.nbytes / 2


@pytest.mark.parametrize(
    "cells", [pa.array([2**62], pa.timestamp("us")), pa.array([b"\xff"]).view(pa.string())]
)
def test_a_parquet_cell_that_python_cannot_hold_is_refused(tmp_path, cells):
    pq.write_table(pa.table({"a": cells, "label": [1]}), tmp_path / "a.parquet")
    with pytest.raises(InvalidInput, match=r"cannot read .* as Parquet"):
        read(tmp_path / "a.parquet")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_an_archive_has_a_part_for_each_purpose(tmp_path, save, order):
    x, y = np.arange(1200.0).reshape(300, 2, 2).copy(order), np.arange(300) % 3
    save(tmp_path / "a.npz", x_train=x, y_train=y[:, None], x_test=x[:2], y_test=["007", "b"])
    assert read(tmp_path / "a.npz")[:2] == (x.tolist(), y.tolist())
    assert read(tmp_path / "a.npz", "evaluate") == (x[:2].tolist(), ["007", "b"], [1, 2])


def test_a_column_cannot_be_left_out_of_an_archive(tmp_path):
    np.savez(tmp_path / "a.npz", x=[[1, 2]], y=[0])
    with pytest.raises(InvalidInput, match="not a table"):
        read(tmp_path / "a.npz", ignore=("0",))


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"images": [[1]]}, "needs x and y, or x_train and y_train; it has images"),
        ({"x": [[1], [np.nan]], "y": [0, 1]}, "NaN .* in row 2"),
        ({"x": [[1], [2]], "y": [0]}, "not 2 integers or strings"),
        ({"x": [[1]], "y": np.array([{}])}, "y is object"),
    ],
)
def test_a_faulty_archive_is_refused_with_the_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InvalidInput, match=cause):
        read(tmp_path / "a.npz")
