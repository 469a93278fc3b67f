"""A member of a consumer group, which fetches only from offsets that its caller has chosen.

While the caller is held up, a thread polls in its place with nothing assigned. So the member stays
in its group and follows rebalances for as long as it takes, and no messages pile up.
"""

import re
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import structlog
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from sedem_stream.ingest.kafka.bookmarks import Bookmark
from sedem_stream.ingest.kafka.cluster import FORBIDDEN, REQUEST_SECONDS, Cluster
from sedem_stream.ingest.kafka.outages import Restart

log = structlog.get_logger()

# This makes enough batches that the daemon is seldom left waiting between two polls.
MOST_MESSAGES_PER_POLL = 8192
POLL_SECONDS = 0.05
# The other members wait this long for a busy one to give up its partitions.
LONGEST_ABSENCE_SECONDS = 5.0
KEEPALIVE_CHECK_SECONDS = 0.1
# This is librdkafka's default for max.poll.interval.ms.
DEFAULT_POLL_INTERVAL_MS = 300_000
_DEFAULTS = {
    # A killed member keeps its partitions this long. librdkafka's 45 seconds stall each restart.
    "session.timeout.ms": 10_000,
    "queued.max.messages.kbytes": 16_384,
}
_FIXED = {
    "enable.auto.commit": False,
    "enable.partition.eof": True,
    "auto.offset.reset": "error",
    # Only under the eager protocol may a member assign itself partitions at any time.
    "group.protocol": "classic",
    "partition.assignment.strategy": "range,roundrobin",
}
# librdkafka reports this under the code of any failed reset, so only the text tells.
_TRUNCATION = re.compile(r"broker end offset is (-?\d+).*log truncation detected")


class Committed(NamedTuple):
    offset: int
    bookmark: Bookmark


class Membership:
    def __init__(self, cluster: Cluster, group: str) -> None:
        self.group = group
        self.partitions: list[int] | None = None
        """This member's partitions, or None while the group is being formed."""
        self.truncations: dict[int, int] = {}
        """For each partition that a new leader has cut, the offset from which its log differs."""
        self._cluster = cluster
        self._topic = cluster.connection.topic
        self._is_current = False
        """Whether nothing has happened since `join` that calls for a `Restart`."""
        self._is_fetching = False
        self._fatal_error: KafkaError | None = None
        self._polled_at = time.monotonic()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._consumer = cluster.connection.open(Consumer, _DEFAULTS, _FIXED | {"group.id": group})
        self._consumer.subscribe([self._topic], self._on_assign, self._on_revoke)

        properties = cluster.connection.properties
        interval_ms = int(properties.get("max.poll.interval.ms", DEFAULT_POLL_INTERVAL_MS))
        self._absence_seconds = min(LONGEST_ABSENCE_SECONDS, interval_ms / 1000 / 3)
        self._keepalive = threading.Thread(target=self._keep_alive, daemon=True)
        self._keepalive.start()

    def close(self) -> None:
        self._closed.set()
        self._keepalive.join()
        self._consumer.close()

    def join(self) -> list[int] | None:
        """Stop fetching, and return this member's partitions, or None if the group is forming."""
        with self._lock:
            self._stop_fetching()
            self._poll(POLL_SECONDS)
            self._is_current = self.partitions is not None
            return self.partitions

    def require_current(self) -> None:
        if not self._is_current:
            raise Restart

    def fetch(self, positions: dict[int, int], epochs: dict[int, int]) -> list[Message]:
        """Return the next messages, and an event for each partition whose end is reached.

        `positions` must be where the last fetch ended, and `epochs` the leaders' epochs there.
        """
        with self._lock:
            self.require_current()
            if not self._is_fetching:
                self._start_fetching(positions, epochs)
            messages = self._poll(POLL_SECONDS)
            self.require_current()
            return messages

    def committed(self, partitions: Iterable[int]) -> dict[int, Committed]:
        """Return what the group has committed, for those partitions that have an offset."""
        request = [TopicPartition(self._topic, each) for each in partitions]
        found = self._consumer.committed(request, timeout=REQUEST_SECONDS) if request else []
        for each in found:
            if each.error:
                raise KafkaException(each.error)
        return {
            each.partition: Committed(each.offset, Bookmark.parse(each.metadata))
            for each in found
            if each.offset >= 0
        }

    def commit(self, positions: dict[int, int], bookmarks: dict[int, Bookmark]) -> None:
        """Commit without waiting. If that fails, as in a rebalance, the next makes up for it."""
        if positions and self._is_current:
            offsets = [
                TopicPartition(self._topic, partition, offset, str(bookmarks[partition]))
                for partition, offset in positions.items()
            ]
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def _keep_alive(self) -> None:
        """Poll with nothing assigned whenever the caller has been away for too long."""
        while not self._closed.wait(min(self._absence_seconds, KEEPALIVE_CHECK_SECONDS)):
            with self._lock:
                if time.monotonic() - self._polled_at > self._absence_seconds:
                    self._stop_fetching()
                    self._consume(0)

    def _poll(self, seconds: float) -> list[Message]:
        messages = self._consume(seconds)
        self._polled_at = time.monotonic()
        if self._fatal_error is not None:
            raise self._cluster.refusal(self._fatal_error)
        return messages

    def _consume(self, seconds: float) -> list[Message]:
        try:
            messages = self._consumer.consume(MOST_MESSAGES_PER_POLL, seconds)
        except KafkaException as fatal:
            self._fatal_error = fatal.args[0]
            return []
        kept = []
        for message in messages:
            error = message.error()
            if error is None or error.code() == KafkaError._PARTITION_EOF:
                kept.append(message)
            elif error.fatal() or error.code() in FORBIDDEN:
                self._fatal_error = error
            else:
                self._on_fetch_error(message.partition(), error)
        return kept

    def _on_fetch_error(self, partition: int | None, error: KafkaError) -> None:
        """Call for a restart, since librdkafka may have stopped, or skipped some messages."""
        cause = self._cluster.connection.explain(error)
        log.warning("fetching failed", partition=partition, cause=cause)
        self._is_current = False
        if truncation := _TRUNCATION.search(cause):
            # The offset is -1 if the leader knows nothing of the epoch.
            end = int(truncation[1])
            self.truncations[partition or 0] = end if end >= 0 else sys.maxsize

    def _start_fetching(self, positions: dict[int, int], epochs: dict[int, int]) -> None:
        self._consumer.assign([TopicPartition(self._topic, *each) for each in positions.items()])
        self._is_fetching = True
        # librdkafka checks an epoch only in a seek, which it refuses until the fetching has begun.
        deadline = time.monotonic() + REQUEST_SECONDS
        for partition, epoch in epochs.items():
            if epoch < 0:
                continue
            place = TopicPartition(self._topic, partition, positions[partition], leader_epoch=epoch)
            while not self._try_to_seek(place) and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS / 10)

    def _try_to_seek(self, place: TopicPartition) -> bool:
        try:
            self._consumer.seek(place)
        except KafkaException:
            return False
        return True

    def _stop_fetching(self) -> None:
        if self._is_fetching:
            self._consumer.assign([])
            self._is_fetching = False

    def _on_assign(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        consumer.assign([])
        self.partitions = sorted(each.partition for each in partitions)
        self._is_current = False
        self._is_fetching = False

    def _on_revoke(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        self.partitions = None
        self._is_current = False
        self._is_fetching = False
