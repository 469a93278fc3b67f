"""Answering a topic at least once: the group's offset passes a message after its answer is safe."""

import json
from typing import Any

from grpc import StatusCode

from sedem_client import Cascade, Client, Prediction, SedemError, Status
from sedem_client.consulting import CHUNK_ROWS
from sedem_stream.ingest.kafka.job import Job, JobOptions
from sedem_stream.ingest.kafka.messages import (
    MessageBatch,
    MessageKind,
    ParsedMessage,
    partition_and_offset,
)
from sedem_stream.ingest.kafka.outbox import Outbox


class PredictJob(Job):
    """The job of `sedem predict kafka://...`."""

    purpose = "predict"
    # The job waits for a model that does not exist yet, or has learned nothing.
    awaited_codes = (StatusCode.NOT_FOUND, StatusCode.FAILED_PRECONDITION)

    def __init__(
        self,
        client: Client,
        plan: JobOptions,
        to: str,
        prior: str | None,
        keep: bool,
        cascade: Cascade | None = None,
    ) -> None:
        """Prepare to answer.

        Args:
            client: The model that answers.
            plan: The topic to read, and how.
            to: The topic for the answers.
            prior: The prior to predict with, if not the model's own.
            keep: Whether the inputs that have an id wait in the daemon for feedback.
            cascade: The teacher for what the model defers, if there is one.
        """
        super().__init__(client, plan)
        self._answers_topic = to
        self._prior = prior
        self._keep = keep
        self._cascade = cascade
        self._topic_id_read = ""

    def run(self) -> None:
        self._answers = Outbox(self.cluster, self._answers_topic)
        super().run()

    def _destination(self) -> str:
        return f"answers in topic {self._answers_topic}"

    def _recorded_offsets(self, partitions: list[int]) -> dict[int, int]:
        # Kafka deletes a group's offsets with their topic, so only a running job can tell.
        is_remade = self._topic_id_read not in ("", self._topic_id)
        self._topic_id_read = self._topic_id
        if is_remade:
            self._report_remade_topic()
            return {}
        committed = self.cluster.with_retries(lambda: self._member.committed(partitions))
        return {partition: each.offset for partition, each in committed.items()}

    def _record_progress(self) -> None:
        self._answers.flush()

    def _send(self, messages: list[ParsedMessage], batch: MessageBatch) -> None:
        if messages[0].kind is MessageKind.TOMBSTONE:
            # They are passed on, so that a compacted topic of answers forgets the keys too.
            for tombstone in messages:
                self._answers.put(tombstone.message, None)
            return
        if self._cascade:
            answers = self._answer_with_teacher(messages, self._cascade)
        else:
            answers = self._answer(messages)
        for parsed, answer in zip(messages, answers, strict=True):
            id_field = {"id": parsed.id} if parsed.id else {}
            self._answers.put(parsed.message, json.dumps(id_field | answer).encode())

    def _answer(self, messages: list[ParsedMessage]) -> list[dict[str, Any]]:
        x = self._reader.inputs_of(messages)
        ids = [each.id for each in messages] if self._keep and messages[0].id else None
        return _fields_of(self.client.predict(x, ids=ids, prior=self._prior))

    def _answer_with_teacher(
        self, messages: list[ParsedMessage], cascade: Cascade
    ) -> list[dict[str, Any]]:
        answers = []
        target = cascade.target_accuracy
        for start in range(0, len(messages), CHUNK_ROWS):
            chunk = messages[start : start + CHUNK_ROWS]
            x = self._reader.inputs_of(chunk)
            ids = [each.id or self._id_by_offset(each) for each in chunk]
            result = self.client.predict(x, ids=ids, prior=self._prior, target_accuracy=target)
            resolved = cascade.resolve(x, ids, result)
            for row, fields in enumerate(_fields_of(result)):
                fields["prediction"] = resolved.labels[row]
                fields["answered_by"] = resolved.answered_by[row]
                answers.append(fields)
        return answers

    def _id_by_offset(self, parsed: ParsedMessage) -> str:
        """Name a message by its offset, so that one which is read again is learned once."""
        partition, offset = partition_and_offset(parsed.message)
        return f"{self._topic_id}/{partition}/{offset}"

    def _status(self) -> Status:
        def status_once_taught() -> Status:
            status = self.client.status()
            if not status.labels:
                cause = f"model {self.client.model} has learned nothing yet"
                raise SedemError(StatusCode.FAILED_PRECONDITION, cause)
            return status

        return self.retries.call(status_once_taught)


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
