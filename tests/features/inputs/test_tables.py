from collections import Counter

import numpy as np
import pandas as pd
import pytest

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.features.stems import fourier, hashing
from tests.learner.teaching import accuracy, exported, reloaded, same_state, small_learner, teach


def orders(count, seed=0, kinds=("book", "lamp")):
    """Rows whose label needs both a category and a number with a very long tail."""
    rng = np.random.default_rng(seed)
    rows, labels = [], []
    for _ in range(count):
        kind, dear = str(rng.choice(kinds)), rng.random() < 0.5
        price = float(np.exp(rng.normal(7 if dear else 3, 0.5)))
        rows.append({"kind": kind, "price": price, "age": rng.choice([None, rng.normal()])})
        labels.append(f"{'dear' if dear else 'cheap'} {kind}")
    return rows, labels


@pytest.fixture(scope="module")
def taught():
    learner = small_learner()
    teach(learner, *orders(600))
    return learner


@pytest.fixture
def learner(taught):
    return reloaded(taught)


def test_categories_skewed_numbers_and_gaps_are_learned(learner):
    assert accuracy(learner, *orders(200, seed=1)) > 0.95


def test_column_order_and_the_way_a_gap_is_written_do_not_matter(learner):
    rows, labels = orders(600)
    other = small_learner()
    for index, row in enumerate(rows):
        rows[index] = dict(reversed(row.items()))
        if row["age"] is None:
            rows[index]["age"] = [float("nan"), ""][index % 2]
    teach(other, rows, labels)
    assert same_state(exported(learner), exported(other))


def test_an_absent_column_is_missing_and_an_unknown_one_is_named(learner):
    row, snapshot = {"kind": "book", "price": 20}, learner.snapshot()
    assert snapshot.predict([row]).novelty == snapshot.predict([row | {"age": None}]).novelty
    with pytest.raises(InvalidInput, match="row 1 has the unknown column 'prise'"):
        snapshot.predict([row, {"prise": 20}])


def test_late_categories_and_columns_are_learned_without_harm(learner):
    old, checked_before = orders(200, seed=1), learner.snapshot().accept(orders(5, seed=1)[0])
    rows, labels = orders(300, seed=2, kinds=["sofa"])
    rows = [row | {"seats": 2 + index % 3} for index, row in enumerate(rows)]
    assert learner.learn(learner.accept(rows[:200], labels[:200])).receipt.new_columns == ("seats",)
    assert accuracy(learner, rows[200:], labels[200:]) > 0.9
    assert accuracy(learner, *old) > 0.95
    snapshot = learner.snapshot()
    assert snapshot.predict(checked_before).labels == snapshot.predict(old[0][:5]).labels


def test_a_column_may_arrive_during_warm_up():
    learner = small_learner()
    teach(learner, [{"a": 1}, {"a": 2}, {"a": 3}], [0, 0, 0])
    teach(learner, [{"b": "x"}] * 70, [1] * 70, batch=9)
    assert learner.snapshot().predict([{"a": 2}, {"b": "x"}]).labels == [0, 1]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"price": [1]}, "row 1 has an embedding of width 1 in column 'price'"),
        ({"price": float("inf")}, "row 1 has a number in column 'price'"),
        ({"price": np.float16("inf")}, "row 1 has a number in column 'price'"),
        ({"price": 10**400}, "row 1 has a number in column 'price'"),
        ({3: 1}, "row 1 has a column name that is not text"),
        ("price", "row 1 is a str"),
    ],
)
def test_a_bad_row_is_named(taught, row, cause):
    with pytest.raises(InvalidInput, match=cause):
        taught.accept([{"price": 1}, row], ["a", "b"])


def test_too_many_columns_are_refused():
    with pytest.raises(LimitExceeded, match="3 columns; the limit is 2"):
        small_learner(max_vector_width=2).accept([{"a": 1, "b": 2, "c": 3}], [0])


def test_a_batch_that_decodes_to_much_is_checked_whole_and_learned_in_parts(monkeypatch):
    monkeypatch.setattr("sedem_stream.learner.stream.admission.WHOLE_BYTES", 4800)
    monkeypatch.setattr("sedem_stream.learner.stream.admission.PART_BYTES", 4800)
    learner, (rows, labels) = small_learner(), orders(600)
    with pytest.raises(InvalidInput, match="row 600 has a number"):
        learner.accept([*rows, {"price": 1e300}], [*labels, "dear"])
    assert [len(part["input"]) for part in learner.accept(rows, labels).parts] == [100] * 6
    teach(learner, rows, labels, batch=600)
    assert learner.snapshot().status.labels == Counter(labels)
    assert accuracy(learner, *orders(200, seed=1)) > 0.95


def test_many_categories_are_encoded_in_blocks_as_they_are_at_once(learner, monkeypatch):
    rows = [{"kind": f"k{n}", "age": f"a{n % 7}"} for n in range(200)]
    at_once = learner.snapshot().predict(rows).novelty
    monkeypatch.setattr(fourier, "CATEGORIES_PER_BLOCK", 16)
    monkeypatch.setattr(hashing, "MAX_CACHED_KEYS_PER_CALL", 4)
    assert learner.snapshot().predict(rows).novelty == pytest.approx(at_once, abs=1e-4)


def test_a_frame_of_booleans_reads_as_zeros_and_ones():
    frame = pd.DataFrame({"paid": [True, False] * 4, "late": [False, False, True, True] * 2})
    labels = ["yes", "no"] * 4
    of_booleans = small_learner()
    of_numbers = small_learner()
    teach(of_booleans, frame, labels)
    teach(of_numbers, frame.astype(float), labels)
    assert same_state(exported(of_booleans), exported(of_numbers))
    assert accuracy(of_booleans, frame, labels) == 1
