"""A daemon or a broker in trouble is waited for, and no message is blamed for it."""

import errno
import resource
import signal

import psutil
import pytest

from sedem_client import Client, SedemError
from sedem_stream.bench.launcher import DaemonProcess
from sedem_stream.errors import InvalidInput, LimitExceeded, Refusal
from sedem_stream.features.stems.weights import loading
from sedem_stream.ingest.kafka.outages import blames_messages, is_transient
from sedem_stream.runtime.errors import StepFailed, not_loaded
from sedem_stream.service.codes import status_of
from sedem_stream.store.errors import StorageFailure
from tests.reliability.fleet import eventually
from tests.reliability.kafka import Tally, table
from tests.reliability.mock_kafka import ALL_BROKERS
from tests.reliability.workload import metric
from tests.streams import SMALL_OPTIONS


def test_a_daemon_that_hangs_fills_its_disk_and_dies(kafka, follow, tmp_path):
    rows = table(120)
    with (
        DaemonProcess("--data-dir", tmp_path, *SMALL_OPTIONS) as daemon,
        Client(daemon.address) as client,
    ):
        words = "--address", daemon.address, "--model", "default", "--metrics-listen", "127.0.0.1:0"
        follower = follow("learn", *words, max_poll_interval_ms=2000, session_timeout_ms=2000)
        process, url = psutil.Process(daemon.pid), follower.metrics_url
        kafka.produce("rows", rows[:30])
        eventually(lambda: metric(url, "sedem_kafka_messages_total") == 30)

        process.send_signal(signal.SIGSTOP)
        try:
            kafka.produce("rows", rows[30:60])
            assert metric(url, "sedem_kafka_lag") == 30
            with pytest.raises(psutil.TimeoutExpired):
                process.wait(3.5)
        finally:
            process.send_signal(signal.SIGCONT)
        eventually(lambda: metric(url, "sedem_kafka_lag") == 0)
        assert "maximum poll interval" not in follower.output()

        process.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
        kafka.produce("rows", rows[60:90])
        eventually(lambda: metric(url, "sedem_kafka_waiting", peer="daemon"))
        assert follower.events("waiting for the daemon")[-1]["cause"].startswith("the disk")

        daemon.kill()
        kafka.produce("rows", rows[90:])
        daemon.start()
        eventually(lambda: client.status().samples_seen >= 120)
        assert Tally.of(client, rows).passed
        assert metric(url, "sedem_kafka_refused_total") == 0


def test_brokers_and_a_topic_that_are_away_at_the_start(kafka, client, follow):
    kafka.do("topic_delete", "rows")
    kafka.do("broker_set_down", ALL_BROKERS)
    follower = follow("learn", "--metrics-listen", "127.0.0.1:0")
    eventually(lambda: metric(follower.metrics_url, "sedem_kafka_waiting", peer="broker"))
    kafka.do("broker_set_up", ALL_BROKERS)
    eventually(lambda: "topic rows: Broker: Unknown topic" in follower.output())
    kafka.create("rows")
    kafka.produce("rows", (rows := table(40))[:20])
    eventually(lambda: client.status().samples_seen == 20)

    kafka.do("broker_set_down", ALL_BROKERS)
    eventually(lambda: len(follower.events("waiting for the broker")) > 2)
    kafka.do("broker_set_up", ALL_BROKERS)
    kafka.produce("rows", [*rows[20:], b"bad"])
    eventually(lambda: metric(follower.metrics_url, "sedem_kafka_messages_total") == 41)
    assert metric(follower.metrics_url, "sedem_kafka_refused_total") == 1
    assert Tally.of(client, rows).passed


def test_no_offset_passes_a_dead_letter_that_was_not_taken(kafka, learn_here):
    kafka.produce("rows", [("one key", row) for row in (*table(1), b"bad")])
    kafka.refuse_next_produce()
    with pytest.raises(Refusal, match="topic dead cannot be written"):
        learn_here(dead_letters="dead")
    learn_here(dead_letters="dead")
    assert [each.value() for each in kafka.read("dead")] == [b"bad"]


def failed_download():
    with pytest.raises(Refusal) as caught, loading("a/text-stem"):
        raise ConnectionError("the hub is away")
    return caught.value


@pytest.mark.parametrize(
    ("error", "is_the_daemons"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), True),
        (OSError(errno.EMFILE, "Too many open files"), True),
        (MemoryError(), True),
        (failed_download(), True),
        (StepFailed("learning raised"), True),
        (not_loaded("the model could not be loaded", StorageFailure("no room")), True),
        (LimitExceeded("label 'the disk' of row 0 is past the limit"), False),
        (InvalidInput("the disk is no label"), False),
    ],
)
def test_the_daemons_own_trouble_is_told_from_a_bad_message(error, is_the_daemons):
    received = SedemError(*status_of(error))
    assert (is_transient(received), blames_messages(received)) == (
        is_the_daemons,
        not is_the_daemons,
    )
