"""Connections that drop while the daemon lives on, with batches still in its queue."""

import asyncio
from contextlib import closing

import numpy as np
import pytest

from sedem_client import AsyncClient, Client
from tests.client.relay import Relay
from tests.streams import blobs, in_batches

X, LABELS = blobs(range(4), 3000)
BATCHES = in_batches(X, LABELS, 5)


def stream_blocking(address, model, on_receipt):
    with Client(address, model) as client:
        client.learn_stream(BATCHES, on_receipt=on_receipt)


def stream_with_asyncio(address, model, on_receipt):
    async def run():
        async with AsyncClient(address, model) as client:
            await client.learn_stream(BATCHES, on_receipt=on_receipt)

    asyncio.run(run())


@pytest.mark.parametrize("stream", [stream_blocking, stream_with_asyncio])
def test_each_batch_is_learned_once_and_in_order(daemon, connect, stream):
    troubled, calm, receipts = connect(), connect(), []
    with closing(Relay(daemon.address)) as relay:

        def on_receipt(receipt):
            receipts.append(receipt)
            if len(receipts) in (1, 150, 300):
                relay.cut()

        stream(relay.address, troubled.model, on_receipt)
    calm.learn_stream(BATCHES)

    assert relay.connections > 1
    assert len(receipts) == len(BATCHES)
    assert any(receipt.duplicate for receipt in receipts)
    assert troubled.status().labels == calm.status().labels
    assert np.array_equal(troubled.predict(X[:50]).novelty, calm.predict(X[:50]).novelty)
