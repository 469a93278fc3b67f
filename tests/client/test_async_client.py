import asyncio
import inspect

import numpy as np
import pytest

from sedem_client import AsyncClient, Client
from tests.streams import blobs, in_batches, refused


@pytest.fixture
def run(client):
    """Runs a coroutine function with an AsyncClient of the `client` fixture's model."""

    async def connected(scenario):
        async with AsyncClient(client.address, client.model) as other:
            return await scenario(other)

    return lambda scenario: asyncio.run(connected(scenario))


def test_it_has_the_blocking_client_s_methods():
    def methods(kind):
        public = ((name, each) for name, each in vars(kind).items() if not name.startswith("_"))
        return {name: list(inspect.signature(each).parameters) for name, each in public}

    assert methods(AsyncClient) == methods(Client)


def test_every_call(run, client, tmp_path):
    async def source():
        for batch in in_batches(*blobs(["cat", "dog"], 60), 10):
            yield batch

    async def scenario(model):
        await model.wait_until_ready()
        await model.create_model()
        await model.delete_model()
        assert (await model.learn_stream(source())).samples_seen == 60
        await model.create_checkpoint("a")
        await model.export_checkpoint("a", tmp_path / "a")
        await model.import_checkpoint("b", tmp_path / "a")
        await model.delete_checkpoint("a")
        assert [info.name for info in await model.list_checkpoints()] == ["b"]
        await model.learn(*blobs(["undone"], 5))
        await model.rollback("b")
        assert (await model.predict(blobs(["dog"], 1)[0], ids=["x"])).labels == ["dog"]
        await model.feedback(["x"], ["dog"])
        await model.forget("cat")
        await model.rename("dog", "hound")
        assert model.model in [info.name for info in await model.list_models()]
        return await model.status()

    status = run(scenario)
    assert status == client.status()
    assert status.labels == {"hound": 31}


def test_many_more_callers_than_threads_are_each_given_their_own_answer(run, taught):
    x, labels = blobs(["cat", "dog", "dog"], 300, seed=1)
    x[7, 0] = np.nan

    async def scenario(model):
        asks = [model.predict(row[None], top_k=1 + n % 2) for n, row in enumerate(x)]
        lessons = [model.learn(*blobs(["cat"], 1, seed)) for seed in range(300)]
        return (await asyncio.gather(*asks, *lessons, return_exceptions=True))[:300]

    answers = run(scenario)
    assert "NaN" in str(answers[7])
    for n, answer in enumerate(answers):
        assert n == 7 or (answer.labels, len(answer.top_labels[0])) == ([labels[n]], 1 + n % 2)
    assert taught.status().samples_seen == 400


@pytest.mark.parametrize("bad", [0, 1, 40])
def test_a_refusal_keeps_its_code_while_more_batches_are_being_sent(run, taught, bad):
    batches = in_batches(*blobs(["cat"], 2000), 2)
    batches[bad] = batches[bad][0], ["cat"]
    with refused("INVALID_ARGUMENT", f"^batch {bad}: .*2 rows but 1 labels"):
        run(lambda model: model.learn_stream(batches))
    assert taught.status().samples_seen == 100 + 2 * bad


def test_an_error_of_the_source_is_raised_as_it_is(run, client):
    async def source():
        yield blobs([1], 5)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        run(lambda model: model.learn_stream(source()))
    assert client.status().samples_seen == 5


def test_an_import_that_is_refused_while_it_is_being_sent_keeps_its_code(run, taught, tmp_path):
    (tmp_path / "large").write_bytes(bytes(20 << 20))
    taught.create_checkpoint("taken")
    for _ in range(5):
        with refused("ALREADY_EXISTS"):
            run(lambda model: model.import_checkpoint("taken", tmp_path / "large"))
