"""HTTP and gRPC teach the same model, and get the same answers from it."""

import base64
import json
from dataclasses import asdict
from datetime import date, datetime

import numpy as np
import pytest

from sedem_client import Text
from tests.http.calling import JSON, Api, ok, photo, picture, refusal
from tests.reliability.fleet import caught_up, eventually
from tests.streams import answers, blobs

LABELS = ["<img src=x onerror=alert(1)>", "../a/b?c=d&e", 7]
COLOURS = ["red", "blue", "green"]
X, Y = blobs(LABELS, 60)
KINDS = {
    "vectors": X,
    "integers": np.round(X).astype(np.int64),
    "images": np.random.default_rng(0).integers(0, 256, (9, 12, 10, 3)),
    "float images": np.random.default_rng(0).random((9, 12, 10)),
    "photos": [picture(colour, (40 + row, 32)) for row, colour in enumerate(COLOURS * 3)],
    "texts": [f"the {colour} one, number {row} 😀" for row, colour in enumerate(COLOURS * 15)],
    "rows": [
        {"sold": date(2024, 1 + row % 12, 5), "size": float(x[0]), "count": row, "new": row < 9}
        | ({"colour": COLOURS[row % 3]} if row % 5 else {"size": None, "sold": None})
        for row, x in enumerate(X)
    ],
    "mixed rows": [
        {"note": Text(colour), "picture": picture(colour), "vector": X[row], "at": datetime.min}
        for row, colour in enumerate(COLOURS * 3)
    ],
}


def as_json(value):
    match value:
        case bytes():
            return photo(value)
        case Text():
            return {"$text": value}
        case date():
            return {"$date": value.isoformat()}
        case dict():
            return {name: as_json(cell) for name, cell in value.items()}
        case list():
            return list(map(as_json, value))
    return value.tolist() if isinstance(value, np.ndarray) else value


def as_reply(prediction):
    return [
        {
            "label": label,
            "confidence": prediction.confidences[row],
            "expert": prediction.experts[row],
            "novelty": prediction.novelty[row],
            "unknown": prediction.unknown[row],
            "taught": prediction.taught[row],
            "deferred": False,
            "top": [
                {"label": each, "probability": prediction.top_probabilities[row][place]}
                for place, each in enumerate(prediction.top_labels[row])
            ],
            "similar": [pytest.approx(vars(each)) for each in prediction.similar[row]],
            "reasons": [],
        }
        for row, label in enumerate(prediction.labels)
    ]


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_input(api, client, connect, kind):
    x, twin = KINDS[kind], connect()
    labels, ids = Y[: len(x)], [f"a/{row}" for row in range(len(x))]
    api.call("/v1/models", name=api.model, text_stem="ngrams")
    twin.create_model(text_stem="ngrams")
    receipt = api.call("learn", inputs=as_json(x), labels=labels, ids=ids)
    assert receipt == json.loads(json.dumps(vars(twin.learn(x, labels, ids=ids))))
    assert answers(client, x) == answers(twin, x)
    options = {"top_k": 2, "similar": 2, "false_alarm_rate": 0.4, "prior": "observed"}
    reply = api.call("predict", inputs=as_json(x), **options)
    assert reply == {"predictions": as_reply(twin.predict(x, **options))}


def test_a_batch_that_is_parsed_in_pieces(api, taught):
    x = blobs(["cat", "dog"], 4000)[0]
    reply = api.call("predict", inputs=x.tolist(), top_k=5, similar=1)
    assert reply["predictions"] == as_reply(taught.predict(x, top_k=5, similar=1))


def test_vectors_as_base64(api, taught):
    packed = [{"$float32": base64.b64encode(row).decode()} for row in X]
    assert api.call("predict", inputs=packed) == api.call("predict", inputs=X.tolist())
    assert "four bytes for each" in refusal(api.send_json("predict", inputs=[{"$float32": "AAAA"}]))


def test_status(api, taught):
    expected = json.loads(json.dumps(asdict(taught.status(target_accuracy=0.5))))
    names = ("recall", "precision", "recall_count", "precision_count", "threshold")
    figures = {name: expected.pop(f"{name}s") for name in names}
    labels = [
        {"label": each, "count": 50} | {name: figures[name].get(each) for name in names}
        for each in ("cat", "dog")
    ]
    assert api.read(target_accuracy=0.5) == expected | {"labels": labels}


def test_a_model_that_knows_a_column_of_dates_takes_plain_strings_and_nulls(api, client):
    client.learn(rows := KINDS["rows"], Y)
    plain = [row | {"sold": row["sold"] and str(row["sold"])} for row in rows]
    for part in (slice(None), slice(1)):
        reply = api.call("predict", inputs=plain[part], reasons=2)["predictions"]
        expected = client.predict(rows[part], reasons=2)
        assert [each["confidence"] for each in reply] == expected.confidences.tolist()
        assert reply[0]["reasons"] == [pytest.approx(vars(each)) for each in expected.reasons[0]]
    assert "ISO 8601" in refusal(api.send_json("predict", inputs=[{"sold": "31/01/2024"}]))


def test_json_as_programs_really_write_it(api, client):
    body = '\ufeff{"inputs": [{"a": NaN, "b": 1}], "labels": ["\\u00e9"], "ids": null}\r\n'.encode()
    headers = {"content-type": "Application/JSON; charset=utf-8"}
    ok(api.post("learn", data=body, headers=headers))
    ok(api.post("learn", data=iter([body[:9], body[9:]]), headers=JSON))
    assert client.status().labels == {"é": 2}


def test_photos_as_a_form_and_in_every_spelling_of_base64(api, client):
    files = [picture(colour, kind="JPEG") for colour in COLOURS]
    uploads = [("inputs", ("a.jpg", file)) for file in files]
    ok(api.post("learn", files=uploads, data={"labels": ["é/1", "b", "c"], "ids": ["x", "y", "z"]}))
    expected = as_reply(client.predict(files, top_k=2, similar=1))
    assert [each["label"] for each in expected] == ["é/1", "b", "c"]
    reply = api.post("predict", files=uploads, data={"top_k": 2, "similar": 1})
    assert ok(reply)["predictions"] == expected
    first, second, third = (photo(file)["$photo"] for file in files)
    spellings = [
        f"data:image/jpeg;base64,{first}",
        f"{second[:76]}\r\n{second[76:]}\n",
        third.replace("+", "-").replace("/", "_").rstrip("="),
    ]
    reply = api.call("predict", inputs=[{"$photo": each} for each in spellings], top_k=2, similar=1)
    assert reply["predictions"] == expected


def test_open_inference(api, taught):
    x, path = blobs(["cat", "dog"], 3)[0], f"/v2/models/{api.model}"
    expected = taught.predict(x)
    assert api.read(path)["inputs"] == [{"name": "input", "datatype": "FP32", "shape": [-1, 8]}]
    assert api.read(f"{path}/versions/1/ready")["ready"] and api.read("/v2/health/ready")["ready"]
    assert api.get("/v2/models/absent/ready").status_code == 409
    tensor = {"name": "x", "datatype": "FP32", "shape": [3, 8], "parameters": {}}
    for data in (x, x.ravel()):
        # Triton's client names no Content-Type.
        body = json.dumps({"id": "9", "inputs": [tensor | {"data": data.tolist()}]})
        reply = ok(api.post(f"{path}/infer", data=body))
        outputs = {each["name"]: each["data"] for each in reply["outputs"]}
        assert (reply["id"], outputs["label"]) == ("9", expected.labels)
        assert outputs["confidence"] == expected.confidences.tolist()
    reply = api.send_json(f"{path}/infer", inputs=[tensor | {"data": [1.0]}])
    assert "does not hold the 24" in refusal(reply)


def test_open_inference_by_column(api, client):
    client.learn(rows := [{"mm": 1, "hue": "red"}, {"mm": 9, "hue": "blue"}], ["small", "large"])
    inputs = [
        {"name": "mm", "datatype": "INT32", "shape": [2], "data": [1, 9]},
        {"name": "hue", "datatype": "BYTES", "shape": [2, 1], "data": [["red"], ["blue"]]},
    ]
    reply = api.call(f"/v2/models/{api.model}/infer", inputs=inputs, outputs=[{"name": "label"}])
    assert [each["data"] for each in reply["outputs"]] == [client.predict(rows).labels]


def test_a_replica_serves_reads_and_names_the_writer_for_the_rest(pair, replica):
    writing, reading = pair
    writing.learn(X, Y)
    eventually(lambda: caught_up(writing, reading))
    with Api(replica, reading.model) as api:
        reply = api.call("predict", inputs=X.tolist(), similar=1)
        assert reply["predictions"] == as_reply(reading.predict(X, similar=1))
        assert (api.read()["samples_seen"], api.read("/v1/server")["role"]) == (60, "replica")
        for response in (
            api.send_json("learn", inputs=X.tolist(), labels=Y),
            api.send_json("predict", inputs=X[:1].tolist(), ids=["a"]),
            api.get("samples"),
            api.delete(""),
        ):
            assert refusal(response).startswith("409 FAILED_PRECONDITION")
            assert "writer" in response.text
