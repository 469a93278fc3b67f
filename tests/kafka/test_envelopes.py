"""What Debezium, Kafka Connect and Schema Registry wrap keys and rows in."""

import json
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.errors import InvalidInput
from sedem_stream.ingest.kafka.envelopes import read_key, read_payload
from tests.reliability.kafka import table

FRAME = b"\0" + struct.pack(">i", 12)
SCHEMA = {"type": "struct", "fields": [{"field": "x0", "type": "double"}]}


def connect(payload, schema=SCHEMA):
    return json.dumps({"schema": schema, "payload": payload}).encode()


def event(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"table": "parts"}, "op": op, "ts_ms": 1}


FORMS = {
    "debezium": (lambda row: event("c", after=row), lambda row: event("d", before=row)),
    "debezium in connect": (
        lambda row: connect(event("r", after=row)),
        lambda row: connect(event("d", before=row)),
    ),
    "flattened": (
        lambda row: row | {"__deleted": "false", "__source_ts_ms": 1},
        lambda row: row | {"__deleted": "true"},
    ),
    "connect": (connect, lambda _: connect(None, None)),
    "registry": (lambda row: FRAME + json.dumps(row).encode(), lambda _: None),
}


@pytest.mark.parametrize("form", FORMS)
def test_wrapped_rows_are_learned_replaced_and_erased(kafka, client, learn_here, form):
    written, deleted = FORMS[form]
    rows = [row | {"id": 1000 + n} for n, row in enumerate(table(40))]

    def send(wrap, rows):
        kafka.produce("rows", [(connect({"id": row["id"]}), wrap(row)) for row in rows])
        learn_here()
        return {each.id: each.label for each in client.samples(100)}

    assert len(send(written, rows)) == 40
    assert set(client.status().columns) == rows[0].keys() - {"id", "label"}
    kafka.produce("rows", [(connect({"id": 1039}), written(rows[39] | {"label": "new"}))])
    expected = {str(row["id"]): row["label"] for row in rows[10:]} | {"1039": "new"}
    assert send(deleted, rows[:10]) == expected


def test_an_update_that_leaves_a_long_value_out_only_corrects_the_label(kafka, client, learn_here):
    (row,) = table(1)
    update = row | {"x0": "__debezium_unavailable_value", "label": "new"}
    kafka.produce("rows", [('{"n":5}', event(*each)) for each in [("c", 0, row), ("u", 0, update)]])
    learn_here()
    (sample,) = client.samples(inputs=True)
    assert (sample.id, sample.label, sample.input["x0"]) == ("5", "new", pytest.approx(row["x0"]))


def test_connects_decimals_are_numbers():
    field = {"field": "price", "name": "org.apache.kafka.connect.data.Decimal"}
    schema = {"fields": [{"field": "after", "fields": [field | {"parameters": {"scale": "2"}}]}]}
    assert read_payload(connect(event("c", after={"price": "BNI="}), schema)).cells == {
        "price": 12.34
    }


@pytest.mark.parametrize(
    ("value", "cause"),
    [(FRAME + b"\x02\x08fine", "Avro"), (json.dumps(event("t")).encode(), "no row")],
)
def test_what_holds_no_row_is_refused_with_its_cause(value, cause):
    with pytest.raises(InvalidInput, match=cause):
        read_payload(value)


@pytest.mark.parametrize(
    ("key", "text"),
    [
        (struct.pack(">q", 1001), "1001"),
        (struct.pack(">q", 0x313233), str(0x313233)),
        (struct.pack(">q", -7), "-7"),
        (struct.pack(">i", 7), "7"),
        (b"customer", "customer"),
        (b'{"id": 7}', '{"id": 7}'),
        (FRAME + b'"a"', "a"),
        (FRAME + b'{"id": 7}', '{"id":7}'),
        (connect("ann", {"type": "string"}), "ann"),
        (b"\xff\x00", "ff00"),
    ],
)
def test_keys_are_read_as_their_writers_meant_them(key, text):
    assert read_key(key) == text


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([b"", FRAME, FRAME + b'"\\ud800', b"k" * 300]), st.binary(min_size=1))
def test_any_key_can_be_an_id(start, rest):
    assert 1 <= len(read_key(start + rest).encode().decode()) <= 256
