"""Several labels for one sample, through a daemon's transports."""

import json

import numpy as np

from sedem_client import Cascade
from tests.http.calling import Api, ok, picture
from tests.reliability.fleet import eventually
from tests.streams import answers, refused
from tests.tags import micro_f1, tagged


def test_sets_travel_over_grpc_and_come_back_from_a_checkpoint(client):
    client.create_model(multi_label=True)
    x, sets = tagged(200)
    client.learn(x[:2], [["billing"], []], ids=["a", "b"])
    client.learn(x[2:], sets[2:], source="rest")
    unseen, truths = tagged(100, seed=1)
    before = answers(client, unseen)
    assert micro_f1(client.predict(unseen).labels, truths) > 0.9
    status = client.status()
    assert status.multi_label and status.micro_f1 > 0.9 and 0 < status.thresholds[7] <= 0.5

    client.create_checkpoint("good")
    client.relabel(["a", "b"], [[], [7, "login"]])
    listed = client.samples(ids=["a", "b"])
    assert [(each.label, each.earlier_labels) for each in listed] == [
        ((7, "login"), ((),)),
        ((), (("billing",),)),
    ]
    client.undo("rest")
    assert client.status().labels == {7: 1, "login": 1}
    client.rollback("good")
    assert answers(client, unseen) == before
    assert [each.label for each in client.samples(ids=["a", "b"])] == [(), ("billing",)]


def test_a_model_of_one_label_refuses_a_set(taught):
    with refused("INVALID_ARGUMENT", "row 0 has 2 labels.*multi_label"):
        taught.learn(np.zeros((1, 8)), [["cat", "dog"]])
    assert taught.status().samples_seen == 100


def test_http_takes_and_gives_lists(daemon, client):
    api, (x, sets) = Api(daemon, client.model), tagged(150)
    api.call("learn", inputs=x.tolist(), labels=sets)
    query = [[2, 2, 0, 0, 0, 0, 0, 0], [0] * 8]
    found = api.call("predict", inputs=query)["predictions"]
    assert [each["label"] for each in found] == [["billing", "login"], []]
    assert api.read()["micro_f1"] > 0.9
    tensor = {"name": "input", "datatype": "FP32", "shape": [2, 8], "data": query}
    outputs = api.call(f"/v2/models/{client.model}/infer", inputs=[tensor])["outputs"]
    assert list(map(json.loads, outputs[0]["data"])) == [["billing", "login"], []]


def test_a_form_has_a_photos_labels_as_a_json_list(daemon, client):
    files = [("inputs", ("a.png", picture(colour))) for colour in ("red", "blue")]
    labels = {"labels": ['["red", "warm"]', "[]"]}
    ok(Api(daemon, client.model).post("learn", files=files, data=labels))
    assert client.status().labels == {"red": 1, "warm": 1}


def test_a_teacher_of_sets_is_asked_less_and_less(client):
    client.create_model(multi_label=True)
    x, sets = tagged(640)
    truths = {row.tobytes(): own for row, own in zip(x, sets, strict=True)}
    result = Cascade(client, lambda row: truths[row.tobytes()], 0.9).predict(x)
    own = [row for row, who in enumerate(result.answered_by) if who == "model"]
    assert len(own) > 200
    assert np.mean([set(result.labels[row]) == set(sets[row]) for row in own]) > 0.87


def test_a_replica_answers_with_the_writers_sets(pair):
    (writing, reading), (x, sets) = pair, tagged(100)
    writing.learn(x, sets)
    eventually(lambda: reading.model in [model.name for model in reading.list_models()])
    eventually(lambda: reading.status().samples_seen == 100)
    unseen, _ = tagged(20, seed=1)
    assert answers(reading, unseen) == answers(writing, unseen)
    assert reading.status().micro_f1 == writing.status().micro_f1
