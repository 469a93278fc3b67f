"""Where a member stands in each of its partitions, and the messages that it finds to be lost."""

import time
from collections.abc import Callable

from confluent_kafka import Message

from sedem_stream.ingest.kafka.bookmarks import Bookmark
from sedem_stream.ingest.kafka.cluster import Cluster
from sedem_stream.ingest.kafka.compaction import TombstoneWatch
from sedem_stream.ingest.kafka.membership import Membership
from sedem_stream.ingest.kafka.messages import place_of

GapReport = Callable[[str, str], None]
"""It is told what was lost, and where the job would go on. It raises unless that is allowed."""


class Places:
    """For one assignment of partitions."""

    def __init__(
        self,
        cluster: Cluster,
        member: Membership,
        partitions: list[int],
        recorded: dict[int, int],
        tombstone_seconds: float,
        report_gap: GapReport,
    ) -> None:
        """`recorded` has the offsets of the partitions that have been read before."""
        self._cluster, self._member, self._report_gap = cluster, member, report_gap
        committed = cluster.patiently(lambda: member.committed(partitions))
        self._epochs = {
            partition: (offset, bookmark.epoch)
            for partition, (offset, bookmark) in committed.items()
            if partition not in member.truncations
        }
        """An offset in each partition, with the leader's epoch of the message before it."""
        self.starts = self._starts(partitions, recorded)

        current_at: dict[int, float | None] = dict.fromkeys(partitions, time.time())
        for partition, offset in recorded.items():
            # The group is ahead of a model that has been restored from a backup.
            is_own = partition in committed and committed[partition][0] <= offset
            current_at[partition] = committed[partition][1].current_at if is_own else None
        self._tombstones = TombstoneWatch(tombstone_seconds, current_at)

    def fetch(self, positions: dict[int, int]) -> list[Message]:
        """Return what follows `positions`, as `Membership.fetch` does."""
        fetched = self._member.fetch(positions, self._epochs_at(positions))
        for partition, offsets in self._tombstones.losses(fetched, positions):
            self._report_gap(
                f"offsets {offsets[0]} to {offsets[-1]} of {self._named(partition)} are gone, and "
                "it was last read to its end longer ago than its delete.retention.ms, so "
                "compaction may have removed tombstones unread",
                "without them",
            )
        latest = {each.partition(): each for each in fetched if each.error() is None}
        for message in latest.values():
            partition, offset = place_of(message)
            epoch = message.leader_epoch()
            self._epochs[partition] = offset + 1, -1 if epoch is None else epoch
        return fetched

    def commit(self, positions: dict[int, int], reader: str) -> None:
        now, epochs = time.time(), self._epochs_at(positions)
        bookmarks = {
            partition: Bookmark(reader, now, epochs[partition], current_at)
            for partition, current_at in self._tombstones.current_at.items()
        }
        self._member.commit(positions, bookmarks)

    def _epochs_at(self, positions: dict[int, int]) -> dict[int, int]:
        """A transaction's marker may be of a later epoch, so one holds only for its very offset."""
        known = {p: epoch for p, (offset, epoch) in self._epochs.items() if positions[p] == offset}
        return dict.fromkeys(positions, -1) | known

    def _starts(self, partitions: list[int], recorded: dict[int, int]) -> dict[int, int]:
        cluster = self._cluster
        firsts = cluster.patiently(lambda: cluster.offsets(partitions, "earliest"))
        ends = cluster.patiently(lambda: cluster.offsets(partitions, "latest"))
        reset = cluster.connection.properties.get("auto.offset.reset")
        starts = dict(ends if reset in ("latest", "largest", "end") else firsts)
        truncations, self._member.truncations = self._member.truncations, {}
        for partition, offset in recorded.items():
            first, end, where = firsts[partition], ends[partition], self._named(partition)
            if partition in truncations and offset <= end:
                lost = f"{where} was read up to offset {offset}, and then truncated by a new leader"
                self._report_gap(lost, "where the two logs part")
                offset = max(min(offset, truncations[partition]), first)
            elif offset < first:
                lost = f"offsets {offset} to {first - 1} of {where} were deleted unread"
                self._report_gap(lost, "at the first that is left")
            elif offset > end:
                lost = f"{where} was read up to offset {offset}, but now ends at {end}"
                self._report_gap(f"{lost}, so it was truncated or made again", "at its end")
                offset = truncations.get(partition, end)
            starts[partition] = min(max(offset, first), end)
        return starts

    def _named(self, partition: int) -> str:
        return f"partition {partition} of topic {self._cluster.connection.topic}"
