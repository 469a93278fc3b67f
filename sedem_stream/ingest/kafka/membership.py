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
from typing import Any

import structlog
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from sedem_stream.ingest.kafka.bookmarks import Bookmark
from sedem_stream.ingest.kafka.cluster import FORBIDDEN, REQUEST_SECONDS, Cluster

log = structlog.get_logger()

# Enough batches that the daemon is seldom left waiting between two polls.
MOST_MESSAGES = 8192
POLL_SECONDS = 0.05
# The other members wait this long for a busy one to give up its partitions.
LONGEST_ABSENCE_SECONDS = 5.0
_DEFAULTS = {
    # How long a killed member keeps its partitions. librdkafka's 45 seconds stall each restart.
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


class Restart(Exception):
    """The partitions, or the places in them, are no longer what they were taken to be."""


class Membership:
    def __init__(self, cluster: Cluster, group: str) -> None:
        self.group = group
        self.partitions: list[int] | None = None
        """None while the group is being formed."""
        self.truncations: dict[int, int] = {}
        """For each partition that a new leader has cut, the offset from which its log differs."""
        self._cluster, self._topic = cluster, cluster.connection.topic
        self._consumer = cluster.connection.open(Consumer, _DEFAULTS, _FIXED | {"group.id": group})
        self._is_current = self._is_fetching = False
        self._failure: KafkaError | None = None
        self._polled_at = time.monotonic()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._consumer.subscribe([self._topic], self._on_assign, self._on_revoke)
        allowed = int(cluster.connection.properties.get("max.poll.interval.ms", 300_000)) / 1000
        absence = min(LONGEST_ABSENCE_SECONDS, allowed / 3)
        self._stand_in = threading.Thread(target=self._stay, args=[absence], daemon=True)
        self._stand_in.start()

    def close(self) -> None:
        self._closed.set()
        self._stand_in.join()
        self._consumer.close()

    def join(self) -> list[int] | None:
        """Begin anew, with the partitions that the group has given this member, if it has yet."""
        with self._lock:
            self._stop_fetching()
            self._poll(POLL_SECONDS)
            self._is_current = self.partitions is not None
            return self.partitions

    def require_current(self) -> None:
        if not self._is_current:
            raise Restart

    def fetch(self, positions: dict[int, int], epochs: dict[int, int]) -> list[Message]:
        """What follows `positions`, which are where the last fetch ended. Ends are among them."""
        with self._lock:
            self.require_current()
            if not self._is_fetching:
                self._start_fetching(positions, epochs)
            messages = self._poll(POLL_SECONDS)
            self.require_current()
            return messages

    def committed(self, partitions: Iterable[int]) -> dict[int, tuple[int, Bookmark]]:
        request = [TopicPartition(self._topic, each) for each in partitions]
        found = self._consumer.committed(request, timeout=REQUEST_SECONDS) if request else []
        for error in (each.error for each in found if each.error):
            raise KafkaException(error)
        return {
            each.partition: (each.offset, Bookmark.parse(each.metadata))
            for each in found
            if each.offset >= 0
        }

    def commit(self, positions: dict[int, int], bookmarks: dict[int, Bookmark]) -> None:
        """One that fails, as in a rebalance, is made up for by the next."""
        if positions and self._is_current:
            offsets = [
                TopicPartition(self._topic, partition, offset, str(bookmarks[partition]))
                for partition, offset in positions.items()
            ]
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def _stay(self, absence: float) -> None:
        while not self._closed.wait(min(absence, 0.1)):
            with self._lock:
                if time.monotonic() - self._polled_at > absence:
                    self._stop_fetching()
                    self._consume(0)

    def _poll(self, seconds: float) -> list[Message]:
        messages = self._consume(seconds)
        self._polled_at = time.monotonic()
        if self._failure is not None:
            raise self._cluster.refusal(self._failure)
        return messages

    def _consume(self, seconds: float) -> list[Message]:
        try:
            messages = self._consumer.consume(MOST_MESSAGES, seconds)
        except KafkaException as fatal:
            messages, self._failure = [], fatal.args[0]
        kept = []
        for message in messages:
            if (error := message.error()) is None or error.code() == KafkaError._PARTITION_EOF:
                kept.append(message)
            elif error.fatal() or error.code() in FORBIDDEN:
                self._failure = error
            else:
                # librdkafka may have stopped at it, or skipped what it could not unpack.
                cause = self._cluster.connection.explain(error)
                log.warning("fetching failed", partition=message.partition(), cause=cause)
                self._is_current = False
                truncation = _TRUNCATION.search(cause)
                if truncation:
                    # It is -1 if the leader knows nothing of the epoch.
                    end = int(truncation[1])
                    self.truncations[message.partition() or 0] = end if end >= 0 else sys.maxsize
        return kept

    def _start_fetching(self, positions: dict[int, int], epochs: dict[int, int]) -> None:
        self._consumer.assign([TopicPartition(self._topic, *each) for each in positions.items()])
        self._is_fetching = True
        # Only a seek has librdkafka check an epoch, and it takes none until the fetching has begun.
        deadline = time.monotonic() + REQUEST_SECONDS
        for partition, epoch in epochs.items():
            place = TopicPartition(self._topic, partition, positions[partition], leader_epoch=epoch)
            while epoch >= 0 and not self._seeks(place) and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS / 10)

    def _seeks(self, place: TopicPartition) -> bool:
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
        self._is_current = self._is_fetching = False

    def _on_revoke(self, consumer: Any, partitions: list[TopicPartition]) -> None:
        self.partitions = None
        self._is_current = self._is_fetching = False
