"""Questions to the brokers about a topic, which wait for as long as the brokers are away."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import Any, Literal, TypeVar

import structlog
from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)

from sedem_stream.errors import Refusal
from sedem_stream.ingest.kafka.connection import Connection
from sedem_stream.ingest.kafka.outages import Outage

log = structlog.get_logger()

T = TypeVar("T")

REQUEST_SECONDS = 3.0
# No amount of waiting mends these errors.
FORBIDDEN = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
}


class Cluster:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.outage = Outage("broker")
        self._has_answered = False
        self._has_controller = False
        self._login_error: KafkaError | None = None
        fixed = {"allow.auto.create.topics": False, "error_cb": self._on_error}
        self._admin = connection.open(AdminClient, {}, fixed)

    def with_retries(self, ask: Callable[[], T]) -> T:
        """Repeat a request until the brokers answer it, unless they forbid it."""
        while True:
            try:
                answer = ask()
            except KafkaException as error:
                self._admin.poll(0)  # This runs `_on_error` for any errors that have come.
                cause = self._login_error or error.args[0]
                if self._login_error or cause.code() in FORBIDDEN:
                    raise self.refusal(cause) from None
                self.outage.wait(self.connection.explain(cause))
            else:
                self._has_answered = True
                self._admin.poll(0)
                self.outage.end()
                return answer

    def refusal(self, error: KafkaError) -> Refusal:
        return Refusal(f"Kafka refused: {self.connection.explain(error)}")

    def await_topic(self, client: Any, name: str) -> None:
        """Wait for a topic. If `client` is a producer, a broker may create it on demand."""
        self.with_retries(lambda: _metadata(client, name))

    def topic_id(self) -> str:
        """Return an id that changes if the topic is made again, or "" if the cluster has none."""
        return self.with_retries(self._topic_id)

    def partitions(self) -> list[int]:
        name = self.connection.topic
        metadata = self.with_retries(lambda: _metadata(self._admin, name))
        return list(metadata.topics[name].partitions)

    def tombstone_seconds(self) -> float | None:
        """Return how long the topic keeps a tombstone, or None unless it says it is compacted."""
        settings = self.with_retries(self._settings)
        if "compact" not in settings.get("cleanup.policy", ""):
            return None
        return int(settings["delete.retention.ms"]) / 1000

    def offsets(
        self, partitions: Iterable[int], end: Literal["earliest", "latest"]
    ) -> dict[int, int]:
        """Return the offset at one end of each partition. Unlike the others, this never retries."""
        spec = getattr(OffsetSpec, end)()
        request = {TopicPartition(self.connection.topic, each): spec for each in partitions}
        if not request:
            return {}
        replies: dict[TopicPartition, Future[Any]] = self._admin.list_offsets(
            request,
            isolation_level=IsolationLevel.READ_UNCOMMITTED,
            request_timeout=REQUEST_SECONDS,
        )
        return {each.partition: reply.result().offset for each, reply in replies.items()}

    def _settings(self) -> dict[str, str]:
        if not self._has_controller:
            return {}
        topic = ConfigResource(ResourceType.TOPIC, self.connection.topic)
        reply = self._admin.describe_configs([topic], request_timeout=REQUEST_SECONDS)[topic]
        try:
            return {name: entry.value for name, entry in reply.result().items()}
        except KafkaException as error:
            # Reading a topic takes no right to its settings, and not every broker serves them.
            if error.args[0].code() not in {*FORBIDDEN, KafkaError._UNSUPPORTED_FEATURE}:
                raise
            cause = self.connection.explain(error.args[0])
            log.warning("the topic is taken not to be compacted", cause=cause)
            return {}

    def _topic_id(self) -> str:
        name = self.connection.topic
        if not self._has_controller:
            metadata = _metadata(self._admin, name)
            # Only a controller describes topics, and librdkafka's mock cluster has none.
            self._has_controller = metadata.controller_id in metadata.brokers
            if not self._has_controller:
                return ""
        topics = TopicCollection([name])
        replies = self._admin.describe_topics(topics, request_timeout=REQUEST_SECONDS)
        id_ = replies[name].result().topic_id
        # Brokers before Kafka 2.8 give zeros.
        return str(id_) if id_.get_most_significant_bits() else ""

    def _on_error(self, error: KafkaError) -> None:
        # If the credentials have worked before, the broker is more likely in trouble.
        if error.code() == KafkaError._AUTHENTICATION and not self._has_answered:
            self._login_error = error


def _metadata(client: Any, name: str) -> Any:
    metadata = client.list_topics(name, timeout=REQUEST_SECONDS)
    if error := metadata.topics[name].error:
        raise KafkaException(KafkaError(error.code(), f"topic {name}: {error.str()}"))
    return metadata
