"""Producing answers and dead letters, which must be delivered before the job's offsets move."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from sedem_stream.errors import Refusal
from sedem_stream.ingest.kafka.cluster import REQUEST_SECONDS, Cluster

# Java's clients use this partitioner, so a key has the same partition as in the topic it came from.
_DEFAULTS = {"partitioner": "murmur2_random"}
_FIXED = {"enable.idempotence": True, "message.timeout.ms": 0}
_TOO_LARGE = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE}


class _Content(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[Any]


@dataclass
class _Delivery:
    versions: list[_Content]
    """The whole message, and then ever smaller ones to fall back on if it is too large."""
    error: KafkaError | None = None

    @property
    def is_too_large(self) -> bool:
        return self.error is not None and self.error.code() in _TOO_LARGE


class Outbox:
    """A producer for one topic, whose `flush` returns only once the brokers have every message."""

    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster = cluster
        self._topic = topic
        self._producer = cluster.connection.open(Producer, _DEFAULTS, _FIXED)
        self._unflushed: list[_Delivery] = []
        cluster.await_topic(self._producer, topic)

    def put(self, origin: Message, value: bytes | None, error: str | None = None) -> None:
        """Send a value with the key and headers of `origin`, and headers that say where that is."""
        facts = {"topic": origin.topic(), "partition": origin.partition()}
        facts["offset"] = origin.offset()
        if error:
            facts["error"] = error
        ours = [(f"sedem.{name}", str(facts[name]).encode(errors="replace")) for name in facts]
        theirs = [(name, data) for name, data in _headers(origin) if not name.startswith("sedem.")]

        key = origin.key()
        versions = [_Content(key, value, theirs + ours), _Content(key, value, ours)]
        if error:
            # A dead letter's headers are enough to find the rest. An answer is never emptied.
            versions += [_Content(key, b"", ours), _Content(None, b"", ours)]
        delivery = _Delivery(versions)
        self._unflushed.append(delivery)
        self._produce(delivery, versions[0])

    def flush(self) -> None:
        self._await_reports()
        deliveries = self._unflushed
        self._unflushed = []
        resent_keys = set[bytes | None]()
        for delivery in deliveries:
            key = delivery.versions[0].key
            # Later messages under a resent key are resent too, so that the latest stays last.
            if delivery.is_too_large or (key is not None and key in resent_keys):
                resent_keys.add(key)
                self._send_alone(delivery)
            if delivery.error is not None:
                cause = self._cluster.connection.explain(delivery.error)
                raise Refusal(f"topic {self._topic} cannot be written: {cause}")

    def _send_alone(self, delivery: _Delivery) -> None:
        """Send the largest version that fits, by itself, since a broker limits whole batches."""
        for content in delivery.versions:
            self._produce(delivery, content)
            self._await_reports()
            if not delivery.is_too_large:
                return

    def _produce(self, delivery: _Delivery, content: _Content) -> None:
        report = partial(_on_delivery, delivery)
        try:
            self._producer.produce(
                self._topic, content.value, content.key, headers=content.headers, on_delivery=report
            )
        except BufferError:
            self._await_reports()
            self._produce(delivery, content)
        except KafkaException as error:
            delivery.error = error.args[0]

    def _await_reports(self) -> None:
        while self._producer.flush(REQUEST_SECONDS):
            self._cluster.outage.report(f"topic {self._topic} has yet to take its messages")
        self._cluster.outage.end()


def _on_delivery(delivery: _Delivery, error: KafkaError | None, _: object) -> None:
    delivery.error = error


def _headers(message: Message) -> list[Any]:
    try:
        return list(message.headers() or ())
    except (UnicodeError, SystemError):  # confluent-kafka raises these for a name not in UTF-8.
        return []
