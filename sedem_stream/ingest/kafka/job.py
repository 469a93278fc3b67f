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
from typing import TypeVar

import structlog
from confluent_kafka import KafkaException, Message
from grpc import StatusCode

from sedem_client import Client, SedemError, Status
from sedem_stream.errors import InvalidInput, LimitExceeded, Refusal
from sedem_stream.ingest.kafka.cluster import Cluster
from sedem_stream.ingest.kafka.connection import Connection
from sedem_stream.ingest.kafka.membership import Membership, Restart
from sedem_stream.ingest.kafka.messages import (
    Entry,
    Reader,
    Run,
    ends_of,
    good_of,
    in_runs,
    place_of,
)
from sedem_stream.ingest.kafka.outages import Outage, blames_messages, will_pass
from sedem_stream.ingest.kafka.outbox import Outbox
from sedem_stream.ingest.kafka.places import Places
from sedem_stream.ingest.kafka.probation import Probation
from sedem_stream.ingest.kafka.strays import StrayFields
from sedem_stream.ingest.source import ReadOptions

log = structlog.get_logger()

T = TypeVar("T")

# How often a job with no messages makes sure that the topic and the model are as it left them.
IDLE_CHECK_SECONDS = 2.0
RESTART_PAUSE_SECONDS = 0.2


@dataclass(frozen=True)
class Plan:
    connection: Connection
    group: str | None
    """If the user has named one."""
    read_options: Callable[[Status | None], ReadOptions]
    dead_letters: str | None = None
    allow_gaps: bool = False
    until_end: bool = False
    key_is_id: bool = False


class Job(ABC):
    purpose: str
    needs_tombstones = False
    """Whether it is a gap if compaction has removed some."""

    def __init__(self, client: Client, plan: Plan) -> None:
        self.client, self.plan = client, plan
        self.group = plan.group or f"sedem.{self.purpose}.{client.model}.{plan.connection.topic}"
        self.cluster = Cluster(plan.connection)
        self.daemon_outage = Outage("daemon")
        self.counts = Counter[str]()
        """`messages` that are done with, the `refused` among them, and `gaps` that were allowed."""
        self.positions: dict[int, int] = {}
        """In each of this member's partitions, the first offset that is not done with."""
        self._topic_id = ""
        self._has_input = self._is_compacted = False
        self._probation, self._strays = Probation(), StrayFields()

    def run(self) -> None:
        """Until interrupted. It may be at any point: nothing has to be finished."""
        dead_letters = self.plan.dead_letters
        self._dead_letters = Outbox(self.cluster, dead_letters) if dead_letters else None
        self.cluster.topic_id()
        with closing(Membership(self.cluster, self.group)) as self._member:
            while True:
                try:
                    return self._follow(self._join())
                except Restart:
                    time.sleep(RESTART_PAUSE_SECONDS)

    @abstractmethod
    def _reader_name(self) -> str:
        """Say whom the messages are read for. Jobs that differ in this must not share a group."""

    @abstractmethod
    def _recorded(self, partitions: list[int]) -> dict[int, int]:
        """Where to go on, for the partitions that have been read before."""

    @abstractmethod
    def _record(self) -> None:
        """Make `positions` last, for the part that `_send` has not."""

    @abstractmethod
    def _send(self, entries: list[Entry], run: Run) -> None:
        """Have the daemon take `entries`, which are the good ones of `run`, and of one kind."""

    def _take(self, runs: Iterator[Run]) -> None:
        for run in runs:
            self._isolate(run)

    def _join(self) -> list[int]:
        check_at = time.monotonic() + IDLE_CHECK_SECONDS
        while (partitions := self._member.join()) is None:
            self.positions = {}
            if time.monotonic() > check_at:
                self._check_topic()
                check_at = time.monotonic() + IDLE_CHECK_SECONDS
        return partitions

    def _follow(self, partitions: list[int]) -> None:
        topic, joined_at, reader = self.plan.connection.topic, time.time(), self._reader_name()
        places = self._begin(partitions)
        others = [each for each in self.cluster.partitions() if each not in partitions]
        unfinished, check_at, compare_at = set(partitions), 0.0, 0.0
        while True:
            fetched = places.fetch(self.positions)
            if not fetched and time.monotonic() < check_at:
                continue
            # librdkafka would go on at the same offsets in a topic that was made again.
            self._check_topic()
            self._take_all([each for each in fetched if each.error() is None])
            # A partition may end in a transaction's marker, which is no message.
            for partition, end in (place_of(each) for each in fetched if each.error() is not None):
                self.positions[partition] = max(self.positions[partition], end)
                unfinished.discard(partition)
            if not self._probation.holds_offsets:
                self._record()
                places.commit(self.positions, reader)
            if not unfinished:
                self._probation.judge(topic, is_final=self.plan.until_end)
            is_finished = self.plan.until_end and not unfinished
            check_at = time.monotonic() + IDLE_CHECK_SECONDS
            if is_finished or time.monotonic() > compare_at:
                self._require_one_reader(reader, others, joined_at)
                compare_at = check_at
            if is_finished:
                return

    def _begin(self, partitions: list[int]) -> Places:
        self._check_topic()
        kept_seconds = self.cluster.tombstone_seconds()
        self._is_compacted = kept_seconds is not None
        if kept_seconds is None or not self.needs_tombstones:
            kept_seconds = math.inf
        recorded = self._recorded(partitions)
        places = Places(
            self.cluster, self._member, partitions, recorded, kept_seconds, self._report_gap
        )
        self.positions = dict(places.starts)
        self._probation.restart()
        topic = self.plan.connection.topic
        log.info("following", topic=topic, group=self.group, offsets=self.positions)
        return places

    def _require_one_reader(self, reader: str, others: list[int], joined_at: float) -> None:
        """Stop if the group's other partitions are being read for somebody else."""
        with suppress(KafkaException):
            for _, bookmark in self._member.committed(others).values():
                if bookmark.reader != reader and bookmark.written_at > joined_at:
                    raise Refusal(
                        f"group {self.group} also reads for {bookmark.reader!r}, so each would "
                        "get only part of the topic; give one of them another --group"
                    )

    def _check_topic(self) -> None:
        before, self._topic_id = self._topic_id, self.cluster.topic_id()
        if before and before != self._topic_id:
            raise Restart

    def _report_remade(self) -> None:
        topic = self.plan.connection.topic
        self._report_gap(f"topic {topic} is not the one of that name that was read", "at its start")

    def _report_gap(self, what: str, where_next: str) -> None:
        if not self.plan.allow_gaps:
            raise Refusal(f"{what}; to go on {where_next}, give --allow-gaps")
        log.error("messages lost", cause=what)
        self.counts["gaps"] += 1

    def _take_all(self, messages: list[Message]) -> None:
        if not messages:
            return
        self._reader = self._new_reader(messages)
        if self._probation.is_skimming and not self._can_read(messages):
            return
        taken = 0
        # The first batch decides how the others are read.
        while not self._has_input and taken < len(messages):
            run = next(in_runs(map(self._reader.entry, messages[taken:])))
            self._isolate(run)
            taken += len(run)
            self._reader = self._new_reader(messages[taken:])
        self._take(in_runs(map(self._reader.entry, messages[taken:])))

    def _can_read(self, messages: list[Message]) -> bool:
        """If not, pass over them for now."""
        probation, passed_over = self._probation, self._probation.refused
        probation.skim(map(self._reader.entry, messages))
        if probation.is_skimming and probation.refused:
            log.warning("no message could be read so far", cause=probation.cause)
            self.positions |= {p: offset + 1 for p, offset in map(place_of, messages)}
            return False
        if passed_over:
            raise Restart
        probation.restart()
        return True

    def _new_reader(self, messages: list[Message]) -> Reader:
        options = self.plan.read_options(self._status())
        self._has_input = options.model_takes is not None
        key_is_id = self.plan.key_is_id or (self._is_compacted and not options.id)
        return Reader(options, messages, self._strays, key_is_id=key_is_id)

    def _status(self) -> Status | None:
        return self._if_model_exists(self.client.status)

    def _isolate(self, run: Run) -> None:
        """The daemon refuses a batch whole, so halve it until each bad message stands alone."""
        self._member.require_current()
        self._refuse_unreadable(run)
        entries = good_of(run)
        fault = self._attempt(entries, run) if entries else None
        if fault and len(entries) > 1:
            middle = run.index(entries[len(entries) // 2])
            self._isolate(run[:middle])
            self._isolate(run[middle:])
            return
        if fault:
            self._refuse([(entries[0], fault)])
        elif entries:
            self._probation.accept()
        self._done(run)

    def _attempt(self, entries: list[Entry], run: Run) -> str | None:
        """What is wrong with them, if anything."""

        def attempt() -> str | None:
            try:
                self._send(entries, run)
            except (InvalidInput, LimitExceeded) as error:
                return str(error)
            except SedemError as error:
                # A daemon that is short of memory may manage half as many.
                is_too_much = error.code is StatusCode.RESOURCE_EXHAUSTED
                if not (blames_messages(error) or (is_too_much and len(entries) > 1)):
                    raise
                return str(error)
            return None

        return self._patiently(attempt)

    def _refuse_unreadable(self, run: Run) -> None:
        """Once each, however often the run is halved."""
        self._refuse([(each, each.fault) for each in run if each.fault])

    def _refuse(self, faults: list[tuple[Entry, str]]) -> None:
        for entry, cause in faults:
            partition, offset = place_of(entry.message)
            log.warning("message refused", partition=partition, offset=offset, cause=cause)
            self.counts["refused"] += 1
            self._probation.refuse(cause)
            entry.fault = ""
            if self._dead_letters:
                self._dead_letters.put(entry.message, entry.message.value(), cause)
        if faults and self._dead_letters:
            self._dead_letters.flush()

    def _done(self, run: Run) -> None:
        self.positions |= ends_of(run)
        self.counts["messages"] += len(run)

    def _patiently(self, call: Callable[[], T]) -> T:
        while True:
            try:
                result = call()
            except SedemError as error:
                if error.code is StatusCode.ABORTED:
                    log.info("the model is at other offsets", cause=str(error))
                    raise Restart from None
                if not self._will_pass(error):
                    raise
                self.daemon_outage.wait(str(error))
            else:
                self.daemon_outage.end()
                return result

    def _will_pass(self, error: SedemError) -> bool:
        return will_pass(error)

    def _if_model_exists(self, call: Callable[[], T]) -> T | None:
        try:
            return self._patiently(call)
        except SedemError as error:
            if error.code is not StatusCode.NOT_FOUND:
                raise
            return None
