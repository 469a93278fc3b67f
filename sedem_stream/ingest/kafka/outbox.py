"""Answers and dead letters, which the brokers must have before an offset passes their cause."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from sedem_stream.errors import Refusal
from sedem_stream.ingest.kafka.cluster import REQUEST_SECONDS, Cluster

# As Java's clients choose, so that a key has the same partition here as in the topic it came from.
_DEFAULTS = {"partitioner": "murmur2_random"}
_FIXED = {"enable.idempotence": True, "message.timeout.ms": 0}
_TOO_LARGE = {KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE}


class _Form(NamedTuple):
    key: bytes | None
    value: bytes | None
    headers: list[Any]


@dataclass
class _Letter:
    forms: list[_Form]
    """The whole message, and then what will do if that is too large."""
    error: KafkaError | None = None

    @property
    def is_too_large(self) -> bool:
        return self.error is not None and self.error.code() in _TOO_LARGE


class Outbox:
    def __init__(self, cluster: Cluster, topic: str) -> None:
        self._cluster, self._topic = cluster, topic
        self._producer = cluster.connection.open(Producer, _DEFAULTS, _FIXED)
        self._unflushed: list[_Letter] = []
        cluster.await_topic(self._producer, topic)

    def put(self, cause: Message, value: bytes | None, error: str | None = None) -> None:
        """With the key and the headers of its `cause`, and more headers that say where that is."""
        said = {"topic": cause.topic(), "partition": cause.partition(), "offset": cause.offset()}
        said |= {"error": error} if error else {}
        ours = [
            (f"sedem.{name}", str(text).encode(errors="replace")) for name, text in said.items()
        ]
        theirs = [each for each in _headers(cause) if not each[0].startswith("sedem.")]
        forms = [_Form(cause.key(), value, theirs + ours), _Form(cause.key(), value, ours)]
        if error:
            # A dead letter's headers are enough to find the rest. An answer is never emptied.
            forms += [_Form(cause.key(), b"", ours), _Form(None, b"", ours)]
        self._unflushed.append(_Letter(forms))
        self._produce(self._unflushed[-1], forms[0])

    def flush(self) -> None:
        self._await_reports()
        letters, self._unflushed = self._unflushed, []
        resent_keys = set[bytes | None]()
        for letter in letters:
            key = letter.forms[0].key
            # What came later under the key goes again too, so that it still has the last word.
            if letter.is_too_large or (key is not None and key in resent_keys):
                resent_keys.add(key)
                self._send_alone(letter)
            if letter.error is not None:
                cause = self._cluster.connection.explain(letter.error)
                raise Refusal(f"topic {self._topic} cannot be written: {cause}")

    def _send_alone(self, letter: _Letter) -> None:
        """A broker's limit is on a whole batch, so only this shows whether a message fits."""
        for form in letter.forms:
            self._produce(letter, form)
            self._await_reports()
            if not letter.is_too_large:
                return

    def _produce(self, letter: _Letter, form: _Form) -> None:
        report = partial(_on_delivery, letter)
        try:
            self._producer.produce(
                self._topic, form.value, form.key, headers=form.headers, on_delivery=report
            )
        except BufferError:
            self._await_reports()
            self._produce(letter, form)
        except KafkaException as error:
            letter.error = error.args[0]

    def _await_reports(self) -> None:
        while self._producer.flush(REQUEST_SECONDS):
            self._cluster.outage.report(f"topic {self._topic} has yet to take its messages")
        self._cluster.outage.end()


def _on_delivery(letter: _Letter, error: KafkaError | None, _: object) -> None:
    letter.error = error


def _headers(message: Message) -> list[Any]:
    try:
        return list(message.headers() or ())
    except (UnicodeError, SystemError):  # confluent-kafka's answer to a name that is not UTF-8.
        return []
