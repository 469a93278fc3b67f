"""Columns that come, or turn out to be texts, long after a model's first samples."""

import numpy as np
import pandas as pd
import pytest

from sedem_client import SedemError, Text
from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput
from tests.streams import SMALL
from tests.texts import tickets

EARLY = 100


def notes(count, seed, kind=str):
    frame = tickets(count, seed)
    rows = [{"note": kind(text), "age": n % 7} for n, text in enumerate(frame.text)]
    return rows, frame.label.tolist()


def begin(model, early_note=None):
    rows, labels = notes(EARLY, 0)
    model.learn([row | {"note": early_note} for row in rows], labels, ids=range(EARLY))
    return model


def accuracy(model, rows, labels):
    return np.mean(np.array(model.predict(rows).labels) == labels)


@pytest.fixture
def model():
    return Sedem(**SMALL | {"text_stem": "ngrams", "ngram_features": 128})


@pytest.mark.parametrize(("early_note", "kind"), [(None, str), ("ok", str), ("ok", Text)])
def test_a_column_that_turns_out_to_be_text_is_taken_up_row_by_row(model, early_note, kind):
    begin(model, early_note)
    rows, labels = notes(120, 1, kind)
    gained = [
        model.learn([row], [label]).new_columns for row, label in zip(rows, labels, strict=True)
    ]
    assert [each for each in gained if each] == [("note",)]
    model.delete([3])
    assert model.status().inputs["note"] == "text"
    assert accuracy(model, *notes(60, 2)) > 0.9


def test_long_categories_that_recur_stay_categories(model):
    begin(model)
    answers = ["I do not agree at all", "I agree with all of it"] * 40
    model.learn([{"note": answer} for answer in answers], ["a", "b"] * 40)
    assert model.status().inputs["note"] == "category"


def test_numbers_and_embeddings_may_join_a_lone_text(model):
    frame = tickets(EARLY)
    model.learn(frame[["text"]], frame.label)
    model.learn(frame.text[:5], frame.label[:5])
    rows = [{"text": "hello", "price": n % 2} for n in range(60)]
    assert model.learn(rows, ["cheap", "dear"] * 30).new_columns == ("price",)
    assert accuracy(model, rows[:2], ["cheap", "dear"]) == 1
    model.learn([{"text": "hello", "vector": [1, 2, 3]}], ["dear"])
    assert model.status().inputs == {"text": "text", "vector": "embedding", "price": "number"}
    assert accuracy(model, frame.text.tolist(), frame.label.tolist()) > 0.9


def test_a_text_may_join_frames_and_their_bare_arrays(model):
    numbers = np.arange(2.0 * EARLY).reshape(-1, 2) % 7
    model.learn(pd.DataFrame(numbers, columns=["b", "a"]), numbers[:, 0] > 3)
    model.learn(numbers[:5], numbers[:5, 0] > 3)
    model.learn([{"a": 1, "b": 1, "note": Text("hello")}], [0])
    assert model.status().inputs == {"note": "text", "a": "number", "b": "number"}
    assert model.predict(np.array([[6.0, 0.0], [0.0, 1.0]])).labels == [1, 0]


def test_a_late_column_that_could_not_be_learned_is_refused_and_changes_nothing(model):
    before = begin(model).status()
    with pytest.raises(InvalidInput, match="not a readable"):
        model.learn([{"age": 1, "picture": b"GIF"}], ["a"])
    with pytest.raises(InvalidInput, match="embedding of width 2 in column 'age'"):
        model.learn([{"age": [1, 2]}], ["a"])
    assert model.status() == before


def test_a_daemon_answers_by_the_column_once_it_has_replied(client):
    client.create_model(text_stem="ngrams")
    begin(client)
    rows, labels = notes(120, 1, Text)
    late = [{"age": row["age"], "body": row["note"]} for row in rows]
    client.learn_stream((late[at : at + 40], labels[at : at + 40]) for at in (0, 40, 80))
    assert client.status().inputs["body"] == "text"
    rows, labels = notes(60, 2)
    assert accuracy(client, [{"body": row["note"]} for row in rows], labels) > 0.9


def test_without_its_history_a_model_says_why_it_cannot(client):
    client.create_model(text_stem="ngrams")
    begin(client).set_history(0)
    with pytest.raises(SedemError, match=r"column 'body'.* without its whole history"):
        client.learn([{"age": 1, "body": Text("news")}], ["a"])


def test_a_rollback_goes_back_before_a_late_column(client):
    client.create_model(text_stem="ngrams")
    begin(client).create_checkpoint("early")
    for _ in range(2):
        client.learn([{"age": 1, "body": Text("news")}], ["a"])
    client.rollback("early")
    client.delete([3])
    status = client.status()
    assert status.columns == ("age", "note")
    assert sum(status.labels.values()) == EARLY - 1


@pytest.mark.parametrize("beside_others", [False, True])
def test_the_name_of_a_late_column_goes_with_the_last_sample_that_had_it(
    model, tmp_path, beside_others
):
    begin(model)
    others = [{"age": 2}] * beside_others
    for id_ in ("first", "second"):
        rows = [{"age": 1, "diagnosis": Text("news")}, *others]
        model.learn(rows, ["a"] * len(rows), ids=[id_, ""][: len(rows)], source=id_)
    model.undo("second")
    model.delete(["first"])
    assert model.status().inputs["diagnosis"] == "text"  # The undone sample may count again.
    model.delete(["second"])
    assert model.status().columns == ("age", "note")
    model.save(tmp_path / "saved")
    assert b"diagnosis" not in (tmp_path / "saved").read_bytes()
