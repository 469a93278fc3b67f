"""Rows that mix texts, photos, embeddings, dates, numbers and categories."""

import io
import pickle
from datetime import date
from itertools import pairwise

import numpy as np
import pytest
import torch
from PIL import Image

from sedem_client import Text
from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.stems import weights
from sedem_stream.store.format.codec import dumps
from tests.learner.teaching import (
    accuracy,
    as_rows,
    clusters,
    exported,
    reloaded,
    same_state,
    small_learner,
    teach,
)
from tests.streams import SMALL
from tests.texts import tickets

# The image stem gives a photo's mean colour.
SETTINGS = {"stem": weights.register(torch.nn.Identity()), "resolution": 4}
SETTINGS |= {"text_stem": "ngrams", "ngram_features": 128}


def new_learner(**settings):
    return small_learner(**SETTINGS | settings)


def kinds(learner):
    return learner.snapshot().status.inputs


def png(colour):
    Image.new("RGB", (8, 8), colour).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def listings(count, seed=0, gaps=0.0):
    """Each column alone gives the label away."""
    rng, frame = np.random.default_rng(seed), tickets(count, seed)
    rows = []
    for text, place in zip(frame.text, frame.label.factorize()[0].tolist(), strict=True):
        row = {
            "body": text,
            "picture": png(tuple(rng.integers(40, size=3) + 200 * np.eye(3, dtype=int)[place])),
            "vector": np.eye(5)[place] + 0.1 * rng.normal(size=5),
            "price": place + 0.1 * rng.normal(),
        }
        rows.append({name: cell for name, cell in row.items() if rng.random() >= gaps})
    return rows, frame.label.tolist()


@pytest.fixture(scope="module", params=[0, 0.3], ids=["taught whole rows", "taught with gaps"])
def taught(request):
    teach(learner := new_learner(), *listings(150, gaps=request.param))
    return reloaded(learner)


@pytest.mark.parametrize("column", ["body", "picture", "vector", "price"])
def test_any_one_field_is_enough(taught, column):
    rows, labels = listings(60, seed=1)
    assert accuracy(taught, [{column: row[column]} for row in rows], labels) > 0.9


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"picture": b"GIF"}, "in column 'picture', row 1 is not a readable JPEG"),
        ({"picture": "cat.png"}, "row 1 has a string in column 'picture', which holds photos"),
        ({"vector": [1, 2]}, "embedding of width 2 in column 'vector', .* of width 5"),
        ({"vector": [1, 2, 3, 4, np.inf]}, "in column 'vector', row 1 holds inf"),
        ({"body": b"bytes"}, "row 1 has bytes in column 'body', which holds texts"),
        ({"late": Text("news")}, "column 'late', which the model does not read so"),
    ],
)
def test_a_cell_of_the_wrong_kind_is_named(taught, cells, cause):
    with pytest.raises(InvalidInput, match=cause):
        taught.accept([{"price": 1}, cells], ["billing"] * 2)


def test_status_says_how_each_column_is_read():
    row = {"input": Text(""), "picture": b"", "vector": [np.nan] * 2, "price": 1, "plan": "free"}
    teach(learner := new_learner(), [row | {"sold": date(2024, 1, 1)}], ["a"])
    assert kinds(learner) == {
        "input": "text",
        "picture": "photo",
        "vector": "embedding",
        "price": "number",
        "plan": "category",
        "sold": "date",
    }


def test_columns_of_noise_cost_little_even_with_few_samples():
    def score(columns):
        def rows(count, seed):
            x, labels = clusters(range(12), count, seed, spread=3, width=32)
            noise = np.random.default_rng(seed).normal(size=(count, columns))
            return [{"x": e} | cells for e, cells in zip(x, as_rows(noise), strict=True)], labels

        teach(learner := new_learner(), *rows(72, 0), batch=72)
        return accuracy(learner, *rows(400, 1))

    assert score(columns=4) > score(columns=0) - 0.04 > 0.6


def test_a_label_may_need_both_the_text_and_a_column():
    def rows(count, seed):
        frame = tickets(count, seed).assign(plan=["free", "team"] * (count // 2))
        return frame[["text", "plan"]], (frame.label + frame.plan).tolist()

    teach(learner := new_learner(), *rows(90, 0), batch=90)
    assert accuracy(learner, *rows(60, 1)) > 0.95


def test_a_correction_holds_against_every_field():
    teach(learner := new_learner(), *(first := listings(150)))
    teach(learner, first[0][:1], ["login"])
    assert first[1][0] != "login" and accuracy(learner, first[0][:1], ["login"]) == 1


def test_a_first_row_that_misleads_is_read_anew():
    frame = tickets(80)
    rows = [{"body": text, "plan": "free"} for text in frame.text]
    rows[0], labels = {"body": "invoice", "plan": "one that is not offered"}, frame.label.tolist()
    rows[1:] = [row | {"plan": ["free", "team", "pro"][n % 3]} for n, row in enumerate(rows[1:])]
    stepwise, at_once = new_learner(), new_learner()
    teach(stepwise, rows[:1], labels[:1])
    assert kinds(stepwise) == {"body": "category", "plan": "text"}
    for row, label in zip(rows[1:4], labels[1:4], strict=True):
        teach(stepwise := reloaded(stepwise), [row], [label])
    teach(stepwise, rows[4:], labels[4:], batch=100)
    teach(at_once, rows, labels, batch=100)
    assert kinds(stepwise) == {"body": "text", "plan": "category"}
    assert same_state(exported(stepwise), exported(at_once))


def test_a_column_may_first_come_late_in_the_warm_up():
    rows, labels = listings(120)
    teach(learner := new_learner(), [{"price": 0.0}] * 20, labels[:20])
    later = [{"price": 0.0, "vector": row["vector"]} for row in rows]
    assert learner.learn(learner.accept(later[20:90], labels[20:90])).receipt.new_columns == (
        "vector",
    )
    assert accuracy(learner, later[90:], labels[90:]) > 0.9


def test_the_first_rows_go_with_their_label():
    rows = [{"body": "keep this secret from everyone"}, {"body": "my parcel is late again"}]
    teach(learner := new_learner(), rows, ["private", "shipping"])
    assert b"secret" in dumps(learner.state)
    learner.forget("private")
    assert b"secret" not in dumps(learner.state)


@pytest.mark.parametrize(("text_stem", "rows"), [("none", 1), ("ngrams", 64)])
def test_a_column_of_categories_stays_one(text_stem, rows):
    teach(learner := new_learner(text_stem=text_stem), [{"note": "ok"}] * rows, ["a"] * rows)
    teach(learner, [{"note": Text("this is a whole sentence")}] * 9, ["b"] * 9)
    assert kinds(learner) == {"note": "category"}
    assert accuracy(learner, [{"note": "this is a whole sentence"}], ["b"]) == 1


def test_a_lone_text_column_also_takes_texts_and_refuses_late_numbers():
    frame = tickets(70)
    teach(learner := new_learner(), frame[["text"]], frame.label)
    assert accuracy(learner, frame.text, frame.label) == 1
    learner.accept([{"text": "hello", "price": None}], ["a"])
    with pytest.raises(InvalidInput, match="no column 'price'"):
        learner.accept([{"text": "hello", "price": 1}], ["a"])


def test_too_many_or_too_wide_fields_are_refused():
    with pytest.raises(LimitExceeded, match="12288 features; the limit is 8192"):
        new_learner().accept([{f"e{n}": np.ones(4096) for n in range(3)}], ["a"])
    with pytest.raises(LimitExceeded, match="9 columns hold texts"):
        new_learner().accept([{f"e{n}": [1] for n in range(9)}], ["a"])


@pytest.mark.parametrize(
    ("seed", "options"),
    list(
        enumerate(
            [{}, {"prior": "recent"}, {"memory_size": 0}, {"network": "mlp"}, {"preset": "paper"}]
        )
    ),
)
def test_any_gaps_and_any_edits_leave_a_model_that_answers(seed, options):
    rng, (rows, labels) = np.random.default_rng(seed), listings(70, seed, gaps=0.5)
    rows[0] = listings(1)[0][0]
    model = Sedem(**SMALL | SETTINGS | options)
    for start, end in pairwise([0, 1, 3, 20, 45, 70]):
        own = [rng.choice([label, f"rare {start}"], p=[0.8, 0.2]) for label in labels[start:end]]
        model.learn(rows[start:end], own, ids=range(start, end))
        if start > 1:
            model.relabel([start], ["corrected"])
            model.delete([start + 1], wait=False)
            model.forget(own[2])
        model = pickle.loads(pickle.dumps(model)) if start == 20 else model
        answers = model.predict([*rows[:9], {}], top_k=99, ids=range(100, 110), reasons=2)
        np.testing.assert_allclose(answers.top_probabilities.sum(1), 1, atol=1e-3)
    assert len(model.review(3)) == 3 >= len(model.suspects(3))
