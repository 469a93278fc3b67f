"""What `learn`, `evaluate` and `predict` say of a model's quality, against a real daemon."""

import csv
import datetime
import io
import json
import re

import numpy as np
import pandas as pd
import pytest

from sedem_client import Text
from tests.streams import blobs


def as_csv(x, labels):
    return pd.DataFrame(x).add_prefix("f").assign(label=labels).to_csv(index=False)


def overlapping(rows, seed):
    """Two labels that the best model tells apart 84% of the time."""
    rng = np.random.default_rng(seed)
    is_yes = rng.random(rows) < 0.5
    return rng.normal(size=(rows, 4)) + is_yes[:, None], np.where(is_yes, "yes", "no")


def rows_of(result):
    return list(csv.DictReader(io.StringIO(result.stdout)))


@pytest.mark.parametrize("is_sorted", [False, True])
def test_learn_ends_with_the_accuracy_of_status_in_any_order(run, client, is_sorted):
    x, labels = overlapping(800, 0)
    order = np.argsort(labels, kind="stable") if is_sorted else np.arange(800)
    printed = run("learn", "-", input=as_csv(x[order], labels[order])).stdout
    status = client.status()
    assert 0.75 < status.prequential_accuracy < 0.9
    assert f"{status.prequential_accuracy:.1%} on {status.samples_scored:,} samples" in printed
    assert status.samples_scored > 400
    assert f": {max(status.labels.values()) / 800:.1%}." in printed
    assert "no better" not in printed


def test_learn_says_when_sorted_labels_are_no_better_than_guessing(run):
    noise = np.random.default_rng(0).normal(size=(600, 4))
    text = as_csv(noise, ["a"] * 480 + ["b"] * 120)
    assert "no better than guessing" in run("learn", "-", input=text).stdout


def test_evaluate_leaves_out_what_was_taught(run, tmp_path):
    taught, unseen = as_csv(*overlapping(300, 0)), as_csv(*overlapping(100, 1))
    run("learn", "-", input=taught)
    both = taught + unseen.partition("\n")[2]
    report = json.loads(run("evaluate", "-", "--json", input=both).stdout)
    alone = json.loads(run("evaluate", "-", "--json", input=unseen).stdout)
    assert (report["samples"], report["taught"]) == (100, 300)
    assert report["accuracy"] == alone["accuracy"]
    assert "Left out: 300" in run("evaluate", "-", input=both).stdout

    picture = tmp_path / "confusion.png"
    printed = run("evaluate", "-", "--confusion", picture, input=taught).stdout
    assert "taught all 300" in printed
    assert "as if it had not been learned" in printed
    assert not picture.exists()
    failed = run("evaluate", "-", "--json", "--at-least", 0, input=taught, status=1)
    assert "no unseen sample" in failed.stderr
    report = json.loads(failed.stdout)
    assert report["accuracy"] is None
    assert report["scorecard"]["prequential_accuracy"] < 0.92
    assert "of 300 samples" in run("evaluate", "-", "--with-taught", input=taught).stdout


def test_the_threshold_of_evaluate_holds_for_the_probabilities_of_predict(run):
    run("learn", "-", input=as_csv(*overlapping(300, 0)))
    unseen = as_csv(*overlapping(200, 1))
    wanted = "--recall", "yes", 0.95
    point = json.loads(run("evaluate", "-", "--json", *wanted, input=unseen).stdout)["threshold"]
    rows = rows_of(run("predict", "-", "--probability", "yes", input=unseen))
    found = [float(r["probability"]) >= point["threshold"] for r in rows if r["label"] == "yes"]
    assert np.mean(found) == point["recall"] >= 0.95
    assert "prediction_2" not in rows[0]
    assert f"{point['threshold']:.4f} or more" in run("evaluate", "-", *wanted, input=unseen).stdout


def test_a_learned_column_that_the_file_lacks_is_named_beside_the_figure(run, client):
    def row(number):
        sold = datetime.date(2024, 1 + number % 12, 5)
        return {"grams": number, "sold": sold, "note": Text(f"a note on fruit {number}")}

    client.create_model(text_stem="ngrams")
    client.learn([row(number) for number in range(20)], ["a", "b"] * 10)
    whole = pd.DataFrame([row(number) for number in range(20, 32)]).assign(label="a")

    def missing(table):
        result = run("evaluate", "-", "--json", input=table.to_csv(index=False))
        return json.loads(result.stdout)["missing_columns"]

    assert missing(whole.assign(note=["only this row has one"] + [None] * 11)) == []
    assert "Scored without" not in run("evaluate", "-", input=whole.to_csv(index=False)).stdout
    for name in ("grams", "sold", "note"):
        for table in (whole.drop(columns=name), whole.assign(**{name: None})):
            text = table.to_csv(index=False)
            assert missing(table) == [name]
            assert f"Scored without: '{name}'" in run("evaluate", "-", input=text).stdout
            notes = run("predict", "-", input=text).stderr.splitlines()
            assert sum(name in note for note in notes) == 1


def test_at_least_sets_the_exit_code(run, taught):
    text = as_csv(blobs(["cat", "dog"], 4, seed=1)[0], ["cat", "dog", "cat", "cat"])
    run("evaluate", "-", "--at-least", 0.75, "--at-least", "F1=0.7", input=text)
    failed = run("evaluate", "-", "--at-least", 0.7, "--at-least", "f1=0.8", input=text, status=1)
    assert "Accuracy: 75.0%" in failed.stdout
    assert re.search(r"f1 is 0.733\d*, which is below 0.8", failed.stderr)
    cats = as_csv(*blobs(["cat"], 4, seed=1))
    assert "two labels" in run("evaluate", "-", "--at-least", "auc=0", input=cats, status=1).stderr


def test_a_bad_flag_is_refused_by_name(run, taught):
    text = as_csv(*blobs(["cat", "dog"], 4, seed=1))
    for words, status, cause in [
        (("evaluate", "--at-least", 90), 2, "from 0 to 1"),
        (("evaluate", "--at-least", "nan"), 2, "from 0 to 1"),
        (("evaluate", "--at-least", "loss=1"), 2, "none of accuracy"),
        (("evaluate", "--at-least", 1, "--with-taught"), 2, "unseen samples"),
        (("evaluate", "--recall", "cat", 0), 2, "above 0"),
        (("evaluate", "--recall", "owl", 0.9), 1, "no label 'owl'; it has cat, dog"),
        (("predict", "--probability", "owl"), 1, "no label 'owl'"),
    ]:
        assert cause in run(*words, "-", input=text, status=status).stderr


def test_replies_that_list_every_label_are_cut_into_parts(run, client, monkeypatch):
    client.learn(*blobs([1, 2, 3], 90))
    text = as_csv(*blobs([1, 2, 3], 10, seed=1))
    monkeypatch.setattr("sedem_stream.cli.answers.MAX_REPLY_LABELS", 9)
    rows = rows_of(run("predict", "-", "--probability", 2, "--top-k", 2, input=text))
    assert [float(row["probability"]) > 0.5 for row in rows] == [n % 3 == 1 for n in range(10)]
    assert ("prediction_2" in rows[0], "prediction_3" in rows[0]) == (True, False)


def test_a_reason_shows_its_cell_which_no_spreadsheet_runs(run):
    run("learn", "-", input="plan,label\n" + "=1+1,a\npro,b\n" * 30)
    (row,) = rows_of(run("predict", "-", "--reasons", 1, input="plan\n=1+1\n"))
    assert (row["reason_1"], row["reason_1_value"]) == ("plan", "'=1+1")
