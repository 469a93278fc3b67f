"""A message that is parsed in pieces is the one that protobuf parses whole."""

import random

import numpy as np
import pytest
from google.protobuf.message import DecodeError
from open_inference.grpc import protocol as oip

from sedem_client.encoding import encode_labels, encode_samples
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.values import as_batch
from sedem_stream.errors import LimitExceeded
from sedem_stream.learner import Learner, preset
from sedem_stream.runtime.limits import MAX_CELLS, Limits
from sedem_stream.service import encoding, wire
from tests.reliability.extremes import nested
from tests.streams import SMALL, blobs

ROWS = [{"size": row, "colour": "é" * row, "gap": None} for row in range(40)]
LEARNING = [
    pb.LearnRequest(model="m", samples=encode_samples(x), labels=encode_labels(range(len(x))))
    for x in (ROWS, np.arange(600).reshape(30, 20), [b"x" * size for size in range(0, 200, 7)])
]
INFERENCE = oip.ModelInferRequest(
    model_name="m",
    inputs=[
        {"name": "a", "shape": [99], "contents": {"int64_contents": range(-9, 90)}},
        {"name": "b", "shape": [99], "contents": {"bytes_contents": [b"red"] * 99}},
    ],
    parameters={"priority": {"int64_param": 1}},
)


@pytest.fixture
def tiny_pieces(monkeypatch):
    monkeypatch.setattr(wire, "PIECE_BYTES", 50)


def measured(kind, data):
    return wire.LargeMessage(kind, data, Limits())


@pytest.mark.parametrize(
    "message", [*LEARNING, pb.LearnStreamRequest(batch=LEARNING[0]), INFERENCE]
)
def test_a_message_arrives_whole_and_names_its_model(tiny_pieces, message):
    large = measured(type(message), message.SerializeToString())
    assert (large.parse(), large.model) == (message, "m")


def test_spliced_and_damaged_messages_are_read_as_protobuf_reads_them(tiny_pieces):
    def outcome(parse):
        try:
            message = parse()
        except DecodeError:
            return None
        message.DiscardUnknownFields()
        return message.SerializeToString()

    rng, sound, outcomes = random.Random(0), [each.SerializeToString() for each in LEARNING], []
    for _ in range(300):
        data = bytearray(b"".join(rng.choices(sound, k=2)))
        data[rng.randrange(len(data))] = rng.randrange(256)
        data = bytes(data)
        outcomes.append(outcome(lambda data=data: pb.LearnRequest.FromString(data)))
        assert outcome(lambda data=data: measured(pb.LearnRequest, data).parse()) == outcomes[-1]
    assert 20 < outcomes.count(None) < 280


@pytest.mark.parametrize("piece_bytes", [200, 1 << 16])
def test_every_item_is_counted(monkeypatch, piece_bytes):
    monkeypatch.setattr(wire, "PIECE_BYTES", piece_bytes)
    columns, rows, cells, labels = 3, 40, 120, 40
    growth = measured(pb.LearnRequest, LEARNING[0].SerializeToString()).growth
    assert growth == (columns + rows + cells + labels) * wire.ITEM_BYTES


def test_a_table_at_the_limit_is_admitted_and_what_is_far_past_it_is_never_parsed():
    row = nested(b"\x0a\x00" * 64, 2)
    at_limit = nested(row * (MAX_CELLS // 64), 2, 3) + b"\x1a\x02\x08\x01" * (MAX_CELLS // 64)
    assert measured(pb.LearnRequest, at_limit).growth > MAX_CELLS * wire.ITEM_BYTES
    for data in (
        nested(nested(b"\x0a\x00" * 4096, 2) * 2048, 2, 3),
        nested(b"\x0a\x00" * 300_000, 2, 3, 2),
        nested(bytes(40 << 20), 2, 1, 2),
    ):
        with pytest.raises(LimitExceeded):
            measured(pb.LearnRequest, data)


def test_a_reply_that_is_encoded_in_pieces_is_the_same(monkeypatch):
    learner, (x, labels) = Learner(preset(**SMALL)), blobs(["cat", 7, "dog"], 30)
    learner.learn(learner.accept(x, labels))
    prediction = learner.snapshot().predict(as_batch(x), top_k=2)
    whole = pb.PredictResponse.FromString(encoding.answers(prediction).data)
    monkeypatch.setattr(encoding, "PIECE_CANDIDATES", 14)
    assert len(whole.predictions) == 30
    assert pb.PredictResponse.FromString(encoding.answers(prediction).data) == whole
    streamed = pb.PredictStreamResponse.FromString(encoding.streamed_answers(prediction).data)
    assert streamed.answers == whole
