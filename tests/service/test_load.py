"""Bursts, large requests and large replies, on a real daemon."""

import asyncio
import os
import queue
import signal
import subprocess
import sys
import time

import grpc
import numpy as np
import pytest

from sedem_client import AsyncClient, Client
from sedem_client.encoding import encode_samples
from sedem_client.v1 import sedem_pb2 as pb
from sedem_client.v1.sedem_pb2_grpc import SedemServiceStub
from sedem_stream.bench import launcher
from sedem_stream.bench.launcher import DaemonProcess
from tests.reliability import extremes, limits
from tests.reliability.workload import metric
from tests.streams import SMALL_OPTIONS, WIDTH, blobs, refused

# A daemon whose deadlines are short, and whose model never finishes learning the label "endless".
STUCK = """
import sys, threading
from sedem_stream.cli import main
from sedem_stream.learner import Learner
from sedem_stream.service import stopping

def learn(learner, batch, *rest, learn=Learner.learn):
    if "endless" in batch.labels:
        print('{"event": "stuck"}', file=sys.stderr, flush=True)
        threading.Event().wait()
    return learn(learner, batch, *rest)

Learner.learn, stopping.GRACE_SECONDS, stopping.STOP_SECONDS = learn, 0.1, 0.5
main()
"""


def eventually(condition):
    for _ in range(3000):
        if condition():
            return
        time.sleep(0.02)
    pytest.fail("it never came true")


def test_no_call_of_a_burst_fails(daemon, taught):
    x, labels = blobs(["cat"], 1)

    async def burst():
        async with AsyncClient(daemon.address, taught.model) as client:
            await client.status()
            calls = asyncio.gather(*(client.predict(x) for _ in range(3500)))
            # They pile up unread, as they do behind a busy event loop.
            os.kill(daemon.pid, signal.SIGSTOP)
            try:
                await asyncio.sleep(0.5)
            finally:
                os.kill(daemon.pid, signal.SIGCONT)
            return await calls

    assert [answer.labels for answer in asyncio.run(burst())] == [labels] * 3500


def test_calls_that_grpc_itself_fails_are_counted(daemon, channel):
    def counted(method):
        return metric(daemon.metrics_url, "sedem_requests_total", method=method) or 0

    before = counted("Forget"), counted("unknown")
    for method, size in (("Forget", 65 << 20), ("Absent", 0)):
        with pytest.raises(grpc.RpcError):
            channel.unary_unary(extremes.SERVICE + method)(bytes(size))
    eventually(lambda: (counted("Forget"), counted("unknown")) == (before[0] + 1, before[1] + 1))


def test_a_stream_ends_when_its_model_is_deleted(taught):
    receipts = queue.SimpleQueue()

    def batches():
        yield blobs(["cat"], 5)
        receipts.get(timeout=60)
        taught.delete_model()
        yield blobs(["cat"], 5)

    with refused("NOT_FOUND", "batch 1.*deleted"):
        taught.learn_stream(batches(), on_receipt=receipts.put)
    assert taught.model not in [model.name for model in taught.list_models()]


def test_large_requests_arrive_whole_over_a_stream(taught, stub):
    x, labels = blobs(["cat", "dog"], 5000, seed=1)
    samples = encode_samples(x)
    request = pb.PredictStreamRequest(batch={"model": taught.model, "samples": samples, "top_k": 4})
    replies = [reply.answers.predictions for reply in stub.PredictStream(iter([request] * 5))]
    assert [[answer.label.text for answer in reply] for reply in replies] == [labels] * 5


def test_the_client_splits_a_prediction_by_top_k(taught):
    x, labels = blobs(["cat", "dog"], 1100, seed=1)
    prediction = taught.predict(x, top_k=2000)
    assert (prediction.labels, prediction.top_probabilities.shape) == (labels, (1100, 2))


def test_a_reply_is_refused_by_the_size_of_its_labels(client, stub):
    client.learn(*blobs(extremes.texts(20, 256), 20))
    samples = encode_samples(np.zeros((4000, WIDTH)))
    with pytest.raises(grpc.RpcError, match=r"reply's labels could take 81\d{6} bytes"):
        stub.Predict(pb.PredictRequest(model=client.model, samples=samples, top_k=20))


def test_long_column_names_are_stored_once(client, data_dir):
    names = extremes.texts(100, 256)
    rows = [dict.fromkeys(names) | {names[0]: row % 2} for row in range(300)]
    labels = [row % 2 for row in range(300)]
    client.learn(rows, labels)
    assert client.predict(rows, ids=range(300)).labels == labels
    assert client.feedback(range(300), labels).samples_seen == 600
    log = (data_dir / "models" / client.model).glob("log.sqlite*")
    # The names take 0.1 MB, and so 30 MB if each row has them.
    assert sum(file.stat().st_size for file in log) < 6e6


def test_a_write_that_never_ends_does_not_outlast_sigterm(tmp_path, monkeypatch):
    popen = subprocess.Popen
    with monkeypatch.context() as patch:
        patch.setattr(
            launcher,
            "Popen",
            lambda command, **rest: popen([sys.executable, "-c", STUCK, *command[3:]], **rest),
        )
        daemon = DaemonProcess("--data-dir", tmp_path, *SMALL_OPTIONS).start()
    try:
        with Client(daemon.address) as client, grpc.insecure_channel(daemon.address) as channel:
            client.learn(*blobs(["cat"], 20))
            samples = encode_samples(blobs(["endless"], 1)[0])
            request = pb.LearnRequest(samples=samples, labels=[{"text": "endless"}])
            call = SedemServiceStub(channel).Learn.future(request)
            eventually(lambda: daemon.events("stuck"))
            assert daemon.stop() == 0
            assert call.code() is grpc.StatusCode.UNAVAILABLE
        with Client(daemon.start().address) as client:
            assert client.status().labels == {"cat": 20}
    finally:
        daemon.kill()


def test_the_search_reports_a_daemon_that_outgrows_its_cap():
    trial = limits.run([extremes.Extreme(extremes.learn(np.eye(2)))], seconds=60, cap=10**7)
    assert trial.memory.has_died
    assert not trial.passed
