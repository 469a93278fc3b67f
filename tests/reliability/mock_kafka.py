"""librdkafka's mock cluster on loopback, and `sedem` commands that follow it as child processes.

The cluster lives in this process, so it outlives whatever is killed. confluent-kafka does not wrap
the functions that disturb it, so they are called in the library itself.
"""

import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from contextlib import closing, suppress
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, Self

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, Message, Producer, TopicPartition

from tests.reliability.fleet import PATIENCE_SECONDS, eventually

_LIBRARY = ctypes.CDLL(confluent_kafka.cimpl.__file__)
ALL_BROKERS = -1
PRODUCE_API_KEY = 0
# The mock holds each rebalance for a whole session, less a second.
QUICK = {
    "session.timeout.ms": 1500,
    "heartbeat.interval.ms": 100,
    "fetch.wait.max.ms": 20,
    "reconnect.backoff.max.ms": 200,
}


def _call(name: str, *arguments: Any, returns: Any = c_int) -> Any:
    function = getattr(_LIBRARY, f"rd_kafka_{name}")
    function.restype = returns
    return function(*(each.encode() if isinstance(each, str) else each for each in arguments))


class MockKafka:
    """A mock cluster of two brokers, which keeps the last 5 MiB of each partition."""

    def __init__(self, *, has_controller: bool = True) -> None:
        config = c_void_p(_call("conf_new", returns=c_void_p))
        error = ctypes.c_buffer(256)
        for name, value in {"test.mock.num.brokers": "2", "log_level": "0"}.items():
            _call("conf_set", config, name, value, error, len(error))
        self._owner = c_void_p(_call("new", 0, config, error, len(error), returns=c_void_p))
        self._cluster = c_void_p(_call("handle_mock_cluster", self._owner, returns=c_void_p))
        self.address = _call("mock_cluster_bootstraps", self._cluster, returns=c_char_p).decode()
        _call("mock_group_initial_rebalance_delay_ms", self._cluster, 10, returns=None)
        if has_controller:
            # It names broker 0 as its controller, but counts its brokers from 1.
            self.do("broker_add", 0)
        self.config = {"bootstrap.servers": self.address, "log_level": 0}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        _call("destroy", self._owner, returns=None)

    def do(self, name: str, *arguments: Any) -> None:
        """Call a function of rdkafka_mock.h, by its name without `rd_kafka_mock_`."""
        if code := _call(f"mock_{name}", self._cluster, *arguments):
            raise RuntimeError(f"{name} failed with error {code}")

    def create(self, topic: str, partitions: int = 4) -> str:
        """Create a topic, and return its URL."""
        self.do("topic_create", topic, partitions, 1)
        return f"kafka://{self.address}/{topic}"

    def delete_before(self, topic: str, partition: int, offset: int) -> None:
        self.do("partition_delete_records", topic, partition, c_int64(offset))

    def refuse_next_produce(self, error: int = KafkaError.TOPIC_AUTHORIZATION_FAILED) -> None:
        _call(
            "mock_push_request_errors",
            self._cluster,
            PRODUCE_API_KEY,
            c_size_t(1),
            error,
            returns=None,
        )

    def produce(self, topic: str, messages: Iterable[Any], **config: Any) -> None:
        """Send values, or pairs of a key and a value. All but bytes and None are sent as JSON."""
        # Messages with no key are then spread one by one.
        producer = Producer(self.config | {"sticky.partitioning.linger.ms": 0} | config)
        for each in messages:
            key, value = each if isinstance(each, tuple) else (None, each)
            data = value if isinstance(value, bytes | None) else json.dumps(value).encode()
            producer.produce(topic, data, key)
        if producer.flush(PATIENCE_SECONDS):
            raise TimeoutError(f"topic {topic} did not take its messages")

    def read(self, topic: str) -> list[Message]:
        """Return all the messages that a topic holds now."""
        with self._consumer("reader") as consumer:
            count = len(consumer.list_topics(topic, PATIENCE_SECONDS).topics[topic].partitions)
            start = confluent_kafka.OFFSET_BEGINNING
            consumer.assign([TopicPartition(topic, each, start) for each in range(count)])
            messages = list[Message]()
            while count:
                fetched = eventually(lambda: consumer.consume(10_000, 0.02))
                messages += [each for each in fetched if each.error() is None]
                count -= sum(each.error() is not None for each in fetched)
            return messages

    def committed(self, topic: str, group: str, partitions: int = 4) -> int:
        """Return the sum of a group's offsets."""
        with self._consumer(group) as consumer:
            request = [TopicPartition(topic, each) for each in range(partitions)]
            return sum(max(e.offset, 0) for e in consumer.committed(request, PATIENCE_SECONDS))

    def commit(self, topic: str, group: str, partition: int, offset: int, metadata: object) -> None:
        with self._consumer(group) as consumer:
            place = TopicPartition(topic, partition, offset, str(metadata))
            consumer.commit(offsets=[place], asynchronous=False)

    def _consumer(self, group: str) -> closing[Consumer]:
        config = {"group.id": group, "enable.auto.commit": False, "enable.partition.eof": True}
        return closing(Consumer(self.config | config | {"fetch.wait.max.ms": 10}))


class Follower:
    """A `sedem` command that follows a topic. Its `properties` come on top of `QUICK`."""

    def __init__(self, *words: object, properties: dict[str, Any] | None = None) -> None:
        self._folder = tempfile.TemporaryDirectory()
        self._log = Path(self._folder.name, "log")
        file = Path(self._folder.name, "properties")
        file.write_text("".join(f"{k}={v}\n" for k, v in (QUICK | (properties or {})).items()))
        self._command = [sys.executable, "-m", "sedem_stream", *map(str, words)]
        self._command += ["--properties", str(file), "--log-format", "json"]
        self.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._folder.cleanup()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def metrics_address(self) -> str:
        return str(eventually(lambda: self.events("serving metrics"))[-1]["metrics_listen"])

    @property
    def metrics_url(self) -> str:
        return f"http://{self.metrics_address}/metrics"

    def start(self) -> None:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("SEDEM_")}
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(self._command, stderr=log, env=environment)

    def pause(self) -> None:
        self._process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self._process.send_signal(signal.SIGCONT)

    def wait(self) -> int:
        return self._process.wait(PATIENCE_SECONDS)

    def stop(self) -> int:
        self._process.terminate()
        return self.wait()

    def kill(self) -> None:
        self._process.kill()
        self.wait()

    def output(self) -> str:
        """Return the standard error of all its starts."""
        return self._log.read_text()

    def events(self, name: str) -> list[dict[str, Any]]:
        lines = []
        for line in self.output().splitlines():
            with suppress(ValueError):
                lines.append(json.loads(line))
        return [line for line in lines if line.get("event") == name]
