"""Uploaded files: a preview, learning, and predictions."""

import asyncio
import csv
import hashlib
import io
import json
import re
import zipfile
from types import SimpleNamespace

import openpyxl
import pytest

from sedem_client import SedemError, StreamBatch
from sedem_stream.ingest.sent_files import SentFile
from sedem_stream.runtime.concurrency.threads import UPLOADS
from sedem_stream.runtime.limits import Limits
from sedem_stream.service.http.files import jobs, routes
from sedem_stream.service.http.files.core_model import CoreModel
from sedem_stream.service.http.files.reading import UploadReader
from sedem_stream.service.http.shapes.files import PredictForm
from tests.http.calling import ok, picture, refusal
from tests.reliability.fleet import eventually
from tests.runtime.test_residency import Site

FRUIT = """id,grams,zip,picked,kind
a,150,01234,2024-01-05,apple
b,170,01234,2024-02-06,apple
c,8,99999,2024-03-07,grape
d,6,99999,2024-04-08,grape
e,7,99999,2024-04-09,
"""


def send(api, job, content, name="fruit.csv", stream=False, **options):
    files = [("files", (name, content))] if isinstance(content, str | bytes) else content
    return api.post(f"files/{job}", files=files, data=options, stream=stream)


def lines(response):
    assert response.status_code == 200, response.text
    return [json.loads(line) for line in response.text.splitlines()]


def numbers(rows, last_label="b"):
    body = "".join(f"{row},{row % 7},{'ab'[row % 2]}\n" for row in range(rows))
    return f"x,y,label\n{body}-1,0,{last_label}\n"


def workbook(text):
    book = openpyxl.Workbook()
    for row in csv.reader(io.StringIO(text)):
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


def test_a_preview_says_how_each_column_is_read(api, client):
    undecided = ok(send(api, "preview", FRUIT))
    assert "give --label" in undecided["problem"]
    assert undecided["columns"][2] == {
        "name": "zip",
        "read_as": None,
        "examples": ["01234", "99999"],
    }
    preview = ok(send(api, "preview", FRUIT, label="kind"))
    parts = [column["read_as"] for column in preview["columns"]]
    assert parts == ["id", "number", "category", "date", "label"]
    assert (preview["rows"], preview["is_whole"], preview["problem"]) == (4, True, None)
    assert preview["labels"] == [{"label": "apple", "count": 2}, {"label": "grape", "count": 2}]
    assert "left out 1 row with no label" in preview["notes"][-1]
    changed = ok(send(api, "preview", FRUIT, label="kind", ignore=["id", "picked"], number="zip"))
    parts = [column["read_as"] for column in changed["columns"]]
    assert parts == ["ignore", "number", "number", "ignore", "label"]
    assert client.model not in [model.name for model in client.list_models()]


@pytest.mark.parametrize("name", ["fruit.csv", "fruit.xlsx"])
def test_a_file_is_learned_once_and_can_be_taken_back(api, client, name):
    def learn(text):
        content = workbook(text) if name.endswith("xlsx") else text
        return lines(send(api, "learn", content, name, label="kind"))[-1]["result"]

    first = learn(FRUIT)
    assert (first["source"], first["learned"]) == (name, 4)
    assert client.status().labels == {"apple": 2, "grape": 2}
    assert client.status().inputs["picked"] == "date"
    edited = FRUIT.replace("02-06,apple", "02-06,pear")
    second = learn(edited)
    assert (second["learned"], second["replaced"], second["skipped"]) == (1, 1, 3)
    api.call("undo", writes=second["writes"])
    assert client.status().labels == {"apple": 2, "grape": 2}
    assert learn(edited)["learned"] == 1


def test_predictions_keep_the_files_cells_as_text(api, client):
    grams = [*range(150, 170), *range(20)]
    client.learn([{"grams": each, "note": "a"} for each in grams], ["=apple"] * 20 + ["b"] * 20)
    table = 'grams,note,prediction\n160,"=cmd|x",old\n5,"two\nlines, more",-1\n'
    steps = lines(send(api, "predict", table, keep=True))
    rows = list(csv.reader(io.StringIO("".join(step["csv"] or "" for step in steps))))
    assert rows[0] == ["grams", "note", "prediction", "prediction.1", "confidence", "unknown"]
    assert [row[:4] for row in rows[1:]] == [
        ["160", "'=cmd|x", "old", "'=apple"],
        ["5", "two\nlines, more", "-1", "b"],
    ]
    assert (steps[-1]["done"], steps[-1]["total"], len(client.review())) == (2, 2, 2)


def test_photos_get_the_ids_that_they_have_in_a_folder(api, client):
    red, blue = picture("red"), picture("blue")
    photos = [("files", each) for each in [("r.png", red), ("x.png", b"no"), ("b.png", blue)]]
    last = lines(send(api, "learn", photos, labels=["red", "red", "7"]))[-1]
    assert last["notes"] == ["skipped x.png: not a readable JPEG or PNG file"]
    assert {sample.id: sample.label for sample in client.samples()} == {
        hashlib.sha256(red).hexdigest(): "red",
        hashlib.sha256(blue).hexdigest(): 7,
    }
    answers = lines(send(api, "predict", photos))[0]["csv"].splitlines()
    assert [line.split(",")[:2] for line in answers[1:]] == [["r.png", "red"], ["b.png", "7"]]
    assert "r.png has no label" in refusal(send(api, "learn", photos))


def test_no_path_in_a_file_is_opened(api, client, tmp_path):
    (photo := tmp_path / "red.png").write_bytes(picture("red"))
    table = f"picture,grams,label\n{photo},1,a\n{photo},2,b\n"
    lines(send(api, "learn", table, name=str(photo.with_suffix(".csv"))))
    assert client.samples(1, inputs=True)[0].input["picture"] == str(photo)
    client.delete_model()
    client.learn([{"picture": picture("red"), "grams": 1}], ["a"])
    assert "only the command opens the files" in refusal(send(api, "learn", table))


def bomb():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as book:
        book.writestr("xl/sharedStrings.xml", bytes(65 << 20))
    return file.getvalue()


def test_a_faulty_file_gets_its_cause_and_teaches_nothing(api, client):
    cases = [
        ("a.csv", b"", "400 .* a.csv is not a table: it is empty"),
        ("a.csv", b"x,label\n\xff\xfe,a\n", "400 .* a.csv is not UTF-8"),
        ("a.csv", numbers(600) + "1,2\n", "400 .* a.csv, line 603: fewer fields"),
        ("a.csv", numbers(600) + "lots,2,a\n", "400 .* line 603: 'x' holds numbers"),
        ("a.jsonl", '{"x": 1, "y": "\\ud800", "label": "a"}', "400 .* not valid Unicode"),
        ("a.xlsx", b"PK not really", "400 .* cannot read a.xlsx as an Excel workbook"),
        ("a.xlsx", bomb(), "413 .* unpacks to more than the limit of 64 MiB"),
        ("a.csv.gz", b"any", "400 .* cannot be uploaded"),
        ("a.png", b"no", "400 .* a.png has no label"),
    ]
    for name, content, cause in cases:
        assert re.match(cause, refusal(send(api, "learn", content, name)))
    two = [("files", ("a.csv", FRUIT)), ("files", ("b.csv", FRUIT))]
    assert "one table at a time" in refusal(send(api, "learn", two))
    assert "must be a form" in refusal(api.send_json("files/learn", files=[FRUIT]))
    assert client.model not in [model.name for model in client.list_models()]


def test_a_file_that_the_model_refuses_halfway_is_taken_back(api, client):
    *steps, last = lines(send(api, "learn", numbers(600, last_label="long" * 100)))
    assert [step["done"] for step in steps] == [256, 512]
    assert "line 602 of fruit.csv" in last["error"]
    assert (client.status().labels, client.sources()) == ({}, [])
    assert lines(send(api, "learn", numbers(600)))[-1]["result"]["learned"] == 601


def test_a_file_whose_sender_leaves_is_taken_back(api, client):
    with send(api, "learn", numbers(20_000), stream=True) as response:
        assert json.loads(next(response.iter_lines()))["total"] == 20_001
    eventually(lambda: not client.status().labels)


def test_a_file_is_not_taken_back_from_a_new_model_of_the_same_name(tmp_path):
    async def scenario():
        site = Site(tmp_path)
        async with site.running() as models:
            upload = CoreModel(SimpleNamespace(model="a", core=site.core, writer=site.core))
            batches = [StreamBatch([[0.0], [1.0]], ["x", "y"])]
            await asyncio.to_thread(upload.learn_stream, batches, on_receipt=id, source="file")
            await models.delete("a")
            await site.teach("a")
            with pytest.raises(SedemError, match="deleted"):
                await asyncio.to_thread(upload.take_back)
            assert (await site.core.status("a")).labels == {"a": 4}

    asyncio.run(scenario())


def test_slow_readers_hold_no_thread_and_their_answers_do_not_pile_up(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "BATCHES_PER_ROUND", 1)
    form = PredictForm(files=[SentFile("a.csv", b"x\n" + b"1\n" * 300)])
    names = [f"m{number}" for number in range(UPLOADS._max_workers)]
    site = Site(tmp_path)
    predicted = []

    class CountingModel(CoreModel):
        def predict(self, x, ids):
            predicted.append(len(x))
            return super().predict(x, ids)

    async def upload(name):
        """Start a job on the model `a`, which takes its turns under another name."""
        caller = SimpleNamespace(require=lambda: None)
        call = SimpleNamespace(model=name, route=SimpleNamespace(method="Predict"), caller=caller)
        reader = UploadReader(form, "predict", await site.core.status("a"), Limits())
        model = CountingModel(SimpleNamespace(model="a", core=site.core))
        return routes.run_job(call, jobs.PredictJob(model, reader, keep=False))

    async def scenario():
        async with site.running():
            teacher = CoreModel(SimpleNamespace(model="a", core=site.core, writer=site.core))
            batches = [StreamBatch([{"x": 0}, {"x": 1}], ["no", "yes"])]
            await asyncio.to_thread(teacher.learn_stream, batches, on_receipt=id, source="file")
            stalled = [await upload(name) for name in names]
            first_lines = [await anext(each) for each in stalled]

            # This one needs a thread, and the turn of a stalled upload's model.
            whole = [line async for line in await upload(names[0])]
            assert [line.done for line in whole] == [256, 300, 300]
            assert predicted == [256] * len(stalled) + [256, 44]
            for first_line, rest in zip(first_lines, stalled, strict=True):
                assert [first_line] + [line async for line in rest] == whole

    asyncio.run(asyncio.wait_for(scenario(), 120))


def test_a_file_may_give_each_row_several_labels(api, client):
    table = "x,label\n" + "".join(f"{row},{['a|b', 'a', 'b'][row // 10]}\n" for row in range(30))
    preview = ok(send(api, "preview", table))
    assert (preview["multi_label"], preview["label_count"]) == (True, 2)
    lines(send(api, "learn", table))
    assert lines(send(api, "predict", "x\n3\n"))[0]["csv"].splitlines()[1].startswith("3,a|b,")
    as_of = client.status().history.latest_write
    client.rename("b", "c")
    assert api.read("samples/count", label="c") == {"count": 20}
    stale = api.send_json("learn", inputs=[{"x": 1}], labels=[["a", "b"]], as_of=as_of)
    assert refusal(stale) == "409 ABORTED: meanwhile, the label 'b' has been renamed to 'c'"
