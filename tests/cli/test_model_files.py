"""`predict` and `evaluate` on exports and checkpoints, and one model beside another."""

import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from sedem_stream.cli.evaluation.comparison import aligned, mcnemar_p_value
from sedem_stream.errors import Refusal
from sedem_stream.ingest import SourceBatch
from sedem_stream.ingest.source import SourceSample


def orders(rows, seed):
    """Only the size and the plan together tell the label."""
    rng = np.random.default_rng(seed)
    size, plan = rng.normal(size=rows).round(4), rng.choice(["basic", "pro"], rows)
    label = np.where((size > 0) == (plan == "pro"), "keep", "drop")
    tickets = [f"T{seed}-{row}" for row in range(rows)]
    return pd.DataFrame({"ticket": tickets, "size": size, "plan": plan, "outcome": label})


FLAGS = "--id", "ticket", "--label", "outcome"


@pytest.fixture
def unseen(run, tmp_path):
    """A file of new rows, for a model that has the checkpoint `good`."""
    run("learn", "-", *FLAGS, input=orders(200, 0).to_csv(index=False))
    run("checkpoint", "create", "good")
    orders(100, 1).to_csv(path := tmp_path / "unseen.csv", index=False)
    return path


@pytest.fixture
def export(run, unseen, tmp_path):
    run("checkpoint", "export", "good", tmp_path / "good.safetensors")
    return tmp_path / "good.safetensors"


def test_a_file_and_a_checkpoint_answer_as_the_daemon_did(run, client, unseen, export):
    commands = [
        ("predict", unseen, "--top-k", 2, "--similar", 2, "--reasons", 1, "--probability", "keep"),
        ("evaluate", unseen, "--recall", "keep", 0.9),
    ]
    expected = [run(*words).stdout for words in commands]
    assert "\nT1-0," in expected[0]
    client.forget("keep")
    assert [run(*words, "--checkpoint", "good").stdout for words in commands] == expected
    client.delete_model()
    assert [run(*words, "--model-file", export).stdout for words in commands] == expected


def test_a_model_that_got_worse_fails_beside_its_checkpoint(run, client, unseen, export):
    same = run("evaluate", unseen, "--baseline-checkpoint", "good", "--max-drop", 0)
    assert "Only the model is right on 0 samples, and only the baseline on 0" in same.stdout

    alone = json.loads(run("evaluate", unseen, "--json").stdout)
    client.forget("keep")
    words = "evaluate", unseen, "--json", "--baseline-file", export
    failed = run(*words, "--max-drop", 0.1, status=1)
    assert "accuracy fell from the baseline's" in failed.stderr
    report = json.loads(failed.stdout)
    assert report["baseline"] == alone
    changes = report["comparison"]
    assert changes["lost"] - changes["gained"] == round(
        100 * (alone["accuracy"] - report["accuracy"])
    )
    assert changes["p_value"] < 0.001
    run(*words)
    run(*words, "--max-drop", "f1=0.9")
    run(
        "evaluate",
        unseen,
        "--model-file",
        export,
        "--baseline-model",
        client.model,
        "--max-drop",
        0,
    )


def test_each_model_reads_its_own_columns_and_neither_is_tested_on_the_others_lessons(
    run, connect, unseen
):
    blind, lessons = connect().model, pd.read_csv(unseen)[:30].to_csv(index=False)
    run("learn", "-", *FLAGS, "--ignore", "plan", "--model", blind, input=lessons)
    report = json.loads(run("evaluate", unseen, "--json", "--baseline-model", blind).stdout)
    assert report["samples"] == report["baseline"]["samples"] == 70
    assert report["accuracy"] > 0.9 > 0.7 > report["baseline"]["accuracy"]

    run("learn", unseen, "--model", blind)
    refused = run("evaluate", unseen, "--baseline-model", blind, status=1)
    assert "every sample was taught to one of the two" in refused.stderr


def test_what_cannot_be_done_is_refused_with_its_cause(run, unseen, export):
    file = "--model-file", export
    for status, cause, *words in [
        (2, "need a model that learns", "predict", unseen, *file, "--keep"),
        (2, "takes the place of --model", "predict", unseen, *file, "--model", "other"),
        (1, "is not a sedem checkpoint", "predict", unseen, "--model-file", unseen),
        (1, "no checkpoint named 'bad'", "predict", unseen, "--checkpoint", "bad"),
        (2, "--max-drop needs --baseline", "evaluate", unseen, "--max-drop", 0),
        (2, "save the pipe", "evaluate", "-", "--baseline-file", export),
        (1, "the baseline: there is no model", "evaluate", unseen, "--baseline-model", "absent"),
    ]:
        assert cause in run(*words, status=status).stderr


def batches(rows, rng):
    samples = [SourceSample({"x": row}, row, "a", f"line {row}", "") for row in rows]
    cuts = sorted({0, len(rows), *rng.integers(len(rows), size=5).tolist()})
    return [SourceBatch.of(samples[a:b]) for a, b in pairwise(cuts)]


@pytest.mark.parametrize("seed", range(5))
def test_two_readings_are_paired_row_by_row_however_they_were_cut(seed):
    rng, rows = np.random.default_rng(seed), list(range(40))
    pairs = list(aligned(batches(rows, rng), batches(rows, rng)))
    assert all(one == other for one, other in pairs)
    assert [row for one, _ in pairs for row in one.ids] == rows
    for missing in (rng.integers(39), 39):
        fewer = [row for row in rows if row != missing]
        with pytest.raises(Refusal, match="read different rows"):
            list(aligned(batches(fewer, rng), batches(rows, rng)))


def test_the_p_value_is_that_of_the_exact_test():
    assert mcnemar_p_value(0, 0) == 1
    for gained, lost in [(0, 5), (3, 3), (40, 22)]:
        expected = binomtest(gained, gained + lost).pvalue
        assert mcnemar_p_value(gained, lost) == pytest.approx(expected)
