"""Connections that drop while the daemon lives on, with batches still in its queue."""

import asyncio
from contextlib import closing

import pytest

from sedem_client import AsyncClient, Client
from tests.client.relay import Relay
from tests.streams import blobs, in_batches

X, LABELS = blobs(range(4), 1200)
BATCHES = in_batches(X, LABELS, 2)


def stream_blocking(address, model, on_receipt):
    with Client(address, model) as client:
        client.learn_stream(BATCHES, on_receipt=on_receipt)


def stream_with_asyncio(address, model, on_receipt):
    async def run():
        async with AsyncClient(address, model) as client:
            await client.learn_stream(BATCHES, on_receipt=on_receipt)

    asyncio.run(run())


def state_of(client):
    return client.status().labels, client.predict(X[:50]).novelty.tolist()


@pytest.fixture(scope="module")
def undisturbed(daemon):
    """The state of a model that has learned the batches over one connection."""
    with Client(daemon.address, "undisturbed") as client:
        client.learn_stream(BATCHES)
        state = state_of(client)
        client.delete_model()
    return state


@pytest.mark.parametrize("stream", [stream_blocking, stream_with_asyncio])
def test_each_batch_is_learned_once_and_in_order(daemon, client, undisturbed, stream):
    receipts = []
    with closing(Relay(daemon.address)) as relay:

        def on_receipt(receipt):
            receipts.append(receipt)
            if len(receipts) in (1, 150, 300):
                relay.cut()

        stream(relay.address, client.model, on_receipt)

    assert relay.connections > 1
    assert len(receipts) == len(BATCHES)
    assert any(receipt.duplicate for receipt in receipts)
    assert state_of(client) == undisturbed
