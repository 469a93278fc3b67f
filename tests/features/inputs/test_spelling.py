"""One cell or label in two spellings, as programs send them."""

from dataclasses import replace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_client.batch import INPUT
from sedem_client.values import as_batch
from sedem_stream import Sedem
from sedem_stream.features.inputs import Schema
from sedem_stream.features.stems.hashing import category_fingerprint
from sedem_stream.settings import Settings
from sedem_stream.store.format.codec import dumps, loads
from tests.streams import SMALL

SETTINGS = Settings(text_stem="none")
CELLS = st.sampled_from([None, "pro", "007", "1.5", "$5", "TRUE", True, 7, 0.5])


def schema_after(*rows):
    batch = as_batch(list(rows))
    return loads(dumps(Schema.of(batch, SETTINGS).admit(batch, SETTINGS, may_grow=True)))


def read(schema, row):
    return schema.read(as_batch([row]), SETTINGS)[INPUT].nan_to_num(-7)


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ("pro", " PRO "),
        ("caf\u00e9", "CAFE\u0301"),
        ("02134", 2134),
        ("02134", "2134.0"),
        ("True", 1),
        (True, "TRUE"),
        ("$1,362.61", 1362.61),
        (0.125, "12,5 %"),
        (12, "12"),
    ],
)
def test_two_spellings_are_one_cell(first, later):
    schema = schema_after({"x": first})
    assert torch.equal(read(schema, {"x": first}), read(schema, {"x": later}))


@pytest.mark.parametrize(("first", "later"), [("m", "M"), ("1.10", "1.1"), ("A-", "A+")])
def test_other_categories_stay_apart(first, later):
    schema = schema_after({"x": first})
    assert not torch.equal(read(schema, {"x": first}), read(schema, {"x": later}))


@pytest.mark.parametrize(
    ("row", "reading", "kind"),
    [
        ({"zip": 2134}, (), "category"),
        ({"zip": 2134}, ("number=ZIP",), "number"),
        ({"shop": 7}, ("category=shop",), "category"),
        ({"order_id": 1}, (), "number"),
        ({"code": 0.37}, (), "number"),
        ({"price": "$5"}, (), "number"),
        ({"price": None}, (), "empty"),
    ],
)
def test_a_columns_first_number_settles_its_kind(row, reading, kind):
    model = Sedem(**SMALL)
    model.learn(replace(as_batch([row | {"size": 1}]), reading=reading), ["a"])
    assert model.status().inputs == dict.fromkeys(row, kind) | {"size": "number"}


@pytest.mark.parametrize("category", ["PRO", "02134", "$5"])
def test_a_layout_of_format_2_hashes_a_category_as_it_is_written(category):
    layout = schema_after({"x": "a"}).fields[INPUT]
    stored = Schema({INPUT: type(layout)(layout.columns, layout.array_columns)})
    stored = stored.admit(as_batch([{"x": category}]), SETTINGS, may_grow=True)
    assert read(stored, {"x": category}).tolist() == [[[-7, category_fingerprint("x", category)]]]


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=6))
def test_rows_are_read_alike_however_they_are_batched(pairs):
    rows = [{"zip": first, "x": second, "size": 1} for first, second in pairs]
    whole = schema_after(*rows)
    schema = schema_after(rows[0])
    for row in rows:
        schema = schema.admit(as_batch([row]), SETTINGS, may_grow=True)
        assert torch.equal(read(schema, row), read(whole, row))


def test_when_a_row_was_labelled_is_not_read_unless_its_user_asks():
    early, late = ({"size": 1, "labelledAt (hour)": hour} for hour in (9, 17))
    schema = schema_after(early)
    assert torch.equal(read(schema, early), read(schema, late))
    asked = replace(as_batch([early]), reading=("date=labelledAt",))
    schema = schema.admit(asked, SETTINGS, may_grow=True)
    assert not torch.equal(read(schema, early), read(schema, late))


def test_a_label_keeps_its_first_spelling():
    model = Sedem(**SMALL)
    model.learn([[0.0], [0.1], [5.0], [5.1]], ["True", "TRUE", "2", 2.0], ids=["a", "b", "c", "d"])
    model.learn([[0.2], [5.2], [9.0]], [True, ["2.0"], "002"])
    model.relabel(["c"], ["true"], wait=True)
    assert model.status().labels == {"True": 4, "2": 2, "002": 1}
