"""The commands, on a table whose rows have several labels."""

import csv
import io
import json

import pandas as pd
import pytest

from tests.tags import micro_f1, tagged


def saved(path, rows, seed=0):
    x, sets = tagged(rows, seed)
    frame = pd.DataFrame(x.round(3), columns=list("abcdefgh"))
    frame.assign(label=["|".join(map(str, own)) for own in sets]).to_csv(path, index=False)
    return path, sets


def test_learn_evaluate_predict_and_edit(run, client, tmp_path):
    (train, _), (test, truths) = saved(tmp_path / "a.csv", 200), saved(tmp_path / "b.csv", 100, 1)
    assert "F1: micro" in run("learn", train).stdout
    assert "Skipped 200" in run("learn", train).stdout
    assert "micro" in run("status").stdout

    printed = run("predict", test, "--json").stdout.splitlines()
    f1 = micro_f1([json.loads(line)["prediction"] for line in printed], truths)
    report = json.loads(run("evaluate", test, "--json", "--at-least", "micro_f1=0.9").stdout)
    assert report["micro_f1"] == pytest.approx(f1) and report["macro_f1"] > 0.9
    assert "All labels right" in run("evaluate", test).stdout

    run("relabel", "auto:0", "--to", "login", "--to", "7")
    run("relabel", "auto:1", "--to-none")
    listed = run("samples", "auto:0", "auto:1").stdout
    assert [row["label"] for row in csv.DictReader(io.StringIO(listed))] == ["", "7|login"]
    run("feedback", "-", input="id,label\nauto:0,[]\nauto:1,urgent|7\n")
    assert [each.label for each in client.samples(ids=["auto:0", "auto:1"])] == [(7, "urgent"), ()]


def test_the_flag_makes_a_model_multi_label_before_any_row_has_several(run, client):
    run("learn", "-", "--multi-label", input="a,label\n1,x\n2,y\n")
    run("learn", "-", input="a,label\n3,x;y\n")
    assert client.status().labels == {"x": 2, "y": 2}


def test_a_model_of_one_label_refuses_the_flag(run, taught):
    result = run("learn", "-", "--multi-label", input="a,label\n1,x\n", status=1)
    assert "teach a new model" in result.stderr
