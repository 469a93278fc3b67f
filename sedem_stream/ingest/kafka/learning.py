"""Learning a topic exactly once.

Each write names the span of each partition that it covers. The model records the spans' ends with
the samples, and refuses a write that begins elsewhere. So a write that is repeated, or that comes
from a consumer which has lost its partition, changes nothing.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from grpc import StatusCode

from sedem_client import Client, Receipt, SedemError, Span, StreamBatch
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.ingest.kafka.job import Job, JobOptions
from sedem_stream.ingest.kafka.messages import (
    MessageBatch,
    MessageKind,
    ParsedMessage,
    offsets_after,
    readable_in,
)
from sedem_stream.ingest.kafka.outages import Restart


class LearnJob(Job):
    """The job of `sedem learn kafka://...`."""

    purpose = "learn"
    needs_tombstones = True

    def __init__(self, client: Client, plan: JobOptions, source: str) -> None:
        """Prepare to learn. The writes are recorded under `source`, for an undo."""
        super().__init__(client, plan)
        self._source = source
        self._model_offsets: dict[int, int] = {}
        """The model's offsets, which trail `positions` by any messages that made no write."""
        self._partition_prefix = ""
        """The model calls a partition `kafka:TOPIC:TOPIC_ID:NUMBER`. This lacks the number."""

    def run(self) -> None:
        if not self.plan.group:
            self.group += f".{self.retries.call(self.client.daemon_id)}"
        super().run()

    def _destination(self) -> str:
        return f"model {self.client.model} of daemon {self.retries.call(self.client.daemon_id)}"

    def _recorded_offsets(self, partitions: list[int]) -> dict[int, int]:
        topic_prefix = f"kafka:{self.topic}:"
        of_topic = [name for name in self._all_model_offsets() if name.startswith(topic_prefix)]
        known_ids = {name.split(":")[2] for name in of_topic}
        topic_id = self._topic_id
        if "" in known_ids:  # The brokers gave no ids when the model began.
            topic_id = ""
        elif known_ids and not topic_id:
            self.cluster.outage.wait("the cluster has no controller, to give the topic's id")
            raise Restart
        elif known_ids and topic_id not in known_ids:
            self._report_remade_topic()
        self._partition_prefix = f"{topic_prefix}{topic_id}:"
        self._model_offsets = self._read_model_offsets(partitions)
        return self._model_offsets

    def _record_progress(self) -> None:
        # A backup may have been restored, which otherwise only the next write would show.
        if self._read_model_offsets(list(self.positions)) != self._model_offsets:
            raise Restart
        spans = self._spans(self._model_offsets, self.positions)
        if not spans:
            return
        # An empty write moves the model's offsets past the messages that were refused.
        if self.retries.call_if_model_exists(lambda: self.client.feedback([], [], spans=spans)):
            self._model_offsets = dict(self.positions)

    def _send(self, messages: list[ParsedMessage], batch: MessageBatch) -> None:
        ends = self.positions | offsets_after(batch)
        kind = messages[0].kind
        try:
            receipt = self._write(messages, self._spans(self._model_offsets, ends))
        except SedemError as error:
            if kind is MessageKind.SAMPLE or not self._cannot_edit(error):
                raise
            # With no model, there is nothing to erase.
            if kind is MessageKind.TOMBSTONE and error.code is StatusCode.NOT_FOUND:
                return
            raise InvalidInput(str(error)) from None
        self._on_receipt(messages, ends, receipt)

    def _write(self, messages: list[ParsedMessage], spans: list[Span]) -> Receipt:
        kind = messages[0].kind
        ids = [each.id for each in messages]
        if kind is MessageKind.TOMBSTONE:
            return self.client.delete(ids, wait=False, by_key=True, spans=spans)
        labels = [each.label for each in messages]
        keys = _keys_of(messages)
        if kind is MessageKind.FEEDBACK:
            return self.client.feedback(ids, labels, source=self._source, keys=keys, spans=spans)
        request = self._request(messages, spans)
        return self.client.learn(
            request.x, labels, ids=request.ids, source=self._source, keys=keys, spans=spans
        )

    def _deliver_all(self, batches: Iterator[MessageBatch]) -> None:
        """Stream the samples, and send other messages and failed batches one call at a time."""
        for are_samples, similar_batches in groupby(batches, _has_samples):
            if not are_samples:
                super()._deliver_all(similar_batches)
                continue
            while unacknowledged := self._stream(similar_batches):
                super()._deliver_all(iter(unacknowledged))

    def _stream(self, batches: Iterator[MessageBatch]) -> deque[MessageBatch]:
        """Read each batch while the daemon learns those before it.

        A failure ends this early. It then returns the batch that failed, and those read after it.
        """
        unacknowledged = deque[MessageBatch]()
        receipts = deque[Receipt]()

        def apply_receipts() -> None:
            while receipts:
                batch = unacknowledged.popleft()
                ends = self.positions | offsets_after(batch)
                self._on_receipt(readable_in(batch), ends, receipts.popleft())
                self._format_check.count_acceptance()
                self._advance_past(batch)

        def requests() -> Iterator[StreamBatch]:
            starts = self._model_offsets
            ends = dict(self.positions)
            for batch in batches:
                apply_receipts()
                self._member.require_current()
                unacknowledged.append(batch)
                self._refuse_unreadable(batch)
                ends = ends | offsets_after(batch)
                yield self._request(readable_in(batch), self._spans(starts, ends))
                starts = ends

        with suppress(InvalidInput, LimitExceeded, SedemError):
            self.client.learn_stream(requests(), on_receipt=receipts.append, source=self._source)
        apply_receipts()
        return unacknowledged

    def _request(self, samples: list[ParsedMessage], spans: list[Span]) -> StreamBatch:
        x = self._reader.inputs_of(samples)
        labels = [each.label for each in samples]
        ids = [each.id for each in samples] if samples[0].id else None
        return StreamBatch(x, labels, ids, spans, keys=_keys_of(samples))

    def _on_receipt(
        self, messages: list[ParsedMessage], ends: dict[int, int], receipt: Receipt
    ) -> None:
        """Note the model's new offsets, and refuse the messages that the write had to skip."""
        self._model_offsets = ends
        causes = dict.fromkeys(receipt.expired_ids, "no input waits under its id")
        # A sample is learned even if a sealed one has its id.
        if messages[0].kind is not MessageKind.SAMPLE:
            causes |= dict.fromkeys(receipt.sealed_ids, "its sample has left the history")
        if causes:
            self._refuse([(each, causes[each.id]) for each in messages if each.id in causes])

    def _cannot_edit(self, error: SedemError) -> bool:
        """Say whether a call failed because there is no model, or it has no history."""
        if error.code is StatusCode.FAILED_PRECONDITION:
            return self.client.status().history is None
        return error.code is StatusCode.NOT_FOUND

    def _spans(self, starts: dict[int, int], ends: dict[int, int]) -> list[Span]:
        return [
            Span(f"{self._partition_prefix}{partition}", starts.get(partition, 0), end)
            for partition, end in ends.items()
            if starts.get(partition) != end
        ]

    def _read_model_offsets(self, partitions: list[int]) -> dict[int, int]:
        offsets = self._all_model_offsets()
        names = {partition: f"{self._partition_prefix}{partition}" for partition in partitions}
        return {partition: offsets[name] for partition, name in names.items() if name in offsets}

    def _all_model_offsets(self) -> dict[str, int]:
        return self.retries.call_if_model_exists(self.client.offsets) or {}


def _keys_of(messages: list[ParsedMessage]) -> list[str] | None:
    keys = [each.key for each in messages]
    return keys if any(keys) else None


def _has_samples(batch: MessageBatch) -> bool:
    return any(each.kind is MessageKind.SAMPLE for each in batch)
