"""Images are encoded ahead of their turn, and the model is the one that the log replays."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from unittest.mock import Mock

import numpy as np
from structlog.testing import capture_logs

from sedem_stream.errors import InvalidInput
from sedem_stream.features.stems.encoder import Encoder
from sedem_stream.learner import Snapshot
from sedem_stream.runtime.errors import StepFailed
from sedem_stream.runtime.requests import Origin, Write
from sedem_stream.store.changes import Rename
from tests.learner.teaching import pictures
from tests.runtime.rig import learning, state_after

BATCHES = [learning(*pictures([0, 1], 30, seed)) for seed in range(6)]


@cache
def state_after_all():
    return state_after(*BATCHES)


def test_batches_encoded_on_another_thread_are_learned_bit_for_bit(rig, monkeypatch):
    threads, encode = set(), Encoder.__call__

    def recorded(encoder, inputs):
        threads.add(threading.current_thread())
        return encode(encoder, inputs)

    monkeypatch.setattr(Encoder, "__call__", recorded)
    # The stem is fitted again after the first batch, which outdates what was encoded by then.
    rig.write(BATCHES[0])
    rig.write(*BATCHES[1:])
    # The writer, and as many of the others as the pool had to start.
    assert threading.current_thread() in threads and len(threads) in (2, 3)
    assert rig.state() == state_after_all()


def test_two_batches_are_encoded_at_once(rig, monkeypatch):
    meeting, met, encode = threading.Barrier(2, timeout=20), [], Snapshot.encode

    def after_meeting(snapshot, batch):
        met.append(meeting.wait())
        return encode(snapshot, batch)

    rig.write(*BATCHES[:3])
    with monkeypatch.context() as patch:
        patch.setattr(Snapshot, "encode", after_meeting)
        rig.write(*BATCHES[3:])
    assert sorted(met) == [0, 1]
    assert rig.state() == state_after_all()


def test_a_bad_batch_is_refused_in_its_turn(rig):
    rig.write(*BATCHES[:3])
    bad = learning(np.zeros((2, 5, 5), np.uint8), [0, 1])
    first, refusal, last = rig.write(BATCHES[3], bad, BATCHES[4])
    assert isinstance(refusal, InvalidInput) and "5x5" in str(refusal)
    assert (first.samples_seen, last.samples_seen) == (120, 150)


def test_a_stream_that_resumes_encodes_none_of_the_batches_that_it_skips(rig, monkeypatch):
    writes = [Write(batch, Origin("file", number)) for number, batch in enumerate(BATCHES, 1)]
    rig.write(*writes)
    monkeypatch.setattr(ThreadPoolExecutor, "submit", submit := Mock())
    assert all(outcome.duplicate for outcome in rig.write(*writes))
    submit.assert_not_called()


def test_a_thread_that_cannot_start_leaves_the_model_as_its_log_has_it(rig, monkeypatch):
    rig.write(BATCHES[0])
    refusal = RuntimeError("can't start new thread")
    with monkeypatch.context() as patch, capture_logs():
        patch.setattr(ThreadPoolExecutor, "submit", Mock(side_effect=refusal))
        _, failure, _ = rig.write(BATCHES[1], Rename(0, 0), BATCHES[2])
    assert isinstance(failure, StepFailed)
    assert rig.state() == state_after(*BATCHES[:3])
