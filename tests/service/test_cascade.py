"""A teacher's verdicts through every transport, and at a replica."""

import asyncio
from dataclasses import asdict

import numpy as np

from sedem_client import AsyncCascade, AsyncClient
from tests.cascading import ask
from tests.http.calling import Api
from tests.reliability.fleet import eventually
from tests.reliability.workload import metric
from tests.streams import blobs, refused

PETS = ["cat", "dog"]


def test_status_metrics_and_a_replica_follow_the_verdicts(writer, pair):
    client, reading = pair
    client.learn(*blobs(PETS, 40))
    client.create_checkpoint("early")
    assert ask(client, *blobs(PETS, 100, seed=1))[0].deferred.all()
    result, _ = ask(client, *blobs(PETS, 300, seed=2))
    cascade = client.status().cascade

    assert cascade.answered == (~result.deferred).sum() > 200
    assert cascade.audits > 3 and cascade.agreement_low < cascade.agreement == 1
    for name in ("agreement", "agreement_low", "audits", "share_answered", "target_accuracy"):
        reported = metric(writer.metrics_url, f"sedem_cascade_{name}", model=client.model)
        assert reported == getattr(cascade, name)
    with Api(writer, client.model) as api:
        assert api.read()["cascade"] == asdict(cascade)

    x, _ = blobs([*PETS, "stranger"], 30, seed=3)
    expected = client.predict(x, target_accuracy=0.95).deferred
    assert expected[2::3].all() and not expected.all()
    eventually(lambda: reading.status().cascade == cascade)
    assert np.array_equal(reading.predict(x, target_accuracy=0.95).deferred, expected)

    client.rollback("early")
    assert client.predict(x, target_accuracy=0.95).deferred.all()
    with refused("INVALID_ARGUMENT", "between 0 and 1"):
        client.predict(x, target_accuracy=0)


def test_the_loop_over_http(daemon, client):
    client.create_model(text_stem="ngrams")
    with Api(daemon, client.model) as api:
        api.call("describe", descriptions={"billing": "Charges and refunds", "login": ""})
        reply = api.call("predict", inputs=["a refund"], ids=["a"], target_accuracy=0.9)
        api.call("feedback", ids=["a"], labels=["login"], teacher=False)
        receipt = api.call("feedback", ids=["a"], labels=["billing"], disputed=["b"])

    (answer,) = reply["predictions"]
    assert (answer["label"], answer["deferred"], receipt["outranked"]) == ("billing", True, 1)


def test_an_async_cascade_asks_several_at_once(client):
    under_way = []

    async def teacher(text):
        under_way.append(text)
        while len(under_way) < 3:
            await asyncio.sleep(0.01)
        return {"a refund": "billing", "my password": 7}.get(text, "nonsense")

    async def main():
        async with AsyncClient(client.address, client.model) as other:
            await other.create_model(text_stem="ngrams")
            await other.describe_labels(["billing", 7])
            cascade = AsyncCascade(other, teacher, target_accuracy=0.9, concurrency=3)
            # Small calls that come together are answered as one batch, and then parted.
            calls = (other.predict(["x"], ids=[n], target_accuracy=0.9) for n in range(8))
            assert all(each.top_labels == [each.labels] for each in await asyncio.gather(*calls))
            return await cascade.predict(["a refund", "my password", "billing?"])

    answers = asyncio.run(asyncio.wait_for(main(), 60))
    assert answers.labels == ["billing", 7, "billing"]
    assert answers.answered_by == ["teacher", "teacher", "fallback"]
    assert {sample.id for sample in client.samples(source="teacher")} == set(answers.ids[:2])
