"""Tombstones that compaction may have removed before they were read.

Kafka keeps one for `delete.retention.ms` at least. So a reader misses none if it comes to the end
of its partition that often, or if no offset is missing from what it reads.
"""

import time

from confluent_kafka import Message

from sedem_stream.ingest.kafka.messages import place_of


class TombstoneWatch:
    def __init__(self, kept_seconds: float, current_at: dict[int, float | None]) -> None:
        self.current_at = current_at
        """As in a bookmark. Where it is not known, the first message's time stands in."""
        self._kept_seconds = kept_seconds
        self._at_end = set[int]()

    def losses(self, fetched: list[Message], positions: dict[int, int]) -> list[tuple[int, range]]:
        """Return each partition that may have lost some, with the first offsets that it lacks."""
        now, expected, lost = time.time(), dict(positions), []
        for partition in self._at_end:
            if not self._is_overdue(partition, now):
                self.current_at[partition] = now
        for message in fetched:
            partition, offset = place_of(message)
            is_end = message.error() is not None
            if self.current_at[partition] is None:
                sent_at = message.timestamp()[1] / 1000
                self.current_at[partition] = sent_at if sent_at > 0 else now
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
