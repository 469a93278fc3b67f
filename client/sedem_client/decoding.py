"""Turning replies into results."""

from operator import attrgetter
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

_ANSWER_FIELDS = attrgetter(
    "confidence", "expert", "novelty", "unknown", "taught", "deferred", "label", "top"
)


def marked_write(message: pb.MarkedWrite) -> MarkedWrite:
    marks = np.frombuffer(message.digests, MARK)
    numbers = np.frombuffer(message.numbers, NUMBER)
    return MarkedWrite(message.file, message.source, marks, numbers)


def label(message: pb.Label) -> Label:
    return message.text if message.HasField("text") else message.number


def target(message: pb.Label) -> Target:
    return tuple(map(label, message.set.labels)) if message.HasField("set") else label(message)


def receipt(reply: Any) -> Receipt:
    """Decode the reply to any write that has a receipt."""
    edits = reply.edits
    return Receipt(
        samples_seen=reply.samples_seen,
        duplicate=reply.duplicate,
        new_columns=tuple(getattr(reply, "new_columns", ())),
        expired_ids=tuple(getattr(reply, "expired_ids", ())),
        edited=edits.edited,
        repeated=edits.repeated,
        unknown_ids=tuple(edits.unknown_ids),
        sealed_ids=tuple(edits.sealed_ids),
        checkpoints=tuple(edits.checkpoints),
        write=edits.write,
        outranked=edits.outranked,
    )


def prediction(replies: list[pb.PredictResponse], similar: int = 0, reasons: int = 0) -> Prediction:
    """Join the replies to a batch's parts. `similar` and `reasons` are as in the request."""
    answers = [answer for reply in replies for answer in reply.predictions]
    confidences, experts, novelty, unknown, taught, deferred, bests, tops = zip(
        *map(_ANSWER_FIELDS, answers), strict=True
    )
    # The model may have gained a label between the parts of a large batch.
    width = min(map(len, tops))
    top_labels = []
    top_probabilities = []
    for top in tops:
        candidates = top[:width]
        top_labels.append([label(each.label) for each in candidates])
        top_probabilities.append([each.probability for each in candidates])
    return Prediction(
        labels=list(map(target, bests)),
        confidences=np.array(confidences, np.float32),
        experts=np.array(experts, np.int64),
        novelty=np.array(novelty, np.float32),
        unknown=np.array(unknown, np.bool_),
        top_labels=top_labels,
        top_probabilities=np.array(top_probabilities, np.float32),
        similar=list(map(_similar, answers)) if similar else [],
        reasons=list(map(_reasons, answers)) if reasons else [],
        taught=np.array(taught, np.bool_),
        deferred=np.array(deferred, np.bool_),
    )


def _similar(answer: pb.Prediction) -> list[Similar]:
    return [Similar(each.id, target(each.label), each.similarity) for each in answer.similar]


def _reasons(answer: pb.Prediction) -> list[Reason]:
    return [Reason(each.column, each.weight, each.value) for each in answer.reasons]


def samples(reply: Any) -> list[Sample]:
    """Decode the reply to any call that lists samples."""
    return [_sample(each) for each in reply.samples]


def _sample(message: pb.Sample) -> Sample:
    return Sample(
        id=message.id,
        number=message.number,
        label=_optional_target(message, "label"),
        suggested=_optional_target(message, "suggested"),
        confidence=_optional(message, "confidence"),
        unknown=message.unknown,
        input=_only_row(message.input),
        source=message.source,
        written_at=_optional(message, "written_at"),
        earlier_labels=tuple(map(target, message.earlier_labels)),
    )


def cell(message: pb.Cell) -> float | Content | None:
    kind = message.WhichOneof("kind")
    if kind is None:
        return None
    if kind == "text":
        return Text(message.text)
    if kind == "embedding":
        data = message.embedding
        if len(data) % 4:
            raise MalformedBatch(f"an embedding has {len(data)} bytes; each value takes 4")
        return np.frombuffer(data, "<f4")
    value: float | str | bytes = getattr(message, kind)
    return value


def _only_row(message: pb.Samples) -> Any:
    """Return the sample in a batch of one, as a caller would send it, or None if it is unset."""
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
    """Gather one figure of each label that has it."""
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
    """Make a `kind` from a message that has the same fields, none of them a message."""
    values = {}
    for name, field in message.DESCRIPTOR.fields_by_name.items():
        values[name] = _optional(message, name) if field.has_presence else getattr(message, name)
    return kind(**values)


def _optional_label(message: Any, field: str) -> Label | None:
    return label(getattr(message, field)) if message.HasField(field) else None


def _optional_target(message: Any, field: str) -> Target | None:
    return target(getattr(message, field)) if message.HasField(field) else None


def _optional(message: Any, field: str) -> Any:
    return getattr(message, field) if message.HasField(field) else None
