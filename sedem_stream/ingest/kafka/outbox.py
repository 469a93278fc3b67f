"""Answers and dead letters, which the brokers must have before an offset passes their cause."""

from functools import partial
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from sedem_stream.errors import Refusal
from sedem_stream.ingest.kafka.cluster import REQUEST_SECONDS, Cluster

# As Java's clients choose, so that a key has the same partition here as in the topic it came from.
_DEFAULTS = {"partitioner": "murmur2_random"}
_FIXED = {"enable.idempotence": True, "message.timeout.ms": 0}
_TOO_LARGE = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE}


class Outbox:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic
        self._producer = cluster.connection.open(Producer, _DEFAULTS, _FIXED)
        self._failure: KafkaError | None = None
        cluster.await_topic(self._producer, topic)

    def put(self, cause: Message, value: bytes | None, error: str | None = None) -> None:
        """With the key and the headers of its `cause`, and more headers that say where that is."""
        said = {"topic": cause.topic(), "partition": cause.partition(), "offset": cause.offset()}
        said |= {"error": error} if error else {}
        ours = [
            (f"sedem.{name}", str(text).encode(errors="replace")) for name, text in said.items()
        ]
        theirs = [each for each in _headers(cause) if not each[0].startswith("sedem.")]
        forms = [(cause.key(), value, theirs + ours)]
        # If that is too large, ours are enough to find the rest.
        forms += [(cause.key(), b"" if error else value, ours), (None, b"", ours)]
        self._produce(forms)

    def flush(self) -> None:
        while self._producer.flush(REQUEST_SECONDS):
            self._cluster.outage.report(f"topic {self._topic} has yet to take its messages")
        self._cluster.outage.end()
        if self._failure is not None:
            cause = self._cluster.connection.explain(self._failure)
            raise Refusal(f"topic {self._topic} cannot be written: {cause}")

    def _produce(self, forms: list[tuple[Any, Any, Any]]) -> None:
        key, value, headers = forms[0]
        report = partial(self._on_delivery, forms[1:])
        try:
            self._producer.produce(self._topic, value, key, headers=headers, on_delivery=report)
        except BufferError:
            self.flush()
            self._produce(forms)
        except KafkaException as error:
            report(error.args[0], None)

    def _on_delivery(self, smaller: list[Any], error: KafkaError | None, _: object) -> None:
        if error is not None and error.code() in _TOO_LARGE and smaller:
            self._produce(smaller)
        elif error is not None:
            self._failure = error


def _headers(message: Message) -> list[Any]:
    try:
        return list(message.headers() or ())
    except (UnicodeError, SystemError):  # confluent-kafka's answer to a name that is not UTF-8.
        return []
