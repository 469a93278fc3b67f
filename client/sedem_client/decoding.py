"""From replies to results."""

from typing import Any, TypeVar

import numpy as np

from sedem_client.batch import Content, MalformedBatch, Text
from sedem_client.encoding import DTYPES
from sedem_client.marks import MARK, NUMBER, MarkedWrite
from sedem_client.results import (
    LABEL_FIGURES,
    AccuracyPoint,
    CascadeStatus,
    CheckpointInfo,
    Confusion,
    Event,
    Expert,
    HistoryStatus,
    Label,
    ModelInfo,
    Prediction,
    Reason,
    Receipt,
    Sample,
    Similar,
    SourceInfo,
    Status,
)
from sedem_client.targets import Target
from sedem_client.v1 import sedem_pb2 as pb

T = TypeVar("T")


def marked_write(message: pb.MarkedWrite) -> MarkedWrite:
    marks, numbers = np.frombuffer(message.digests, MARK), np.frombuffer(message.numbers, NUMBER)
    return MarkedWrite(message.file, message.source, marks, numbers)


def label(message: pb.Label) -> Label:
    return message.text if message.HasField("text") else message.number


def target(message: pb.Label) -> Target:
    return tuple(map(label, message.set.labels)) if message.HasField("set") else label(message)


def receipt(reply: Any) -> Receipt:
    """From the reply to any write that has one."""
    edits = reply.edits
    return Receipt(
        reply.samples_seen,
        reply.duplicate,
        tuple(getattr(reply, "new_columns", ())),
        tuple(getattr(reply, "expired_ids", ())),
        edits.edited,
        edits.repeated,
        tuple(edits.unknown_ids),
        tuple(edits.sealed_ids),
        tuple(edits.checkpoints),
        edits.write,
        edits.outranked,
    )


def prediction(replies: list[pb.PredictResponse], similar: int = 0, reasons: int = 0) -> Prediction:
    answers = [answer for reply in replies for answer in reply.predictions]
    # The model may have gained a label between the parts of a large batch.
    width = min(len(answer.top) for answer in answers)
    tops = [answer.top[:width] for answer in answers]
    return Prediction(
        labels=[target(answer.label) for answer in answers],
        confidences=np.array([answer.confidence for answer in answers], np.float32),
        experts=np.array([answer.expert for answer in answers], np.int64),
        novelty=np.array([answer.novelty for answer in answers], np.float32),
        unknown=np.array([answer.unknown for answer in answers], np.bool_),
        top_labels=[[label(each.label) for each in top] for top in tops],
        top_probabilities=np.array([[each.probability for each in top] for top in tops], "f"),
        similar=[
            [Similar(each.id, target(each.label), each.similarity) for each in answer.similar]
            for answer in (answers if similar else ())
        ],
        reasons=[
            [Reason(each.column, each.weight, each.value) for each in answer.reasons]
            for answer in (answers if reasons else ())
        ],
        taught=np.array([answer.taught for answer in answers], np.bool_),
        deferred=np.array([answer.deferred for answer in answers], np.bool_),
    )


def sample(message: pb.Sample) -> Sample:
    return Sample(
        message.id,
        message.number,
        _optional_target(message, "label"),
        _optional_target(message, "suggested"),
        _optional(message, "confidence"),
        message.unknown,
        _only_row(message.input),
        message.source,
        _optional(message, "written_at"),
        tuple(map(target, message.earlier_labels)),
    )


def cell(message: pb.Cell) -> float | Content | None:
    match kind := message.WhichOneof("kind"):
        case "text":
            return Text(message.text)
        case "embedding":
            if (size := len(data := message.embedding)) % 4:
                raise MalformedBatch(f"an embedding has {size} bytes; each value takes 4")
            return np.frombuffer(data, "<f4")
    return getattr(message, kind) if kind else None


def _only_row(message: pb.Samples) -> Any:
    match message.WhichOneof("kind"):
        case "tensor":
            tensor = message.tensor
            return np.frombuffer(tensor.data, DTYPES[tensor.data_type]).reshape(tensor.shape[1:])
        case "photos":
            return message.photos.files[0]
        case "texts":
            return message.texts.texts[0]
        case "table":
            cells = map(cell, message.table.rows[0].cells)
            return dict(zip(message.table.columns, cells, strict=True))
    return None


def status(reply: pb.StatusResponse) -> Status:
    return Status(
        device=reply.device,
        input=_optional(reply, "input"),
        samples_seen=reply.samples_seen,
        labels={label(each.label): each.count for each in reply.labels},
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
        reading=tuple(reply.reading),
        misfits=tuple(reply.misfits),
        prior=reply.prior or Status.prior,
        memory_samples=reply.memory_samples,
        memory_bytes=reply.memory_bytes,
        inputs={each.name: each.kind for each in reply.inputs},
        confidence_threshold=_optional(reply, "confidence_threshold"),
        coverage=_optional(reply, "coverage"),
        accuracy_curve=tuple(_plain(AccuracyPoint, each) for each in reply.accuracy_curve),
        history=_plain(HistoryStatus, reply.history) if reply.HasField("history") else None,
        cascade=_plain(CascadeStatus, reply.cascade) if reply.HasField("cascade") else None,
        samples_scored=reply.samples_scored,
        multi_label=reply.multi_label,
        micro_f1=_optional(reply, "micro_f1"),
        macro_f1=_optional(reply, "macro_f1"),
        missing=dict(sorted(reply.missing.items())),
        confusions=tuple(
            Confusion(label(each.label), label(each.answer), each.count)
            for each in reply.confusions
        ),
        **{name: _by_label(reply, field) for name, field in LABEL_FIGURES.items()},
    )


def _by_label(reply: pb.StatusResponse, field: str) -> Any:
    measured = (each for each in reply.labels if _optional(each, field) is not None)
    return {label(each.label): getattr(each, field) for each in measured}


def models(reply: pb.ListModelsResponse) -> list[ModelInfo]:
    return [_plain(ModelInfo, each) for each in reply.models]


def sources(reply: pb.ListSourcesResponse) -> list[SourceInfo]:
    return [_plain(SourceInfo, each) for each in reply.sources]


def checkpoint(message: pb.CheckpointInfo) -> CheckpointInfo:
    return _plain(CheckpointInfo, message)


def _expert(message: pb.ExpertStatus) -> Expert:
    labels = [label(each) for each in message.labels]
    return Expert(
        message.id, labels, message.born_at, message.samples, message.parameters, message.frozen
    )


def _event(message: pb.Event) -> Event:
    return Event(message.kind, message.at, message.expert, _optional_label(message, "label"))


def _plain(kind: type[T], message: Any) -> T:
    """From a message with the same fields, none of them a message."""
    return kind(
        **{
            name: _optional(message, name) if field.has_presence else getattr(message, name)
            for name, field in message.DESCRIPTOR.fields_by_name.items()
        }
    )


def _optional_label(message: Any, field: str) -> Label | None:
    return label(getattr(message, field)) if message.HasField(field) else None


def _optional_target(message: Any, field: str) -> Target | None:
    return target(getattr(message, field)) if message.HasField(field) else None


def _optional(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None
