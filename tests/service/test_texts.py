"""Texts and mixed rows, through a real daemon."""

import grpc
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from open_inference.grpc import protocol as oip
from open_inference.grpc.service import GRPCInferenceServiceStub

from sedem_client import Text
from sedem_client.batch import Batch
from sedem_client.encoding import encode_samples
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.values import as_batch
from sedem_stream import Sedem
from sedem_stream.errors import InvalidInput
from sedem_stream.runtime.limits import Limits
from sedem_stream.service import decoding, tensors
from sedem_stream.service.wire import LargeMessage
from sedem_stream.store.format.codec import dumps, loads
from tests.features.inputs.test_mixed import listings
from tests.reliability.fleet import caught_up, eventually
from tests.streams import accuracy, answers, refused
from tests.texts import tickets

CELLS = st.one_of(
    st.none(),
    st.floats(allow_nan=False),
    st.text(min_size=1),
    st.text().map(Text),
    st.binary(),
    st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=3),
)


def comparable(row):
    cells = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in row.items()}
    return {name: (type(cell), cell) for name, cell in cells.items() if cell is not None}


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(st.sampled_from("abc"), CELLS, min_size=1), min_size=1, max_size=4))
def test_any_row_survives_the_wire_the_log_and_being_cut_and_joined(rows):
    batch = loads(dumps(decoding.samples(encode_samples(rows), Limits())))
    parts = [as_batch([batch.take([row]).row(0)]) for row in range(len(rows))]
    whole = Batch.joined(parts)
    assert [comparable(whole.row(row)) for row in range(len(rows))] == list(map(comparable, rows))


def test_a_large_message_of_long_cells_is_parsed_whole():
    row = {"photo": bytes(70_000), "body": Text("é" * 70_000), "vector": np.ones(20_000), "n": 1}
    for x in ([row, {"n": 2}, row], ["é" * 70_000, "", "short"]):
        request = pb.PredictRequest(samples=encode_samples(x))
        assert LargeMessage(type(request), request.SerializeToString(), Limits()).parse() == request


def test_an_embedding_that_is_cut_short_is_refused():
    table = {"columns": ["a"], "rows": [{"cells": [{"embedding": bytes(5)}]}]}
    with pytest.raises(InvalidInput, match="has 5 bytes"):
        decoding.samples(pb.Samples(table=table), Limits())


def test_a_mixed_model_reaches_a_replica(pair):
    frame = tickets(50)
    writing, reading = pair
    rows = [{"body": row["body"], "vector": row["vector"]} for row in listings(40)[0]]
    writing.create_model(text_stem="ngrams")
    writing.learn(rows, frame.label[:40])
    eventually(lambda: caught_up(writing, reading))
    assert answers(reading, rows) == answers(writing, rows)
    assert accuracy(reading, rows, frame.label[:40]) == 1
    assert reading.status().inputs == {"body": "text", "vector": "embedding"}


def test_a_text_stem_must_be_on_the_daemons_list(client, tmp_path):
    with refused("INVALID_ARGUMENT", "--allow-stem"):
        client.create_model(text_stem=str(tmp_path))
    model = Sedem()
    object.__setattr__(model._learner.settings, "text_stem", str(tmp_path))
    model.save(tmp_path / "file")
    with refused("INVALID_ARGUMENT", "--allow-stem"):
        client.import_checkpoint("theirs", tmp_path / "file")


def infer(channel, model, **inputs):
    request = oip.ModelInferRequest(model_name=model, outputs=[{"name": "label"}])
    for name, values in inputs.items():
        if isinstance(values, np.ndarray):
            contents = {"fp32_contents": values.ravel().tolist()}
            request.inputs.add(name=name, datatype="FP32", shape=values.shape, contents=contents)
        else:
            contents = {"bytes_contents": values}
            request.inputs.add(name=name, datatype="BYTES", shape=[len(values)], contents=contents)
    return GRPCInferenceServiceStub(channel).ModelInfer(request).raw_output_contents[0]


@pytest.mark.parametrize("as_rows", [False, True])
def test_open_inference_takes_texts_as_bytes(channel, client, as_rows):
    frame = tickets(6)
    client.create_model(text_stem="ngrams")
    client.learn(frame[["text"]] if as_rows else frame.text, frame.label)
    texts = [text.encode() for text in frame.text]
    assert infer(channel, client.model, input=texts) == tensors.encode(frame.label, "BYTES")
    with pytest.raises(grpc.RpcError, match="a text that is not UTF-8"):
        infer(channel, client.model, input=[b"\xff"])


def test_open_inference_takes_a_mixed_row_by_column(channel, client):
    rows, labels = listings(3)
    client.create_model(stem="pixels", text_stem="ngrams")
    client.learn([row | {"body": None} for row in rows], labels)
    request = oip.ModelMetadataRequest(name=client.model)
    described = GRPCInferenceServiceStub(channel).ModelMetadata(request).inputs
    assert [(each.name, each.datatype, each.shape) for each in described][:2] == [
        ("picture", "BYTES", [-1]),
        ("vector", "FP32", [-1, 5]),
    ]
    inputs = {"picture": [row["picture"] for row in rows], "vector": np.eye(5)[:3]}
    assert infer(channel, client.model, **inputs) == tensors.encode(labels, "BYTES")
