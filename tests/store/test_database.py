import time

import numpy as np
import pytest

from sedem_client.values import as_batch
from sedem_stream.store import producers
from sedem_stream.store.errors import StorageFailure
from sedem_stream.store.producers import LastWrite, ProducerRecords
from sedem_stream.store.waiting import Retention, WaitingInputs


def test_every_commit_is_synced(database):
    with database.transaction() as connection:
        assert connection.execute("PRAGMA synchronous").fetchone() == (2,)
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_waiting_inputs_are_bounded_in_size(database):
    waiting = WaitingInputs(database, Retention(inputs=100, size_bytes=3500, seconds=60))
    waiting.keep(list("abcde"), as_batch(np.zeros((5, 1000), np.uint8)))
    assert list(waiting.find(list("abcde"), 1 << 20)) == ["d", "e"]


def test_waiting_inputs_expire(database, monkeypatch):
    waiting = WaitingInputs(database, Retention(inputs=100, size_bytes=1 << 20, seconds=60))
    waiting.keep(["a"], as_batch([b"photo"]))
    assert waiting.find(["a"], 1 << 20)["a"].sample == as_batch([b"photo"])
    later = time.time() + 61
    monkeypatch.setattr(time, "time", lambda: later)
    assert waiting.find(["a"], 1 << 20) == {}
    waiting.expire()
    assert waiting.count == 0


def test_an_expiry_that_the_disk_refuses_stays_due(database):
    WaitingInputs(database, Retention(100, 1 << 20, 60)).keep(["a"], as_batch([b"photo"]))
    database.rows("PRAGMA query_only = ON")
    restarted = WaitingInputs(database, Retention(100, 1 << 20, seconds=0))
    with pytest.raises(StorageFailure):
        restarted.expire()
    assert restarted.expires_at <= time.time()


def test_the_longest_silent_producer_is_the_one_dropped(database, monkeypatch):
    monkeypatch.setattr(producers, "MAX_PRODUCERS", 2)
    known = ProducerRecords(database)
    for sequence, name in enumerate("abac"):
        known.record(name, LastWrite(sequence, {}))
    assert [known.last_write(name) for name in "abc"] == [
        LastWrite(2, {}),
        None,
        LastWrite(3, {}),
    ]
