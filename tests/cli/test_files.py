"""`sedem learn`, `predict` and `evaluate`, against a real daemon."""

import csv
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

from sedem_client import StreamBatch
from sedem_stream.ingest import ReadOptions, open_source
from sedem_stream.ingest.reruns.rerun import Rerun
from tests.photos import write_photos
from tests.streams import WIDTH, blobs

KIND = ("--label", "kind")


def as_csv(labels, rows, seed=0):
    x, chosen = blobs(labels, rows, seed)
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow([*(f"f{n}" for n in range(WIDTH)), "kind"])
    writer.writerows([*np.round(row, 2), label] for row, label in zip(x, chosen, strict=True))
    return text.getvalue()


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture
def table(tmp_path):
    (tmp_path / "parts.csv").write_text(as_csv(["007", "7", "bolt"], 600))
    return tmp_path / "parts.csv"


def test_a_table_is_learned_and_predicted_in_order(run, table):
    assert "Learned 600 samples" in run("learn", table, *KIND).stdout
    result = run("predict", table)
    assert [row["prediction"] for row in rows_of(result)] == ["007", "7", "bolt"] * 200
    assert [row["row"] for row in rows_of(result)] == [str(n) for n in range(1, 601)]
    assert not result.stderr


def test_an_export_teaches_what_the_clean_file_does(run, table, connect):
    header, rows = table.read_text().replace(",", ";").replace(".", ",").split("\n", 1)
    export = table.with_name("export.csv")
    export.write_text(f"\ufeffParts, May\n\n{header.upper().replace(';', ' ; ')}\n;;\n{rows}")
    other = ("--model", connect().model)
    run("learn", table, *KIND)
    run("learn", export, *KIND, *other)
    clean = run("predict", table).stdout
    assert run("predict", export).stdout == clean
    assert run("predict", table, *other).stdout == clean


def test_a_file_is_taught_once_unless_asked(run, table, client):
    run("learn", table, *KIND)
    assert "Skipped 600" in run("learn", table, "--label", "KIND").stdout
    assert client.status().samples_seen == 600
    run("learn", table, *KIND, "--again")
    assert client.status().samples_seen == 1200


def test_an_interrupted_run_resumes(run, table, client):
    with open_source(table, ReadOptions("learn", "kind")) as source:
        rerun = Rerun(client, source, table.name, again=False, note=print)
        rerun.plan()
        first, _, marks = next(rerun.batches())
    client.learn_stream([StreamBatch(first.x, first.labels, marks=marks)], source=table.name)
    assert "Learned 344 samples" in run("learn", table, *KIND).stdout
    assert client.status().labels == {"007": 200, 7: 200, "bolt": 200}


def test_a_table_that_has_grown_teaches_only_its_new_rows(run, table, client, connect):
    run("learn", table, *KIND)
    for label, seen in [("nut", 600), ("washer", 630)]:
        table.write_text(table.read_text() + as_csv([label], 30).partition("\n")[2])
        assert re.search(f"Learned 30 .*\nSkipped {seen} ", run("learn", table, *KIND).stdout)
    assert client.status().labels == {"007": 200, 7: 200, "bolt": 200, "nut": 30, "washer": 30}
    assert "Learned 660" in run("learn", table, *KIND, "--model", connect().model).stdout


def test_a_refusal_midway_names_its_line(run):
    text = as_csv(["a"], 256) + as_csv(["b", "c" * 999], 2).partition("\n")[2]
    assert run("learn", "-", *KIND, input=text, status=1).stderr.startswith(
        "Error: 256 samples are learned, but among the next, "
        "the label of line 259 of standard input has 999 characters"
    )


def test_an_error_shows_a_files_control_codes_as_text(run):
    assert r"\x1b]0;x\x07" in run("learn", "-", input="a,\x1b]0;x\x07\n1,2\n", status=1).stderr


def test_a_fault_at_the_end_teaches_nothing(run, table, client):
    table.write_text(table.read_text() + "1,2\n")
    result = run("learn", table, *KIND, status=1)
    assert re.fullmatch(r"Error: .*parts.csv, line 602: fewer fields .*\n", result.stderr)
    assert client.model not in [model.name for model in client.list_models()]


def test_standard_input(run):
    run("learn", "-", *KIND, input=as_csv(["a", "b"], 300))
    row = dict(zip((f"f{n}" for n in range(WIDTH)), blobs(["b"], 1)[0][0].tolist(), strict=True))
    answer = json.loads(run("predict", "-", "--json", input=json.dumps(row | {"id": "01"})).stdout)
    assert (answer["id"], answer["prediction"]) == ("01", "b")


def test_a_table_can_query_a_model_of_vectors(run, taught):
    result = run("predict", "-", *KIND, input=as_csv(["cat", "dog"], 2, seed=1))
    assert [(row["prediction"], row["label"]) for row in rows_of(result)] == [
        ("cat", "cat"),
        ("dog", "dog"),
    ]


def test_a_spreadsheet_runs_no_label(run):
    labels = ["=1+1", "@A1", "-2+3", "-1", 'a,"b']
    run("learn", "-", *KIND, input=as_csv(labels, 100))
    query = as_csv(labels, 5)
    shown = [row["prediction"] for row in rows_of(run("predict", "-", input=query))]
    assert shown == ["'=1+1", "'@A1", "'-2+3", "-1", 'a,"b']
    assert '"prediction": "=1+1"' in run("predict", "-", "--json", input=query).stdout


def test_evaluate_scores_each_label_and_learns_nothing(run, taught, tmp_path):
    text = as_csv(["cat", "dog"], 8, seed=1).replace("dog", r"$\x$", 1)
    picture = tmp_path / "confusion.png"
    result = run("evaluate", "-", *KIND, "--confusion", picture, input=text)
    assert re.search(r"\$\\x\$ +1 +0.0% +- +0.0% +- +dog \(1\)\s+cat +4 +100.0%", result.stdout)
    assert "Accuracy: 87.5% of 8 samples" in result.stdout
    assert r"has not learned $\x$" in result.stderr
    with Image.open(picture) as image:
        assert image.width > 500
    assert taught.status().samples_seen == 100


def test_photos_are_learned_and_evaluated(run, tmp_path, client):
    folder = write_photos(tmp_path / "train", ["007", "nut"], 6)
    whole = (folder / "nut/0-0.JPG").read_bytes()
    for name in ["notes.txt", "loose.jpg", "nut/.DS_Store", "nut/cut.jpg"]:
        (folder / name).write_bytes(whole if name == "loose.jpg" else whole[:-100])
    notes = run("learn", folder).stderr
    assert notes.count("skipped") == 4
    assert "cut.jpg: not a readable image" in notes

    write_photos(folder, ["nut", "washer"], 2, seed=1)
    assert re.search("Learned 4 .*\nSkipped 12 ", run("learn", folder).stdout)
    assert client.status().labels == {"007": 6, "nut": 8, "washer": 2}

    unseen = write_photos(tmp_path / "test", ["007", "nut"], 3, seed=2)
    report = json.loads(run("evaluate", unseen, "--json").stdout)
    assert (report["samples"], report["accuracy"]) == (6, 1)
    (row,) = rows_of(run("predict", unseen / "007/2-1.png"))
    assert (row["path"], row["prediction"]) == (str(unseen / "007/2-1.png"), "007")


def test_a_large_folder_is_taught_once(run, client, tmp_path):
    client.create_model(text_stem="ngrams")
    for label in "ab":
        (tmp_path / label).mkdir()
        for number in range(520):
            (tmp_path / label / f"{number}.txt").write_text(f"{label} {number}")
    assert "Learned 1,040" in run("learn", tmp_path).stdout
    assert "Skipped 1,040" in run("learn", tmp_path).stdout


def test_train_and_test_are_not_taken_for_labels(run, tmp_path):
    for part in ("train", "test"):
        write_photos(tmp_path / part, ["a"], 1)
    assert "the labels would be test, train" in run("learn", tmp_path, status=1).stderr
