"""Learning a topic exactly once.

Each write names the stretch of each partition that it covers. The model records the ends with the
samples, and refuses a write that begins elsewhere. So a write that is repeated, or that comes from
a consumer which has lost its partition, changes nothing.
"""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby

from grpc import StatusCode

from sedem_client import Client, Receipt, SedemError, Span, StreamBatch
from sedem_stream.errors import InvalidInput, LimitExceeded
from sedem_stream.ingest.kafka.job import Job, Plan
from sedem_stream.ingest.kafka.membership import Restart
from sedem_stream.ingest.kafka.messages import Entry, Kind, Run, ends_of, good_of


class Learning(Job):
    purpose = "learn"
    needs_tombstones = True

    def __init__(self, client: Client, plan: Plan, source: str) -> None:
        """`source` names the writes, for an undo."""
        super().__init__(client, plan)
        self._source = source
        self._ends: dict[int, int] = {}
        """The model's offsets. They trail `positions` by any messages that made no write."""
        self._prefix = ""
        """The model's name for a partition, but for its number."""

    def run(self) -> None:
        if not self.plan.group:
            self.group += f".{self._patiently(self.client.daemon_id)}"
        super().run()

    def _reader_name(self) -> str:
        return f"model {self.client.model} of daemon {self._patiently(self.client.daemon_id)}"

    def _recorded(self, partitions: list[int]) -> dict[int, int]:
        topic, id_ = f"kafka:{self.plan.connection.topic}:", self._topic_id
        known = {each.split(":")[2] for each in self._offsets() if each.startswith(topic)}
        if "" in known:  # The brokers gave no ids when the model began.
            id_ = ""
        elif known and not id_:
            self.cluster.outage.wait("the cluster has no controller, to give the topic's id")
            raise Restart
        elif known and id_ not in known:
            self._report_remade()
        self._prefix = f"{topic}{id_}:"
        self._ends = self._ends_in_model(partitions)
        return self._ends

    def _record(self) -> None:
        # A backup may have been restored, which otherwise only the next write would show.
        if self._ends_in_model(list(self.positions)) != self._ends:
            raise Restart
        if not (spans := self._spans(self._ends, self.positions)):
            return
        if self._if_model_exists(lambda: self.client.feedback([], [], spans=spans)):
            self._ends = dict(self.positions)

    def _send(self, entries: list[Entry], run: Run) -> None:
        ends = self.positions | ends_of(run)
        spans, kind = self._spans(self._ends, ends), entries[0].kind
        ids, labels = [each.id for each in entries], [each.label for each in entries]
        keys = _keys_of(entries)
        try:
            if kind is Kind.SAMPLE:
                batch = self._batch(entries, spans)
                receipt = self.client.learn(
                    batch.x, labels, ids=batch.ids, source=self._source, keys=keys, spans=spans
                )
            elif kind is Kind.FEEDBACK:
                receipt = self.client.feedback(
                    ids, labels, source=self._source, keys=keys, spans=spans
                )
            else:
                receipt = self.client.delete(ids, wait=False, by_key=True, spans=spans)
        except SedemError as error:
            if kind is Kind.SAMPLE or not self._cannot_edit(error):
                raise
            if kind is Kind.TOMBSTONE and error.code is StatusCode.NOT_FOUND:
                return
            raise InvalidInput(str(error)) from None
        self._accept(entries, ends, receipt)

    def _take(self, runs: Iterator[Run]) -> None:
        for are_samples, alike in groupby(runs, _has_samples):
            if not are_samples:
                super()._take(alike)
                continue
            while left := self._stream(alike):
                super()._take(iter(left))

    def _stream(self, runs: Iterator[Run]) -> deque[Run]:
        """Read each batch while the daemon learns those before it.

        A failure ends this early. It then returns the run that failed, and those taken after it.
        """
        unsettled, receipts = deque[Run](), deque[Receipt]()

        def settle() -> None:
            while receipts:
                run = unsettled.popleft()
                self._accept(good_of(run), self.positions | ends_of(run), receipts.popleft())
                self._probation.accept()
                self._done(run)

        def batches() -> Iterator[StreamBatch]:
            starts, ends = self._ends, dict(self.positions)
            for run in runs:
                settle()
                self._member.require_current()
                unsettled.append(run)
                self._refuse_unreadable(run)
                ends = ends | ends_of(run)
                yield self._batch(good_of(run), self._spans(starts, ends))
                starts = ends

        with suppress(InvalidInput, LimitExceeded, SedemError):
            self.client.learn_stream(batches(), on_receipt=receipts.append, source=self._source)
        settle()
        return unsettled

    def _batch(self, entries: list[Entry], spans: list[Span]) -> StreamBatch:
        ids = [each.id for each in entries] if entries[0].id else None
        x, labels = self._reader.samples(entries), [each.label for each in entries]
        return StreamBatch(x, labels, ids, spans, keys=_keys_of(entries))

    def _accept(self, entries: list[Entry], ends: dict[int, int], receipt: Receipt) -> None:
        """Only a receipt tells which ids a write had to leave alone."""
        self._ends = ends
        causes = dict.fromkeys(receipt.expired_ids, "no input waits under its id")
        # A sample is learned even if a sealed one has its id.
        if entries[0].kind is not Kind.SAMPLE:
            causes |= dict.fromkeys(receipt.sealed_ids, "its sample has left the history")
        if causes:
            self._refuse([(each, causes[each.id]) for each in entries if each.id in causes])

    def _cannot_edit(self, error: SedemError) -> bool:
        """Whether there is no model, or one with no history to delete from."""
        if error.code is StatusCode.FAILED_PRECONDITION:
            return self.client.status().history is None
        return error.code is StatusCode.NOT_FOUND

    def _spans(self, starts: dict[int, int], ends: dict[int, int]) -> list[Span]:
        return [
            Span(f"{self._prefix}{partition}", starts.get(partition, 0), end)
            for partition, end in ends.items()
            if starts.get(partition) != end
        ]

    def _ends_in_model(self, partitions: list[int]) -> dict[int, int]:
        offsets = self._offsets()
        sources = {partition: f"{self._prefix}{partition}" for partition in partitions}
        return {partition: offsets[each] for partition, each in sources.items() if each in offsets}

    def _offsets(self) -> dict[str, int]:
        return self._if_model_exists(self.client.offsets) or {}


def _keys_of(entries: list[Entry]) -> list[str] | None:
    keys = [each.key for each in entries]
    return keys if any(keys) else None


def _has_samples(run: Run) -> bool:
    return any(each.kind is Kind.SAMPLE for each in run)
