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
# No amount of waiting mends these.
FORBIDDEN = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
}


class Cluster:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.outage = Outage("broker")
        self._has_answered = self._has_controller = False
        self._rejection: KafkaError | None = None
        fixed = {"allow.auto.create.topics": False, "error_cb": self._hear}
        self._admin = connection.open(AdminClient, {}, fixed)

    def patiently(self, ask: Callable[[], T]) -> T:
        while True:
            try:
                answer = ask()
            except KafkaException as error:
                self._admin.poll(0)
                cause = self._rejection or error.args[0]
                if self._rejection or cause.code() in FORBIDDEN:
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
        """Asked through a producer, a broker that creates topics on demand does so."""
        self.patiently(lambda: _metadata(client, name))

    def topic_id(self) -> str:
        """It changes if the topic is made again. Empty if the cluster cannot tell."""
        return self.patiently(self._topic_id)

    def partitions(self) -> list[int]:
        name = self.connection.topic
        return list(self.patiently(lambda: _metadata(self._admin, name)).topics[name].partitions)

    def tombstone_seconds(self) -> float | None:
        """Return how long the topic keeps a tombstone, or None unless it says it is compacted."""
        settings = self.patiently(self._settings)
        if "compact" not in settings.get("cleanup.policy", ""):
            return None
        return int(settings["delete.retention.ms"]) / 1000

    def offsets(
        self, partitions: Iterable[int], end: Literal["earliest", "latest"]
    ) -> dict[int, int]:
        """Unlike the other questions, this is asked only once."""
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

    def _hear(self, error: KafkaError) -> None:
        # Credentials that once worked more likely meet a broker in trouble.
        if error.code() == KafkaError._AUTHENTICATION and not self._has_answered:
            self._rejection = error


def _metadata(client: Any, name: str) -> Any:
    metadata = client.list_topics(name, timeout=REQUEST_SECONDS)
    if error := metadata.topics[name].error:
        raise KafkaException(KafkaError(error.code(), f"topic {name}: {error.str()}"))
    return metadata
