"""Tombstones that compaction may have removed before they were read.

Kafka keeps one for `delete.retention.ms` at least. So a reader misses none if it comes to the end
of its partition that often, or if no offset is missing from what it reads.
"""

import time

from confluent_kafka import Message

from sedem_stream.ingest.kafka.messages import is_end_of_partition, partition_and_offset


class TombstoneWatch:
    def __init__(self, kept_seconds: float, current_at: dict[int, float | None]) -> None:
        self.current_at = current_at
        """When each partition was last read to its end. If unknown, its first message tells."""
        self._kept_seconds = kept_seconds
        self._at_end = set[int]()

    def losses(self, fetched: list[Message], positions: dict[int, int]) -> list[tuple[int, range]]:
        """Return each partition that may have lost tombstones, with the offsets that it lacks."""
        now = time.time()
        expected = dict(positions)
        lost = []
        for partition in self._at_end:
            if not self._is_overdue(partition, now):
                self.current_at[partition] = now
        for message in fetched:
            partition, offset = partition_and_offset(message)
            is_end = is_end_of_partition(message)
            if self.current_at[partition] is None:
                _, sent_at_ms = message.timestamp()
                self.current_at[partition] = sent_at_ms / 1000 if sent_at_ms > 0 else now
            if offset > expected[partition] and self._is_overdue(partition, now):
                lost.append((partition, range(expected[partition], offset)))
                self.current_at[partition] = now
            expected[partition] = offset if is_end else offset + 1
            if is_end:
                self.current_at[partition] = now
                self._at_end.add(partition)
            else:
                self._at_end.discard(partition)
        return lost

    def _is_overdue(self, partition: int, now: float) -> bool:
        return now - (self.current_at[partition] or now) > self._kept_seconds
