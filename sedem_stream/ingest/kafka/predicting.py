"""Answering a topic at least once: the group's offset passes a message after its answer is safe."""

import json
from typing import Any

from grpc import StatusCode

from sedem_client import Cascade, Client, Prediction, SedemError, Status
from sedem_client.consulting import CHUNK_ROWS
from sedem_stream.ingest.kafka.job import Job, Plan
from sedem_stream.ingest.kafka.messages import Entry, Kind, Run, place_of
from sedem_stream.ingest.kafka.outbox import Outbox


class Predicting(Job):
    purpose = "predict"

    def __init__(
        self,
        client: Client,
        plan: Plan,
        to: str,
        prior: str | None,
        keep: bool,
        cascade: Cascade | None = None,
    ) -> None:
        """With `keep`, the inputs that have an id wait in the daemon for feedback."""
        super().__init__(client, plan)
        self._to, self._prior, self._keep = to, prior, keep
        self._cascade = cascade
        self._id_read = ""

    def run(self) -> None:
        self._answers = Outbox(self.cluster, self._to)
        super().run()

    def _reader_name(self) -> str:
        return f"answers in topic {self._to}"

    def _recorded(self, partitions: list[int]) -> dict[int, int]:
        # Kafka deletes a group's offsets with their topic, so only a running job can tell.
        before, self._id_read = self._id_read, self._topic_id
        if before and before != self._topic_id:
            self._report_remade()
            return {}
        committed = self.cluster.patiently(lambda: self._member.committed(partitions))
        return {partition: offset for partition, (offset, _) in committed.items()}

    def _record(self) -> None:
        self._answers.flush()

    def _send(self, entries: list[Entry], run: Run) -> None:
        if entries[0].kind is Kind.TOMBSTONE:
            # So that a compacted topic of answers forgets the key too.
            for entry in entries:
                self._answers.put(entry.message, None)
            return
        if self._cascade:
            answers = self._with_teacher(entries, self._cascade)
        else:
            ids = [each.id for each in entries] if self._keep and entries[0].id else None
            result = self.client.predict(self._reader.samples(entries), ids=ids, prior=self._prior)
            answers = _fields_of(result)
        for entry, answer in zip(entries, answers, strict=True):
            named = {"id": entry.id} if entry.id else {}
            self._answers.put(entry.message, json.dumps(named | answer).encode())

    def _with_teacher(self, entries: list[Entry], cascade: Cascade) -> list[dict[str, Any]]:
        """A message with no id is named by its place, so one that comes again is learned once."""
        answers, target = [], cascade.target_accuracy
        for start in range(0, len(entries), CHUNK_ROWS):
            chunk = entries[start : start + CHUNK_ROWS]
            x = self._reader.samples(chunk)
            ids = [each.id or self._name_of(each) for each in chunk]
            result = self.client.predict(x, ids=ids, prior=self._prior, target_accuracy=target)
            resolved = cascade.resolve(x, ids, result)
            for row, fields in enumerate(_fields_of(result)):
                label, answered_by = resolved.labels[row], resolved.answered_by[row]
                answers.append(fields | {"prediction": label, "answered_by": answered_by})
        return answers

    def _name_of(self, entry: Entry) -> str:
        partition, offset = place_of(entry.message)
        return f"{self._topic_id}/{partition}/{offset}"

    def _status(self) -> Status:
        def taught() -> Status:
            if not (status := self.client.status()).labels:
                cause = f"model {self.client.model} has learned nothing yet"
                raise SedemError(StatusCode.FAILED_PRECONDITION, cause)
            return status

        return self._patiently(taught)

    def _will_pass(self, error: SedemError) -> bool:
        """A model that is yet to be taught is waited for."""
        untaught = StatusCode.NOT_FOUND, StatusCode.FAILED_PRECONDITION
        return error.code in untaught or super()._will_pass(error)


def _fields_of(result: Prediction) -> list[dict[str, Any]]:
    return [
        {
            "prediction": label,
            "confidence": round(float(result.confidences[row]), 4),
            "novelty": round(float(result.novelty[row]), 4),
            "unknown": bool(result.unknown[row]),
        }
        for row, label in enumerate(result.labels)
    ]
