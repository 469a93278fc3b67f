from concurrent.futures import ThreadPoolExecutor

from tests.http.calling import Api, ok, picture, refusal

BATCH = {"inputs": [[1.0, 2.0]], "labels": ["a"]}
REUSED = "400 INVALID_ARGUMENT: the idempotency key has been used for another request"


def test_copies_of_a_write_sent_at_once_are_applied_once(daemon, client):
    def send(_):
        with Api(daemon, client.model) as api:
            return api.call("learn", "key", **BATCH)

    with ThreadPoolExecutor(6) as pool:
        receipts = list(pool.map(send, range(6)))
    assert sorted(each["duplicate"] for each in receipts) == [False] + [True] * 5
    assert client.status().samples_seen == 1


def test_a_key_is_refused_for_any_other_request(api, client):
    api.call("learn", "key", **BATCH)
    for label in "bcdefg":
        assert refusal(api.send_json("learn", "key", **BATCH | {"labels": [label]})) == REUSED
    assert refusal(api.send_json("forget", "key", label="a")) == REUSED
    origin = {"producer": "p", "sequence": 1}
    assert "not both" in refusal(api.send_json("learn", "new", **BATCH, origin=origin))
    assert client.status().labels == {"a": 1}


def test_a_refused_write_does_not_use_up_its_key(api, taught):
    assert api.send_json("rename", "key", label="owl", new_label="b").status_code == 404
    assert not api.call("rename", "key", label="cat", new_label="b")["duplicate"]
    assert api.send_json("checkpoints", "other", name="no name").status_code == 400
    assert api.call("checkpoints", "other", name="name")["name"] == "name"


def test_a_form_is_the_same_request_under_a_new_boundary(api):
    form = {"files": {"inputs": picture("red")}, "data": {"labels": "a"}}
    sent = [api.post("learn", **form, headers={"idempotency-key": "key"}) for _ in range(2)]
    assert sent[0].request.body != sent[1].request.body
    assert [ok(each)["duplicate"] for each in sent] == [False, True]


def test_writes_that_have_no_origin_get_their_first_reply_again(api, client):
    for _ in range(2):
        api.call("/v1/models", "create", name=api.model)
    assert refusal(api.send_json("/v1/models", name=api.model)).startswith("409 ALREADY_EXISTS")
    client.learn(BATCH["inputs"], ["a"])
    assert api.call("checkpoints", "save", name="a") == api.call("checkpoints", "save", name="a")
    assert refusal(api.send_json("checkpoints", "save", name="b")) == REUSED

    # A late copy must not delete the model that has taken the name since.
    ok(api.delete("", headers={"idempotency-key": "delete"}))
    client.learn(BATCH["inputs"], ["new"])
    ok(api.delete("", headers={"idempotency-key": "delete"}))
    assert client.status().labels == {"new": 1}
