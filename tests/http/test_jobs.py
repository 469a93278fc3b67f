"""Each job over HTTP, checked through the gRPC client."""

import base64
import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from sedem_client.v1 import sedem_pb2 as pb
from sedem_stream.service.http.app import ROUTES
from tests.http.calling import Api, ok, photo, picture, refusal
from tests.streams import answers, blobs

ODD = "../<b>&x=1 #é"


def test_every_method_but_those_for_streams_has_a_route():
    """Only a stream's batches carry marks, so HTTP has none to list."""
    methods = set(pb.DESCRIPTOR.services_by_name["SedemService"].methods_by_name)
    assert methods - {route.method for route in ROUTES} == {
        "LearnStream",
        "PredictStream",
        "ListMarks",
    }


@pytest.mark.parametrize("route", ROUTES, ids=lambda route: route.method)
def test_a_route_takes_every_field_of_its_method(route):
    if request := pb.DESCRIPTOR.message_types_by_name.get(f"{route.method}Request"):
        names = {{"samples": "inputs"}.get(name, name) for name in request.fields_by_name}
        in_path = {"model", "name", "chunk"} if "{name}" in route.path else {"model"}
        assert names - in_path <= set(route.request.model_fields)


def test_late_labels_renaming_and_forgetting(api, taught):
    api.call("predict", inputs=blobs(["owl"], 2)[0].tolist(), ids=[ODD, "b"])
    assert api.call("feedback", ids=[ODD, "c"], labels=[ODD, 1])["expired_ids"] == ["c"]
    api.call("rename", label=ODD, new_label=7)
    api.call("forget", label="dog")
    assert taught.status().labels == {"cat": 50, 7: 1}
    assert refusal(api.send_json("forget", label="dog")).startswith("404 NOT_FOUND")


def test_models_and_checkpoints(api, taught, connect, daemon):
    x, other = blobs(["cat", "dog"], 5)[0], connect()
    before, saved = answers(taught, x), api.call("checkpoints", name="good")
    assert [saved] == api.read("checkpoints")["checkpoints"] == [vars(*taught.list_checkpoints())]
    taught.learn(*blobs(["owl"], 9))
    api.call("rollback", name="good")
    assert answers(taught, x) == before

    file = api.get("checkpoints/good")
    assert file.headers["content-type"] == "application/octet-stream"
    with Api(daemon, other.model) as copy:
        assert refusal(copy.put("checkpoints/a", data=file.content[:-9])).startswith("400")
        assert ok(copy.put("checkpoints/a", data=file.content))["samples_seen"] == 100
        assert answers(other, x) == before
        ok(copy.delete(""))
        assert other.model not in [each["name"] for each in api.read("/v1/models")["models"]]
        copy.call("/v1/models", name=other.model, prior="recent")
        assert other.status().prior == "recent"
    ok(api.delete("checkpoints/good"))
    assert refusal(api.get("checkpoints/good")).startswith("404 NOT_FOUND")


def test_listing_and_editing_samples(api, client):
    x, labels = blobs([ODD, 7], 80)
    ids, labels[0] = [f"{ODD}/{row}" for row in range(80)], 7
    api.call("learn", inputs=x.tolist(), labels=labels, ids=ids)

    page = api.read("samples", label=ODD, limit=2, inputs="true")["samples"]
    assert [(each["id"], each["input"]) for each in page] == [
        (ids[r], x[r].tolist()) for r in (78, 76)
    ]
    (older,) = api.read("samples", label=7, limit=1, before=page[-1]["number"])["samples"]
    assert (older["id"], older["label"], older["input"]) == (ids[75], 7, None)
    assert {each["id"] for each in api.read("samples", ids=ids[:2])["samples"]} == set(ids[:2])
    suspect = api.read("suspects", limit=1)["samples"][0]
    assert (suspect["id"], suspect["label"], suspect["suggested"]) == (ids[0], 7, ODD)

    assert api.call("relabel", ids=ids[:1], labels=[ODD])["edited"] == 1
    api.call("relabel", ids=ids[:1], labels=["slip"], source=ODD)
    (slip,) = api.read("samples", source=ODD)["samples"]
    assert (slip["label"], slip["source"], slip["earlier_labels"]) == ("slip", ODD, [7, ODD])
    assert api.call("undo", source=ODD)["edited"] == 1
    assert api.call("delete", ids=[ids[1], "none"], wait=True)["unknown_ids"] == ["none"]
    api.call("rebuild", wait=True)
    assert client.status().labels == {ODD: 40, 7: 39}
    api.call("history", capacity_bytes=1 << 24)
    assert client.status().history.capacity_bytes == 1 << 24

    client.predict(x[:1], ids=["waiting"])
    assert [each["id"] for each in api.read("review")["samples"]] == ["waiting"]


def test_a_stored_photo_is_only_ever_base64_and_a_thumbnail_is_upright(api, client):
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    files = [picture("red", (200, 100), "JPEG", exif=exif), picture("blue") + b"<script>"]
    client.learn(files, ["a", "b"])
    response = api.get("samples?inputs=true")
    assert response.headers["content-type"] == "application/json"
    assert [each["input"] for each in ok(response)["samples"]] == [photo(f) for f in files[::-1]]
    small, turned = thumbnails(api, 64)
    assert (small.size, turned.size) == ((48, 32), (32, 64))
    assert turned.getpixel((9, 9)) == pytest.approx((255, 0, 0), abs=8)


def test_an_image_array_has_a_thumbnail_too(api, client):
    client.learn(np.full((1, 3, 20, 40), 0.5), ["grey"])
    (image,) = thumbnails(api, 20)
    assert (image.size, image.getpixel((5, 5))) == ((20, 10), pytest.approx((128,) * 3, abs=4))


def thumbnails(api, side):
    listed = api.read("samples", inputs="true", thumbnail=side)["samples"]
    files = (base64.b64decode(each["input"]["$photo"]) for each in listed)
    return [Image.open(io.BytesIO(file), formats=["JPEG"]) for file in files]


def test_an_origin_with_spans(api, client):
    def send(sequence, start):
        spans = [{"source": "log/0", "start": start, "end": start + 1}]
        origin = {"producer": "p", "sequence": sequence, "spans": spans}
        return api.send_json("learn", inputs=[[1, 2]], labels=["a"], origin=origin)

    assert [ok(send(1, 0))["duplicate"] for _ in range(2)] == [False, True]
    assert refusal(send(2, 5)).startswith("409 ABORTED")
    assert api.read("offsets") == {"offsets": {"log/0": 1}}
