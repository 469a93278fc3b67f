import pickle
import socket
import subprocess
import sys
import threading

import numpy as np
import pytest

from sedem_client import Client, SedemError
from sedem_client.encoding import PART_ROWS
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.window import MAX_BATCHES
from tests.streams import blobs, in_batches, refused


def test_the_client_needs_neither_torch_nor_the_daemon_s_package():
    check = "import sys, sedem_client; assert not {'torch', 'sedem_stream'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_a_model_name_that_is_not_unicode_is_refused():
    with pytest.raises(SedemError, match="model's name holds text that is not valid Unicode"):
        Client(model="caf\udce9")


def test_an_absent_daemon_is_named():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with Client(address, retry_for=0.2) as client:
            with refused("UNAVAILABLE", address):
                client.status()
            with refused("UNAVAILABLE", address):
                client.learn_stream([blobs([1], 1)])


def test_an_error_crosses_processes(client):
    with pytest.raises(SedemError) as caught:
        client.status()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.code, str(copy)) == (caught.value.code, str(caught.value))


def test_a_large_prediction_is_sent_in_parts(taught):
    x, labels = blobs(["cat", "dog", "dog"], PART_ROWS + 50, seed=1)
    prediction = taught.predict(x, top_k=5)
    assert prediction.labels == labels
    assert np.allclose(prediction.top_probabilities.sum(1), 1, atol=1e-4)
    x[PART_ROWS + 3, 0] = np.nan
    with refused("INVALID_ARGUMENT", f"from row {PART_ROWS} on, row 3 holds NaN"):
        taught.predict(x)


@pytest.mark.parametrize("labels", [["cat"] * 4, [2.5] * 5], ids=["daemon", "client"])
def test_a_refusal_ends_a_stream_after_exactly_the_batches_before_it(taught, labels):
    batches = in_batches(*blobs(["cat"], 500), 5)
    batches[30] = batches[30][0], labels
    with refused("INVALID_ARGUMENT", "^batch 30: "):
        taught.learn_stream(batches)
    assert taught.learn(*batches[0]).samples_seen == 100 + 150 + 5


def test_batches_queued_behind_one_that_the_learner_refuses_are_not_learned(taught):
    batches = in_batches(*blobs(["cat"], 500), 5)
    batches[30][0][1, 0] = np.nan
    with refused("INVALID_ARGUMENT", "^batch 30: row 1 holds NaN"):
        taught.learn_stream(batches)
    assert taught.learn(*batches[0]).samples_seen == 100 + 150 + 5


def test_an_error_of_the_source_is_raised_as_it_is(client):
    def source():
        yield blobs([1], 5)
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        client.learn_stream(source())
    assert client.status().samples_seen == 5


def test_an_empty_stream(client):
    assert client.learn_stream([]) is None


def test_a_silent_source_holds_back_no_acknowledgement(client):
    acknowledged = threading.Event()

    def source():
        yield blobs([1], 5)
        assert acknowledged.wait(60)
        yield blobs([1], 5)

    assert client.learn_stream(source(), on_receipt=lambda _: acknowledged.set()).samples_seen == 10


def test_a_fast_source_is_slowed(client):
    receipts, leads, batch = [], [], blobs([1, 2], 4)

    def source():
        for sent in range(3 * MAX_BATCHES):
            leads.append(sent - len(receipts))
            yield batch

    client.learn_stream(source(), on_receipt=receipts.append)
    assert 1 < max(leads) <= MAX_BATCHES


def test_a_named_stream_resumes(client):
    batches, receipts = in_batches(*blobs([1, 2], 100), 10), []
    client.learn_stream(batches[:6], producer="export.csv")
    client.learn_stream(batches, producer="export.csv", on_receipt=receipts.append)
    assert [receipt.duplicate for receipt in receipts] == [True] * 6 + [False] * 4
    assert client.status().samples_seen == 100


def test_a_resent_write_gets_its_first_answer(taught, stub):
    taught.predict(blobs(["cat"], 1)[0], ids=["a"])
    feedback = pb.FeedbackRequest(model=taught.model, ids=["a", "b"], labels=[{"text": "cat"}] * 2)
    feedback.origin.CopyFrom(pb.Origin(producer="p", sequence=1))
    for is_resent in (False, True):
        reply = stub.Feedback(feedback)
        assert (reply.samples_seen, reply.expired_ids, reply.duplicate) == (101, ["b"], is_resent)

    origin = pb.Origin(producer="p", sequence=2)
    forget = pb.ForgetRequest(model=taught.model, label=pb.Label(text="dog"), origin=origin)
    stub.Forget(forget)
    taught.learn(*blobs(["dog"], 1))
    stub.Forget(forget)
    assert taught.status().labels["dog"] == 1
