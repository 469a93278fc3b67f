"""Fetching from a member's partitions, and finding out when messages in them were lost."""

import time
from collections.abc import Callable

from confluent_kafka import Message

from sedem_stream.ingest.kafka.bookmarks import NO_EPOCH, Bookmark
from sedem_stream.ingest.kafka.cluster import Cluster
from sedem_stream.ingest.kafka.compaction import TombstoneWatch
from sedem_stream.ingest.kafka.membership import Membership
from sedem_stream.ingest.kafka.messages import is_end_of_partition, partition_and_offset

GapReport = Callable[[str, str], None]
"""A callback that is told what was lost, and where the job would go on. It may raise."""


class AssignedPartitions:
    """One assignment of partitions, from the job's start in them until its next restart."""

    def __init__(
        self,
        cluster: Cluster,
        member: Membership,
        partitions: list[int],
        recorded: dict[int, int],
        tombstone_seconds: float,
        report_gap: GapReport,
    ) -> None:
        """Find where to start. `recorded` has the offsets of the partitions read before."""
        self._cluster = cluster
        self._member = member
        self._report_gap = report_gap
        committed = cluster.with_retries(lambda: member.committed(partitions))
        self._epochs = {
            partition: (offset, bookmark.epoch)
            for partition, (offset, bookmark) in committed.items()
            if partition not in member.truncations
        }
        """An offset in each partition, with the leader's epoch of the message before it."""
        self.starts = self._find_starts(partitions, recorded)

        current_at: dict[int, float | None] = dict.fromkeys(partitions, time.time())
        for partition, offset in recorded.items():
            current_at[partition] = None
            # The group is ahead of a model that has been restored from a backup.
            if partition in committed and committed[partition].offset <= offset:
                current_at[partition] = committed[partition].bookmark.current_at
        self._tombstones = TombstoneWatch(tombstone_seconds, current_at)

    def fetch(self, positions: dict[int, int]) -> list[Message]:
        """Return what follows `positions`, as `Membership.fetch` does."""
        fetched = self._member.fetch(positions, self._epochs_at(positions))
        for partition, offsets in self._tombstones.losses(fetched, positions):
            self._report_gap(
                f"offsets {offsets[0]} to {offsets[-1]} of {self._name(partition)} are gone, and "
                "it was last read to its end longer ago than its delete.retention.ms, so "
                "compaction may have removed tombstones unread",
                "without them",
            )
        latest = {each.partition(): each for each in fetched if not is_end_of_partition(each)}
        for message in latest.values():
            partition, offset = partition_and_offset(message)
            epoch = message.leader_epoch()
            self._epochs[partition] = (offset + 1, NO_EPOCH if epoch is None else epoch)
        return fetched

    def commit(self, positions: dict[int, int], destination: str) -> None:
        now = time.time()
        epochs = self._epochs_at(positions)
        bookmarks = {
            partition: Bookmark(destination, now, epochs[partition], current_at)
            for partition, current_at in self._tombstones.current_at.items()
        }
        self._member.commit(positions, bookmarks)

    def _epochs_at(self, positions: dict[int, int]) -> dict[int, int]:
        epochs = dict.fromkeys(positions, NO_EPOCH)
        for partition, (offset, epoch) in self._epochs.items():
            # A transaction's marker may be of a later epoch, so one holds only for its own offset.
            if positions[partition] == offset:
                epochs[partition] = epoch
        return epochs

    def _find_starts(self, partitions: list[int], recorded: dict[int, int]) -> dict[int, int]:
        """Return the offset to start each partition at, and report those that have a gap."""
        cluster = self._cluster
        firsts = cluster.with_retries(lambda: cluster.offsets(partitions, "earliest"))
        ends = cluster.with_retries(lambda: cluster.offsets(partitions, "latest"))
        reset = cluster.connection.properties.get("auto.offset.reset")
        starts = dict(ends if reset in ("latest", "largest", "end") else firsts)
        truncations = self._member.truncations
        self._member.truncations = {}
        for partition, offset in recorded.items():
            first = firsts[partition]
            end = ends[partition]
            name = self._name(partition)
            if partition in truncations and offset <= end:
                lost = f"{name} was read up to offset {offset}, and then truncated by a new leader"
                self._report_gap(lost, "where the two logs part")
                offset = min(offset, truncations[partition])
            elif offset < first:
                lost = f"offsets {offset} to {first - 1} of {name} were deleted unread"
                self._report_gap(lost, "at the first that is left")
            elif offset > end:
                lost = f"{name} was read up to offset {offset}, but now ends at {end}"
                self._report_gap(f"{lost}, so it was truncated or made again", "at its end")
                offset = truncations.get(partition, end)
            starts[partition] = min(max(offset, first), end)
        return starts

    def _name(self, partition: int) -> str:
        return f"partition {partition} of topic {self._cluster.connection.topic}"
