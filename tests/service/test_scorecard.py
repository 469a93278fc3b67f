"""The scorecard, taught inputs and reasons' values reach a caller whole."""

import json
from types import SimpleNamespace

import numpy as np

from sedem_client import Reason, decoding
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.values import as_batch
from sedem_stream.runtime.querying.predictor import _answer_together, _Job
from sedem_stream.runtime.requests import PredictOptions, Query
from sedem_stream.service import encoding, metrics
from sedem_stream.service.http import replies
from sedem_stream.service.http.shapes import results
from sedem_stream.settings import Settings
from tests.reliability.fleet import eventually
from tests.results import prediction_of, status_of
from tests.streams import blobs

STATUS = status_of(
    {"a": 40, 7: 2, "rare": 1},
    {"a": 0.9, 7: 0.0},
    precisions={"a": 0.75},
    precision_counts={"a": 42, 7: 0},
    missing={"recalls": "One label has one sample."},
    prior="auto",
)
REASONS = [[Reason("plan", 0.5, value)] for value in ("pro", "", "=1+1")]
ANSWERS = prediction_of("ab", [[1, 0]] * 3, taught=np.array([True, False, True]), reasons=REASONS)


def test_a_status_crosses_both_transports():
    sent = encoding.status(STATUS).SerializeToString()
    assert decoding.status(pb.StatusResponse.FromString(sent)) == STATUS
    reply = json.loads(replies.status(STATUS))
    assert reply.keys() == results.Status.model_fields.keys()
    assert reply["missing"] == STATUS.missing
    assert reply["labels"][0].keys() == results.LabelStatus.model_fields.keys()
    assert [list(each.values()) for each in reply["labels"]] == [
        ["a", 40, 0.9, 0.75, 40, 42, None],
        [7, 2, 0.0, None, 2, 0, None],
        ["rare", 1, None, None, None, None, None],
    ]


def test_a_prediction_crosses_both_transports_in_pieces(monkeypatch):
    monkeypatch.setattr(encoding, "PIECE_CANDIDATES", 4)
    reply = pb.PredictResponse.FromString(encoding.answers(ANSWERS).data)
    joined = decoding.prediction([reply, reply], reasons=1)
    assert (joined.taught.tolist(), joined.reasons) == ([True, False, True] * 2, REASONS * 2)
    rows = json.loads(replies.predictions(ANSWERS))["predictions"]
    assert [row["taught"] for row in rows] == [True, False, True]
    assert rows[2]["reasons"][0]["value"] == "=1+1"


def test_queries_that_are_answered_together_each_get_their_own_rows():
    snapshot = SimpleNamespace(settings=Settings(), predict=lambda *_, **__: ANSWERS)
    jobs = [_Job(Query(as_batch(np.zeros((rows, 2))), PredictOptions())) for rows in (1, 2)]
    first, second = _answer_together(snapshot, jobs)
    assert (first.taught.tolist(), second.taught.tolist()) == ([True], [False, True])
    assert second.reasons == REASONS[1:]


def test_only_the_weakest_labels_have_series():
    recalls = {label: 1 - label / 2000 for label in range(2000)}
    readings = list(metrics.label_readings(status_of(dict.fromkeys(recalls, 5), recalls)))
    assert {named["label"] for *_, named in readings} == set(map(str, range(1970, 2000)))
    assert ("label_recall_samples", 5, {"label": "1999"}) in readings


def test_a_replica_gives_the_writers_scorecard_and_knows_what_was_taught(pair):
    writing, reading = pair
    x, labels = blobs(["cat", "dog", "owl"], 300)
    writing.learn(x, labels)
    writing.forget("owl")
    eventually(lambda: reading.status().labels.keys() == {"cat", "dog"})
    (info,) = (each for each in reading.list_models() if each.name == reading.model)
    assert (info.samples_seen, info.samples_held) == (300, 200)
    assert reading.status().precisions == writing.status().precisions != {}
    queries = np.concatenate([x[:2], blobs(["cat"], 1, seed=1)[0]])
    assert reading.predict(queries).taught.tolist() == [True, True, False]
