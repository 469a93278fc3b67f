"""From replies to results."""

from typing import Any

import numpy as np

from sedem_client.results import (
    CheckpointInfo,
    Event,
    Expert,
    Label,
    ModelInfo,
    Prediction,
    Receipt,
    Status,
)
from sedem_client.v1 import sedem_pb2 as pb


def label(message: pb.Label) -> Label:
    return message.text if message.HasField("text") else message.number


def receipt(reply: pb.LearnResponse) -> Receipt:
    return Receipt(reply.samples_seen, reply.duplicate, tuple(reply.new_columns))


def feedback_receipt(reply: pb.FeedbackResponse) -> Receipt:
    return Receipt(reply.samples_seen, reply.duplicate, expired_ids=tuple(reply.expired_ids))


def prediction(replies: list[pb.PredictResponse]) -> Prediction:
    answers = [answer for reply in replies for answer in reply.predictions]
    # The model may have gained a label between the parts of a large batch.
    width = min(len(answer.top) for answer in answers)
    tops = [answer.top[:width] for answer in answers]
    return Prediction(
        labels=[label(answer.label) for answer in answers],
        confidences=np.array([answer.confidence for answer in answers], np.float32),
        experts=np.array([answer.expert for answer in answers], np.int64),
        novelty=np.array([answer.novelty for answer in answers], np.float32),
        unknown=np.array([answer.unknown for answer in answers], np.bool_),
        top_labels=[[label(each.label) for each in top] for top in tops],
        top_probabilities=np.array([[each.probability for each in top] for top in tops], "f"),
    )


def status(reply: pb.StatusResponse) -> Status:
    return Status(
        device=reply.device,
        input=_optional(reply, "input"),
        samples_seen=reply.samples_seen,
        labels={label(each.label): each.count for each in reply.labels},
        recalls={
            label(each.label): each.recall for each in reply.labels if each.HasField("recall")
        },
        experts=[_expert(each) for each in reply.experts],
        buffer_size=reply.buffer_size,
        buffer_capacity=reply.buffer_capacity,
        expansions=reply.expansions,
        expansion_signal=reply.expansion_signal,
        expansion_threshold=reply.expansion_threshold,
        prequential_accuracy=_optional(reply, "prequential_accuracy"),
        retained_accuracy=_optional(reply, "retained_accuracy"),
        worst_recall=_optional(reply, "worst_recall"),
        losses=dict(sorted(reply.losses.items())),
        drifts=dict(sorted(reply.drifts.items())),
        events=[_event(each) for each in reply.events],
        columns=tuple(reply.columns),
        misfits=tuple(reply.misfits),
        prior=reply.prior or Status.prior,
        memory_samples=reply.memory_samples,
        memory_bytes=reply.memory_bytes,
    )


def models(reply: pb.ListModelsResponse) -> list[ModelInfo]:
    return [
        ModelInfo(
            each.name,
            each.stem,
            each.samples_seen,
            _optional(each, "error"),
            _optional(each, "snapshot_version"),
        )
        for each in reply.models
    ]


def checkpoint(message: pb.CheckpointInfo) -> CheckpointInfo:
    return CheckpointInfo(
        message.name, message.samples_seen, message.size_bytes, message.created_at
    )


def _expert(message: pb.ExpertStatus) -> Expert:
    labels = [label(each) for each in message.labels]
    return Expert(
        message.id, labels, message.born_at, message.samples, message.parameters, message.frozen
    )


def _event(message: pb.Event) -> Event:
    drifted = label(message.label) if message.HasField("label") else None
    return Event(message.kind, message.at, message.expert, drifted)


def _optional(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None
