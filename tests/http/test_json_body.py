import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.runtime.limits import Limits
from sedem_stream.service.http.json_body import MAX_DEPTH, PIECE_BYTES, JsonBody

AWKWARD = st.text('"\\,:[]{} é😀n', max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | AWKWARD,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(AWKWARD, inner, max_size=4),
    max_leaves=15,
)
PIECES = st.integers(1, 24)
seeded = settings(max_examples=300, derandomize=True, deadline=None, database=None)


def outcome(data, piece_bytes):
    try:
        return repr(JsonBody(data, Limits(), piece_bytes).parse())
    except InvalidInput:
        return "refused"


@seeded
@given(st.lists(VALUES, max_size=3), PIECES, st.booleans(), st.sampled_from([None, 1]))
def test_pieces_give_what_the_whole_would(value, piece_bytes, as_ascii, indent):
    data = json.dumps(value, ensure_ascii=as_ascii, indent=indent).encode()
    assert outcome(data, piece_bytes) == repr(value)


@seeded
@given(st.lists(VALUES, max_size=3), PIECES, st.integers(0, 999), st.text('",:[]{}\\0', max_size=2))
def test_damage_is_judged_alike_wherever_the_cuts_fall(value, piece_bytes, place, damage):
    text = json.dumps(value)
    place %= len(text)
    data = (text[:place] + damage + text[place + 1 :]).encode()
    assert outcome(data, piece_bytes) == outcome(data, PIECE_BYTES)


@pytest.mark.parametrize(
    "text",
    ["[1,]", "[,1]", '{,"a":1}', '{"a":1,}', '{"a":[1],"b":2,"a":[3,4]}', "[1],[2]", "[[1,2"],
)
def test_a_fault_at_a_cut_is_refused(text):
    assert {outcome(text.encode(), size) for size in range(1, 30)} == {"refused"}


def test_a_long_body_is_cut_even_if_its_texts_are_full_of_commas():
    data = json.dumps({"inputs": [{"a,": 'b, "c", d' * 99}] * 2000}).encode()
    assert len(JsonBody(data, Limits())._cuts) >= len(data) // PIECE_BYTES


def test_a_row_of_countless_columns_is_refused_while_it_is_parsed():
    body = JsonBody(json.dumps([dict.fromkeys(range(300_000))]).encode(), Limits())
    with pytest.raises(LimitExceeded, match="262144 keys"):
        body.parse()


def test_depth_and_counts_are_judged_before_any_parsing():
    JsonBody(b"[" * MAX_DEPTH + b'"[[[["' + b"]" * MAX_DEPTH, Limits())
    with pytest.raises(InvalidInput, match="nested more than 16"):
        JsonBody(b"[" * (MAX_DEPTH + 1), Limits())
    for item, count in ((b"0,", 5_000_000), (b"[],", 1_100_000)):
        with pytest.raises(LimitExceeded, match="too many values"):
            JsonBody(b"[" + item * count, Limits())
