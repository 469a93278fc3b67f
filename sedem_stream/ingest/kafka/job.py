"""Following a topic through rebalances, outages and bad messages, whatever is done with it.

After any surprise a job starts again from its recorded offsets, just as it does after a kill.
"""

import math
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass

import structlog
from confluent_kafka import KafkaException, Message
from grpc import StatusCode

from sedem_client import Client, SedemError, Status
from sedem_stream.errors import InvalidInput, LimitExceeded, Refusal
from sedem_stream.ingest.kafka.cluster import Cluster
from sedem_stream.ingest.kafka.connection import Connection
from sedem_stream.ingest.kafka.format_check import FormatCheck
from sedem_stream.ingest.kafka.membership import Membership
from sedem_stream.ingest.kafka.message_reader import MessageReader
from sedem_stream.ingest.kafka.messages import (
    MessageBatch,
    ParsedMessage,
    batched,
    is_end_of_partition,
    offsets_after,
    partition_and_offset,
    readable_in,
)
from sedem_stream.ingest.kafka.outages import DaemonRetries, Restart, blames_messages
from sedem_stream.ingest.kafka.outbox import Outbox
from sedem_stream.ingest.kafka.partitions import AssignedPartitions
from sedem_stream.ingest.kafka.rare_fields import RareFields
from sedem_stream.ingest.options import ReadOptions

log = structlog.get_logger()

# A job with no messages makes sure this often that the topic and the model are as it left them.
IDLE_CHECK_SECONDS = 2.0
RESTART_PAUSE_SECONDS = 0.2


@dataclass(frozen=True)
class JobOptions:
    """What the user has asked of a job."""

    connection: Connection
    group: str | None
    """The consumer group, if the user has named one."""
    read_options: Callable[[Status | None], ReadOptions]
    """Returns how to read messages for a model, which has no status if it is new."""
    dead_letters: str | None = None
    """The topic to which refused messages are copied."""
    allow_gaps: bool = False
    until_end: bool = False
    key_is_id: bool = False


class Job(ABC):
    """Fetches a topic's messages, sends them to the daemon in batches, and records its offsets."""

    purpose: str
    needs_tombstones = False
    """Whether it counts as a gap if compaction may have removed tombstones unread."""
    awaited_codes: tuple[StatusCode, ...] = ()
    """The daemon's refusals that the job waits out, beside the transient ones."""

    def __init__(self, client: Client, plan: JobOptions) -> None:
        self.client = client
        self.plan = plan
        self.topic = plan.connection.topic
        self.group = plan.group or f"sedem.{self.purpose}.{client.model}.{self.topic}"
        self.cluster = Cluster(plan.connection)
        self.retries = DaemonRetries(self.awaited_codes)
        self.counts = Counter[str]()
        """The `messages` that are done with, the `refused` among them, and the allowed `gaps`."""
        self.positions: dict[int, int] = {}
        """In each of this member's partitions, the first offset that is not done with."""
        self._topic_id = ""
        self._is_compacted = False
        self._model_has_input = False
        self._format_check = FormatCheck()
        self._rare_fields = RareFields()

    def run(self) -> None:
        """Follow the topic until interrupted, which is safe at any point."""
        dead_letters = self.plan.dead_letters
        self._dead_letters = Outbox(self.cluster, dead_letters) if dead_letters else None
        self.cluster.topic_id()  # This waits until the topic exists.
        with closing(Membership(self.cluster, self.group)) as self._member:
            while True:
                try:
                    return self._follow(self._join())
                except Restart:
                    time.sleep(RESTART_PAUSE_SECONDS)

    @abstractmethod
    def _destination(self) -> str:
        """Say what the messages are read for. Jobs that differ in this must not share a group."""

    @abstractmethod
    def _recorded_offsets(self, partitions: list[int]) -> dict[int, int]:
        """Return where to go on, for the partitions that have been read before."""

    @abstractmethod
    def _record_progress(self) -> None:
        """Make everything before `positions` durable, where `_send` has not."""

    @abstractmethod
    def _send(self, messages: list[ParsedMessage], batch: MessageBatch) -> None:
        """Send `messages`, which are the readable ones of `batch` and of one kind."""

    def _status(self) -> Status | None:
        return self.retries.call_if_model_exists(self.client.status)

    # Following the partitions.

    def _join(self) -> list[int]:
        """Wait until the group has given this member its partitions."""
        next_check = time.monotonic() + IDLE_CHECK_SECONDS
        while (partitions := self._member.join()) is None:
            self.positions = {}
            if time.monotonic() > next_check:
                self._check_topic()
                next_check = time.monotonic() + IDLE_CHECK_SECONDS
        return partitions

    def _follow(self, partitions: list[int]) -> None:
        """Process one assignment of partitions, until a `Restart` or, if asked, their ends."""
        joined_at = time.time()
        destination = self._destination()
        assigned = self._start(partitions)
        others = [each for each in self.cluster.partitions() if each not in partitions]
        unfinished = set(partitions)
        next_idle_check = 0.0
        next_group_check = 0.0
        while True:
            fetched = assigned.fetch(self.positions)
            if not fetched and time.monotonic() < next_idle_check:
                continue
            # librdkafka would go on at the same offsets in a topic that was made again.
            self._check_topic()
            self._process([each for each in fetched if not is_end_of_partition(each)])
            # A partition may end in a transaction's marker, which is no message.
            for end in filter(is_end_of_partition, fetched):
                partition, offset = partition_and_offset(end)
                self.positions[partition] = max(self.positions[partition], offset)
                unfinished.discard(partition)
            if not self._format_check.holds_offsets:
                self._record_progress()
                assigned.commit(self.positions, destination)
            if not unfinished:
                self._format_check.refuse_if_all_failed(self.topic, is_final=self.plan.until_end)

            is_finished = self.plan.until_end and not unfinished
            next_idle_check = time.monotonic() + IDLE_CHECK_SECONDS
            if is_finished or time.monotonic() > next_group_check:
                self._refuse_shared_group(destination, others, joined_at)
                next_group_check = next_idle_check
            if is_finished:
                return

    def _start(self, partitions: list[int]) -> AssignedPartitions:
        self._check_topic()
        tombstone_seconds = self.cluster.tombstone_seconds()
        self._is_compacted = tombstone_seconds is not None
        if tombstone_seconds is None or not self.needs_tombstones:
            tombstone_seconds = math.inf
        recorded = self._recorded_offsets(partitions)
        assigned = AssignedPartitions(
            self.cluster, self._member, partitions, recorded, tombstone_seconds, self._report_gap
        )
        self.positions = dict(assigned.starts)
        self._format_check.reset_counts()
        log.info("following", topic=self.topic, group=self.group, offsets=self.positions)
        return assigned

    def _refuse_shared_group(self, destination: str, others: list[int], joined_at: float) -> None:
        """Stop if the group's other partitions are being read for another destination."""
        with suppress(KafkaException):
            for _, bookmark in self._member.committed(others).values():
                if bookmark.reader != destination and bookmark.written_at > joined_at:
                    raise Refusal(
                        f"group {self.group} also reads for {bookmark.reader!r}, so each would "
                        "get only part of the topic; give one of them another --group"
                    )

    def _check_topic(self) -> None:
        """Restart if the topic has been deleted and made again."""
        earlier_id = self._topic_id
        self._topic_id = self.cluster.topic_id()
        if earlier_id and earlier_id != self._topic_id:
            raise Restart

    def _report_remade_topic(self) -> None:
        lost = f"topic {self.topic} is not the one of that name that was read"
        self._report_gap(lost, "at its start")

    def _report_gap(self, lost: str, where_next: str) -> None:
        if not self.plan.allow_gaps:
            raise Refusal(f"{lost}; to go on {where_next}, give --allow-gaps")
        log.error("messages lost", cause=lost)
        self.counts["gaps"] += 1

    # Processing the messages of one poll.

    def _process(self, messages: list[Message]) -> None:
        if not messages:
            return
        self._reader = self._new_reader(messages)
        if not self._format_check.has_found_readable and not self._scan(messages):
            return
        # A new model's first batch decides how the others are read.
        while messages and not self._model_has_input:
            batch = next(batched(map(self._reader.parse, messages)))
            self._deliver(batch)
            messages = messages[len(batch) :]
            self._reader = self._new_reader(messages)
        self._deliver_all(batched(map(self._reader.parse, messages)))

    def _scan(self, messages: list[Message]) -> bool:
        """Say whether to process some messages. If none can be read, pass over them for now."""
        check = self._format_check
        has_passed_over = check.refused > 0
        check.scan(map(self._reader.parse, messages))
        if check.refused and not check.has_found_readable:
            log.warning("no message could be read so far", cause=check.first_cause)
            for partition, offset in map(partition_and_offset, messages):
                self.positions[partition] = offset + 1
            return False
        if has_passed_over:
            raise Restart
        check.reset_counts()
        return True

    def _new_reader(self, messages: list[Message]) -> MessageReader:
        options = self.plan.read_options(self._status())
        self._model_has_input = options.model_takes is not None
        key_is_id = self.plan.key_is_id or (self._is_compacted and not options.id)
        return MessageReader(options, messages, self._rare_fields, key_is_id=key_is_id)

    def _deliver_all(self, batches: Iterator[MessageBatch]) -> None:
        for batch in batches:
            self._deliver(batch)

    def _deliver(self, batch: MessageBatch) -> None:
        """Send a batch. The daemon refuses one whole, so bisect it to find each bad message."""
        self._member.require_current()
        self._refuse_unreadable(batch)
        messages = readable_in(batch)
        fault = self.retries.call(lambda: self._try_to_send(messages, batch)) if messages else None
        if fault and len(messages) > 1:
            middle = batch.index(messages[len(messages) // 2])
            self._deliver(batch[:middle])
            self._deliver(batch[middle:])
            return
        if fault:
            self._refuse([(messages[0], fault)])
        elif messages:
            self._format_check.count_acceptance()
        self._advance_past(batch)

    def _try_to_send(self, messages: list[ParsedMessage], batch: MessageBatch) -> str | None:
        """Send messages, and return what is wrong with them, if anything."""
        try:
            self._send(messages, batch)
        except (InvalidInput, LimitExceeded) as error:
            return str(error)
        except SedemError as error:
            # A daemon that is short of memory may manage half as many.
            may_be_too_many = error.code is StatusCode.RESOURCE_EXHAUSTED and len(messages) > 1
            if not (blames_messages(error) or may_be_too_many):
                raise
            return str(error)
        return None

    def _refuse_unreadable(self, batch: MessageBatch) -> None:
        self._refuse([(each, each.fault) for each in batch if each.fault])

    def _refuse(self, faults: list[tuple[ParsedMessage, str]]) -> None:
        """Log each message with its cause, and copy it to the dead letters."""
        for parsed, cause in faults:
            partition, offset = partition_and_offset(parsed.message)
            log.warning("message refused", partition=partition, offset=offset, cause=cause)
            self.counts["refused"] += 1
            self._format_check.count_refusal(cause)
            parsed.fault = ""  # So it is refused only once, however often its batch is halved.
            if self._dead_letters:
                self._dead_letters.put(parsed.message, parsed.message.value(), cause)
        if faults and self._dead_letters:
            self._dead_letters.flush()

    def _advance_past(self, batch: MessageBatch) -> None:
        self.positions |= offsets_after(batch)
        self.counts["messages"] += len(batch)
