"""Messages are read as a file's lines are, and nothing in one can raise."""

import json
from contextlib import suppress

import pytest
from confluent_kafka import Message
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_client import SedemError
from sedem_client.encoding import encode_ids, encode_labels, encode_samples
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.ingest import ReadOptions, open_source
from sedem_stream.ingest.kafka.message_reader import MessageReader
from sedem_stream.ingest.kafka.messages import MessageKind, ParsedMessage, batched, readable_in
from sedem_stream.ingest.kafka.rare_fields import RareFields
from sedem_stream.ingest.remembered import with_reading
from tests.photos import write_photos

ROWS = {"model_columns": ("a", "b"), "model_inputs": {"a": "number", "b": "category"}}
MODELS = [{}, ROWS, *({"model_inputs": {"input": each}} for each in ("text", "vector", "photo"))]


def read(rows, purpose="learn", **options):
    messages = [Message("t", 0, at, None, json.dumps(row).encode()) for at, row in enumerate(rows)]
    reader = MessageReader(ReadOptions(purpose, **options), messages, RareFields())
    return reader, [reader.parse(each) for each in messages]


@pytest.mark.parametrize(
    "row_of",
    [
        lambda n: {" Size ": f"{n},5", "sold": f"2024-01-{n + 1:02}", "ok": True, "gap": "n/a"},
        lambda n: {"zip": 2100 + n, "price": f"$1,{n:03}.50", "share": f"{n}%", "labelled_at": n},
        lambda n: {"vector": str([n + 0.5] * 6)},
        lambda n: {"what did they say?": f"the parcel {n} has not come for {n * 7} days now"},
    ],
)
def test_a_message_is_read_as_a_line_is(tmp_path, row_of):
    rows = [row_of(n) | {"id": n, "Class": ["007", "7", 7.0, "NA"][n % 4]} for n in range(24)]
    (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    with open_source(file, ReadOptions("learn")) as source:
        (batch,) = source.batches()
        x = with_reading(batch.x, source.reading)
    reader, parsed = read(rows)
    assert encode_samples(reader.inputs_of(parsed)) == encode_samples(x)
    assert [(e.id, e.label) for e in parsed] == list(zip(batch.names, batch.labels, strict=True))


def test_columns_may_come_and_go():
    row = {"a": 1, "c": "new", "label": "x"}
    reader, parsed = read([row], ignore=("time",), mixed=("b",), **ROWS)
    assert reader.inputs_of(parsed).row(0) == {"a": 1, "c": "new"}


def test_dates_are_left_out_of_messages_that_come_label_by_label():
    rows = [{"seen": f"2024-01-31T09:{n:02}:00", "a": n % 3, "label": n // 20} for n in range(40)]
    reader, parsed = read(rows)
    assert reader.inputs_of(parsed).row(0) == {"a": 0}


def test_several_labels_are_refused_with_advice_that_works():
    rows = [{"a": 1, "label": each} for each in (["x"], ["x", "y"], "y#x")]
    single, *several = read(rows)[1]
    assert single.label == "x" and all("give --mixed" in each.fault for each in several)
    reader, parsed = read(rows, mixed=("label",))
    assert [each.label for each in parsed] == ["x", "x#y", "x#y"]
    assert reader.inputs_of(parsed).row(0) == {"a": 1}


def test_text_among_numbers_is_refused_even_alone_unless_it_is_meant():
    row = {"a": "twelve", "label": "x"}
    assert "give --mixed" in read([row], **ROWS)[1][0].fault
    assert read([row], mixed=("a",), **ROWS)[1][0].kind is MessageKind.SAMPLE


def test_a_message_cannot_have_a_file_opened(tmp_path):
    write_photos(tmp_path, ["bolt"], 1)
    row = {"photo": str(next(tmp_path.glob("bolt/*"))), "label": "bolt"}
    reader, parsed = read([row], model_inputs={"input": "photo"})
    with pytest.raises(InvalidInput):
        reader.inputs_of(parsed)


ODD = [10**400, 1e39, "", "NA", "1,234", "01/02/2024", "0001-01-01", "[1, 2]", "\ud800", "a.jpg"]
CELLS = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(ODD),
    lambda cells: st.lists(cells, max_size=3) | st.dictionaries(st.just("path"), cells),
    max_leaves=5,
)
OBJECTS = st.fixed_dictionaries(
    {"label": st.just("x") | CELLS}, optional=dict.fromkeys(["a", "b", "B", "id", ""], CELLS)
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(OBJECTS, max_size=3), st.sampled_from(MODELS), st.sampled_from(["learn", "predict"])
)
def test_any_messages_are_sent_whole_or_refused(rows, model, purpose):
    reader, parsed = read(rows, purpose, **model)
    if samples := [each for each in parsed if each.kind is MessageKind.SAMPLE]:
        with suppress(InvalidInput, LimitExceeded, SedemError):
            x = reader.inputs_of(samples)
            assert len(x) == len(samples)
            encode_samples(x)
            encode_ids([each.id for each in samples])
            encode_labels([each.label for each in samples if each.label is not None])


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(st.tuples(st.sampled_from(MessageKind), st.sampled_from(["", "a", "b", "c"]))))
def test_runs_keep_the_order_and_each_makes_one_call(pairs):
    parsed = [
        ParsedMessage(Message(), kind, "" if kind is MessageKind.UNREADABLE else id_)
        for kind, id_ in pairs
    ]
    runs = list(batched(parsed))
    assert [each for run in runs for each in run] == parsed
    for good in map(readable_in, runs):
        ids = [each.id for each in good if each.id]
        assert len({each.kind for each in good}) <= 1
        assert len(set(ids)) == len(ids) in (0, len(good))
