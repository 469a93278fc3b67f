import json
from contextlib import ExitStack

import pytest

from sedem_stream.bench.scraping import scrape
from tests.http.calling import JSON, begun, ok, photo, refusal
from tests.reliability.fleet import eventually

V = [0.0] * 8
FORM = {"content-type": "multipart/form-data; boundary=b"}
PART = b'--b\r\nContent-Disposition: form-data; name="%s"\r\n\r\n%s\r\n'

BAD_FIELDS = [
    ({"inputs": [V]}, "labels: field required"),
    ({"input": [V], "labels": ["a"]}, "no field 'input'; this call takes: origin, as_of, source"),
    ({"inputs": "a text", "labels": ["a"]}, "inputs: input should be a valid list"),
    ({"inputs": [], "labels": []}, "inputs: list should have at least 1 item"),
    ({"inputs": V, "labels": [1] * 8}, "also for one sample"),
    ({"inputs": [V], "labels": ["a", "b"]}, "1 rows but 2 labels"),
    ({"inputs": [V], "labels": [1.5]}, "labels[0]: the label is a float"),
    ({"inputs": [V], "labels": [2**64]}, "does not fit 64 bits"),
    ({"inputs": [V], "labels": [1], "ids": [1]}, "ids[0]: input should be a valid string"),
    ({"inputs": [V, "a"], "labels": [1, 2]}, "input 1 is a text, but input 0 is a list"),
    ({"inputs": [V, V[1:]], "labels": [1, 2]}, "input 1 has shape [7], but input 0 has [8]"),
    ({"inputs": [[V, V[1:]]], "labels": [1]}, "lists of different lengths"),
    ({"inputs": [[*V[1:], "1"]], "labels": [1]}, "input 0 must hold only numbers"),
    ({"inputs": [[*V[1:], None]], "labels": [1]}, "input 0 must hold only numbers"),
    ({"inputs": [[10**400] * 8], "labels": [1]}, "does not fit 64 bits"),
    ({"inputs": [[float("nan")] * 8], "labels": [1]}, "finite"),
    ({"inputs": [[]], "labels": [1]}, "empty"),
    ({"inputs": [{}], "labels": [1]}, "no columns"),
    ({"inputs": [{"a": {"b": 1}}], "labels": [1]}, "column 'a' of row 0 must be a number"),
    ({"inputs": [{"a": {"$photo": "?!?!"}}], "labels": [1]}, "not base64"),
    ({"inputs": [{"a": {"$date": "soon"}}], "labels": [1]}, "ISO 8601"),
    ({"inputs": [photo(b"abc")], "labels": [1]}, "takes vectors of width 8"),
    ({"inputs": [V], "labels": ["\ud800"]}, "not valid JSON"),
]
BAD_BODIES = [
    (JSON, b"", "not valid JSON"),
    (JSON, b"[]", "must be a JSON object"),
    (JSON, b'{"labels": ["\xff"]}', "not valid JSON"),
    (JSON, b'{"labels": [1], "labels": [2]}', "duplicate key"),
    (JSON, b'{"inputs": ' + b"[" * 1_000_000, "nested more than 16 deep"),
    (JSON, b'{"inputs": ' + b'{"a":' * 100_000, "nested more than 16 deep"),
    (JSON | {"content-encoding": "gzip"}, b"{}", "must not be compressed"),
    ({"content-type": "multipart/form-data"}, b"", "no boundary"),
    (FORM, PART % (b"inputs", b"a"), "ends before its last boundary"),
    (FORM, PART % (b"inputs", b"\xff") + b"--b--", "send a file with a filename"),
    (FORM, PART % (b"file", b"a") + b"--b--", "no field 'file'"),
    (FORM, b"--b\r\n\0", "not a valid form"),
]


def test_bad_input_is_named_and_changes_nothing(api, taught):
    before = taught.status()
    bodies = [(JSON, json.dumps(fields), cause) for fields, cause in BAD_FIELDS]
    for headers, body, cause in bodies + BAD_BODIES:
        said = refusal(api.post("learn", data=body, headers=headers))
        assert said.startswith("400 INVALID_ARGUMENT") and cause in said, body[:80]
    assert "not in the query" in refusal(api.send_json("predict?top_k=2", inputs=[V]))
    assert "limit is given twice" in refusal(api.get("samples?limit=1&limit=2"))
    assert taught.status() == before


@pytest.mark.parametrize(("verb", "path"), [("POST", "a/learn"), ("PUT", "a/checkpoints/b")])
def test_an_oversized_body_is_refused_before_any_of_it_is_sent(daemon, verb, path):
    with begun(daemon, verb, f"/v1/models/{path}", 1 << 40) as connection:
        response = connection.getresponse()
        assert (response.status, json.load(response)["code"]) == (413, "RESOURCE_EXHAUSTED")


def test_promises_of_large_bodies_keep_nobody_waiting(api, taught, daemon):
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(begun(daemon, "POST", f"/v1/models/{api.model}/predict", 60 << 20))
        assert len(api.call("predict", inputs=[V] * 9000)["predictions"]) == 9000


def test_unknown_routes_and_verbs(api):
    assert refusal(api.get("/v1/nothing")).startswith("404")
    assert refusal(api.get("/%2e%2e/app.py")).startswith("404")
    assert api.get("learn").headers["allow"] == "POST"
    assert "model name 'a b'" in refusal(api.get("/v1/models/a b"))


def calls(daemon, method, code):
    wanted = "sedem_requests_total", {"method": method, "code": code}
    return sum(each.value for each in scrape(daemon.metrics_url) if each[:2] == wanted)


def test_calls_are_counted_with_grpcs(api, taught, daemon):
    before = [calls(daemon, "Rename", code) for code in ("OK", "NOT_FOUND")]
    taught.rename("dog", "a")
    ok(api.send_json("rename", label="cat", new_label="b"))
    api.send_json("rename", label="cat", new_label="b")
    assert calls(daemon, "Rename", "OK") == before[0] + 2
    assert calls(daemon, "Rename", "NOT_FOUND") == before[1] + 1


@pytest.mark.parametrize("unsent", [0, 1])
def test_a_write_whose_caller_leaves_before_it_is_decoded_is_dropped(api, taught, daemon, unsent):
    body = json.dumps({"inputs": [V] * 30_000, "labels": ["owl"] * 30_000}).encode()
    before = calls(daemon, "Learn", "CANCELLED")
    with begun(daemon, "POST", f"/v1/models/{api.model}/learn", len(body) + unsent) as connection:
        connection.send(body)
    eventually(lambda: calls(daemon, "Learn", "CANCELLED") > before)
    assert taught.status().samples_seen == 100
