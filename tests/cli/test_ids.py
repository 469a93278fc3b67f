"""Samples' ids in `learn`, `predict` and `feedback`, against a real daemon."""

import csv
import hashlib
import io
import json

import pandas as pd
import pytest

from tests.photos import write_photos
from tests.streams import blobs


def parts(ids, labels=("a", "b"), seed=0):
    x, chosen = blobs(labels, len(ids), seed)
    return pd.DataFrame(x.round(2)).add_prefix("f").assign(id=ids, label=chosen)


def named(count, prefix="p-"):
    return [f"{prefix}{n + 100}" for n in range(count)]


def held(client):
    return {each.id: each.label for each in client.samples(1000)}


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.fixture
def on(run, tmp_path):
    """Runs a command on a frame, saved as a file."""

    def on(command, frame, *flags, **options):
        frame.to_csv(tmp_path / "rows.csv", index=False)
        return run(command, tmp_path / "rows.csv", *flags, **options)

    return on


def test_a_corrected_table_replaces_only_the_rows_that_changed(on, client):
    on("learn", frame := parts(range(1, 41)))
    frame.loc[0, "label"], frame.loc[1, "f0"] = "b", 9
    said = on("learn", frame).stdout
    assert "Skipped 38 that it had" in said
    assert "Replaced 2 earlier" in said
    assert held(client) == dict(zip(map(str, frame.id), frame.label, strict=True))
    assert "Learned 0 samples" in on("learn", frame, "--again").stdout


def test_row_numbers_that_start_again_replace_nothing(on, client):
    on("learn", parts(range(20)))
    second = parts(range(30), ("c", "d"))
    assert "seem to be row numbers" in on("learn", second).stderr
    assert client.status().labels == {"a": 10, "b": 10, "c": 15, "d": 15}
    assert "look like row numbers" in on("predict", second[:5], "--keep").stderr
    assert "Replaced 20 earlier" in on("learn", second, "--id", "id", "--again").stdout


@pytest.mark.parametrize(("history", "seen"), [("1MiB", 10), (0, 12)])
def test_of_two_rows_with_one_id_the_later_replaces_if_there_is_a_history(
    on, client, history, seen
):
    client.create_model()
    client.set_history(history)
    frame = parts([*named(10), "p-101", "p-100"])
    said = on("learn", frame, "--id", "id").stdout
    assert ("Replaced 2 earlier" in said, client.status().samples_seen) == (bool(history), seen)
    assert not history or held(client)["p-100"] == "b"
    assert "Skipped 12 that it had" in on("learn", frame, "--id", "id").stdout


def test_a_pipe_says_at_once_that_it_replaces(run):
    run("learn", "-", input=parts(named(4)).to_csv(index=False))
    result = run("learn", "-", input=parts(named(2), ("c",)).to_csv(index=False))
    assert "a row has replaced the sample with its id" in result.stderr


def test_a_moved_photo_is_relabelled_and_a_renamed_label_stays_so(run, client, tmp_path):
    client.create_model(stem="pixels")
    folder = write_photos(tmp_path / "photos", ["bolt", "nut"], 3)
    photo, moved = folder / "bolt/0-0.JPG", folder / "nut/other.jpg"
    name = hashlib.sha256(photo.read_bytes()).hexdigest()
    run("learn", folder)
    for source, target in [(photo, moved), (moved, photo)]:
        source.rename(target)
        assert "Replaced 1 earlier" in run("learn", folder).stdout
        assert (len(held(client)), held(client)[name]) == (6, target.parent.name)

    moved.write_bytes(photo.read_bytes())
    assert "a copy of" in run("learn", folder).stderr
    moved.unlink()
    run("learn", folder)
    client.rename("nut", "hex nut")
    assert "Learned 0 samples" in run("learn", folder).stdout


def test_kept_inputs_are_labelled_and_amended_through_predicts_own_file(on, run, client):
    on("learn", parts(named(20)))
    ids = ["=1+1", "007", None, "007"]
    queries = parts(ids, ("c",)).drop(columns="label")
    queries.iloc[3] = queries.iloc[1]
    answers = pd.read_csv(io.StringIO(on("predict", queries, "--keep").stdout), dtype=str)
    assert "Learned 3 samples; amended 1" in on("feedback", answers.assign(label=[*"cccd"])).stdout
    assert held(client).items() >= {"=1+1": "c", "007": "d", answers.id[2]: "c"}.items()

    result = run("feedback", "-", input="id,label\n007,d\np-100,b\nnever,a\n,a\n")
    assert "Learned 0 samples; amended 1; 1 had that label" in result.stdout
    assert "left out 1 of 3" in result.stderr
    assert "line 5 of standard input, which has no id" in result.stderr
    assert "nothing was learned" in run("feedback", "-", input="id,label\nx,a\n", status=1).stderr
    assert "give --id" in run("feedback", "-", input="key,label\nx,a\n", status=1).stderr


def test_kept_photos_are_labelled_by_sorting_them_into_folders(run, client, tmp_path):
    client.create_model(stem="pixels")
    run("learn", write_photos(tmp_path / "old", ["bolt"], 2))
    folder = write_photos(tmp_path / "new", ["nut"], 2)
    assert list(rows_of(run("predict", folder / "nut", "--keep"))[0])[:2] == ["path", "id"]
    run("feedback", folder)
    assert client.status().labels == {"bolt": 2, "nut": 2}


def test_predict_lists_labels_neighbours_and_reasons(on):
    on("learn", frame := parts(named(60), ("a", "b", "=c")))
    flags = "--top-k", 9, "--similar", 2, "--reasons", 1
    answer = json.loads(on("predict", frame[2:3], "--json", *flags).stdout)
    assert (len(answer["top"]), answer["top"][0]["label"]) == (3, "=c")
    assert [each["label"] for each in answer["similar"]] == ["=c"] * 2
    assert answer["similar"][0]["id"] == "p-102"
    (row,) = rows_of(on("predict", frame[2:3], *flags))
    assert (row["similar_1"], row["similar_1_label"]) == ("p-102", "'=c")
    assert row["prediction_3"] == answer["top"][2]["label"]
    assert row["reason_1"] == answer["reasons"][0]["column"]
    assert "prediction_4" not in row
